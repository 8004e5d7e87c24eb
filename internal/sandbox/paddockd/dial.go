package paddockd

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

func (j job) dial(req Dial) (any, error) {
	if req.Host != "" {
		dialer := net.Dialer{Timeout: time.Duration(cmp.Or(req.TimeoutMS, 30_000)) * time.Millisecond}
		conn, err := dialer.DialContext(j.Context(), "tcp", net.JoinHostPort(req.Host, strconv.Itoa(int(req.Port))))
		if err != nil {
			return nil, abi.Errorf(abi.NotFound, "%v", err)
		}
		return nil, j.splice(conn.(*net.TCPConn))
	}
	for _, loopback := range loopbacks {
		address := net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, req.Port))
		if conn, err := net.DialTCP("tcp", nil, address); err == nil {
			return nil, j.splice(conn)
		}
	}
	return nil, abi.Errorf(abi.NotFound, "nothing in the sandbox listens on port %d of its loopback", req.Port)
}

// listen holds a port for as long as its call lasts.
func (j job) listen(req Dial) (any, error) {
	address, err := netip.ParseAddr(cmp.Or(req.Host, "127.0.0.1"))
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(address, req.Port)))
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "listen in the sandbox: %v", err)
	}
	defer func() { _ = listener.Close() }()
	req.Port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	j.listeners.Store(req.Port, listener)
	defer j.listeners.Delete(req.Port)
	if err := j.Send(req); err != nil {
		return nil, err
	}
	<-j.Context().Done()
	return nil, nil
}

func (j job) accept(req Dial) (any, error) {
	listener, ok := j.listeners.Load(req.Port)
	if !ok {
		return nil, abi.Errorf(abi.NotFound, "the daemon does not listen on port %d", req.Port)
	}
	conn, err := listener.(*net.TCPListener).AcceptTCP()
	if err != nil {
		return nil, err
	}
	_ = j.Send(nil) // splice hears of a failure
	return nil, j.splice(conn)
}

// splice lasts until the sandbox's end of a connection has closed its side.
func (j job) splice(conn *net.TCPConn) error {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(j.Context(), func() { _ = conn.Close() })()
	go func() {
		if j.CopyTo(conn) == nil {
			_ = conn.CloseWrite() // the reader hears of a failure
		}
	}()
	_, err := blob.Copy(j.Call, conn)
	return err
}
