package paddockd

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/child"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// streams are the pipes, or the terminal, of one command.
type streams struct {
	childEnds [3]*os.File
	// Stdin and stderr are nil if the command has none of its own. A terminal is stdout.
	stdin, stdout, stderr *os.File
	isTerminal            bool
}

func openStreams(req *Run) (s *streams, err error) {
	if req.Terminal != nil {
		return openTerminal(*req.Terminal)
	}
	s = &streams{}
	if req.Stdin {
		s.childEnds[0], s.stdin, err = os.Pipe()
	} else {
		s.childEnds[0], err = child.Null()
	}
	if err == nil {
		s.stdout, s.childEnds[1], err = os.Pipe()
		s.childEnds[2] = s.childEnds[1]
	}
	if err == nil && !req.Merge {
		s.stderr, s.childEnds[2], err = os.Pipe()
	}
	if err != nil {
		s.closeChildEnds()
		child.Close(s.stdin, s.stdout, s.stderr)
	}
	return s, err
}

func openTerminal(size Size) (*streams, error) {
	var inner *os.File
	var name string
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err == nil {
		name, err = unlockTerminal(outer)
	}
	if err == nil {
		inner, err = os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0)
	}
	if err == nil {
		err = setSize(outer, size)
	}
	if err != nil {
		child.Close(outer, inner)
		return nil, abi.Errorf(abi.Invalid, "the sandbox has no terminal to give: %v", err)
	}
	return &streams{childEnds: [3]*os.File{inner, inner, inner}, stdout: outer, isTerminal: true}, nil
}

func setSize(terminal *os.File, size Size) error {
	return control(terminal, syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{size.Rows, size.Columns}))
}

func control(f *os.File, request uintptr, arg unsafe.Pointer) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var errno syscall.Errno
	err = raw.Control(func(fd uintptr) { _, _, errno = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(arg)) })
	if errno != 0 {
		return errno
	}
	return err
}

func (s *streams) closeChildEnds() {
	child.Close(s.childEnds[1:]...)
	if s.stdin != nil {
		child.Close(s.childEnds[0])
	}
}

// pump moves the bytes of a command that has started. Call finish once it has exited.
func (s *streams) pump(call *mux.Call) (finish func() error) {
	// A command need not read its input to the end. One that is cut short is not made to look whole.
	switch {
	case s.isTerminal:
		go func() {
			const endOfFile = "\x04"
			if call.CopyTo(s.stdout) == nil {
				_, _ = s.stdout.WriteString(endOfFile)
			}
		}()
	case s.stdin != nil:
		go func() {
			if call.CopyTo(s.stdin) == nil {
				child.Close(s.stdin)
			}
		}()
	}
	stdout, stderr := child.Gather(call, s.stdout), func() error { return nil }
	if s.stderr != nil {
		stderr = child.Gather(call.AsideWriter(), s.stderr)
	}
	return func() error {
		child.Close(s.stdin)
		return errors.Join(stdout(), stderr())
	}
}
