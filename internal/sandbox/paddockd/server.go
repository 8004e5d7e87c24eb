package paddockd

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// Server carries out the host's calls in one sandbox.
type Server struct {
	// Env is the variables, as NAME=VALUE, that every command starts from.
	Env []string
	// Prefix is put before the arguments of every command.
	Prefix []string
	// Default is the user of a request that names none. Nil is the daemon's own.
	Default *Account

	// Root is a file of the sandbox's that no command can remove. Without it the sandbox's files have been
	// deleted from outside, and the daemon exits.
	Root string

	// The rest are for a Server inside the host, and may be left unset.

	// Anchor is a file without which the sandbox is [abi.Gone].
	Anchor string
	// Admit waits until there is room for a command, and Track is told of it for as long as it runs.
	Admit func(context.Context) (leave func(), err error)
	Track func(pid int) (exited func())

	terminals sync.Map // a command's process id to its *os.File
	listeners sync.Map // a port to its *net.TCPListener
}

// job is one call, for a user.
type job struct {
	*Server
	*mux.Call
	as *Account // nil for the daemon's own
}

type operation func(*Server, *mux.Call) (any, error)

var operations = map[string]operation{
	OpRun: decoded(job.run), OpEnd: decoded(job.end), OpResize: decoded(job.resize), OpDial: decoded(job.dial),
	OpListen: decoded(job.listen), OpAccept: decoded(job.accept),
	OpStat: onFiles(job.stat), OpList: onFiles(job.list), OpRead: onFiles(job.read), OpLines: onFiles(job.lines),
	OpSearch: onFiles(job.search), OpSurvey: onFiles(job.survey), OpWrite: onFiles(job.write),
	OpUnpack: onFiles(job.unpack), OpCopy: onFiles(job.copy), OpMakeDir: decoded(job.makeDir),
	OpRename: onFiles(job.rename), OpRemove: onFiles(job.remove),
	OpMark: asItself(job.mark), OpChanges: asItself(job.changes), OpProcesses: asItself(job.processes),
	OpGather: asItself(job.gather), OpSample: asItself(job.sample), OpRestore: asItself(job.restore),
}

// Accept answers a call.
func (s *Server) Accept(op string, call *mux.Call) {
	if s.Root != "" && errors.Is(syscall.Access(s.Root, 0), fs.ErrNotExist) {
		os.Exit(1)
	}
	carryOut := operations[op]
	if carryOut == nil {
		call.Finish(nil, abi.Errorf(abi.Invalid, "the daemon in this sandbox is from before %q; use a new sandbox", op))
		return
	}
	call.Finish(carryOut(s, call))
}

// checkAnchor returns [abi.Gone] for a sandbox that is.
func (s *Server) checkAnchor(started bool) error {
	if s.Anchor != "" && errors.Is(syscall.Access(s.Anchor, 0), fs.ErrNotExist) {
		return &abi.Error{Code: abi.Gone, Message: "the sandbox " + s.Anchor + " no longer exists", Started: started}
	}
	return nil
}

func decoded[In, Out any](f func(job, In) (Out, error)) operation {
	return func(s *Server, call *mux.Call) (any, error) {
		var req Request[In]
		if _, err := call.Receive(&req); err != nil {
			return nil, err
		}
		as, err := s.account(req.User)
		if err = cmp.Or(err, s.checkAnchor(false)); err != nil {
			return nil, err
		}
		return f(job{s, call, as}, req.Body)
	}
}

// atDisk bounds the calls that work on files at once, since each may hold a thread.
var atDisk = make(chan struct{}, 128)

// onFiles is decoded for what is done wholly with the user's rights.
func onFiles[In, Out any](f func(job, In) (Out, error)) operation {
	return decoded(func(j job, in In) (out Out, err error) {
		atDisk <- struct{}{}
		defer func() { <-atDisk }()
		err = j.as.do(func() (err error) {
			out, err = f(j, in)
			return err
		})
		return out, err
	})
}

// asItself is onFiles with the daemon's own rights, whoever asks.
func asItself[In, Out any](f func(job, In) (Out, error)) operation {
	return decoded(func(j job, in In) (Out, error) {
		atDisk <- struct{}{}
		defer func() { <-atDisk }()
		return f(j, in)
	})
}

type refusal struct {
	code   abi.Code
	reason string
}

// refusals are the system's errors that a user can mend.
var refusals = map[syscall.Errno]refusal{
	syscall.ENOENT:       {abi.NotFound, "no such file or directory"},
	syscall.EISDIR:       {abi.IsDirectory, "it is a directory"},
	syscall.ENOTDIR:      {abi.Invalid, NotDirectory},
	syscall.ELOOP:        {abi.Invalid, "it is a loop of links"},
	syscall.ENAMETOOLONG: {abi.Invalid, "the name is too long"},
	syscall.EACCES:       {abi.Permission, "permission denied"},
	syscall.EPERM:        {abi.Permission, "permission denied"},
	syscall.EROFS:        {abi.Permission, "the file system is read-only"},
	syscall.EBUSY:        {abi.Permission, "it is a mount point, or in use"},
	syscall.EEXIST:       {Exists, "the name is taken"},
	syscall.ENOTEMPTY:    {Exists, "the directory is not empty"},
	syscall.ENOSPC:       {abi.TooLarge, "the sandbox's disk is full"},
	syscall.EDQUOT:       {abi.TooLarge, "the sandbox's disk is full"},
	syscall.EFBIG:        {abi.TooLarge, "it is past the sandbox's limit on a file's size"},
}

// explain gives an error its code, and the path that the host knows.
func explain(path Raw, err error) error {
	if err == nil {
		return nil
	}
	failure := abi.AsError(err)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		r := cmp.Or(refusals[errno], refusal{abi.Internal, errno.Error()})
		failure.Code, failure.Message = r.code, r.reason
	}
	return abi.Errorf(failure.Code, "%.600s: %s", path, failure.Message)
}
