package process

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// streams are the pipes to and from one program.
type streams struct {
	childEnds      [3]*os.File
	stdin          *os.File // nil if there is nothing to send
	stdout, stderr output
	marked         chan struct{} // closed once both outputs have shown Process.Until
}

// output gathers one stream.
type output struct {
	pipe   *os.File
	kept   *blob.Capped
	marker *marker // in front of kept, if there is one
	done   chan error
}

func openStreams(p *abi.Process) (s *streams, err error) {
	s = &streams{marked: make(chan struct{})}
	if p.Stdin.Len() > 0 {
		s.childEnds[0], s.stdin, err = os.Pipe()
	} else {
		s.childEnds[0], err = devNull()
	}
	var seen atomic.Int32
	for i, o := range []*output{&s.stdout, &s.stderr} {
		if err == nil {
			o.pipe, s.childEnds[i+1], err = os.Pipe()
		}
		o.kept, o.done = blob.NewCapped((&abi.Command{MaxOutput: p.MaxOutput}).OutputCap()), make(chan error, 1)
		if p.Until != "" {
			o.marker = &marker{to: o.kept, mark: []byte(p.Until), found: func() {
				if seen.Add(1) == 2 {
					close(s.marked)
				}
			}}
		}
	}
	if err != nil {
		s.discard()
		return nil, &abi.Error{Code: abi.Unreachable, Message: err.Error(), Retry: true}
	}
	return s, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush, and nil is harmless
	}
}

func (s *streams) closeChildEnds() {
	closeAll(s.childEnds[1:]...)
	if s.stdin != nil {
		closeAll(s.childEnds[0])
	}
}

func (s *streams) discard() {
	s.closeChildEnds()
	closeAll(s.stdin, s.stdout.pipe, s.stderr.pipe)
}

// pump moves the bytes of a program that has started.
func (s *streams) pump(stdin abi.Data) {
	s.closeChildEnds()
	if s.stdin != nil {
		go feed(s.stdin, stdin)
	}
	for _, o := range []*output{&s.stdout, &s.stderr} {
		go func() { o.done <- o.gather() }()
	}
}

// collect takes the output of a program that has exited.
func (s *streams) collect(res *abi.ProcessResult) error {
	closeAll(s.stdin)
	if err := errors.Join(s.stdout.finish(), s.stderr.finish()); err != nil {
		return &abi.Error{Code: abi.Internal, Message: "keep a program's output: " + err.Error(), Started: true}
	}
	res.Stdout, res.StdoutOmitted = s.stdout.kept.Data()
	res.Stderr, res.StderrOmitted = s.stderr.kept.Data()
	if s.stdout.marker != nil {
		res.Trailer = string(s.stdout.marker.trailer)
	}
	return nil
}

func (o *output) finish() error {
	_ = o.pipe.SetReadDeadline(time.Unix(0, 1)) // fails if gather has closed the pipe
	return <-o.done
}

// gather reads until the pipe closes, or until finish and the pipe is empty.
func (o *output) gather() (err error) {
	defer closeAll(o.pipe)
	var w io.Writer = o.kept
	if o.marker != nil {
		w = o.marker
		defer func() { err = errors.Join(err, o.marker.flush()) }()
	}
	if _, err := blob.Copy(w, o.pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	// All that the program wrote is in the pipe, and no pipe holds more than
	// this. Without the bound, a child that keeps writing would keep us here.
	const maxPipe = 1 << 20
	rest := &nonblocking{pipe: o.pipe}
	_, err = blob.Copy(w, io.LimitReader(rest, maxPipe))
	if !rest.closed && !closesSoon(o.pipe) {
		absorb(o.pipe)
	}
	return err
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

// absorb hands a pipe that a service still writes to over to a process that
// lasts as long as the service does, which may be longer than we do.
func absorb(pipe *os.File) {
	cat := exec.Command("/bin/sh", "-c", "exec cat")
	cat.Stdin, cat.Dir, cat.Env = pipe, "/", []string{"PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}
	cat.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cat.Start() == nil { // if not, the service finds its output closed
		go func() {
			awaitExit(cat.Process)
			_ = cat.Wait()
		}()
	}
}

// marker passes a stream on up to a mark, and keeps the rest of the mark's line.
type marker struct {
	to      io.Writer
	mark    []byte
	found   func()
	held    []byte // what may be the start of the mark, or once past it, of the trailer
	past    bool
	trailer []byte // nil until its line has ended
}

func (m *marker) Write(p []byte) (int, error) {
	const maxTrailer = 256
	if m.trailer != nil {
		return len(p), nil
	}
	m.held = append(m.held, p...)
	if !m.past {
		end := bytes.Index(m.held, m.mark)
		rest := end + len(m.mark)
		if m.past = end >= 0; !m.past {
			end = max(0, len(m.held)-len(m.mark)+1)
			rest = end
		}
		if _, err := m.to.Write(m.held[:end]); err != nil {
			return 0, err
		}
		m.held = append(m.held[:0], m.held[rest:]...)
	}
	if line, _, ended := bytes.Cut(m.held, []byte("\n")); m.past && (ended || len(line) > maxTrailer) {
		m.trailer = append([]byte{}, line[:min(len(line), maxTrailer)]...)
		m.found()
	}
	return len(p), nil
}

// flush passes on what turned out not to be the mark.
func (m *marker) flush() (err error) {
	if !m.past {
		_, err = m.to.Write(m.held)
	}
	return err
}
