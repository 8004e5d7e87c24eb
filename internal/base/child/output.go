package child

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/base/blob"
)

// Gather copies what a program writes to a pipe or a terminal, which it closes. Call finish once the
// program has exited: it returns when w has all that the program wrote, even if a service still holds the pipe.
func Gather(w io.Writer, pipe *os.File) (finish func() error) {
	done := make(chan error, 1)
	go func() { done <- gather(w, pipe) }()
	return func() error {
		_ = pipe.SetReadDeadline(time.Unix(0, 1)) // fails if gather has closed the pipe
		return <-done
	}
}

func gather(w io.Writer, pipe *os.File) error {
	_, err := blob.Copy(w, pipe)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// All that the program wrote is in the pipe, and no pipe holds more than
		// this. Without the bound, a child that keeps writing would keep us here.
		const maxPipe = 1 << 20
		rest := &nonblocking{pipe: pipe}
		_, err = blob.Copy(w, io.LimitReader(rest, maxPipe))
		if !rest.closed && isPipe(pipe) && !closesSoon(pipe) {
			absorb(pipe)
			return err
		}
	}
	Close(pipe)
	if errors.Is(err, syscall.EIO) { // which is how a terminal ends
		return nil
	}
	return err
}

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// closesSoon tells a service from another of our own children, which holds every
// descriptor for a moment as it starts.
func closesSoon(pipe *os.File) bool {
	const moment = 10 * time.Millisecond
	if pipe.SetReadDeadline(time.Now().Add(moment)) != nil {
		return false
	}
	_, err := blob.Copy(io.Discard, pipe)
	return err == nil
}

// nonblocking reads what a pipe holds now.
type nonblocking struct {
	pipe   *os.File
	closed bool // nothing can write to the pipe any more
}

func (r *nonblocking) Read(p []byte) (n int, err error) {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) }); err != nil {
		return 0, err
	}
	r.closed = n == 0
	if n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}

// absorb hands a pipe that a service still writes to over to a process that lasts as long as the
// service does, which may be longer than we do. With no such program, we read it ourselves.
func absorb(pipe *os.File) {
	null, _ := Null()
	// The PATH is not searched, since what is on it may be an agent's.
	cat := Program{Path: "/bin/cat", Dir: "/", Argv: []string{"cat"}, Files: [3]*os.File{pipe, null, null}}
	if _, err := Start(cat); err == nil {
		Close(pipe)
		return
	}
	go func() {
		defer Close(pipe)
		_ = pipe.SetReadDeadline(time.Time{})
		_, _ = blob.Copy(io.Discard, pipe)
	}()
}
