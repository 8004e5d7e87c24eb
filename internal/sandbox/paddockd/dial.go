package paddockd

import (
	"context"
	"net"
	"net/netip"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// dial lasts until the server has closed its side.
func (j job) dial(req Dial) (any, error) {
	var conn *net.TCPConn
	var err error
	for _, loopback := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		address := net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, req.Port))
		if conn, err = net.DialTCP("tcp", nil, address); err == nil {
			break
		}
	}
	if err != nil {
		return nil, abi.Errorf(abi.NotFound, "nothing in the sandbox listens on port %d of its loopback", req.Port)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(j.Context(), func() { _ = conn.Close() })()
	go func() {
		if j.CopyTo(conn) == nil {
			_ = conn.CloseWrite() // the reader hears of a failure
		}
	}()
	_, err = blob.Copy(j.Call, conn)
	return nil, err
}
