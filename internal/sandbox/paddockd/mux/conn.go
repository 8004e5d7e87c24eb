// Package mux carries many calls between the host and a sandbox's daemon over one line.
//
// A [Call] has bytes and JSON values in both directions, and neither side holds more than a window of
// what the other has sent. A [Link] takes the calls' frames across streams that may break, once and in
// order, in packets that nobody else can read or forge. Neither side trusts the other.
//
// A daemon can outlive the release that started it, so this protocol only ever grows.
package mux

import (
	"errors"
	"maps"
	"slices"
	"sync"
)

// kind is that of a frame.
type kind byte

const (
	kindNone      kind = iota // it only asks to be acknowledged
	kindOpen                  // the host begins a call, and names its operation
	kindData                  // bytes
	kindAside                 // bytes of a second stream
	kindPart                  // of a value, which goes on
	kindValue                 // the end of a value
	kindLast                  // the end of a value, and of the call
	kindCredit                // this much of the window is free again
	kindInterrupt             // the host wants the result soon
	kindHangUp                // the host wants nothing more
	kindBye                   // the host has done with the daemon
)

type frame struct {
	call    uint32
	kind    kind
	payload []byte
}

// maxPayload bounds a frame.
const maxPayload = 64 << 10

// cost is what a frame takes of a window. An empty one is not free.
func (f frame) cost() int { return len(f.payload) + 64 }

// ErrBye is why a daemon's side of a line ends when the host has done with it.
var ErrBye = errors.New("the host has closed the line")

// Conn is one side of a line. It is safe for concurrent use.
type Conn struct {
	// send must not keep the frame waiting unless it is bytes.
	send   func(frame) error
	window int
	// accept is nil on the host's side.
	accept func(op string, c *Call)

	mu    sync.Mutex
	calls map[uint32]*Call
	last  uint32
	err   error
	done  chan struct{}
}

func newConn(window int, accept func(string, *Call)) *Conn {
	return &Conn{window: window, accept: accept, calls: map[uint32]*Call{}, done: make(chan struct{})}
}

// Pair returns the host's side of a line to a daemon in this process, which gets each call in a
// goroutine of its own. At rest it has none.
func Pair(accept func(op string, c *Call)) *Conn {
	const window = 256 << 10
	host, daemon := newConn(window, nil), newConn(window, accept)
	host.send, daemon.send = daemon.receive, host.receive
	return host
}

// Open begins a call.
func (c *Conn) Open(op string) (*Call, error) {
	c.mu.Lock()
	if c.err != nil {
		defer c.mu.Unlock()
		return nil, c.err
	}
	c.last++
	call := c.add(c.last)
	c.mu.Unlock()
	return call, c.send(frame{call.id, kindOpen, []byte(op)})
}

// add needs c.mu.
func (c *Conn) add(id uint32) *Call {
	c.calls[id] = newCall(c, id)
	return c.calls[id]
}

func (c *Conn) find(id uint32) *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[id]
}

// remove reports whether the call was still open.
func (c *Conn) remove(id uint32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.calls, id)
	return c.calls[id] != nil
}

// Calls returns those that are open.
func (c *Conn) Calls() []*Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.calls))
}

// IsBusy reports whether any call is open.
func (c *Conn) IsBusy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.calls) > 0
}

// receive takes a frame from the other side. It never waits.
func (c *Conn) receive(f frame) error {
	switch {
	case c.accept == nil:
	case f.kind == kindBye:
		c.Fail(ErrBye)
	case f.kind == kindOpen:
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.err == nil {
			go c.accept(string(f.payload), c.add(f.call))
		}
		return nil
	}
	if call := c.find(f.call); call != nil { // one that has ended may still have frames on the way
		call.receive(f)
	}
	return nil
}

// Fail ends this side of the line. Each call gives what has come for it, and then err.
func (c *Conn) Fail(err error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	calls := c.calls
	c.calls, c.err = map[uint32]*Call{}, err
	close(c.done)
	c.mu.Unlock()
	for _, call := range calls {
		call.cancel(err)
	}
}

// Bye is Fail that also tells the daemon to end its calls and exit.
func (c *Conn) Bye(err error) {
	calls := c.Calls()
	for _, call := range calls { // or they would hear of it from the daemon first
		call.cancel(err)
	}
	_ = c.send(frame{kind: kindBye}) // one that cannot be told finds the host gone
	c.Fail(err)
}

// Done is closed once the line has failed.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why it has, or nil.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}
