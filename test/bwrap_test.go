package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// pluginCopy builds a built-in Environment as a granted plugin file, and returns its path.
func pluginCopy(t *testing.T, h *pt.Home, id string) string {
	var m abi.Manifest
	text, err := os.ReadFile(filepath.Join(pt.Root(), "plugins", "environment", id, "manifest.json"))
	pt.Must(t, errors.Join(err, json.Unmarshal(text, &m)))
	m.ID += "-copy"
	return h.Plugin("./plugins/environment/"+id, m)
}

// expectOutputs runs each line, and compares what it prints.
func expectOutputs(t *testing.T, box *sandbox.Box, cases ...[2]string) {
	t.Helper()
	for _, c := range cases {
		res, err := box.Exec(t.Context(), abi.Command{Shell: c[0], TimeoutMS: 60_000})
		pt.Must(t, err)
		if got := blob.Excerpt(res.Stdout); got != c[1] {
			t.Errorf("%s: got %q (exit %d, %s), want %q", c[0], got, res.ExitCode, blob.Excerpt(res.Stderr), c[1])
		}
	}
}

// reaped waits for an orphan to vanish, which a zombie never does.
var reaped = [2]string{
	`p=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$p ]; do sleep 0.05; done; echo reaped`, "reaped",
}

func TestBwrap(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("bwrap")
	h.Write("data", "shown")
	env.Params["read_only_paths"], env.Params["root"] = []string{h.Dir}, filepath.Join(h.Dir, "boxes")
	p := h.Provider(env.Choice())
	box := pt.Box(t, p)
	expectOutputs(t, box,
		[2]string{
			`grep -c '^Cap.*0000000000000000' /proc/self/status; grep NoNewPrivs /proc/self/status`,
			"5\nNoNewPrivs:\t1",
		},
		[2]string{
			`for d in /usr /etc /bin /.paddockd /proc/sys/kernel/hostname ` + abi.Quote(h.Dir) +
				`; do env test -w $d && echo $d; done`, "",
		},
		[2]string{`cat /etc/shadow /etc/shadow- /etc/gshadow /etc/ssh/*_key`, ""},
		[2]string{
			`ls -A /home "$HOME"; env | cut -d= -f1 | grep -vx -e _ -e SHLVL | sort | xargs`,
			"/home:\nsandbox\n\n/home/sandbox:\nHOME PATH PWD WORKSPACE",
		},
		[2]string{`cd ` + abi.Quote(h.Dir) + ` && cat data && ls boxes`, "shown"},
		[2]string{`ls /proc/self/fd | xargs`, "0 1 2 3"},
		reaped,
		[2]string{`for s in INT TERM HUP STOP KILL; do kill -s $s 1; done; kill -s KILL -1`, ""},
		[2]string{`echo well`, "well"},
	)
	if null, err := os.Stat("/dev/null"); os.Getuid() == 0 && err == nil &&
		syscall.Mknod(filepath.Join(h.Dir, "node"), syscall.S_IFCHR, 0x103) == nil {
		hosts := null.Sys().(*syscall.Stat_t)
		expectOutputs(t, box, [2]string{
			fmt.Sprintf(`[ "$(stat -c %%d:%%i /dev/null)" != %d:%d ] && echo own`, hosts.Dev, hosts.Ino), "own",
		})
	}

	t.Run("system directory", func(t *testing.T) {
		_, err := p.Create(t.Context(), abi.SandboxSpec{Workdir: "/usr/src/app"})
		if err == nil || !strings.Contains(err.Error(), "/usr is the system's") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("daemon dies", func(t *testing.T) {
		box := pt.Box(t, p)
		for _, pid := range taggedProcesses(t, box.Handle) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone with another
		}
		for len(taggedProcesses(t, box.Handle)) > 0 {
			time.Sleep(10 * time.Millisecond)
		}
		if _, err := box.Exec(t.Context(), abi.Command{Shell: "true"}); !errors.Is(err, abi.Gone) ||
			abi.AsError(err).Started {
			t.Errorf("got %+v, want gone and not started", abi.AsError(err))
		}
		found, err := p.List(t.Context(), box.Labels)
		if err != nil || len(found) != 1 || found[0].State != abi.StateStopped {
			t.Errorf("got %v, %v, want it stopped", found, err)
		}
	})
}

// taggedProcesses returns those that were started for a sandbox.
func taggedProcesses(t *testing.T, handle string) (pids []int) {
	files, err := filepath.Glob("/proc/[0-9]*/environ")
	pt.Must(t, err)
	for _, file := range files {
		var pid int
		environ, _ := os.ReadFile(file)
		if strings.Contains(string(environ), "PADDOCK_TAG=environment-bwrap/"+handle+"\x00") {
			_, err := fmt.Sscanf(file, "/proc/%d/", &pid)
			pt.Must(t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

func expectConformance(t *testing.T, r *conformance.Report) {
	t.Helper()
	for _, result := range r.Checks {
		if result.Status == conformance.Failed {
			t.Errorf("%s: %s", result.Name, result.Detail)
		}
	}
	t.Logf("%d passed, %d skipped", r.Passed, r.Skipped)
	if r.Passed < 95 {
		t.Error("too few passed")
	}
}

func TestBwrapOnBusyboxRootfs(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	h := pt.NewHome(t)
	env := h.Use("bwrap")
	export := exec.Command("/bin/sh", "-ec",
		`mkdir rootfs; c=$(docker create "$1" sh); trap 'docker rm $c' EXIT; docker export $c | tar -xC rootfs`, "sh",
		pt.BusyboxImage(t))
	export.Dir = h.Dir
	if output, err := export.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	env.Params["rootfs"] = filepath.Join(h.Dir, "rootfs")
	r, err := conformance.Check(t.Context(), h.App().Providers, env.Choice(), conformance.Options{})
	pt.Must(t, err)
	expectConformance(t, r)
	expectOutputs(t, pt.Box(t, h.Provider(env.Choice())), [2]string{"command -v python3", ""}, reaped)
}

func TestBwrapUnprivileged(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	if os.Getuid() != 0 {
		t.Skip("every test of bwrap is unprivileged already")
	}
	const nobody = 65534
	h := pt.NewHome(t)
	h.Use("bwrap")
	// The user gets a plugin and a daemon that are already built, and needs no Go.
	pt.Box(t, h.Provider(pt.Choose("bwrap", nil)))
	daemons, err := filepath.Glob(filepath.Join(h.Env["XDG_CACHE_HOME"], "paddock", "builtin", "paddockd-*"))
	pt.Must(t, err)
	plugin := pluginCopy(t, h, "bwrap")
	binary, err := os.ReadFile(pt.Binary(t))
	pt.Must(t, err)
	program, base := h.Write("paddock", string(binary)), filepath.Dir(h.Dir)
	h.Env["XDG_CACHE_HOME"], h.Env["HOME"], h.Env["TMPDIR"] = filepath.Join(base, "cache"), base, h.Dir
	pt.Must(t, os.Chmod(program, 0o755))
	for _, name := range daemons {
		if content, err := os.ReadFile(name); err == nil {
			h.Write(filepath.Join(base, "cache", "paddock", "builtin", filepath.Base(name)), string(content))
		}
	}
	pt.Must(t, filepath.WalkDir(base, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(name, nobody, nobody))
	}))

	cmd := h.Command("plugin", "check", "env", plugin, "--json")
	var stderr strings.Builder
	cmd.Path, cmd.Stderr, cmd.SysProcAttr = program, &stderr,
		&syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.Output()
	if strings.Contains(stderr.String(), "does not let bwrap make namespaces") {
		t.Skipf("only root can use bwrap here: %s", &stderr)
	}
	var r conformance.Report
	if json.Unmarshal(output, &r) != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	expectConformance(t, &r)
}
