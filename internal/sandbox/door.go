package sandbox

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// maxConnections are open through one Door. More wait.
const maxConnections = 256

// quiet drops what package net/http would say of a sandbox's connections.
var quiet = log.New(io.Discard, "", 0)

// Door is a port on a sandbox's loopback at which the host serves HTTP, whatever the sandbox's network.
// It is safe for concurrent use once its fields are set.
type Door struct {
	Box     *Box
	Handler http.Handler

	mu       sync.Mutex
	listener *line.Listener
}

// Open returns the port's address. It takes the port on first use, and again if the daemon has been lost.
func (d *Door) Open(ctx context.Context) (address string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var port uint16
	if d.listener != nil {
		if !d.listener.IsClosed() {
			return d.listener.Addr().String(), nil
		}
		port = d.listener.Port
	}
	listener, err := d.listen(ctx, port)
	if errors.Is(err, abi.Invalid) { // something in the sandbox has taken it
		listener, err = d.listen(ctx, 0)
	}
	if err != nil {
		return "", err
	}
	d.listener = listener
	server := &http.Server{
		Handler: d.Handler, ErrorLog: quiet, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // until it is closed
	return listener.Addr().String(), nil
}

func (d *Door) listen(ctx context.Context, port uint16) (listener *line.Listener, err error) {
	err = d.Box.provider.persist(ctx, "a port", false, func() (err error) {
		listener, err = d.Box.daemon().Listen(ctx, paddockd.Dial{Port: port})
		return err
	})
	return listener, err
}

// Close frees the port, and ends its connections.
func (d *Door) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listener != nil {
		_ = d.listener.Close() // it cannot fail
	}
}
