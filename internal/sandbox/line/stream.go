package line

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// stream is one [abi.CallStream].
type stream struct {
	pipe   capability.Pipe
	r      *bufio.Reader
	cancel context.CancelFunc
	// done is closed once the call has given res and err.
	done chan struct{}
	res  abi.ExecResult
	err  error
}

func (l *line) dial(cmd abi.Command) (*stream, error) {
	ctx, cancel := context.WithCancel(l.ctx)
	s := &stream{cancel: cancel, done: make(chan struct{})}
	joined := make(chan capability.Pipe, 1)
	l.running.Go(func() {
		defer close(s.done)
		ctx := capability.WithJoin(ctx, func(pipe capability.Pipe) { joined <- pipe })
		s.err = l.Call(ctx, abi.CallStream, abi.Exec{Handle: l.handle, Command: cmd}, &s.res)
	})
	due, stop := machine.After(startLimit)
	defer stop()
	select {
	case s.pipe = <-joined:
	case <-due:
		cancel()
		return nil, broken("the Environment gave no stream in %v", startLimit)
	case <-s.done:
		if len(joined) == 0 {
			cancel()
			return nil, cmp.Or[error](s.err, abi.Errorf(abi.PluginFault, "stream ended, and had attached nothing"))
		}
		s.pipe = <-joined
	}
	if s.pipe.Here == nil {
		s.r = bufio.NewReaderSize(s.pipe, 16<<10)
		context.AfterFunc(ctx, func() { _ = s.pipe.Close() })
		go func() {
			// What the process left may hold the pipe open.
			<-s.done
			wait.Sleep(ctx, 5*time.Second)
			cancel()
		}()
	}
	return s, nil
}

var errUnended = broken("the stream from the sandbox broke")

// end gives the call a while to end by itself, and returns its error.
func (s *stream) end(patience time.Duration) error {
	defer s.cancel()
	due, stop := machine.After(patience)
	defer stop()
	select {
	case <-s.done:
		return s.err
	case <-due:
		return errUnended
	}
}

// dismiss sends a line that the script and the daemon both take for an order to exit.
func (s *stream) dismiss() {
	go func() {
		defer after(byeLimit, s.cancel)()
		_, _ = io.WriteString(s.pipe, "0\n") // it may have ended
		_ = s.end(byeLimit)
	}()
}

// converse sends input, which may be nil, and hears one of some words. If it does not, the stream is ended.
func (s *stream) converse(input io.Reader, words ...string) (word, rest string, err error) {
	var late atomic.Bool
	defer after(startLimit, func() { late.Store(true); s.cancel() })()
	if input != nil {
		go func() { _, _ = blob.Copy(s.pipe, input) }() // the reader hears of a failure
	}
	word, rest, err = hear(s.r, words)
	switch {
	case err == nil:
		return word, rest, nil
	case late.Load():
		return "", "", notStarted("it did not answer in %v", startLimit)
	case errors.Is(err, abi.StartFailed):
		s.cancel()
		return "", "", err
	}
	if err := s.end(startLimit); err != nil {
		return "", "", err
	}
	return "", "", explainExit(s.res)
}

var errLost = errors.New("the daemon is not there")

// begin gives a daemon its Setup.
func (s *stream) begin(setup paddockd.Setup) error {
	word, _, err := s.converse(strings.NewReader(encode(setup)), paddockd.SaysServing, paddockd.SaysLost)
	if word == paddockd.SaysLost {
		s.dismiss()
		return errLost
	}
	return err
}

// A stream is sent a beat this often, and is taken to be broken once so many in a row have had no answer.
const (
	beat      = 5 * time.Second
	maxMissed = 3
)

// maxMends bounds the streams in a row that reach the daemon and hear nothing from it.
const maxMends = 3

// keep carries packets on one stream after another, for as long as a call would be lost otherwise.
func (l *line) keep(s *stream) error {
	for futile := 0; ; futile++ {
		heard := l.link.Progress().Heard
		cause := l.carry(s)
		broke := time.Now()
		if l.conn.Err() == nil && !l.conn.IsBusy() {
			s.cancel()
			return cmp.Or[error](context.Cause(l.ctx), broken("the line to the sandbox broke: %v", cause))
		}
		if !errors.Is(cause, io.EOF) && !errors.Is(cause, io.ErrUnexpectedEOF) { // or else it is ending by itself
			s.cancel()
		}
		failure := s.end(byeLimit)
		if l.link.Progress().Heard > heard {
			futile = 0
		}
		switch {
		case l.ctx.Err() != nil || l.conn.Err() != nil:
			return cmp.Or(context.Cause(l.ctx), l.conn.Err())
		case errors.Is(failure, abi.Gone):
			return started(failure)
		case futile == maxMends:
			return broken("the line to the sandbox keeps breaking: %v", cause)
		}
		wasSignaled := failure == nil && !s.res.Canceled && s.res.ExitCode > 128
		var err error
		switch s, err = l.resume(); {
		case errors.Is(err, errLost) && wasSignaled && time.Since(broke) < l.setup.Carrier.Linger():
			return errKilled
		case errors.Is(err, errLost):
			return broken("the line to the sandbox broke, and its daemon is gone: %v", cmp.Or(failure, cause))
		case err != nil:
			return started(err)
		}
	}
}

// carry moves packets until the stream fails or falls silent.
func (l *line) carry(s *stream) error {
	ctx, cancel := context.WithCancelCause(l.ctx)
	defer cancel(nil)
	go func() {
		var heard uint64
		// Beats are counted, and not the clock, since the host may have been suspended.
		for missed := 0; missed <= maxMissed; missed++ {
			due, stop := machine.After(beat)
			select {
			case <-due:
			case <-ctx.Done():
				stop()
				return
			}
			if p := l.link.Progress(); p.Heard > heard {
				heard, missed = p.Heard, 0
			}
			l.link.Beat()
		}
		cancel(errors.New("the daemon did not answer"))
	}()
	return l.link.Carry(ctx, s.r, s.pipe)
}

// resumeLimit is how long a sandbox is tried for that has calls under way.
const resumeLimit = 30 * time.Second

// resume has a new daemon pass bytes to and from the one that has the calls.
func (l *line) resume() (*stream, error) {
	pauses := wait.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
	for tries, began := 1, time.Now(); ; tries++ {
		g, err := l.launch()
		if err == nil && g.stream == nil {
			err = broken("the Environment no longer gives a stream")
		}
		if err == nil {
			if err = g.stream.begin(paddockd.Setup{Address: l.setup.Address, Resume: true}); err == nil {
				return g.stream, nil
			}
		}
		// A sandbox that is paused is Invalid.
		mayMend := abi.AsError(err).Retry || errors.Is(err, abi.Invalid)
		if !mayMend || time.Since(began) > resumeLimit || !pauses.Sleep(l.ctx, tries) {
			return nil, err
		}
	}
}

// confirm waits until the daemon is seen to be there, so that a call which is not safe to repeat is seldom
// sent to one that has gone. A poll finds that out as it goes.
func (l *line) confirm(ctx context.Context) error {
	if l.link == nil || l.setup.Carrier == paddockd.Polls {
		return l.conn.Err()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	number := l.link.Beat()
	err := l.link.Await(ctx, func(p mux.Progress) bool { return p.Acknowledged >= number })
	return cmp.Or(l.conn.Err(), context.Cause(l.ctx), err)
}
