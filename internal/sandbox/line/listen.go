package line

import (
	"context"
	"net"

	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

// Listener is a [net.Listener] for a port in a sandbox. It lasts no longer than the daemon.
type Listener struct {
	Port uint16

	line *line
	call *mux.Call
}

// Listen takes a port, or any free one for zero. The empty host is the loopback.
func (d Daemon) Listen(ctx context.Context, at paddockd.Dial) (listener *Listener, err error) {
	err = d.as(ctx, "", func(l *line, _ string) error {
		ctx, cancel := context.WithTimeoutCause(ctx, startLimit, errUnstarted)
		defer cancel()
		var taken paddockd.Dial
		call, err := l.request(ctx, paddockd.OpListen, at, &taken)
		if err == nil {
			listener = &Listener{Port: taken.Port, line: l, call: call}
		}
		return err
	})
	return listener, err
}

// request returns a call about a port, once its first value has come.
func (l *line) request(ctx context.Context, op string, at paddockd.Dial, first any) (*mux.Call, error) {
	call, err := l.begin(ctx, op, false)
	if err != nil {
		return nil, err
	}
	defer hangUpWith(ctx, call)()
	if err = send(call, paddockd.Request[paddockd.Dial]{Body: at}); err == nil {
		err = l.receive(call, first)
	}
	if err != nil {
		call.Close(err)
	}
	return call, err
}

// Accept waits for a connection. Any error closes the Listener.
func (l *Listener) Accept() (net.Conn, error) {
	call, err := l.line.request(l.call.Context(), paddockd.OpAccept, paddockd.Dial{Port: l.Port}, nil)
	if err != nil {
		l.call.Close(err)
		return nil, net.ErrClosed
	}
	ours, theirs := net.Pipe()
	go feed(call, ours)
	go func() {
		defer hangUpWith(l.call.Context(), call)()
		_ = call.CopyTo(ours) // the other end sees how far it got
		call.Close(mux.ErrHungUp)
		_ = ours.Close()
	}()
	return theirs, nil
}

// Close frees the port, and ends its connections.
func (l *Listener) Close() error {
	l.call.Close(net.ErrClosed)
	return nil
}

// IsClosed reports whether it has been closed, or has lost its daemon.
func (l *Listener) IsClosed() bool { return l.call.Context().Err() != nil }

// Addr returns the address as the sandbox knows it.
func (l *Listener) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(l.Port)}
}
