// Package process runs host programs with the meaning that [abi.Command] gives
// to a command.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/child"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// Runner starts programs and finds them again by tag. The zero Runner is ready to use.
type Runner struct {
	paths    sync.Map // program name to path
	tags     tags
	lifeline lifeline
}

// Run runs p to its end with exactly the variables in env.
func (r *Runner) Run(ctx context.Context, p *abi.Process, env []string) (abi.ProcessResult, error) {
	return r.Attach(ctx, p, env, nil)
}

// Attach is Run that hands p's stdin, once it has had p.Stdin, and its stdout to join, which closes them.
func (r *Runner) Attach(
	ctx context.Context, p *abi.Process, env []string, join func(io.ReadWriteCloser),
) (abi.ProcessResult, error) {
	if err := checkAnchor(p, false); err != nil {
		return abi.ProcessResult{}, err
	}
	res, err := r.run(ctx, p, env, join)
	if errors.Is(err, abi.NotFound) || res.ExitCode == 128+int(syscall.SIGKILL) {
		err = cmp.Or(checkAnchor(p, err == nil), err)
	}
	return res, err
}

func checkAnchor(p *abi.Process, started bool) error {
	if p.Anchor != "" && errors.Is(syscall.Access(p.Anchor, 0), fs.ErrNotExist) {
		return &abi.Error{Code: abi.Gone, Message: "the sandbox " + p.Anchor + " no longer exists", Started: started}
	}
	return nil
}

func (r *Runner) lookPath(program string) (string, error) {
	if path, ok := r.paths.Load(program); ok {
		return path.(string), nil
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return "", abi.Errorf(abi.Unsupported, "the program %q is not installed, or not on PATH", program)
	}
	r.paths.Store(program, path)
	return path, nil
}

func (r *Runner) run(
	ctx context.Context, p *abi.Process, env []string, join func(io.ReadWriteCloser),
) (res abi.ProcessResult, err error) {
	s, err := openStreams(p, join != nil)
	if err != nil {
		return res, err
	}
	started, err := r.start(p, env, s.childEnds)
	if err != nil {
		s.discard()
		return res, err
	}
	defer r.tags.track(p.Tag, started.Pid)()
	if p.Tag != "" {
		defer r.tags.forgetAfter(started.Pid)
	}
	s.pump(p.Stdin, join)

	var deadline <-chan struct{}
	if p.TimeoutMS > 0 {
		due, stop := machine.After(wire.Millis(p.TimeoutMS))
		defer stop()
		deadline = due
	}
	select {
	case res.ExitCode = <-started.Exited:
	case <-s.marked:
		_ = syscall.Kill(-started.Pid, syscall.SIGKILL) // it may just have ended
		<-started.Exited
	case <-deadline:
		res.TimedOut, res.ExitCode = true, end(started, p.LeaderOnly)
	case <-ctx.Done():
		res.Canceled, res.ExitCode = true, end(started, p.LeaderOnly)
	}
	return res, s.collect(&res)
}

// end gives -1 for a program that cannot be ended.
func end(p child.Process, leaderOnly bool) int {
	scope := child.Group
	if leaderOnly {
		scope = child.Leader
	}
	if child.End(p.Pid, scope) != nil {
		return -1
	}
	return <-p.Exited
}

// Spawn starts p with no streams and leaves it running.
func (r *Runner) Spawn(p *abi.Process, env []string) error {
	null, err := child.Null()
	if err != nil {
		return err
	}
	started, err := r.start(p, env, [3]*os.File{null, null, null})
	if err != nil {
		return err
	}
	exited := r.tags.track(p.Tag, started.Pid)
	go func() {
		<-started.Exited
		exited()
	}()
	return nil
}

// Track notes a sandbox's command that was started in some other way, until it has exited. It can then
// be found by its tag, and ends if this process dies.
func (r *Runner) Track(tag string, pid int) (exited func()) {
	untag, release := r.tags.track(tag, pid), r.lifeline.hold(pid)
	return func() {
		release()
		untag()
	}
}

// Close ends the commands that are still tracked.
func (r *Runner) Close() { r.lifeline.close() }

func (r *Runner) start(p *abi.Process, env []string, files [3]*os.File) (child.Process, error) {
	path, err := r.lookPath(p.Argv[0])
	if err != nil {
		return child.Process{}, err
	}
	if p.Tag != "" {
		env = append(env, TagVariable(p.Tag))
	}
	started, err := child.Start(child.Program{
		Path: path, Dir: cmp.Or(p.Dir, "/"), Argv: p.Argv, Env: env, Files: files,
	})
	switch {
	case err == nil:
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENOMEM):
		err = &abi.Error{Code: abi.Unreachable, Message: "start " + path + ": " + err.Error(), Retry: true}
	case errors.Is(err, syscall.E2BIG):
		err = abi.Errorf(abi.TooLarge, "an argument or a variable is too long for a program; pass it on stdin")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		err = abi.Errorf(abi.NotFound, "cannot start in %s: no such directory", p.Dir)
	default:
		err = fmt.Errorf("start %s: %w", path, err)
	}
	return started, err
}
