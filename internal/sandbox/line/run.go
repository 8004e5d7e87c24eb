package line

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/child"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// Options are for a command that is followed as it runs. The zero Options will do.
type Options struct {
	// Stdin takes the place of the command's own, and is read only once that has started. A Read may
	// still be under way when it has ended.
	Stdin io.Reader
	// Stdout and Stderr get the output, with no cap, in place of the result.
	Stdout, Stderr io.Writer
	// Merge gives stdout both streams, in the order that they were written. So does a Terminal.
	Merge    bool
	Terminal *paddockd.Size
	Resize   <-chan paddockd.Size
	// Or are the arguments to try in turn if the command's program is missing.
	Or [][]string
}

// run is one try at a command.
type run struct {
	Options
	cmd            *abi.Command
	stdout, stderr *blob.Capped
	pid            int // once the daemon has said
}

// exitKilled is the status of a command that was ended by KILL.
const exitKilled = 128 + 9

const killedNote = "\npaddock: its daemon in the sandbox was killed, so the rest of this command's output " +
	"and its exit status are lost\n"

// Run runs a command, as [abi.Command] describes.
func (d Daemon) Run(ctx context.Context, cmd abi.Command, o Options) (res abi.ExecResult, err error) {
	r := run{Options: o, cmd: &cmd, stdout: blob.NewCapped(cmd.OutputCap()), stderr: blob.NewCapped(cmd.OutputCap())}
	r.Stdout, r.Stderr = cmp.Or[io.Writer](o.Stdout, r.stdout), cmp.Or[io.Writer](o.Stderr, r.stderr)
	if o.Merge || o.Terminal != nil {
		r.Stderr = r.Stdout
	}
	var lost bool
	err = d.as(ctx, cmd.User, func(l *line, user string) (err error) {
		res, err = r.on(ctx, l, user)
		lost = l.conn.Err() != nil
		return err
	})
	if lost && errors.Is(err, abi.Unreachable) && abi.AsError(err).Started {
		res, err = d.recover(ctx, &r, err)
	}
	res.Stdout, res.StdoutOmitted = r.stdout.Data()
	res.Stderr, res.StderrOmitted = r.stderr.Data()
	return res, err
}

// recover has a fresh daemon end a command whose own was lost. If something in the sandbox killed that, then
// it has in effect killed the command, which is a result.
func (d Daemon) recover(ctx context.Context, r *run, loss error) (res abi.ExecResult, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopLimit)
	defer cancel()
	switch err = d.end(ctx, r); {
	case errors.Is(err, abi.Gone):
		return res, started(err)
	case err != nil:
		return res, fmt.Errorf("%w, and its command could not be ended: %s", loss, err.Error())
	case loss != errKilled:
		return res, loss
	}
	_, err = io.WriteString(r.Stderr, killedNote)
	return abi.ExecResult{ExitCode: exitKilled}, started(err)
}

// end rides out a provider's trouble, since the caller cannot: the command is never sent again.
// Any other failure gets a few tries, since the command may have struck at the new daemon too.
func (d Daemon) end(ctx context.Context, r *run) error {
	const leastTries = 4
	if r.pid == 0 {
		return nil
	}
	order := Call{Op: paddockd.OpEnd, User: r.cmd.User, Body: paddockd.End{Pid: r.pid, Scope: r.scope()}}
	pauses := wait.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
	for tries := 1; ; tries++ {
		err := d.Call(ctx, order)
		if err == nil || errors.Is(err, abi.Gone) {
			return err
		}
		if tries >= leastTries && !abi.AsError(err).Retry || !pauses.Sleep(ctx, tries) {
			return err
		}
	}
}

func (r *run) scope() child.Scope {
	switch {
	case r.cmd.SpareServices:
		return child.Agent
	case r.cmd.LeaderOnly:
		return child.Leader
	}
	return child.Group
}

func (r *run) on(ctx context.Context, l *line, user string) (res abi.ExecResult, err error) {
	call, err := l.begin(ctx, paddockd.OpRun, true)
	if err != nil {
		return res, err
	}
	defer call.Close(mux.ErrHungUp)
	defer context.AfterFunc(ctx, func() { interrupt(call) })()
	if err := r.start(l, call, user); err != nil {
		return res, err
	}
	var late atomic.Bool
	if r.cmd.TimeoutMS > 0 {
		defer after(wire.Millis(r.cmd.TimeoutMS), func() { late.Store(ctx.Err() == nil); interrupt(call) })()
	}
	if r.Resize != nil {
		go r.followSize(call.Context(), l)
	}
	var exit paddockd.Exit
	call.Aside = r.Stderr
	if err = call.CopyTo(r.Stdout); err == nil {
		err = l.receive(call, &exit)
	}
	if err != nil && err != errKilled {
		err = started(err)
	}
	res.ExitCode, res.TimedOut = exit.Code, exit.Stopped && late.Load()
	res.Canceled = exit.Stopped && !res.TimedOut && ctx.Err() != nil
	return res, err
}

var errUnstarted = broken("the daemon in the sandbox did not start the command in %v", startLimit)

// start returns once the command has started, and is being fed.
func (r *run) start(l *line, call *mux.Call, user string) error {
	if l.link != nil { // in this process, a command may wait its turn
		defer time.AfterFunc(startLimit, func() { call.Close(errUnstarted) }).Stop()
	}
	req := paddockd.Run{
		Argv: r.cmd.Args(), Or: r.Or, Dir: r.cmd.Cwd, Env: r.cmd.Env, Scope: r.scope(),
		Stdin: r.Stdin != nil || r.cmd.Stdin.Len() > 0, Merge: r.Merge, Terminal: r.Terminal,
	}
	if err := send(call, paddockd.Request[paddockd.Run]{User: user, Body: req}); err != nil {
		return err
	}
	if r.Stdin == nil && req.Stdin {
		go feed(call, blob.Open(r.cmd.Stdin))
	}
	var begun paddockd.Started
	if err := l.receive(call, &begun); err != nil {
		return err
	}
	if r.pid = begun.Pid; r.Stdin != nil && r.pid > 0 {
		go feed(call, r.Stdin)
	}
	return nil
}

// followSize passes over a failure, which the command's own call shows.
func (r *run) followSize(ctx context.Context, l *line) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-r.Resize:
			if !open {
				return
			}
			if call, err := l.begin(ctx, paddockd.OpResize, false); err == nil {
				stop := hangUpWith(ctx, call)
				_ = (&Call{Body: paddockd.Resize{Pid: r.pid, Size: size}}).exchange(l, call, "")
				stop()
				call.Close(mux.ErrHungUp)
			}
		}
	}
}
