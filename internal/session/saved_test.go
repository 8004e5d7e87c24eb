package session_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/process"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const day = 24 * time.Hour

// furnish makes one of each kind of thing, and furnished prints "whole" if all are as it left them.
const (
	furnish = `mkdir -p .git/empty ro && echo 1 >ro/f && chmod 555 ro && echo 2 >run && chmod 770 run && ln run hard &&
ln -s /etc/passwd out && ln -s none dangling && mkfifo pipe && : >"$(printf 'caf\351\nx')" && touch -t 200102030405 run`
	furnished = `[ -d .git/empty ] && [ "$(cat ro/f hard | tr -d '\n')" = 12 ] && [ "$(stat -c %a ro run | tr '\n' ' ')" = '555 770 ' ] &&
[ run -ef hard ] && [ "$(readlink out)" = /etc/passwd ] && [ -L dangling ] && [ -p pipe ] && [ -f "$(printf 'caf\351\nx')" ] &&
[ "$(date -r run +%Y)" = 2001 ] && set -- * .[!.]* && [ $# = 8 ] && echo whole`
)

// idle ends a session for idleness.
func (s *site) idle(name string) {
	s.Helper()
	must(s, s.open(name).Age(time.Hour))
	s.reap(1)
}

func testSaved(s *site) {
	s.sh("a", furnish, "", false)
	s.idle("a")
	s.wantSandboxes(0)
	if left := time.Until(s.info("a").SavedUntil); left < 29*day || left > 30*day {
		s.Errorf("it is kept for %v", left)
	}
	must(s, s.open("a").AgeEnded(29*day))
	s.reap(0)
	paddocktest.Contains(s, string(s.sh("a", furnished, "whole", true)), "idle", "workspace was kept")

	s.sh("a", "rm hard", "", false)
	s.idle("a")
	s.sh("a", "[ ! -e hard ] && cat run", "2", true)

	s.idle("a")
	s.close("a")
	s.sh("a", "ls -A; : >new", "", false)

	defer s.close("a")
	s.idle("a")
	must(s, s.open("a").AgeEnded(31*day))
	s.reap(0)
	s.wantState("a", "")
	paddocktest.Contains(s, string(s.sh("a", "ls -A", "", true)), "state was lost", "kept only until 20")
}

func TestSavedOnBusybox(t *testing.T) {
	t.Parallel()
	env := paddocktest.Environment{ID: "docker", Params: params{"image": paddocktest.BusyboxImage(t), "user": "nobody"}}
	s := newSite(t, paddocktest.NewHome(t), env)
	s.run("saved", testSaved)
	s.run("stopped", testStopped)
}

// stop does to a session's sandbox what a reboot would.
func (s *site) stop(name string) {
	s.Helper()
	switch handle := s.info(name).Handle; s.env.ID {
	case "docker":
		must(s, exec.Command("docker", "kill", handle).Run())
	case "bwrap":
		_, err := new(process.Runner).Signal(s.Context(), "environment-bwrap/"+handle, "KILL")
		must(s, err)
	}
	s.until("it has stopped", func() bool { return s.info(name).State == abi.StateStopped })
}

func testStopped(s *site) {
	if s.env.ID != "docker" && s.env.ID != "bwrap" {
		s.Skip("its sandboxes do not stop and stay")
	}
	defer s.close("a")
	s.sh("a", furnish, "", false)
	s.stop("a")
	paddocktest.Contains(s, string(s.sh("a", furnished+"; echo 3 >run", "whole", true)), "workspace was kept")
	s.stop("a")
	s.idle("a")
	s.sh("a", "cat run", "3", true)
	s.wantSandboxes(1)
}

func TestUsingAnIdleSessionDoesNotEndIt(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	s.sh("job", "echo 42 >result.txt", "", false)
	s.sh("other", ":", "", false)
	before := s.info("job").Handle
	must(t, s.open("other").Age(time.Hour))
	for _, line := range []string{"cp job:result.txt .", "exec job -- cat result.txt", "inspect job"} {
		must(t, s.open("job").Age(time.Hour))
		if r := s.home.Exec(0, strings.Fields("session "+line)...); r.Stderr != "" || s.info("job").Handle != before {
			t.Errorf("%s ended the session: %s", line, r.Stderr)
		}
	}
	s.wantState("other", session.StateEnded)

	s.idle("job")
	paddocktest.Contains(t, s.home.Exec(0, "session", "cp", "job:result.txt", "again.txt").Stderr, "workspace was kept")
	if got, err := os.ReadFile(filepath.Join(s.home.Dir, "again.txt")); string(got) != "42\n" {
		t.Errorf("got %q, %v", got, err)
	}

	// An idle session gives way to a new one at the limit.
	must(t, s.open("job").Age(time.Hour))
	s.with(params{"max_sessions": 1}).sh("new", ":", "", false)
	s.wantState("job", session.StateEnded)
}

