package mux

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/paddock-run/paddock/abi"
)

// maxValue bounds the JSON of a value.
const maxValue = 8 << 20

// ErrHungUp is why a call ends that the host has closed.
var ErrHungUp = errors.New("the call was closed")

// Call is one side of an operation. One goroutine at a time may read it, and any may write bytes.
type Call struct {
	// Aside gets the second stream as the first is read. If it is nil, that is dropped.
	Aside io.Writer

	conn *Conn
	id   uint32
	// open lasts until the call has ended, and wanted until it is interrupted too.
	open, wanted      context.Context
	cancel, interrupt context.CancelCauseFunc
	// These have a token after a frame has come, and after credit has.
	readable, writable chan struct{}
	rest               []byte // of the frame that is being read

	mu     sync.Mutex
	inbox  []frame
	held   int // the cost of what has come and is not yet credited
	taken  int // the part of that which has been read
	credit int
}

func newCall(conn *Conn, id uint32) *Call {
	c := &Call{
		conn: conn, id: id, credit: conn.window, readable: make(chan struct{}, 1), writable: make(chan struct{}, 1),
	}
	c.open, c.cancel = context.WithCancelCause(context.Background())
	c.wanted, c.interrupt = context.WithCancelCause(c.open)
	return c
}

// Context is done once the call has ended, or has been interrupted.
func (c *Call) Context() context.Context { return c.wanted }

// Interrupt asks the daemon to wind the call up. Unlike all else, it does not wait behind unread bytes.
func (c *Call) Interrupt() {
	_ = c.conn.send(frame{c.id, kindInterrupt, nil}) // the reader hears of a failure
}

// Abandon interrupts the call from this side, with a cause.
func (c *Call) Abandon(cause error) { c.interrupt(cause) }

// Close ends the call from the host's side. Reading and writing then give cause.
func (c *Call) Close(cause error) {
	c.cancel(cause)
	if c.conn.remove(c.id) {
		_ = c.conn.send(frame{c.id, kindHangUp, nil}) // a line that has failed ends it too
	}
}

func wake(token chan struct{}) {
	select {
	case token <- struct{}{}:
	default:
	}
}

var errFlood = &abi.Error{Code: abi.Unreachable, Message: "the daemon sent more than it may", Started: true}

func (c *Call) receive(f frame) {
	switch f.kind {
	case kindInterrupt:
		c.interrupt(context.Canceled)
	case kindHangUp:
		c.conn.remove(c.id)
		c.cancel(ErrHungUp)
	case kindCredit:
		freed, _ := binary.Uvarint(f.payload)
		c.mu.Lock()
		c.credit = min(c.credit+int(min(freed, uint64(c.conn.window))), c.conn.window)
		c.mu.Unlock()
		wake(c.writable)
	case kindData, kindAside, kindPart, kindValue, kindLast:
		if !c.hold(f) {
			c.Close(errFlood)
		} else if f.kind == kindLast {
			c.conn.remove(c.id)
			c.cancel(io.ErrClosedPipe)
		}
		wake(c.readable)
	}
}

func (c *Call) hold(f frame) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held+f.cost() > c.conn.window {
		return false
	}
	c.held += f.cost()
	c.inbox = append(c.inbox, f)
	return true
}

// peek waits for the next frame.
func (c *Call) peek() (frame, error) {
	for {
		ended := c.open.Err() != nil
		c.mu.Lock()
		inbox := c.inbox
		c.mu.Unlock()
		switch {
		case len(inbox) > 0:
			return inbox[0], nil
		case ended:
			return frame{}, context.Cause(c.open)
		}
		select {
		case <-c.readable:
		case <-c.open.Done():
		}
	}
}

// pop drops the frame that peek gave, and frees the window a half at a time.
func (c *Call) pop() {
	c.mu.Lock()
	c.taken += c.inbox[0].cost()
	c.inbox[0] = frame{}
	c.inbox = c.inbox[1:]
	freed := 0
	if c.taken >= c.conn.window/2 {
		freed, c.held, c.taken = c.taken, c.held-c.taken, 0
	}
	c.mu.Unlock()
	if freed > 0 && c.open.Err() == nil {
		_ = c.conn.send(frame{c.id, kindCredit, binary.AppendUvarint(nil, uint64(freed))}) // peek hears of a failure
	}
}

