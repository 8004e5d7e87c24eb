package test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const osbKey = "osb-key-0b7e55a1c9"

// osb is the opensandbox Environment on a test server of its own.
type osb struct {
	*opensandboxtest.Server
	home *paddocktest.Home
	env  paddocktest.Environment
}

func startOSB(t *testing.T, opts opensandboxtest.Options, params paddocktest.Params) *osb {
	t.Helper()
	opts.APIKey = osbKey
	o := &osb{Server: opensandboxtest.Start(t, opts), home: paddocktest.NewHome(t)}
	o.env = paddocktest.Environment{
		ID: "opensandbox", Params: paddocktest.Params{"domain": o.URL, "api_key": osbKey, "image": "any:1"},
	}
	o.env = o.with(params)
	return o
}

// with returns the Environment with some parameters replaced, or removed if they are nil.
func (o *osb) with(params paddocktest.Params) paddocktest.Environment {
	env := paddocktest.Environment{ID: o.env.ID, Params: maps.Clone(o.env.Params)}
	maps.Copy(env.Params, params)
	maps.DeleteFunc(env.Params, func(_ string, value any) bool { return value == nil })
	return env
}

func (o *osb) provider() *sandbox.Provider { return o.home.Provider(o.env.Choice()) }

func (o *osb) wantNoneLeft(t *testing.T) {
	t.Helper()
	if live := o.Live(); len(live) != 0 {
		t.Errorf("%d sandboxes are left", len(live))
	}
}

func osbText(t *testing.T, d abi.Data) string {
	t.Helper()
	text, err := blob.String(d)
	paddocktest.Must(t, err)
	return text
}

// osbShell runs a line that must succeed, and returns its output.
func osbShell(t *testing.T, box *sandbox.Box, line string) string {
	t.Helper()
	res, err := box.Script(t.Context(), abi.Command{Shell: line})
	paddocktest.Must(t, err)
	return osbText(t, res.Stdout)
}

func osbWantError(t *testing.T, err error, code abi.Code, parts ...string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("error = %v (%+v), want %s", err, abi.AsError(err), code)
	}
	paddocktest.Contains(t, err.Error(), parts...)
}

// osbEachServer runs a test on the test server and on the real one, with both its images.
func osbEachServer(t *testing.T, test func(*testing.T, *sandbox.Box)) {
	for _, name := range []string{"opensandbox", "opensandbox-real", "opensandbox-real/busybox"} {
		t.Run(name, func(t *testing.T) {
			h := paddocktest.NewHome(t)
			id, busybox := strings.CutSuffix(name, "/busybox")
			env := h.Use(id)
			if busybox {
				env.Params["image"] = paddocktest.BusyboxImage(t)
			}
			test(t, paddocktest.Box(t, h.Provider(env.Choice())))
		})
	}
}

func TestOpenSandboxCopyOut(t *testing.T) {
	t.Parallel()
	osbEachServer(t, func(t *testing.T, box *sandbox.Box) {
		dir, content := t.TempDir(), rand.Text()+strings.Repeat("x", 2<<20)
		paddocktest.Must(t, box.Upload(t.Context(),
			abi.File{Path: "data", Data: blob.FromString(content)},
			abi.File{Path: "program", Data: blob.FromString(content), Mode: 0o755},
			abi.File{Path: "dir/small", Data: abi.Text("small"), Mode: 0o755},
		))
		copyOut := func(take sandbox.Take) error {
			return box.CopyOut(t.Context(), take, filepath.Join(dir, path.Base(take.Path)), nil)
		}
		paddocktest.Must(t, copyOut(sandbox.Take{Path: "dir"}))
		osbWantError(t, copyOut(sandbox.Take{Path: "missing"}), abi.NotFound)
		osbWantError(t, copyOut(sandbox.Take{Path: "data", MaxBytes: 1 << 20}), abi.TooLarge)

		for name, want := range map[string]string{"data": content, "program": content, "dir/small": "small"} {
			paddocktest.Must(t, copyOut(sandbox.Take{Path: name}))
			got, err := os.ReadFile(filepath.Join(dir, path.Base(name)))
			info, statErr := os.Stat(filepath.Join(dir, path.Base(name)))
			paddocktest.Must(t, errors.Join(err, statErr))
			if string(got) != want || (info.Mode()&0o100 == 0) != (name == "data") {
				t.Errorf("%s has %d bytes and the mode %v", name, len(got), info.Mode())
			}
		}
		if left, _ := os.ReadDir(dir); len(left) != 4 {
			t.Errorf("a download that failed left a file among %v", left)
		}
	})
}

