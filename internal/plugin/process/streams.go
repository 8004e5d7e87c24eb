package process

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/child"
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
	marker *marker      // in front of kept, if there is one
	finish func() error // nil for one that was handed over
}

func openStreams(p *abi.Process, attached bool) (s *streams, err error) {
	s = &streams{marked: make(chan struct{})}
	if p.Stdin.Len() > 0 || attached {
		s.childEnds[0], s.stdin, err = os.Pipe()
	} else {
		s.childEnds[0], err = child.Null()
	}
	var seen atomic.Int32
	for i, o := range []*output{&s.stdout, &s.stderr} {
		if err == nil {
			o.pipe, s.childEnds[i+1], err = os.Pipe()
		}
		o.kept = blob.NewCapped((&abi.Command{MaxOutput: p.MaxOutput}).OutputCap())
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

func (s *streams) closeChildEnds() {
	child.Close(s.childEnds[1:]...)
	if s.stdin != nil {
		child.Close(s.childEnds[0])
	}
}

func (s *streams) discard() {
	s.closeChildEnds()
	child.Close(s.stdin, s.stdout.pipe, s.stderr.pipe)
}

// duplex is a program's stdout and stdin. Nothing is written until first is closed.
type duplex struct {
	stdout, stdin *os.File
	first         chan struct{}
}

func (d duplex) Read(p []byte) (int, error) { return d.stdout.Read(p) }
func (d duplex) Close() error               { return errors.Join(d.stdin.Close(), d.stdout.Close()) }

func (d duplex) Write(p []byte) (int, error) {
	<-d.first
	return d.stdin.Write(p)
}

// pump moves the bytes of a program that has started. It need not read its stdin to the end.
func (s *streams) pump(stdin abi.Data, join func(io.ReadWriteCloser)) {
	s.closeChildEnds()
	d := duplex{s.stdout.pipe, s.stdin, make(chan struct{})}
	if s.stdin != nil {
		go func() {
			_, _ = blob.Copy(d.stdin, blob.Open(stdin))
			close(d.first)
			if join == nil {
				child.Close(d.stdin)
			}
		}()
	}
	s.stderr.gather()
	if join == nil {
		s.stdout.gather()
	} else {
		join(d)
	}
}

func (o *output) gather() {
	if o.marker == nil {
		o.finish = child.Gather(o.kept, o.pipe)
		return
	}
	finish := child.Gather(o.marker, o.pipe)
	o.finish = func() error { return errors.Join(finish(), o.marker.flush()) }
}

// collect takes the output of a program that has exited.
func (s *streams) collect(res *abi.ProcessResult) error {
	child.Close(s.stdin)
	err := s.stderr.finish()
	if s.stdout.finish != nil {
		err = errors.Join(err, s.stdout.finish())
	}
	if err != nil {
		return &abi.Error{Code: abi.Internal, Message: "keep a program's output: " + err.Error(), Started: true}
	}
	res.Stdout, res.StdoutOmitted = s.stdout.kept.Data()
	res.Stderr, res.StderrOmitted = s.stderr.kept.Data()
	if s.stdout.marker != nil {
		res.Trailer = string(s.stdout.marker.trailer)
	}
	return nil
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