func TestASandboxIsKeptIfItsWorkspaceCannotBe(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	s.sh("a", "echo kept >f", "", false)
	obstacle := filepath.Dir(s.open("a").SavedPath())
	must(t, os.MkdirAll(s.open("a").SavedPath()+"/in-the-way", 0o700))
	must(t, s.open("a").Age(time.Hour))
	s.reap(0)
	s.sh("a", "cat f", "kept", false)

	must(t, s.open("a").Age(31*day))
	s.reap(1)
	must(t, os.RemoveAll(obstacle))
	s.wantSandboxes(0)
}

func TestASavedWorkspaceOutlastsFailures(t *testing.T) {
	t.Parallel()
	s, _ := onTestServer(t, opensandboxtest.Options{})
	s.sh("a", "echo kept >f", "", false)
	s.idle("a")

	broken := *s
	broken.env.Params = params{"domain": s.env.Params["domain"]}
	_, _, err := broken.with(nil).open("a").Exec(t.Context(), abi.Command{Shell: ":"})
	s.wantError(err, abi.BadSettings, "image is required")

	// A sandbox that could not be filled runs nothing, and is not saved over the archive.
	name := s.open("a").SavedPath()
	whole, err := os.ReadFile(name)
	must(t, err)
	must(t, os.WriteFile(name, whole[:700], 0o600))
	_, _, err = s.open("a").Exec(t.Context(), abi.Command{Shell: ":"})
	paddocktest.Contains(t, fmt.Sprint(err), "bring back the workspace", name)
	must(t, os.WriteFile(name, whole, 0o600))
	s.idle("a")
	s.sh("a", "cat f", "kept", true)
}

func TestALeaseThatRunsOutUnwatchedLosesNothing(t *testing.T) {
	t.Parallel()
	s, server := onTestServer(t, opensandboxtest.Options{})
	run := func(line string) {
		s.home.Exec(0, append(append([]string{"session", "exec", "a"}, s.env.Flags()...), "--", "sh", "-c", line)...)
	}
	copied := func() time.Time {
		info, err := os.Stat(s.open("a").SavedPath())
		must(t, err)
		return info.ModTime()
	}
	run("echo first >f")
	first := copied()
	run("cat f")
	if !copied().Equal(first) {
		t.Error("a workspace that had not changed was copied again")
	}
	run("echo later >f")
	s.destroy("a")
	paddocktest.Contains(t, string(s.sh("a", "cat f", "later", true)), "back as it was at 20")

	stop := s.Maintain()
	s.sh("a", "echo served >f", "", false)
	stop()
	s.destroy("a")
	s.sh("a", "cat f", "served", true)

	// One that is too large to copy each time gets a long lease.
	before := copied()
	run("head -c 40000000 /dev/urandom >big")
	if left := time.Until(server.Live()[0].ExpiresAt); left < 30*day || !copied().Equal(before) {
		t.Errorf("the lease has %v left, and the copy is of %v", left, copied())
	}
}

// The state has a session that is long idle, and one that the release ended.
func TestTheFirstReleasesSessionsAreSaved(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	state := filepath.Join(h.Env["XDG_STATE_HOME"], "paddock")
	stored := os.DirFS(filepath.Join(paddocktest.Root(), "testdata", "compatibility", "v1-sessions"))
	must(t, fs.WalkDir(stored, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(stored, name)
		h.Write(filepath.Join(state, name), strings.ReplaceAll(string(text), "/STATE", state))
		return err
	}))
	s := newSite(t, h, h.Use("local"))
	must(t, s.open("job").Age(day))
	paddocktest.Contains(t, h.Exec(0, "gc").Stdout, `the idle session "job"`)
	if left := time.Until(s.info("job").SavedUntil); left < 29*day {
		t.Errorf("it is kept for %v", left)
	}
	if r := h.Exec(0, "session", "exec", "job", "--", "cat", "result.txt"); r.Stdout != "42\n" {
		t.Errorf("got %+v", r)
	}
	paddocktest.Contains(t, h.Exec(0, "session", "exec", "old", "--", "true").Stderr, "state was lost")
}
