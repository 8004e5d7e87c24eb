package paddockd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/child"
)

// defaultPath is for a sandbox that sets no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (j job) run(req Run) (Exit, error) {
	if j.Admit != nil {
		leave, err := j.Admit(j.Context())
		if err != nil {
			return Exit{}, err
		}
		defer leave()
	}
	p, s, err := j.start(&req)
	if err != nil {
		return j.explainStart(&req, err)
	}
	if j.Track != nil {
		defer j.Track(p.Pid)()
	}
	if req.Terminal != nil {
		j.terminals.Store(p.Pid, s.stdout)
		defer j.terminals.Delete(p.Pid)
	}
	_ = j.Send(Started{p.Pid}) // if the host has gone, the context says so
	finish := s.pump(j.Call)

	var exit Exit
	select {
	case exit.Code = <-p.Exited:
	case <-j.Context().Done():
		exit, err = stop(p, req.Scope)
	}
	err = cmp.Or(err, finish())
	if cause := context.Cause(j.Context()); exit.Stopped && errors.Is(cause, errAbandoned) {
		err = cause
	} else if exit.Code == 128+int(syscall.SIGKILL) {
		err = cmp.Or(j.checkAnchor(true), err)
	}
	if failure := abi.AsError(err); failure != nil {
		failure.Started = true
		return exit, failure
	}
	return exit, nil
}

// stop leaves alone the services of a command that has just ended by itself.
func stop(p child.Process, scope child.Scope) (Exit, error) {
	select {
	case code := <-p.Exited:
		return Exit{Code: code}, nil
	default:
	}
	if err := child.End(p.Pid, scope); err != nil {
		return Exit{}, fmt.Errorf("could not stop the command: %w", err)
	}
	return Exit{Code: <-p.Exited, Stopped: true}, nil
}

func (j job) start(req *Run) (p child.Process, s *streams, err error) {
	env := j.variables(req)
	program := child.Program{Dir: req.Dir, Terminal: req.Terminal != nil, As: j.as.credential()}
	for name, value := range env {
		program.Env = append(program.Env, name+"="+value)
	}
	slices.Sort(program.Env)
	err = j.as.do(func() (err error) {
		for _, program.Argv = range append([][]string{req.Argv}, req.Or...) {
			if program.Path, err = lookPath(program.Argv[0], req.Dir, cmp.Or(env["PATH"], defaultPath)); err == nil {
				s, err = openStreams(req) // as the user, who may then open them again as /dev/stdout
				break
			}
		}
		return err
	})
	if err != nil {
		return p, nil, err
	}
	defer s.closeChildEnds()
	program.Files = s.childEnds
	if j.Prefix != nil {
		program.Path, program.Argv = j.Prefix[0], slices.Concat(j.Prefix, program.Argv)
	}
	if p, err = child.Start(program); errors.Is(err, syscall.ENOEXEC) { // a script with no "#!"
		program.Path, program.Argv = "/bin/sh", append([]string{"/bin/sh", program.Path}, program.Argv[1:]...)
		p, err = child.Start(program)
	}
	if err != nil {
		child.Close(s.stdin, s.stdout, s.stderr)
	}
	return p, s, err
}

func (j job) variables(req *Run) map[string]string {
	env := make(map[string]string, len(j.Env)+len(req.Env)+1)
	for _, pair := range j.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	if j.as != nil && j.as.Home != "" {
		env["HOME"] = j.as.Home
	}
	env["PWD"] = req.Dir
	maps.Copy(env, req.Env)
	return env
}

// lookPath finds a program as a shell does, on the command's own PATH.
func lookPath(name, dir, path string) (string, error) {
	if strings.Contains(name, "/") {
		path = "" // which has one entry, and that is empty
	}
	err := syscall.ENOENT
	for entry := range strings.SplitSeq(path, ":") {
		candidate := name
		if entry != "" {
			candidate = entry + "/" + name
		}
		if !filepath.IsAbs(candidate) {
			candidate = dir + "/" + candidate
		}
		info, statErr := os.Stat(candidate)
		switch {
		case statErr == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0:
			return candidate, nil
		case statErr == nil && !info.IsDir(), path == "" && (statErr == nil || errors.Is(statErr, fs.ErrPermission)):
			err = syscall.EACCES
		}
	}
	return "", err
}

// explainStart answers for a program that cannot be run as a shell would: with a line on stderr, and a status.
func (j job) explainStart(req *Run, err error) (Exit, error) {
	errno, isSystems := errors.AsType[syscall.Errno](err)
	dirErr := j.as.do(func() error { _, err := os.Stat(req.Dir + "/."); return err })
	exit := Exit{Code: 126}
	switch {
	case errors.Is(dirErr, fs.ErrPermission):
		return exit, abi.Errorf(abi.Permission, "cannot start in %s: permission denied", req.Dir)
	case dirErr != nil:
		return exit, cmp.Or[error](j.checkAnchor(false),
			abi.Errorf(abi.NotFound, "cannot start in %s: no such directory", req.Dir))
	case !isSystems:
		return exit, err
	case slices.Contains([]syscall.Errno{syscall.EAGAIN, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}, errno):
		return exit, &abi.Error{Code: abi.Unreachable, Message: "cannot start a command: " + err.Error(), Retry: true}
	case errno == syscall.E2BIG:
		return exit, abi.Errorf(abi.TooLarge, "the arguments and variables are too long; pass them on stdin")
	case errno == syscall.ENOENT:
		exit.Code, err = 127, errors.New("not found")
	}
	stderr := j.AsideWriter()
	if req.Merge || req.Terminal != nil {
		stderr = j.Call
	}
	if err := j.Send(Started{}); err != nil {
		return exit, err
	}
	_, err = fmt.Fprintf(stderr, "%s: %v\n", req.Argv[0], err)
	return exit, err
}

func (j job) end(req End) (any, error) { return nil, child.End(req.Pid, req.Scope) }

// resize passes over a command that has ended.
func (j job) resize(req Resize) (any, error) {
	if terminal, ok := j.terminals.Load(req.Pid); ok {
		_ = setSize(terminal.(*os.File), req.Size)
	}
	return nil, nil
}
