package line_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// impostor is what answers at the sandbox's end of a stream.
type impostor func(conn net.Conn)

// serving greets the host as a daemon does, and then goes on with the Setup that it was given.
func serving(then func(net.Conn, *bufio.Reader, paddockd.Setup)) impostor {
	return func(conn net.Conn) {
		var setup paddockd.Setup
		r := bufio.NewReader(conn)
		_, _ = io.WriteString(conn, "a banner\npaddockd: ready linux amd64|0|0|||/root\n")
		text, _ := r.ReadBytes('\n')
		if json.Unmarshal(text, &setup) != nil || setup.Resume {
			_, _ = io.WriteString(conn, "paddockd: lost\n")
			return
		}
		_, _ = io.WriteString(conn, "paddockd: serving\n")
		then(conn, r, setup)
	}
}

// answering keeps to the protocol, up to the calls.
func answering(accept func(op string, c *mux.Call)) impostor {
	return serving(func(conn net.Conn, r *bufio.Reader, setup paddockd.Setup) {
		link, _ := mux.NewLink(setup.Key, setup.Window, accept)
		ctx, cancel := context.WithCancel(context.Background())
		go func() { <-link.Done(); cancel() }()
		link.Fail(link.Carry(ctx, r, conn))
	})
}

func flood(w io.Writer) {
	for err := error(nil); err == nil; {
		_, err = w.Write(bytes.Repeat([]byte("y\n"), 8<<10))
	}
}

func reach(t *testing.T, daemon impostor) line.Daemon {
	pool := &line.Pool{Has: func(f abi.Feature) bool { return f == abi.FeatureStream }}
	pool.Call = func(ctx context.Context, _ string, _, _ any) error {
		join, err := capability.TakeJoin(ctx)
		ours, theirs := net.Pipe()
		defer context.AfterFunc(ctx, func() { _ = theirs.Close() })()
		join(capability.Pipe{ReadWriteCloser: ours})
		daemon(theirs)
		return errors.Join(err, theirs.Close())
	}
	t.Cleanup(func() { pool.Close(); time.Sleep(time.Hour) })
	return line.Daemon{Pool: pool}
}

// Time is virtual here, so a host that hung would be reported as a deadlock, or by the test's own limit.
func TestNoDaemonHangsOrFillsTheHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		daemon        impostor
		command, read abi.Code
	}{
		"silent from the start": {func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }, abi.StartFailed, abi.StartFailed},
		"noise from the start":  {func(c net.Conn) { flood(c) }, abi.StartFailed, abi.StartFailed},
		"silent once serving": {
			serving(func(_ net.Conn, r *bufio.Reader, _ paddockd.Setup) { _, _ = io.Copy(io.Discard, r) }),
			abi.Unreachable, abi.Unreachable,
		},
		"noise once serving": {
			serving(func(c net.Conn, _ *bufio.Reader, _ paddockd.Setup) { flood(c) }), abi.Unreachable, abi.Unreachable,
		},
		"alive, and never answers": {answering(func(string, *mux.Call) {}), abi.Unreachable, abi.Unreachable},
		"starts, and never stops": {answering(func(_ string, c *mux.Call) {
			_ = c.Send(paddockd.Started{Pid: 2})
			<-c.Context().Done()
		}), abi.Unreachable, ""},
		"endless bytes": {answering(func(_ string, c *mux.Call) { flood(c) }), abi.Unreachable, abi.TooLarge},
		"says that the sandbox is gone": {
			answering(func(_ string, c *mux.Call) { c.Finish(nil, abi.Gone) }), abi.Internal, abi.Internal,
		},
		"says what would stop the run": {answering(func(_ string, c *mux.Call) {
			c.Finish(nil, abi.Errorf(abi.BadSettings, "%s", strings.Repeat("long ", 1<<20)))
		}), abi.Internal, abi.Internal},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
				defer cancel()
				d := reach(t, c.daemon)
				_, commandErr := d.Run(ctx, abi.Command{Shell: "true", TimeoutMS: 60_000}, line.Options{})
				readErr := d.Call(ctx, line.Call{Op: paddockd.OpRead, Out: new(abi.Data), MaxOut: 1 << 20})
				for err, want := range map[*abi.Error]abi.Code{
					abi.AsError(commandErr): c.command, abi.AsError(readErr): c.read,
				} {
					if got := cmp.Or(err, new(abi.Error)); got.Code != want || len(got.Message) > 3000 {
						t.Errorf("got %s (%.200v), want %q", got.Code, err, want)
					}
				}
			})
		})
	}
}

func TestAnErrorOnceStartedSaysSoWhateverTheDaemonDoes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		d := reach(t, answering(func(_ string, c *mux.Call) {
			runs.Add(1)
			_ = c.Send(paddockd.Started{Pid: 2})
			c.Finish(nil, &abi.Error{Code: abi.Unsupported, Retry: true})
		}))
		_, err := d.Run(t.Context(), abi.Command{Shell: "true", User: "nobody"}, line.Options{})
		if err == nil || !abi.AsError(err).Started || runs.Load() != 1 {
			t.Errorf("got %+v after %d runs", abi.AsError(err), runs.Load())
		}
	})
}