// The conformance suite covers the contract. These are the corners of this adapter's own scripts.
func TestOpenSandboxScripts(t *testing.T) {
	t.Parallel()
	osbEachServer(t, func(t *testing.T, box *sandbox.Box) {
		t.Run("either side of each inline limit", func(t *testing.T) {
			for _, size := range []int{0, 1024, 1025, 65000, 66000} {
				input := make([]byte, size)
				_, _ = rand.Read(input)
				res, err := box.Exec(t.Context(),
					abi.Command{Shell: "tee /dev/stderr </dev/stdin; exit 3", Stdin: abi.Data{Bytes: input}})
				paddocktest.Must(t, err)
				if res.ExitCode != 3 || osbText(t, res.Stdout) != string(input) ||
					osbText(t, res.Stderr) != string(input) {
					t.Errorf("%d bytes: exit %d, %d and %d bytes back",
						size, res.ExitCode, res.Stdout.Len(), res.Stderr.Len())
				}
			}
		})
		t.Run("a flood is counted, and not kept on disk", func(t *testing.T) {
			const flood, limit = 100_000_000, 3000
			res, err := box.Exec(t.Context(), abi.Command{MaxOutput: limit, Shell: fmt.Sprintf(
				`printf start; head -c %d /dev/zero; du -sk /tmp >&2; printf end`, flood)})
			paddocktest.Must(t, err)
			want := "start" + strings.Repeat("\x00", limit-8) + "end"
			if osbText(t, res.Stdout) != want || res.StdoutOmitted != flood+8-limit {
				t.Errorf("kept %d bytes and omitted %d", res.Stdout.Len(), res.StdoutOmitted)
			}
			var during, after int
			_, err = fmt.Sscan(osbText(t, res.Stderr), &during)
			paddocktest.Must(t, err)
			_, err = fmt.Sscan(osbShell(t, box, "du -sk /tmp"), &after)
			paddocktest.Must(t, err)
			if during > 70<<10 || after > 1<<10 {
				t.Errorf("/tmp held %d KiB during the command and %d KiB after it", during, after)
			}
		})
		t.Run("a command sees nothing of the wrapper", func(t *testing.T) {
			for line := range strings.Lines(osbShell(t, box, "env")) {
				if strings.HasPrefix(line, "EXECD_A") ||
					strings.HasPrefix(line, "_") && !strings.HasPrefix(line, "_=") {
					t.Errorf("the command has %s", line)
				}
			}
			// Busybox's shell ignores QUIT, which is 4 here, of its own accord.
			ignored := osbShell(t, box, "grep SigIgn /proc/self/status")
			if !strings.HasSuffix(ignored, "0000\n") && !strings.HasSuffix(ignored, "0004\n") {
				t.Errorf("the command ignores signals: %s", ignored)
			}
		})
		t.Run("a command that kills its group or its parent", func(t *testing.T) {
			for _, line := range []string{"echo last; kill -KILL 0", "echo last; sleep 0.3; kill -KILL $PPID"} {
				res, err := box.Exec(t.Context(), abi.Command{Shell: line})
				paddocktest.Must(t, err)
				if res.ExitCode != 137 || osbText(t, res.Stdout) != "last\n" {
					t.Errorf("%s: %+v", line, res)
				}
			}
		})
		t.Run("another user cannot have root's file sent as its output", func(t *testing.T) {
			if os.Geteuid() != 0 {
				t.Skip("needs root")
			}
			osbShell(t, box, "umask 77; head -c 5000 /dev/zero >/tmp/private")
			res, err := box.Exec(t.Context(),
				abi.Command{User: "nobody", Cwd: "/", Stdin: abi.Text(strings.Repeat("x", 100_000)), Shell: "cat"})
			paddocktest.Must(t, err)
			if res.Stdout.Len() != 100_000 {
				t.Errorf("got %d bytes of the user's own output", res.Stdout.Len())
			}
			_, err = box.Exec(t.Context(), abi.Command{User: "nobody", Cwd: "/",
				Shell: `d=$(readlink /proc/$$/fd/1); d=${d%/*}; ` +
					`echo; until [ -s $d/out.0 ]; do sleep 0.05; done; ln -sf /tmp/private $d/out.0; ` +
					`head -c 5000 /dev/zero >$d/out.1; echo 1 5000 5000 >$d/out.state`})
			osbWantError(t, err, abi.Internal, "output was removed")
		})
		t.Run("a command that clears /tmp", func(t *testing.T) {
			if got := osbShell(t, box, "echo before; rm -rf /tmp/*; echo after"); got != "before\nafter\n" {
				t.Errorf("output = %q", got)
			}
			res, err := box.Exec(t.Context(),
				abi.Command{Shell: "echo x >>ran; sleep 0.1; rm -rf /tmp/* /tmp/.p*; exit 5"})
			paddocktest.Must(t, err)
			if res.ExitCode != 5 {
				t.Errorf("exit code = %d", res.ExitCode)
			}
			paddocktest.Contains(t, osbText(t, res.Stderr), "output is lost")
			if got := osbShell(t, box, "cat /workspace/ran"); got != "x\n" {
				t.Errorf("it ran %d times", len(got)/2)
			}
		})
	})
}
