package line

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// Daemon is the daemon of one sandbox. Each method makes one try. Its error says Started unless the
// daemon is known not to have acted.
type Daemon struct {
	Pool    *Pool
	Sandbox abi.Sandbox
}

// Start sees that the daemon runs, and returns the sandbox's Identity.
func (d Daemon) Start(ctx context.Context) (identity string, err error) {
	l, err := d.Pool.get(ctx, d.Sandbox.Handle, "", d.Sandbox.Identity)
	if err != nil {
		return "", err
	}
	return l.identity, nil
}

var errOtherUser = abi.Errorf(abi.Unsupported, "the daemon in the sandbox cannot act as that user")

// as calls f with a line that serves a user, and the user's name on that line.
func (d Daemon) as(ctx context.Context, user string, f func(l *line, user string) error) error {
	l, err := d.Pool.get(ctx, d.Sandbox.Handle, "", d.Sandbox.Identity)
	if err != nil {
		return err
	}
	switch err = f(l, user); {
	case err == errOtherUser:
		if l, err = d.Pool.get(ctx, d.Sandbox.Handle, user, l.identity); err == nil {
			err = f(l, "")
		}
	case errors.Is(err, abi.Gone) && l.link == nil:
		l.close(err) // nothing else would
	}
	return err
}

// Call is an operation on files.
type Call struct {
	Op, User string
	Body     any
	// In is sent after the request. With Feeds, so is its end even if it is empty.
	In    abi.Data
	Feeds bool
	// Out, if set, gets the bytes of the reply, which are [abi.TooLarge] past MaxOut. Result gets its value.
	Out    *abi.Data
	MaxOut int64
	Result any
	// Limit is how long it has until it is interrupted. Zero is half an hour.
	Limit time.Duration
	// Once says that it would not be safe to repeat.
	Once bool
}

// Call carries it out.
func (d Daemon) Call(ctx context.Context, c Call) error {
	return d.as(ctx, c.User, func(l *line, user string) error {
		call, err := l.begin(ctx, c.Op, c.Once)
		if err != nil {
			return err
		}
		defer call.Close(mux.ErrHungUp)
		defer hangUpWith(ctx, call)()
		limit := cmp.Or(c.Limit, 30*time.Minute)
		due := time.AfterFunc(limit, func() { interrupt(call) })
		err = c.exchange(l, call, user)
		if !due.Stop() && errors.Is(err, abi.Canceled) && ctx.Err() == nil {
			return abi.Errorf(abi.Timeout, "timed out after %v", limit)
		}
		if !c.Once && errors.Is(err, abi.Gone) { // whatever it did has gone too
			return unsent(err)
		}
		return err
	})
}

func (c *Call) exchange(l *line, call *mux.Call, user string) (err error) {
	if err := send(call, paddockd.Request[any]{User: user, Body: c.Body}); err != nil {
		return err
	}
	if c.Feeds || c.In.Len() > 0 {
		go feed(call, blob.Open(c.In))
	}
	if c.Out != nil {
		if *c.Out, err = blob.Read(call, c.MaxOut); err != nil {
			return err
		}
	}
	return l.receive(call, c.Result)
}

// Dial joins conn to a port that the sandbox reaches, until the server there has closed its side.
func (d Daemon) Dial(ctx context.Context, to paddockd.Dial, conn io.ReadWriter) error {
	return d.as(ctx, "", func(l *line, _ string) error {
		call, err := l.begin(ctx, paddockd.OpDial, true)
		if err != nil {
			return err
		}
		defer call.Close(mux.ErrHungUp)
		defer hangUpWith(ctx, call)()
		if err := send(call, paddockd.Request[paddockd.Dial]{Body: to}); err != nil {
			return err
		}
		go feed(call, conn)
		if err := call.CopyTo(conn); err != nil {
			return started(err)
		}
		return started(l.receive(call, nil))
	})
}

// begin opens a call. One that is to be made only once is kept from a daemon that has just gone.
func (l *line) begin(ctx context.Context, op string, once bool) (call *mux.Call, err error) {
	if err = ctx.Err(); err == nil && once {
		err = l.confirm(ctx)
	}
	if err == nil {
		call, err = l.conn.Open(op)
	}
	return call, unsent(err)
}

// send makes a call's request. If the daemon has already finished the call, its answer says why.
func send(call *mux.Call, request any) error {
	if err := call.Send(request); err != io.ErrClosedPipe {
		return err
	}
	return nil
}

func hangUpWith(ctx context.Context, call *mux.Call) (stop func() bool) {
	return context.AfterFunc(ctx, func() { call.Close(started(ctx.Err())) })
}

// stopLimit is how long a daemon has to wind up a call.
const stopLimit = 30 * time.Second

var errUnstopped = &abi.Error{
	Code: abi.Unreachable, Started: true, Message: "the daemon in the sandbox did not confirm that it has stopped",
}

// interrupt also closes the call, if the daemon does not finish it.
func interrupt(call *mux.Call) {
	call.Interrupt()
	stop := after(stopLimit, func() { call.Close(errUnstopped) })
	context.AfterFunc(call.Context(), stop)
}

// feed sends all of r and its end. If r fails, so does the call, lest a part pass for the whole.
func feed(call *mux.Call, r io.Reader) {
	_, err := blob.Copy(call, r)
	if err == nil {
		_ = call.Send(nil) // the reader hears of a failure
	} else if call.Context().Err() == nil {
		call.Close(started(fmt.Errorf("read the input: %w", err)))
	}
}

// refusals are the codes that a daemon is believed in. It has no say in whether a sandbox is gone, or a run stops.
var refusals = []abi.Code{
	abi.Invalid, abi.Denied, abi.TooLarge, abi.Canceled, abi.NotFound, abi.IsDirectory, abi.Permission,
	abi.Unreachable, paddockd.Exists, paddockd.Unmet,
}

// receive reads a value, or the error in its place.
func (l *line) receive(call *mux.Call, v any) error {
	refusal, err := call.Receive(v)
	switch {
	case refusal == nil:
		return err
	case refusal.Code == abi.Unsupported:
		return errOtherUser
	case l.link != nil && !slices.Contains(refusals, refusal.Code):
		refusal.Code = abi.Internal
	}
	refusal.Message = fmt.Sprintf("%.2000s", refusal.Message)
	return refusal
}

func started(err error) error { return marked(err, true) }
func unsent(err error) error  { return marked(err, false) }

func marked(err error, started bool) error {
	if err == nil {
		return nil
	}
	failure := abi.AsError(err)
	failure.Started = started
	return failure
}
