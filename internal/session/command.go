package session

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

// Exec runs a command by Do.
func (s *Session) Exec(ctx context.Context, cmd abi.Command) (abi.ExecResult, Loss, error) {
	return s.Run(ctx, cmd, line.Options{})
}

// Run is Exec with options. Where the shell is kept, the command runs in it, unless it has a
// directory, a user or variables of its own.
func (s *Session) Run(ctx context.Context, cmd abi.Command, o line.Options) (res abi.ExecResult, loss Loss, err error) {
	loss, err = s.Do(ctx, func(box *sandbox.Box) (err error) {
		cmd, o := cmd, o
		if box.KeepsShell && cmd.Cwd == "" && cmd.User == "" && !hasVariables(&cmd, &o) {
			shell, choices := box.InShell(cmp.Or(cmd.Shell, abi.Quote(cmd.Argv...)))
			cmd.Argv, cmd.Shell, o.Or = shell.Argv, "", choices.Or
		}
		res, err = box.Run(ctx, cmd, o)
		return err
	})
	return res, loss, err
}

// hasVariables does not count the one that goes with a terminal.
func hasVariables(cmd *abi.Command, o *line.Options) bool {
	_, describes := cmd.Env["TERM"]
	return len(cmd.Env) > 1 || len(cmd.Env) == 1 && (!describes || o.Terminal == nil)
}

// Forward joins each connection to l with a port on the sandbox's loopback, until ctx is done or
// the session is closed. A connection is a use of the session, by Visit. It closes l.
func (s *Session) Forward(ctx context.Context, l net.Listener, port uint16) error {
	var open sync.WaitGroup
	defer open.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { _ = l.Close() })
	for {
		conn, err := l.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		open.Go(func() {
			defer func() { _ = conn.Close() }()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			_, err := s.IfOpen().Visit(ctx, func(box *sandbox.Box) error { return dial(ctx, box, port, conn) })
			if errors.Is(err, Closed) {
				cancel(err)
			} else if err != nil && ctx.Err() == nil {
				s.m.log.Warn().Msgf("a connection from %s: %v", conn.RemoteAddr(), err)
			}
		})
	}
}

// dial passes over a connection that one of its own ends has broken off.
func dial(ctx context.Context, box *sandbox.Box, port uint16, conn net.Conn) error {
	if err := box.Dial(ctx, "", port, conn); !errors.Is(err, abi.Internal) {
		return err
	}
	return nil
}