// next returns more bytes, or io.EOF if a value comes first.
func (c *Call) next() ([]byte, error) {
	for {
		f, err := c.peek()
		if err != nil {
			return nil, err
		}
		if f.kind != kindData && f.kind != kindAside {
			return nil, io.EOF
		}
		c.pop()
		if f.kind == kindData {
			return f.payload, nil
		}
		if c.Aside != nil {
			if _, err := c.Aside.Write(f.payload); err != nil {
				return nil, err
			}
		}
	}
}

// Read reads bytes, up to the next value.
func (c *Call) Read(p []byte) (n int, err error) {
	for len(c.rest) == 0 && err == nil {
		c.rest, err = c.next()
	}
	n = copy(p, c.rest)
	c.rest = c.rest[n:]
	return n, err
}

// CopyTo writes the bytes up to the next value to w, with no buffer in between.
func (c *Call) CopyTo(w io.Writer) error {
	for {
		p, err := c.next()
		if err == io.EOF {
			return nil
		}
		if err == nil {
			_, err = w.Write(p)
		}
		if err != nil {
			return err
		}
	}
}

// envelope is a value, or the error in its place.
type envelope struct {
	Error *abi.Error `json:",omitempty"`
	Value any        `json:",omitempty"`
}

// Receive reads a value into v, which may be nil. Refusal is the error that the other side sent in its place.
func (c *Call) Receive(v any) (refusal *abi.Error, err error) {
	var text []byte
	for more := true; more; {
		f, err := c.peek()
		if err != nil {
			return nil, err
		}
		if f.kind == kindData || f.kind == kindAside || len(text)+len(f.payload) > maxValue {
			return nil, errFlood
		}
		c.pop()
		text, more = append(text, f.payload...), f.kind == kindPart
	}
	e := envelope{Value: v}
	if v == nil {
		e.Value = new(json.RawMessage)
	}
	if err := json.Unmarshal(text, &e); err != nil {
		return nil, &abi.Error{Code: abi.Unreachable, Message: "the daemon's reply makes no sense", Started: true}
	}
	return e.Error, nil
}

// put sends p in frames of one kind, and its end in one of another.
func (c *Call) put(p []byte, most, last kind) error {
	for {
		n := min(len(p), maxPayload)
		f := frame{c.id, most, slices.Clone(p[:n])}
		if p = p[n:]; len(p) == 0 {
			f.kind = last
		}
		if err := c.spend(f.cost()); err != nil {
			return err
		}
		if f.kind == kindLast { // whoever waits for the line to fall idle is woken by the frame
			c.conn.remove(c.id)
		}
		if err := c.conn.send(f); err != nil || len(p) == 0 {
			return err
		}
	}
}

func (c *Call) spend(cost int) error {
	for c.open.Err() == nil {
		c.mu.Lock()
		enough := c.credit >= cost
		if enough {
			c.credit -= cost
		}
		c.mu.Unlock()
		if enough {
			wake(c.writable) // another writer may be waiting
			return nil
		}
		select {
		case <-c.writable:
		case <-c.open.Done():
		}
	}
	return context.Cause(c.open)
}

type writer struct {
	call *Call
	kind kind
}

func (w writer) Write(p []byte) (int, error) {
	if err := w.call.put(p, w.kind, w.kind); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Write sends bytes. It waits while the other side holds a whole window of them.
func (c *Call) Write(p []byte) (int, error) { return writer{c, kindData}.Write(p) }

// AsideWriter returns the writer of the second stream.
func (c *Call) AsideWriter() io.Writer { return writer{c, kindAside} }

// Send sends a value, which also ends the bytes before it. It may be nil.
func (c *Call) Send(v any) error { return c.sendValue(envelope{Value: v}, kindValue) }

// Finish ends the call from the daemon's side, with a result or an error.
func (c *Call) Finish(result any, err error) {
	e := envelope{Error: abi.AsError(err)}
	if err == nil {
		e.Value = result
	}
	if err := c.sendValue(e, kindLast); errors.Is(err, abi.TooLarge) {
		_ = c.sendValue(envelope{Error: abi.AsError(err)}, kindLast) // a host that has gone needs no answer
	}
	c.conn.remove(c.id)
	c.cancel(io.ErrClosedPipe)
}

func (c *Call) sendValue(e envelope, last kind) error {
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if len(text) > maxValue {
		return abi.Errorf(abi.TooLarge, "a message to or from a sandbox can have at most %d MiB", maxValue>>20)
	}
	return c.put(text, kindPart, last)
}
