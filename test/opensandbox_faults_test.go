package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

var osbFaults = map[string]opensandboxtest.Fault{
	"502": opensandboxtest.BadGateway, "500": opensandboxtest.ServerError, "reset": opensandboxtest.Reset,
	"lost reply": opensandboxtest.LostReply, "late 500": opensandboxtest.LateError, "cut": opensandboxtest.Cut,
}

// With no bash, every exchange with the daemon is a request that can fail.
func TestOpenSandboxFaults(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{NoBash: true}, nil)
	p := o.provider()
	box := paddocktest.Box(t, p)
	long := strings.Repeat("0123456789", 7000) // which goes up and comes down as a file

	for name, fault := range osbFaults {
		t.Run("a command runs once through a "+name, func(t *testing.T) {
			// The second fault falls on the try that follows.
			o.FailNext(opensandboxtest.OpCommand, fault, fault)
			o.FailNext(opensandboxtest.OpDownload, fault)
			res, err := box.Exec(t.Context(),
				abi.Command{Shell: "echo ran >>runs; sleep 0.1; cat; exit 7", Stdin: abi.Text(long)})
			paddocktest.Must(t, err)
			if res.ExitCode != 7 || osbText(t, res.Stdout) != long {
				t.Errorf("exit %d with %d bytes", res.ExitCode, res.Stdout.Len())
			}
			if runs := osbShell(t, box, "cat /workspace/runs; rm /workspace/runs"); runs != "ran\n" {
				t.Errorf("runs = %q", runs)
			}
		})
		t.Run("a file goes up and down through a "+name, func(t *testing.T) {
			o.FailNext(opensandboxtest.OpUpload, fault)
			o.FailNext(opensandboxtest.OpDownload, fault)
			paddocktest.Must(t, box.Upload(t.Context(), abi.File{Path: name, Data: abi.Text(long)}))
			got, err := box.Download(t.Context(), name, 0)
			paddocktest.Must(t, err)
			if osbText(t, got) != long {
				t.Errorf("got %d bytes", got.Len())
			}
		})
		t.Run("one sandbox comes and goes through a "+name, func(t *testing.T) {
			for _, op := range []opensandboxtest.Op{
				opensandboxtest.OpCreate, opensandboxtest.OpList, opensandboxtest.OpEndpoint, opensandboxtest.OpDelete,
			} {
				o.FailNext(op, fault)
			}
			other, err := p.Create(t.Context(), p.DefaultSpec())
			if fault == opensandboxtest.Reset {
				// Nothing shows that the server never got it, so it is the trial that is tried again.
				osbWantError(t, err, abi.Unreachable)
				other, err = p.Create(t.Context(), p.DefaultSpec())
			}
			paddocktest.Must(t, err)
			if len(o.Live()) != 2 {
				t.Errorf("%d sandboxes, want 2", len(o.Live()))
			}
			paddocktest.Must(t, other.Destroy(t.Context()))
			if len(o.Live()) != 1 {
				t.Errorf("%d sandboxes, want 1", len(o.Live()))
			}
		})
	}

	t.Run("a missing directory is reported through a cut", func(t *testing.T) {
		o.FailNext(opensandboxtest.OpCommand, opensandboxtest.Cut)
		_, err := box.Exec(t.Context(), abi.Command{Shell: "true", Cwd: "absent"})
		osbWantError(t, err, abi.NotFound, "/workspace/absent")
	})

	t.Run("a command whose stream was cut still times out", func(t *testing.T) {
		o.FailNext(opensandboxtest.OpCommand, opensandboxtest.Cut)
		res, err := box.Exec(t.Context(), abi.Command{Shell: "sleep 987", TimeoutMS: 300})
		paddocktest.Must(t, err)
		if !res.TimedOut {
			t.Errorf("result = %+v", res)
		}
		osbShell(t, box, "! grep -qs '98[7]' /proc/[0-9]*/cmdline")
	})

	t.Run("another command's hang-up is harmless", func(t *testing.T) {
		var bystander sync.WaitGroup
		bystander.Go(func() {
			res, err := box.Exec(t.Context(), abi.Command{Shell: ": >waiting; until [ -e go ]; do sleep 0.05; done"})
			if err != nil || res.ExitCode != 0 {
				t.Errorf("the bystander ended with %d, %v", res.ExitCode, err)
			}
		})
		osbShell(t, box, "until [ -e /workspace/waiting ]; do sleep 0.05; done")
		o.FailNext(opensandboxtest.OpCommand, opensandboxtest.Cut)
		osbShell(t, box, "sleep 0.3; : >/workspace/go")
		bystander.Wait()
	})

	t.Run("a snapshot whose reply was lost is used", func(t *testing.T) {
		o.FailNext(opensandboxtest.OpSnapshot, opensandboxtest.LostReply)
		saved, err := box.Snapshot(t.Context())
		paddocktest.Must(t, err)
		if o.Snapshots() != 1 {
			t.Errorf("%d snapshots", o.Snapshots())
		}
		paddocktest.Must(t, p.DeleteSnapshot(t.Context(), saved))
	})

	t.Run("a paused sandbox is sent nothing", func(t *testing.T) {
		o.FailNext(opensandboxtest.OpPause, opensandboxtest.Reset, opensandboxtest.LostReply)
		o.FailNext(opensandboxtest.OpResume, opensandboxtest.LateError)
		paddocktest.Must(t, box.Pause(t.Context()))
		_, err := box.Exec(t.Context(), abi.Command{Shell: ": >while-paused"})
		osbWantError(t, err, abi.Invalid, "paused")
		paddocktest.Must(t, box.Resume(t.Context()))
		osbShell(t, box, "[ ! -e /workspace/while-paused ]")
	})

	t.Run("a sandbox that dies under a command is gone", func(t *testing.T) {
		o.FailNext(opensandboxtest.OpCommand, opensandboxtest.KillSandbox)
		_, err := box.Exec(t.Context(), abi.Command{Shell: "sleep 1000"})
		osbWantError(t, err, abi.Gone)
		if !abi.AsError(err).Started {
			t.Error("the error does not say that the command may have started")
		}
	})
}

