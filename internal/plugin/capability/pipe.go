package capability

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/process"
)

// Pipe is what an Environment hands the host in an [abi.CallStream].
type Pipe struct {
	// This is the stdout and the stdin of a process in the sandbox. The host closes it.
	io.ReadWriteCloser
	// Relayed says that a server is in between, which may not tell that process when the host has gone.
	Relayed bool
	// Here is set instead if the sandbox's commands are to be the host's own processes.
	Here *Here
}

// Here is how the host runs those.
type Here struct {
	// Env and Anchor are as for an [abi.Process].
	Env    []string
	Anchor string
	// Admit waits until there is room for a command, and Track must be told of it.
	Admit func(context.Context) (leave func(), err error)
	Track func(pid int) (exited func())
}

type joinKey struct{}

// WithJoin returns the context for an [abi.CallStream]. Join gets the first Pipe that the plugin opens,
// and must not wait.
func WithJoin(ctx context.Context, join func(Pipe)) context.Context {
	var unused atomic.Pointer[func(Pipe)]
	unused.Store(&join)
	return context.WithValue(ctx, joinKey{}, &unused)
}

// TakeJoin returns what WithJoin was given, to its first caller.
func TakeJoin(ctx context.Context) (func(Pipe), error) {
	if unused, ok := ctx.Value(joinKey{}).(*atomic.Pointer[func(Pipe)]); ok {
		if join := unused.Swap(nil); join != nil {
			return *join, nil
		}
	}
	return nil, abi.Errorf(abi.Denied, "only a call of stream can hand the host a pipe, and only once")
}

// attach takes no place among the programs that run at once, since it lasts as long as its sandbox.
func (s *Server) attach(ctx context.Context, p abi.Process) (abi.ProcessResult, error) {
	env, err := s.admit(&p)
	if err != nil {
		return abi.ProcessResult{}, err
	}
	join, err := TakeJoin(ctx)
	if err != nil {
		return abi.ProcessResult{}, err
	}
	return s.host.runner.Attach(ctx, &p, env, func(pipe io.ReadWriteCloser) { join(Pipe{ReadWriteCloser: pipe}) })
}

func (s *Server) serve(ctx context.Context, p abi.Process) error {
	p.Argv = []string{"/bin/sh"} // which can run anything, as the daemon will
	env, err := s.admit(&p)
	if err != nil {
		return err
	}
	join, err := TakeJoin(ctx)
	if err != nil {
		return err
	}
	tag := p.Tag
	if tag != "" {
		env = append(env, process.TagVariable(tag))
	}
	track := func(pid int) func() { return s.host.runner.Track(tag, pid) }
	join(Pipe{Here: &Here{Env: env, Anchor: p.Anchor, Admit: s.host.programs.admit, Track: track}})
	return nil
}
