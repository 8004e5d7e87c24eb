package test

import (
	"crypto/rand"
	"errors"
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

// osbEachServer runs a test on the test server and on the real one, with bash and without.
func osbEachServer(t *testing.T, test func(*testing.T, *sandbox.Box)) {
	for _, id := range []string{"opensandbox", "opensandbox-busybox", "opensandbox-real", "opensandbox-real-busybox"} {
		t.Run(id, func(t *testing.T) {
			h := paddocktest.NewHome(t)
			test(t, paddocktest.Box(t, h.Provider(h.Use(id).Choice())))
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

// The conformance suite covers the contract. These are the corners of execd.
func TestOpenSandboxScripts(t *testing.T) {
	t.Parallel()
	osbEachServer(t, func(t *testing.T, box *sandbox.Box) {
		t.Run("either side of each inline limit", func(t *testing.T) {
			for _, size := range []int{0, 4000, 4100, 65000, 66000} {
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
			for _, line := range []string{
				"echo last; kill -KILL 0", "echo last; sleep 0.5; kill -KILL $PPID; sleep 60",
			} {
				res, err := box.Exec(t.Context(), abi.Command{Shell: line})
				paddocktest.Must(t, err)
				if res.ExitCode != 137 || osbText(t, res.Stdout) != "last\n" {
					t.Errorf("%s: %+v", line, res)
				}
			}
		})
		t.Run("a command that clears /tmp", func(t *testing.T) {
			got := osbShell(t, box, "echo x >>/ran; echo before; sleep 0.1; rm -rf /tmp/* /tmp/.p*; cat /ran")
			if got != "before\nx\n" {
				t.Errorf("output = %q", got)
			}
		})
	})
}

func TestACommandThatKillsItsDaemonEndsThoughTheProviderFalters(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	box := paddocktest.Box(t, o.provider())
	osbShell(t, box, "true")
	// The first finds that the daemon has gone, and the next ones would start another.
	o.FailNext(opensandboxtest.OpSocket, opensandboxtest.NoFault, opensandboxtest.Reset, opensandboxtest.Reset)
	o.FailNext(opensandboxtest.OpCommand, opensandboxtest.Reset, opensandboxtest.Reset)
	res, err := box.Exec(t.Context(), abi.Command{Shell: "echo $$ >/pid; sleep 0.5; kill -KILL $PPID; exec sleep 60"})
	paddocktest.Must(t, err)
	state := osbShell(t, box, `cut -d' ' -f3 "/proc/$(cat /pid)/stat" 2>/dev/null || echo gone`)
	if res.ExitCode != 137 || state != "gone\n" && state != "Z\n" {
		t.Errorf("it gave %+v, and its process is %s", res, state)
	}
}
