package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Inside returns a transport whose connections are made by a sandbox, and so reach only what that can.
func Inside(ctx context.Context, box *sandbox.Box) *http.Transport {
	transport := &http.Transport{DisableKeepAlives: true}
	if proxy, err := url.Parse(box.Env["http_proxy"]); err == nil && proxy.Host != "" {
		direct := strings.Split(box.Env["no_proxy"], ",")
		transport.Proxy = func(r *http.Request) (*url.URL, error) {
			if slices.Contains(direct, r.URL.Hostname()) {
				return nil, nil
			}
			return proxy, nil
		}
	}
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		host, digits, _ := net.SplitHostPort(address) // the transport has made it
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil {
			return nil, err
		}
		ours, theirs := net.Pipe()
		lasting, cancel := context.WithCancel(ctx)
		conn := &tunnel{Conn: ours, cancel: cancel}
		go func() {
			if err := box.Dial(lasting, host, uint16(port), theirs); err != nil {
				conn.failure.Store(&err)
			}
			_ = theirs.Close() // a pipe's never fails
		}()
		return conn, nil
	}
	return transport
}

// tunnel gives the reason why the sandbox could not connect, in place of a bare end.
type tunnel struct {
	net.Conn
	cancel  context.CancelFunc
	failure atomic.Pointer[error]
}

func (t *tunnel) explain(n int, err error) (int, error) {
	if failure := t.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	return n, err
}

func (t *tunnel) Read(p []byte) (int, error)  { return t.explain(t.Conn.Read(p)) }
func (t *tunnel) Write(p []byte) (int, error) { return t.explain(t.Conn.Write(p)) }

func (t *tunnel) Close() error {
	t.cancel()
	return t.Conn.Close()
}

// remote is a server that has an address.
type remote struct {
	*Client
	server    abi.MCPServer
	transport http.RoundTripper
	session   atomic.Pointer[string]
}

// Connect returns a client of a server at an address, by either of the transports for that. It follows no redirect
// to another host.
func Connect(ctx context.Context, transport http.RoundTripper, server abi.MCPServer) *Client {
	r := &remote{Client: newClient(ctx), server: server, transport: transport}
	if server.Transport == abi.MCPSSE {
		r.listen()
	} else {
		r.send, r.parting = r.exchange, r.leave
	}
	return r.Client
}

// Status is an HTTP reply that is no success.
type Status int

func (s Status) Error() string {
	return fmt.Sprintf("it answered %d %s", int(s), http.StatusText(int(s)))
}

func (r *remote) request(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for name, value := range r.server.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Content-Type", "application/json")
	if session := r.session.Load(); session != nil {
		req.Header.Set("Mcp-Session-Id", *session)
	}
	r.mu.Lock()
	if r.version != "" {
		req.Header.Set("MCP-Protocol-Version", r.version)
	}
	r.mu.Unlock()
	client := http.Client{Transport: r.transport}
	client.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Host != req.URL.Host || len(earlier) > 3 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	res, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // the address may have a key in it
	}
	if res.StatusCode >= 300 {
		_ = res.Body.Close() // nothing is read
		return nil, Status(res.StatusCode)
	}
	return res, nil
}

// exchange is streamable HTTP, in which the reply to a message holds any answer.
func (r *remote) exchange(ctx context.Context, text []byte) error {
	res, err := r.request(ctx, http.MethodPost, r.server.URL, text)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	if session := res.Header.Get("Mcp-Session-Id"); session != "" {
		r.session.Store(&session)
	}
	var sent message
	_ = json.Unmarshal(text, &sent) // we wrote it
	isAwaited := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return sent.Method != "" && r.waiting[string(sent.ID)] != nil
	}
	switch {
	case !isAwaited():
		return nil
	case strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream"):
		err = readEvents(res.Body, func(_ string, data []byte) bool {
			r.receive(data)
			return isAwaited()
		})
	default:
		text, err = io.ReadAll(io.LimitReader(res.Body, maxMessage))
		r.receive(text)
	}
	if isAwaited() {
		return cmp.Or(err, errors.New("its reply has no answer in it"))
	}
	return nil
}

// leave frees the session for the server, which may pass that over.
func (r *remote) leave() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), 2*time.Second)
	defer cancel()
	if r.session.Load() == nil {
		return
	}
	if res, err := r.request(ctx, http.MethodDelete, r.server.URL, nil); err == nil {
		_ = res.Body.Close()
	}
}

// listen is the older transport, in which one stream has all the answers, and first says where to post.
func (r *remote) listen() {
	var endpoint string
	named := make(chan struct{})
	r.running.Go(func() {
		res, err := r.request(r.ctx, http.MethodGet, r.server.URL, nil)
		if err == nil {
			defer func() { _ = res.Body.Close() }()
			err = readEvents(res.Body, func(kind string, data []byte) bool {
				to, err := res.Request.URL.Parse(string(data[:min(len(data), 4096)]))
				if kind != "endpoint" {
					r.receive(data)
				} else if endpoint == "" && err == nil && to.Host == res.Request.URL.Host {
					endpoint = to.String()
					close(named)
				}
				return true
			})
		}
		r.cancel(cmp.Or(err, errors.New("it closed its stream")))
	})
	r.send = func(ctx context.Context, text []byte) error {
		select {
		case <-named:
		case <-ctx.Done():
			return ctx.Err()
		}
		res, err := r.request(ctx, http.MethodPost, endpoint, text)
		if err != nil {
			return err
		}
		return res.Body.Close()
	}
}

// readEvents calls f with each server-sent event, until that returns false.
func readEvents(stream io.Reader, f func(kind string, data []byte) bool) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxMessage)
	var kind string
	var data []byte
	for lines.Scan() {
		field, value, _ := strings.Cut(lines.Text(), ":")
		switch value = strings.TrimPrefix(value, " "); {
		case len(data) > maxMessage:
			return bufio.ErrTooLong
		case field == "event":
			kind = value
		case field == "data":
			data = append(append(data, value...), '\n')
		case len(lines.Bytes()) > 0:
		case len(data) > 0 && !f(kind, data[:len(data)-1]):
			return nil
		default:
			kind, data = "", nil
		}
	}
	return lines.Err()
}
