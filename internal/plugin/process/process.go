// Package process runs host programs with the meaning that [abi.Command] gives
// to a command.
package process

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// termGrace is how long a program has between TERM and KILL.
const termGrace = 2 * time.Second

var devNull = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(os.DevNull, os.O_RDWR, 0) })

// sealInherited keeps the descriptors that our own parent left open from the
// programs that we start, and so out of sandboxes. Go marks only its own.
var sealInherited = sync.OnceFunc(func() {
	open, _ := os.ReadDir("/dev/fd") // without it there is no way to find them
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
})

// Runner starts programs and finds them again by tag. The zero Runner is ready to use.
type Runner struct {
	paths sync.Map // program name to path
	tags  tags
}

// Run runs p to its end with exactly the variables in env.
func (r *Runner) Run(ctx context.Context, p *abi.Process, env []string) (abi.ProcessResult, error) {
	if err := checkAnchor(p, false); err != nil {
		return abi.ProcessResult{}, err
	}
	res, err := r.run(ctx, p, env)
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

func (r *Runner) run(ctx context.Context, p *abi.Process, env []string) (abi.ProcessResult, error) {
	var res abi.ProcessResult
	s, err := openStreams(p)
	if err != nil {
		return res, err
	}
	child, err := r.start(p, env, s.childEnds)
	if err != nil {
		s.discard()
		return res, err
	}
	s.pump(p.Stdin)
	exited := make(chan int, 1)
	go func() { exited <- r.wait(child, p.Tag) }()

	var deadline <-chan struct{}
	if p.TimeoutMS > 0 {
		due, stop := machine.After(wire.Millis(p.TimeoutMS))
		defer stop()
		deadline = due
	}
	select {
	case res.ExitCode = <-exited:
	case <-s.marked:
		_ = syscall.Kill(-child.Pid, syscall.SIGKILL) // it may just have ended
		<-exited
	case <-deadline:
		res.TimedOut, res.ExitCode = true, terminate(child, p.LeaderOnly, exited)
	case <-ctx.Done():
		res.Canceled, res.ExitCode = true, terminate(child, p.LeaderOnly, exited)
	}
	return res, s.collect(&res)
}

// Spawn starts p with no streams and leaves it running.
func (r *Runner) Spawn(p *abi.Process, env []string) error {
	null, err := devNull()
	if err != nil {
		return err
	}
	child, err := r.start(p, env, [3]*os.File{null, null, null})
	if err == nil {
		go r.wait(child, p.Tag)
	}
	return err
}

func (r *Runner) start(p *abi.Process, env []string, files [3]*os.File) (*os.Process, error) {
	sealInherited()
	path, err := r.lookPath(p.Argv[0])
	if err != nil {
		return nil, err
	}
	if p.Tag != "" {
		env = append(env, TagVariable(p.Tag))
	}
	child, err := os.StartProcess(path, p.Argv, &os.ProcAttr{
		Dir: cmp.Or(p.Dir, "/"), Env: append([]string{}, env...), Files: files[:],
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	switch {
	case err == nil:
		r.tags.started(p.Tag, child.Pid)
		return child, nil
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENOMEM):
		return nil, &abi.Error{Code: abi.Unreachable, Message: err.Error(), Retry: true}
	case errors.Is(err, syscall.E2BIG):
		return nil, abi.Errorf(abi.TooLarge, "an argument or a variable is too long for a program; pass it on stdin")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, abi.Errorf(abi.NotFound, "cannot start in %s: no such directory", p.Dir)
	}
	return nil, err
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

// wait returns a child's exit code.
func (r *Runner) wait(child *os.Process, tag string) int {
	defer r.tags.exited(tag, child.Pid)
	awaitExit(child)
	state, err := child.Wait()
	if err != nil {
		return -1 // something else has reaped it
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// terminate ends a child, and its group unless leaderOnly.
func terminate(child *os.Process, leaderOnly bool, exited <-chan int) int {
	signal := func(s syscall.Signal) {
		// Either fails only if there is nothing left to end.
		if leaderOnly {
			_ = child.Signal(s)
		} else {
			_ = syscall.Kill(-child.Pid, s)
		}
	}
	signal(syscall.SIGTERM)
	select {
	case code := <-exited:
		signal(syscall.SIGKILL)
		return code
	case <-time.After(termGrace):
		signal(syscall.SIGKILL)
		return <-exited
	}
}

// feed writes data to a program's stdin, which it need not read to the end.
func feed(pipe *os.File, data abi.Data) {
	_, _ = blob.Copy(pipe, blob.Open(data))
	_ = pipe.Close()
}