func TestOpenSandboxCreates(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{CreateDelay: 200 * time.Millisecond}, nil)
	p := o.provider()

	t.Run("a canceled create leaves nothing", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			for o.PeakCreates() == 0 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			cancel()
		}()
		box, err := p.Create(ctx, p.DefaultSpec())
		if err == nil { // the cancel came late
			paddocktest.Must(t, box.Destroy(t.Context()))
		}
		o.wantNoneLeft(t)
		if o.Requests(opensandboxtest.OpDelete) == 0 {
			t.Error("the create was not heard out")
		}
	})
	t.Run("two at a time", func(t *testing.T) {
		var creates sync.WaitGroup
		for range 4 {
			creates.Go(func() {
				if _, err := p.Create(t.Context(), p.DefaultSpec()); err != nil {
					t.Error(err)
				}
			})
		}
		creates.Wait()
		if o.PeakCreates() > 2 || len(o.Live()) != 4 {
			t.Errorf("%d creates at once made %d sandboxes", o.PeakCreates(), len(o.Live()))
		}
	})
}

// More sandboxes with a command than the proxy has connections for.
func TestOpenSandboxManyCommands(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	const n = 68
	shared := t.TempDir()
	o := startOSB(t, opensandboxtest.Options{NoBash: true, HostPaths: []string{shared}},
		paddocktest.Params{"volumes": []paddocktest.Params{{"path": "/all", "host_path": shared}}})
	p := o.provider()
	var commands sync.WaitGroup
	for i := range n {
		box := paddocktest.Box(t, p)
		commands.Go(func() {
			// None ends until all have started.
			res, err := box.Exec(t.Context(), abi.Command{TimeoutMS: 600_000, Cwd: "/all", Shell: fmt.Sprintf(
				`: >%d; until set -- *; [ $# = %d ]; do sleep 2; done; echo %[1]d; exit %[1]d`, i, n)})
			if text, _ := res.Stdout.Inline(); err != nil || res.ExitCode != i || text != fmt.Sprintln(i) {
				t.Errorf("command %d: %+v, %v", i, res, err)
			}
		})
	}
	commands.Wait()
}

func TestOpenSandboxSocketFaults(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	p := o.provider()
	for name, fault := range osbFaults {
		o.FailNext(opensandboxtest.OpSocket, fault)
		if got := osbShell(t, paddocktest.Box(t, p), "echo well"); got != "well\n" {
			t.Errorf("after a %s: got %q", name, got)
		}
	}
}

func TestOpenSandboxRandomFaults(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	for _, newer := range []bool{false, true} {
		o := startOSB(t, opensandboxtest.Options{Newer: newer, NoBash: true}, nil)
		box := paddocktest.Box(t, o.provider())
		o.FailRandomly(1, 0.2)
		const workers, each = 4, 40
		var commands sync.WaitGroup
		for w := range workers {
			commands.Go(func() {
				for i := range each {
					input := strings.Repeat(fmt.Sprintln(w, i), 1+i*i*10)
					res, err := box.Exec(t.Context(), abi.Command{Shell: "echo >>runs; cat", Stdin: abi.Text(input)})
					if err != nil || res.ExitCode != 0 || res.Stdout.Len() != int64(len(input)) {
						t.Errorf("command %d of worker %d: exit %d, %d bytes, %v",
							i, w, res.ExitCode, res.Stdout.Len(), err)
					}
				}
			})
		}
		commands.Wait()
		o.FailRandomly(1, 0)
		runs, err := os.ReadFile(filepath.Join(o.Live()[0].Root, "workspace", "runs"))
		paddocktest.Must(t, err)
		if len(runs) != workers*each || o.Injected() == 0 {
			t.Errorf("%d commands ran %d times through %d faults", workers*each, len(runs), o.Injected())
		}
	}
}
