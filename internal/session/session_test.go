package session_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestOnEveryEnvironment(t *testing.T) {
	t.Parallel()
	everywhere(t, func(s *site) {
		s.run("workspace", testWorkspace)
		s.run("replaced", testReplaced)
		s.run("persistent", testPersistent)
		s.run("idle", testIdle)
		s.run("saved", testSaved)
		s.run("stopped", testStopped)
		s.run("pause", testPause)
		s.run("files", testFiles)
		s.wantSandboxes(0)
		for _, pattern := range []string{"*.*", "*/*"} {
			left, err := filepath.Glob(filepath.Join(filepath.Dir(s.open("x").RecordPath()), pattern))
			if err != nil || left != nil {
				s.Errorf("closed sessions left %v, %v", left, err)
			}
		}
	})
}

func testWorkspace(s *site) {
	s.open("a")
	s.wantSandboxes(0)
	defer s.close("a")
	s.sh("a", `[ "$PWD" = "$WORKSPACE" ] && ls -A && echo theirs >README && ln -s README AGENTS.md`, "", false)
	s.sh("a", "cat AGENTS.md", "theirs", false)
	s.with(params{"instructions": "ours $HOME"}).sh("a", "cat AGENTS.md README; ls -A",
		"ours $HOMEtheirs\nAGENTS.md\nREADME", false)

	report, _, err := s.open("a").Inspect(s.Context())
	must(s, err)
	s.sh("a", `echo "$(uname -m) $(id -un) $PWD"`, report.Architecture+" "+report.User+" "+report.Workspace, false)
	if report.System == "" || report.Limits.CPUs == 0 || report.Limits.DiskBytes == 0 ||
		!strings.Contains(report.Tools["bash"], "version") ||
		s.Provider.Has(abi.FeaturePrivateRoot) && report.Workspace != "/workspace" {
		s.Errorf("got %+v", report)
	}
}

func testReplaced(s *site) {
	defer s.close("a")
	s.sh("a", "echo 1 >old", "", false)
	s.destroy("a")
	s.wantState("a", session.StateGone)
	paddocktest.Contains(s, string(s.sh("a", "ls", "", true)), "state was lost")

	// A command that had started is not run again: this one would never end.
	release := s.hold("a")
	s.destroy("a")
	s.wantError(release(), abi.Gone, "lost while in use")
	s.sh("a", "ls", "", true)
	s.sh("a", "ls", "", false)
	s.wantSandboxes(1)
}

func testPersistent(s *site) {
	s.need(abi.FeatureVolumes)
	s = s.with(params{"persistent_workspace": true})
	defer s.close("a")
	defer s.close("b")
	s.sh("a", "echo kept >file; echo >/tmp/scratch", "", false)
	s.sh("b", "ls", "", false)
	s.destroy("a")
	paddocktest.Contains(s, string(s.sh("a", "[ ! -e /tmp/scratch ] && cat file", "kept", true)), "workspace was kept")

	_, err := s.open("a").Close(s.Context(), false)
	must(s, err)
	s.wantState("a", session.StateEnded)
	s.sh("a", "cat file", "kept", false)
	s.close("a")
	s.sh("a", "ls", "", false)
}

func testIdle(s *site) {
	defer s.close("a")
	release := s.hold("a")
	must(s, s.open("a").Age(time.Hour))
	s.reap(0)
	must(s, release())
	s.reap(0)

	// It is held to its own policy, and not to that of whoever finds it.
	must(s, s.open("a").Age(time.Minute))
	s.with(params{"idle_seconds": 1}).reap(0)
	must(s, s.open("a").Age(time.Hour))
	s.reap(1)
	s.wantSandboxes(0)
	s.wantState("a", session.StateEnded)
	paddocktest.Contains(s, string(s.sh("a", "ls", "", true)), "idle")
}

