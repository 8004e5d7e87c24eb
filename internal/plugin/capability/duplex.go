package capability

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/coder/websocket"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// maxMessage bounds a WebSocket's message, either way.
const maxMessage = 16 << 20

// openSocket returns any other status than 101 as a plain response, with the start of its body.
func (s *stream) openSocket(client *http.Client, out *http.Request) (*http.Response, error) {
	ctx := s.exchange.ctx
	options := &websocket.DialOptions{HTTPClient: client, HTTPHeader: out.Header}
	options.Subprotocols = out.Header.Values("Sec-WebSocket-Protocol")
	conn, res, err := websocket.Dial(ctx, out.URL.String(), options)
	if err != nil && res != nil && res.StatusCode != http.StatusSwitchingProtocols {
		return res, nil
	} else if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.CloseNow() })
	conn.SetReadLimit(maxMessage)
	s.source = func() (io.Reader, error) {
		_, message, err := conn.Reader(ctx)
		if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
			err = io.EOF
		}
		return message, err
	}
	s.send = func(p []byte, text bool) error {
		if text {
			return conn.Write(ctx, websocket.MessageText, p)
		}
		return conn.Write(ctx, websocket.MessageBinary, p)
	}
	s.end = func() error { return conn.Close(websocket.StatusNormalClosure, "") }
	return res, nil
}

// openBody starts a request whose body goes on after first. A server may not answer until it ends.
func (s *stream) openBody(client *http.Client, out *http.Request, first abi.Data) {
	r, w := io.Pipe()
	context.AfterFunc(s.exchange.ctx, func() { w.CloseWithError(context.Canceled) })
	out.Body = struct {
		io.Reader
		io.Closer
	}{s.exchange.idle.Reader(io.MultiReader(blob.Open(first), r)), r}
	out.TransferEncoding = []string{"chunked"}
	s.send = func(p []byte, _ bool) error { _, err := w.Write(p); return err }
	s.end = w.Close

	var res *http.Response
	var err error
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if res, err = client.Do(out); err == nil { //nolint:bodyclose // the exchange's context ends it
			s.status.Store(int64(res.StatusCode))
		}
	}()
	s.source = once(func() (io.Reader, error) {
		<-answered
		if err != nil {
			return nil, err
		}
		return res.Body, nil
	})
}

func lookUpSender(ctx context.Context, handle string) (*stream, error) {
	s, err := wire.Lookup[*stream](wire.ScopeOf(ctx), handle)
	if err == nil && s.send == nil {
		err = abi.Errorf(abi.Invalid, "only a WebSocket, or a request with an open body, can be sent more")
	}
	return s, err
}

// sendMore breaks the stream if it is aborted, since a part may have gone.
func sendMore(ctx context.Context, req abi.StreamSend) error {
	s, err := lookUpSender(ctx, req.Stream)
	if err != nil {
		return err
	}
	if req.Data.Len() > maxMessage {
		return abi.Errorf(abi.TooLarge, "at most %d MiB can be sent at once", maxMessage>>20)
	}
	defer context.AfterFunc(ctx, func() { s.exchange.cancel(context.Canceled) })()
	p, err := blob.Bytes(req.Data)
	if err == nil && (len(p) > 0 || !req.End) {
		err = s.send(p, req.Text)
	}
	if err == nil && req.End {
		err = s.end()
	}
	return s.exchange.explain(err)
}

// relayed is the host's end of attached streams.
type relayed struct {
	*io.PipeReader
	to     *stream
	how    *abi.Attach
	hangUp func()
}

func (r relayed) Write(p []byte) (int, error) {
	const most = 256 << 10 // servers bound a message
	for part := range slices.Chunk(p, most) {
		message := slices.Concat(r.how.SendPrefix, wrap(part, r.how.SendField))
		if err := r.to.send(message, r.how.SendField != nil); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (r relayed) Close() error {
	r.hangUp()
	return r.PipeReader.Close()
}

// attachStreams hides no secret from the host, and bounds nothing but what the plugin gets.
func attachStreams(ctx context.Context, req abi.Attach) (rest abi.StreamBatch, err error) {
	to, sendErr := lookUpSender(ctx, req.Send)
	from, err := wire.Lookup[*stream](wire.ScopeOf(ctx), req.Receive)
	if err := errors.Join(sendErr, err); err != nil {
		return rest, err
	}
	if !from.take() {
		return rest, abi.Errorf(abi.Invalid, "a stream that has been read from without \"only\" cannot be attached")
	}
	defer from.exchange.close()
	close(from.chunks)
	join, err := TakeJoin(ctx)
	if err != nil {
		return rest, err
	}
	hangUp := func() {
		to.exchange.cancel(context.Canceled)
		from.exchange.cancel(context.Canceled)
	}
	r, w := io.Pipe()
	defer func() { _ = w.Close() }()
	pipe := relayed{r, to, &req, hangUp}
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	join(Pipe{ReadWriteCloser: pipe, Relayed: true})
	for err == nil {
		err = from.route(w, &req, &rest)
	}
	if rest.Status, rest.End = int(from.status.Load()), err == io.EOF; rest.End || len(rest.Items) > 0 {
		return rest, nil
	}
	return rest, from.exchange.explain(err)
}

// route gives w the next body or message, if it is stdout. Otherwise rest gets its start.
func (s *stream) route(w io.Writer, how *abi.Attach, rest *abi.StreamBatch) error {
	const maxRest, maxItem = 16, 2 << 10
	r, err := s.source()
	if err != nil {
		return err
	}
	telling := len(how.ReceivePrefix) // so much of a message tells whether it is stdout
	if how.ReceiveField != nil {
		telling = maxMessage
	}
	start, err := io.ReadAll(io.LimitReader(r, int64(telling)))
	if err != nil {
		return err
	}
	stdout, isStdout := bytes.CutPrefix(start, how.ReceivePrefix)
	if isStdout && how.ReceiveField != nil {
		stdout, isStdout = unwrap(stdout, how.ReceiveField)
	}
	if isStdout && s.succeeded() {
		_, err = blob.Copy(w, s.exchange.idle.Reader(io.MultiReader(bytes.NewReader(stdout), r)))
		return err
	}
	shown := s.exchange.shown(io.MultiReader(bytes.NewReader(start), r))
	item, err := io.ReadAll(io.LimitReader(shown, maxItem))
	rest.Items = append(rest.Items[max(len(rest.Items)-maxRest+1, 0):], blob.FromBytes(item))
	if err == nil {
		_, err = blob.Copy(io.Discard, shown)
	}
	return err
}
