// Package line keeps one line open to the daemon in each sandbox. It puts the daemon there, by a stream
// or by plain commands, mends a line that breaks, and starts another daemon if that one is lost.
// All that a daemon says is bounded and checked.
package line

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// Pool is the lines to one Environment's sandboxes. It is safe for concurrent use once its fields are set.
type Pool struct {
	// Call makes one call of the plugin, and Has reports its features.
	Call func(ctx context.Context, method string, in, out any) error
	Has  func(abi.Feature) bool
	// Program returns the daemon for a platform.
	Program func(ctx context.Context, platform string) ([]byte, error)

	mu     sync.Mutex
	lines  map[string][]*line // by handle
	closed bool
	// running counts the lines that still have a daemon to see off.
	running sync.WaitGroup
}

// line is one daemon, from its start to its loss.
type line struct {
	*Pool
	handle string
	// user is empty but for a user whom the sandbox's first daemon cannot act as.
	user string
	// ctx ends when the daemon is given up, which ends the plugin's calls for it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// opened is closed once the fields below are set, and ended once the plugin's calls have ended.
	opened, ended chan struct{}

	err      error
	identity string
	setup    paddockd.Setup
	conn     *mux.Conn
	link     *mux.Link // nil if the daemon is in this process
	idle     *time.Timer
}

// idleLimit is how long a line is kept with no call. A polled daemon waits a little longer than that.
const idleLimit = 9 * time.Minute

var errClosed = abi.Errorf(abi.Canceled, "the host is closing")

// get returns a line that is open. Identity is as for [abi.Sandbox], and may be empty.
func (p *Pool) get(ctx context.Context, handle, user, identity string) (*line, error) {
	l := p.find(handle, user, identity)
	if l == nil {
		return nil, errClosed
	}
	select {
	case <-l.opened:
	case <-ctx.Done():
		return nil, abi.AsError(ctx.Err())
	}
	if l.err == nil {
		l.idle.Reset(idleLimit)
	}
	return l, l.err
}

func (p *Pool) find(handle, user, identity string) *line {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	for _, l := range p.lines[handle] {
		if l.user == user {
			return l
		}
	}
	l := &line{
		Pool: p, handle: handle, user: user, identity: identity,
		opened: make(chan struct{}), ended: make(chan struct{}),
	}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	if p.lines == nil {
		p.lines = map[string][]*line{}
	}
	p.lines[handle] = append(p.lines[handle], l)
	p.running.Go(l.live)
	return l
}

// live opens the line, and keeps it for as long as it can. One that is in this process needs no keeping.
func (l *line) live() {
	defer close(l.ended)
	keep, err := l.open()
	if err != nil {
		l.err = unsent(cmp.Or(context.Cause(l.ctx), err)) // the caller's command, that is
		l.forget()
		l.cancel(err)
		close(l.opened)
		return
	}
	l.idle = time.AfterFunc(idleLimit, l.expire)
	close(l.opened)
	if keep != nil {
		l.fail(keep())
	} else {
		context.AfterFunc(l.ctx, func() { l.fail(context.Cause(l.ctx)) })
	}
}

func (l *line) expire() {
	<-l.opened
	if l.conn.IsBusy() {
		l.idle.Reset(idleLimit)
	} else {
		l.close(broken("the line to the sandbox was closed for lack of use"))
	}
}

// forget sees that the next call opens another line.
func (l *line) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines[l.handle] = slices.DeleteFunc(slices.Clone(l.lines[l.handle]), func(other *line) bool { return other == l })
	if len(l.lines[l.handle]) == 0 {
		delete(l.lines, l.handle)
	}
}

// fail gives the daemon up.
func (l *line) fail(err error) {
	l.forget()
	l.idle.Stop()
	l.conn.Fail(err)
	l.cancel(err)
}

// byeLimit bounds the wait for a daemon to end its commands and exit.
const byeLimit = 15 * time.Second

// close says goodbye to the daemon, and returns once that has been heard. The calls under way give err.
func (l *line) close(err error) {
	l.forget()
	select {
	case <-l.opened:
	default:
		l.cancel(err)
		<-l.opened
	}
	if l.err != nil {
		return
	}
	l.conn.Bye(err)
	select {
	case <-l.ended:
	case <-time.After(byeLimit):
	}
	l.fail(err)
}

func (p *Pool) linesOf(handle string) []*line {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines[handle]
}

// Release closes a sandbox's lines, which ends the commands that are running in it. Their calls give err.
func (p *Pool) Release(handle string, err error) {
	for _, l := range p.linesOf(handle) {
		l.close(err)
	}
}

// Abandon is Release for a sandbox that is about to be destroyed, with its daemon.
func (p *Pool) Abandon(handle string, err error) {
	if !p.Has(abi.FeaturePrivateRoot) { // the daemon may be hidden from whatever ends the rest
		p.Release(handle, err)
	}
	for _, l := range p.linesOf(handle) {
		l.forget()
		l.cancel(err)
	}
}

// Close releases every sandbox. Any later call fails.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for handle := range p.lines {
		p.running.Go(func() { p.Release(handle, errClosed) })
	}
	p.mu.Unlock()
	p.running.Wait()
}

// broken is for a line whose calls may have begun, in a sandbox that may be well.
func broken(format string, args ...any) *abi.Error {
	failure := abi.Errorf(abi.Unreachable, format, args...)
	failure.Retry, failure.Started = true, true
	return failure
}

// errKilled is for a daemon that was ended from inside its sandbox, and not by its line's breaking.
var errKilled = broken("the daemon in the sandbox was killed")
