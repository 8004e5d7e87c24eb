package capability

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// maxItems bounds a batch, and so the work of the step that receives it.
const maxItems = 256

// stream is a response's body that a plugin pulls.
type stream struct {
	exchange *exchange
	lines    bool
	chunks   chan []byte
	failure  error         // set before chunks is closed; nil for a clean end
	dropped  chan struct{} // closed when the call has ended

	mu      sync.Mutex
	rest    []byte      // of the last chunk
	partial blob.Writer // an item that is not yet whole
	ended   bool
}

func openStream(x *exchange, body io.Reader, limit int64, lines bool) *stream {
	s := &stream{exchange: x, lines: lines, chunks: make(chan []byte, 8), dropped: make(chan struct{})}
	go func() {
		defer x.close()
		defer close(s.chunks)
		n, err := blob.Copy(s, io.LimitReader(body, limit+1))
		if n > limit {
			err = abi.Errorf(abi.TooLarge, "the stream is longer than the limit of %d bytes", limit)
		}
		s.failure = x.explain(err)
	}()
	return s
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
}

func (s *stream) next(ctx context.Context, exactly int64) (batch abi.StreamBatch, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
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
		s.rest, whole = nil, len(piece) > 0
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