func testPause(s *site) {
	settings := params{"on_idle": "pause", "paused_seconds": 7200}
	if !s.Provider.Has(abi.FeaturePause) {
		_, err := s.try(settings)
		s.wantError(err, abi.BadSettings, "lacks the feature pause")
		return
	}
	s = s.with(settings)
	defer s.close("a")
	s.sh("a", "echo kept >file", "", false)
	must(s, s.open("a").Age(time.Hour))
	s.reap(0)
	s.wantState("a", abi.StatePaused)
	s.sh("a", "cat file", "kept", false)
	s.wantState("a", abi.StateRunning)

	must(s, s.open("a").Pause(s.Context()))
	must(s, s.open("a").Pause(s.Context()))
	must(s, s.open("a").Age(time.Hour))
	s.reap(0)
	must(s, s.open("a").Age(3*time.Hour))
	s.reap(1)
	s.wantError(s.open("a").Pause(s.Context()), abi.NotFound, "has no sandbox")
	s.sh("a", "cat file", "kept", true)
}

// Each of two servers gets half of the calls.
func TestFiftyFirstCallsFromTwoProcessesMakeOneSandbox(t *testing.T) {
	t.Parallel()
	everywhere(t, func(s *site) {
		if s.env.ID != "opensandbox" {
			paddocktest.Long(s)
		}
		var calls sync.WaitGroup
		for range 2 {
			client := s.stdioClient("shared")
			for range 25 {
				calls.Go(func() { client.execute("echo x >>calls") })
			}
		}
		calls.Wait()
		s.wantSandboxes(1)
		s.sh("shared", "grep -c x calls", "50", false)
	})
}

func TestTwoHundredSessionsStayApart(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	everywhere(t, func(s *site) {
		if s.env.Params["image"] == os.Getenv("PADDOCK_TEST_IMAGE") {
			paddocktest.Slow(s)
			s.env.Params["image"] = paddocktest.BusyboxImage(s)
			s = s.with(nil)
		}
		each := func(do func(name string)) {
			var group errgroup.Group
			group.SetLimit(8)
			for i := range 200 {
				group.Go(func() error { do(fmt.Sprintf("user:%d", i)); return nil })
			}
			must(s, group.Wait())
		}
		each(func(name string) { s.sh(name, "echo "+name+" >>mine", "", false) })
		s.wantSandboxes(200)
		each(func(name string) { s.sh(name, "cat *", name, false) })
		each(s.close)
		s.wantSandboxes(0)
	})
}

func TestLimitOnSessions(t *testing.T) {
	t.Parallel()
	s := on(t, "local").with(params{"max_sessions": 3})
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			if _, _, err := s.open(fmt.Sprint(i)).Exec(s.Context(), abi.Command{Shell: ":"}); err != nil {
				s.wantError(err, abi.LimitReached, "max_sessions")
			}
		})
	}
	group.Wait()
	s.wantSandboxes(3)
	infos, err := s.List(s.Context())
	must(s, err)
	s.close(infos[0].Name)
	s.sh("another", ":", "", false)
}

func TestRecordsThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	s.sh("a", "echo kept >file", "", false)
	name := s.open("a").RecordPath()
	sound, err := os.ReadFile(name)
	must(s, err)
	for _, damaged := range [][]byte{nil, sound[:len(sound)/2]} {
		must(s, os.WriteFile(name, damaged, 0o600))
		_, err := s.Reap(s.Context())
		paddocktest.Contains(s, fmt.Sprint(err), name)
		s.sh("a", "cat file", "kept", false)
		s.wantState("a", abi.StateRunning)
	}
	must(s, os.WriteFile(name, bytes.Replace(sound, []byte(`"format": 1`), []byte(`"format": 2`), 1), 0o600))
	_, _, err = s.open("a").Exec(s.Context(), abi.Command{Shell: ":"})
	paddocktest.Contains(s, fmt.Sprint(err), "upgrade Paddock")
	s.wantSandboxes(1)
}
