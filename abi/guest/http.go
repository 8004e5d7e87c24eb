package guest

import (
	"context"
	"io"

	"github.com/paddock-run/paddock/abi"
)

// HTTP makes a request. Any status is a response, not an error.
func HTTP(ctx context.Context, req abi.HTTPRequest) (abi.HTTPResponse, error) {
	return Request[abi.HTTPResponse](ctx, abi.RequestHTTP, req)
}

// Stream reads the streamed body of a response. It is not for concurrent use.
type Stream struct {
	handle string
	batch  abi.StreamBatch
}

// NewStream returns a reader of res.Stream.
func NewStream(res abi.HTTPResponse) *Stream {
	return &Stream{handle: res.Stream, batch: abi.StreamBatch{End: res.Stream == ""}}
}

// Status returns that of the response to a request with an open body, once Next has returned.
func (s *Stream) Status() int { return s.batch.Status }

// Send sends a binary message, or more of an open body.
func (s *Stream) Send(ctx context.Context, d abi.Data) error {
	return do(ctx, abi.RequestHTTPSend, abi.StreamSend{Stream: s.handle, Data: d})
}

// CloseSend ends an open body, or closes a WebSocket.
func (s *Stream) CloseSend(ctx context.Context) error {
	return do(ctx, abi.RequestHTTPSend, abi.StreamSend{Stream: s.handle, End: true})
}

// AttachHTTP is for a [Streamer]. It returns once the streams that it hands to the host have ended.
func AttachHTTP(ctx context.Context, a abi.Attach) (abi.StreamBatch, error) {
	return Request[abi.StreamBatch](ctx, abi.RequestHTTPAttach, a)
}

// Next returns the next line, chunk or message, or io.EOF at the end of the body.
func (s *Stream) Next(ctx context.Context) (abi.Data, error) { return s.next(ctx, 0) }

// Take returns exactly the next n bytes of a stream of chunks. It returns io.EOF
// if there are none and io.ErrUnexpectedEOF if there are too few. Use either
// Take or Next on one stream.
func (s *Stream) Take(ctx context.Context, n int64) (abi.Data, error) {
	if n <= 0 {
		return abi.Data{}, nil
	}
	d, err := s.next(ctx, n)
	if err == nil && d.Len() < n {
		err = io.ErrUnexpectedEOF
	}
	return d, err
}

func (s *Stream) next(ctx context.Context, n int64) (abi.Data, error) {
	for len(s.batch.Items) == 0 {
		if s.batch.End {
			return abi.Data{}, io.EOF
		}
		var err error
		s.batch, err = Request[abi.StreamBatch](ctx, abi.RequestHTTPNext, abi.StreamNext{Stream: s.handle, Bytes: n})
		if err != nil {
			return abi.Data{}, err
		}
	}
	item := s.batch.Items[0]
	s.batch.Items = s.batch.Items[1:]
	return item, nil
}
