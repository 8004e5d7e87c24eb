package serve

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/coder/websocket"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/session"
)

// connect joins a WebSocket to a port on the sandbox's loopback.
func (s *server) connect(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
	if err != nil || port == 0 {
		return abi.Errorf(abi.Invalid, "a port is a number from 1 to 65535")
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	conn.SetReadLimit(maxMessage)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	_, err = named.IfOpen().Visit(ctx, func(box *sandbox.Box) error {
		return box.Dial(ctx, "", uint16(port), &socket{ctx: ctx, cancel: cancel, conn: conn})
	})
	if err != nil {
		_ = conn.Write(ctx, websocket.MessageText, []byte(secret.Mask(err.Error()))) // the client may have gone
	}
	_ = conn.Close(websocket.StatusNormalClosure, "")
	return nil
}

// socket has a connection's bytes in binary messages. A text message ends the client's side.
type socket struct {
	ctx    context.Context
	cancel context.CancelFunc
	conn   *websocket.Conn
	rest   []byte
}

func (s *socket) Read(p []byte) (int, error) {
	for len(s.rest) == 0 {
		kind, message, err := s.conn.Read(s.ctx)
		if err != nil {
			s.cancel()
			return 0, err
		}
		if kind == websocket.MessageText {
			context.AfterFunc(s.conn.CloseRead(s.ctx), s.cancel)
			return 0, io.EOF
		}
		s.rest = message
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *socket) Write(p []byte) (int, error) {
	return len(p), s.conn.Write(s.ctx, websocket.MessageBinary, p)
}
