package mux

import (
	"context"
	"io"
	"slices"
	"sync"
)

// Link is a [Conn] whose frames travel as packets, on one carrier after another. Each frame has a
// number, and is kept until the other side has acknowledged it. So a new carrier can start with all that
// is kept, and none is lost or delivered twice.
type Link struct {
	*Conn
	codec
	delivering sync.Mutex

	mu sync.Mutex
	// queue holds the frames after number acknowledged, whose cost is queued.
	queue        []frame
	acknowledged uint64
	queued       int
	// received is the number of the last frame from the other side, and untold the cost of those
	// that have come since it was last sent a packet.
	received uint64
	untold   int
	// urged counts the times that a packet fell due with no frame for it, and heard the packets that came.
	urged, heard uint64
	changed      chan struct{} // nil unless somebody waits
}

// NewLink returns the host's side of a line or, with accept, the daemon's. Both need the same key,
// of [KeySize] bytes, and the same window.
func NewLink(key []byte, window int, accept func(op string, c *Call)) (*Link, error) {
	codec, err := newCodec(key, accept == nil)
	l := &Link{Conn: newConn(window, accept), codec: codec}
	l.send = l.enqueue
	return l, err
}

// Changed is closed when a frame is next queued or a packet comes. Take it before looking at either.
func (l *Link) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// announce needs l.mu.
func (l *Link) announce() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Progress is how far a Link has come.
type Progress struct {
	// Queued and Acknowledged are numbers of frames.
	Queued, Acknowledged uint64
	// Heard counts the packets that have come.
	Heard uint64
	// Backlog is about how many bytes are not acknowledged.
	Backlog int
	urged   uint64
}

// Progress returns it.
func (l *Link) Progress() Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Progress{l.acknowledged + uint64(len(l.queue)), l.acknowledged, l.heard, l.queued, l.urged}
}

// Await waits for a condition, or until ctx is done.
func (l *Link) Await(ctx context.Context, holds func(Progress) bool) error {
	for {
		changed := l.Changed()
		if holds(l.Progress()) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// enqueue holds bytes back from a side that gives credit and acknowledges nothing.
func (l *Link) enqueue(f frame) error {
	for f.kind == kindData || f.kind == kindAside {
		call, changed := l.find(f.call), l.Changed()
		if call == nil || l.Progress().Backlog < 2*l.window {
			break
		}
		select {
		case <-changed:
		case <-call.open.Done():
			return context.Cause(call.open)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.kind == kindCredit && l.queued > 4*l.window { // which that side could have us pile up
		go l.Fail(errFlood)
		return errFlood
	}
	l.queue, l.queued = append(l.queue, f), l.queued+f.cost()
	l.announce()
	return nil
}

// Beat sends a frame that the other side acknowledges at once, and returns its number.
func (l *Link) Beat() uint64 {
	_ = l.enqueue(frame{}) // it refuses only bytes and credit
	return l.Progress().Queued
}

// Take reads and delivers one packet. An error means that r is of no more use, and the Link is as it was.
func (l *Link) Take(r io.Reader) error {
	p, err := l.read(r)
	if err != nil {
		return err
	}
	l.delivering.Lock()
	defer l.delivering.Unlock()
	isNew, err := l.note(p)
	if isNew {
		err = l.receive(p.frame)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.announce()
	return err
}

// note takes a packet's numbers, and reports whether its frame is the next.
func (l *Link) note(p packet) (isNew bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.number > l.received+1 || p.acknowledges > l.acknowledged+uint64(len(l.queue)) {
		return false, errOutOfOrder
	}
	l.heard++
	for ; l.acknowledged < p.acknowledges; l.acknowledged++ {
		l.queued -= l.queue[0].cost()
		l.queue[0] = frame{}
		l.queue = l.queue[1:]
	}
	if p.number <= l.received {
		return false, nil
	}
	l.received++
	l.untold += p.cost()
	if p.kind == kindNone || l.untold > l.window/4 {
		l.urged++
		l.untold = 0
	}
	return true, nil
}

// Emit writes a batch of the frames that come after a number and are not acknowledged, or else a packet
// that only acknowledges. It returns the number of the last.
func (l *Link) Emit(w io.Writer, after uint64) (last uint64, err error) {
	l.mu.Lock()
	last = max(after, l.acknowledged)
	frames := slices.Clone(l.queue[last-l.acknowledged:])
	received := l.received
	l.untold = 0
	l.mu.Unlock()

	var batch []byte
	if len(frames) == 0 {
		batch = l.append(batch, packet{acknowledges: received})
	}
	for cost := 0; len(frames) > 0 && cost < l.window; frames = frames[1:] {
		last, cost = last+1, cost+frames[0].cost()
		batch = l.append(batch, packet{last, received, frames[0]})
		if len(batch) >= maxPayload {
			if _, err := w.Write(batch); err != nil {
				return last, err
			}
			batch = batch[:0]
		}
	}
	if len(batch) > 0 {
		_, err = w.Write(batch)
	}
	return last, err
}

// Carry moves packets both ways until r or w fails or ctx is done, and returns why. Its goroutines end
// once the caller has closed r and w.
func (l *Link) Carry(ctx context.Context, r io.Reader, w io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			err = l.Take(r)
		}
		cancel(err)
	}()
	go func() {
		// A failure to write is left for the reader to find, once it has all that the other side sent.
		var sent, urged uint64
		for err := error(nil); err == nil; {
			urged = l.Progress().urged
			if sent, err = l.Emit(w, sent); err == nil {
				err = l.Await(ctx, func(p Progress) bool { return p.Queued > sent || p.urged > urged })
			}
		}
	}()
	<-ctx.Done()
	return context.Cause(ctx)
}

// Recall fails with err the calls that began after a frame's number. It is for those that are known
// never to have reached the daemon.
func (l *Link) Recall(after uint64, err error) {
	l.mu.Lock()
	frames := slices.Clone(l.queue[max(after, l.acknowledged)-l.acknowledged:])
	l.mu.Unlock()
	for _, f := range frames {
		if call := l.find(f.call); f.kind == kindOpen && call != nil {
			call.cancel(err)
		}
	}
}
