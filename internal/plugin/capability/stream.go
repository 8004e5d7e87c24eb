package capability

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// maxItems bounds a batch, and so the work of the step that receives it.
const maxItems = 256

// stream is a response's body, or a WebSocket, that a plugin pulls or hands to the host.
type stream struct {
	exchange *exchange
	// source gives the body, or each message, and then io.EOF. Send is nil if nothing more can be sent.
	source func() (io.Reader, error)
	send   func(p []byte, text bool) error
	end    func() error
	status atomic.Int64 // of a response that came after the reply

	limit           int64
	lines, messages bool
	// turn guards isTaken, which is set by whoever reads the rest of the source.
	turn    sync.Mutex
	isTaken bool
	chunks  chan []byte
	failure error         // set before chunks is closed; nil for a clean end
	dropped chan struct{} // closed when the call has ended

	mu      sync.Mutex
	rest    []byte      // of the last chunk
	partial blob.Writer // an item that is not yet whole
	ended   bool
}

func newStream(x *exchange, req *abi.HTTPRequest) *stream {
	return &stream{
		exchange: x, limit: cmp.Or(req.MaxBytes, defaultMaxBody), lines: req.Stream == abi.StreamLines,
		messages: req.Stream == abi.StreamSocket || req.Stream == abi.StreamFrames,
		chunks:   make(chan []byte, 8), dropped: make(chan struct{}),
	}
}

// succeeded reports whether the source is other than the body of a refusal.
func (s *stream) succeeded() bool {
	status := s.status.Load()
	return status == 0 || status/100 == 2
}

// once returns the source of one body.
func once(body func() (io.Reader, error)) func() (io.Reader, error) {
	given := false
	return func() (io.Reader, error) {
		if given {
			return nil, io.EOF
		}
		given = true
		return body()
	}
}

// pull reads the source for the plugin.
func (s *stream) pull() {
	defer s.exchange.close()
	defer close(s.chunks)
	var err error
	for left := s.limit; err == nil; {
		var r io.Reader
		if r, err = s.source(); err != nil {
			break
		}
		var n int64
		n, err = s.pass(io.LimitReader(s.exchange.shown(r), left+1))
		if left -= n; left < 0 {
			err = abi.Errorf(abi.TooLarge, "the stream is longer than the limit of %d bytes", s.limit)
		}
	}
	if err != io.EOF {
		s.failure = s.exchange.explain(err)
	}
}

// pass keeps a message in one chunk.
func (s *stream) pass(r io.Reader) (int64, error) {
	if !s.messages {
		return blob.Copy(s, r)
	}
	message, err := io.ReadAll(r)
	if err == nil {
		_, err = s.Write(message)
	}
	return int64(len(message)), err
}

// Write waits for the plugin to want more, or discards p if it never will.
func (s *stream) Write(p []byte) (int, error) {
	select {
	case s.chunks <- slices.Clone(p):
	case <-s.dropped:
	}
	return len(p), nil
}

// close hangs up once the body has had some time to end by itself.
func (s *stream) close(drain time.Duration) {
	close(s.dropped)
	timer := time.AfterFunc(drain, func() { s.exchange.cancel(nil) })
	context.AfterFunc(s.exchange.ctx, func() { timer.Stop() })
	if s.take() {
		go s.pull()
	}
}

// take reports whether its caller is the one to read the rest of the source.
func (s *stream) take() bool {
	s.turn.Lock()
	defer s.turn.Unlock()
	wasFree := !s.isTaken
	s.isTaken = true
	return wasFree
}

// only reads one message from a source that nobody has taken.
func (s *stream) only(ctx context.Context) (batch abi.StreamBatch, err error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.isTaken || !s.messages {
		return batch, abi.Errorf(abi.Invalid, "only is for a stream of messages that has not been read in another way")
	}
	defer context.AfterFunc(ctx, func() { s.exchange.cancel(context.Canceled) })()
	message, err := s.source()
	if err == io.EOF {
		return abi.StreamBatch{End: true}, nil
	}
	if err == nil {
		batch.Items = make([]abi.Data, 1)
		batch.Items[0], err = blob.Read(s.exchange.shown(message), s.limit)
	}
	return batch, s.exchange.explain(err)
}

func (s *stream) next(ctx context.Context, exactly int64) (batch abi.StreamBatch, err error) {
	if s.take() {
		go s.pull()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { batch.Status = int(s.status.Load()) }()
	for len(batch.Items) < maxItems && !s.ended {
		if len(s.rest) == 0 {
			if len(batch.Items) > 0 && len(s.chunks) == 0 {
				return batch, nil
			}
			var open bool
			select {
			case s.rest, open = <-s.chunks:
				s.ended = !open
			case <-ctx.Done():
				if len(batch.Items) > 0 {
					return batch, nil
				}
				return batch, ctx.Err()
			}
		}
		whole, err := s.advance(exactly)
		if err != nil {
			return batch, err
		}
		if whole || s.ended && s.failure == nil && s.partial.Len() > 0 {
			batch.Items = append(batch.Items, s.takeItem())
			if exactly > 0 {
				break
			}
		}
	}
	batch.End = s.ended && s.failure == nil
	if s.ended && len(batch.Items) == 0 {
		err = s.failure
	}
	return batch, err
}

// advance moves bytes from the last chunk to the item, and reports whether that is whole.
func (s *stream) advance(exactly int64) (whole bool, err error) {
	piece := s.rest
	switch {
	case s.lines:
		piece, s.rest, whole = bytes.Cut(s.rest, []byte("\n"))
	case exactly > 0:
		n := max(0, min(exactly-s.partial.Len(), int64(len(piece))))
		piece, s.rest, whole = piece[:n], piece[n:], s.partial.Len()+n >= exactly
	default:
		s.rest, whole = nil, len(piece) > 0 || s.messages && !s.ended
	}
	_, err = s.partial.Write(piece)
	return whole, err
}

func (s *stream) takeItem() abi.Data {
	item := s.partial.Data()
	s.partial = blob.Writer{}
	if size := item.Len(); s.lines && size > 0 {
		if last, _ := blob.String(item.Slice(size-1, size)); last == "\r" {
			return item.Slice(0, size-1)
		}
	}
	return item
}
