package capability

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

const (
	defaultMaxBody = 64 << 20
	maxRedirects   = 5
)

func (s *Server) handleHTTP(m wire.Mux) {
	wire.Handle(m, abi.RequestHTTP, s.http)
	wire.Handle(m, abi.RequestHTTPNext, func(ctx context.Context, req abi.StreamNext) (abi.StreamBatch, error) {
		st, err := wire.Lookup[*stream](wire.ScopeOf(ctx), req.Stream)
		if err != nil {
			return abi.StreamBatch{}, err
		}
		if req.Only {
			return st.only(ctx)
		}
		return st.next(ctx, req.Bytes)
	})
	wire.Do(m, abi.RequestHTTPSend, sendMore)
	wire.Handle(m, abi.RequestHTTPAttach, attachStreams)
}

func (s *Server) denyOrigin(u *url.URL) error {
	return s.deny("the origin %.200q", u.Scheme+"://"+u.Host)
}

// exchange is one request and its response. A streamed one outlives the
// plugin's request that began it.
type exchange struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	idle      network.Watchdog
	deadline  *time.Timer
	connected atomic.Bool
	secrets   []string // those sent
	body      io.Closer
}

func (s *Server) http(ctx context.Context, req abi.HTTPRequest) (abi.HTTPResponse, error) {
	known := []string{"", abi.StreamLines, abi.StreamChunks, abi.StreamFrames, abi.StreamSocket}
	if !slices.Contains(known, req.Stream) {
		return abi.HTTPResponse{}, abi.Errorf(abi.Unsupported, "a response cannot be streamed as %.40q", req.Stream)
	}
	x := &exchange{}
	x.ctx, x.cancel = context.WithCancelCause(httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { x.connected.Store(true) },
	}))
	x.idle = network.Watch(wire.Millis(req.IdleTimeoutMS), x.cancel)
	x.deadline = time.AfterFunc(wire.Millis(cmp.Or(req.TimeoutMS, 1<<42)), func() {
		x.cancel(context.DeadlineExceeded)
	})
	defer context.AfterFunc(ctx, func() { x.cancel(context.Canceled) })()

	if req.Stream == abi.StreamFrames && req.Body.Len() > 0 {
		req.Body = abi.Join(blob.FromBytes(frameHeader(req.Body.Len())), req.Body)
	}
	st := newStream(x, &req)
	res, err := s.begin(st, &req)
	if err != nil {
		defer x.close()
		return abi.HTTPResponse{}, x.explain(err)
	}
	reply := abi.HTTPResponse{Status: res.StatusCode, Headers: map[string]string{}}
	for name, values := range res.Header {
		reply.Headers[strings.ToLower(name)] = secret.Mask(strings.Join(values, ", "))
	}
	if st.source != nil {
		if req.Stream == abi.StreamFrames {
			st.frame()
		}
		scope := wire.ScopeOf(ctx)
		scope.Defer(func() { st.close(wire.Millis(req.DrainMS)) })
		reply.Stream, err = scope.Add(st)
		return reply, err
	}
	defer x.close()
	reply.Body, err = blob.Read(x.shown(res.Body), st.limit)
	return reply, x.explain(err)
}

// shown returns a body as a plugin may see it. A server that echoes a request must not show it what the
// host added.
func (x *exchange) shown(body io.Reader) io.Reader {
	return secret.Hide(x.idle.Reader(body), x.secrets)
}

func (x *exchange) close() {
	if x.body != nil {
		defer func() { _ = x.body.Close() }()
	}
	x.idle.Stop()
	x.deadline.Stop()
	x.cancel(nil)
}

// explain gives a failure its code, and says whether the request may have been sent.
func (x *exchange) explain(err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the address may hold a token
	}
	explained := abi.AsError(cmp.Or(context.Cause(x.ctx), err))
	switch {
	case errors.Is(context.Cause(x.ctx), network.ErrIdle), explained.Code == abi.Timeout:
		explained.Code, explained.Retry = abi.Timeout, true
	case network.Untrusted(err):
		explained.Code, explained.Message = abi.BadSettings, explained.Message+
			"; to trust a private CA, set http.ca_files"
	case explained.Code == abi.Internal:
		explained.Code, explained.Retry = abi.Unreachable, true
	}
	explained.Started = x.connected.Load()
	return explained
}

// begin sends a request. It gives the stream a source if the response is to be streamed.
func (s *Server) begin(st *stream, req *abi.HTTPRequest) (*http.Response, error) {
	x := st.exchange
	out, err := http.NewRequestWithContext(x.ctx, cmp.Or(req.Method, http.MethodGet), req.URL, nil)
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "%v", err)
	}
	if err := s.address(x, out, req.Headers, false); err != nil {
		return nil, err
	}
	// The two kinds that stay open follow no redirect.
	client := &http.Client{
		Transport:     s.host.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	switch {
	case req.Stream == abi.StreamSocket:
		return st.openSocket(client, out)
	case req.OpenBody:
		st.openBody(client, out, req.Body)
		return &http.Response{}, nil
	}
	if out.ContentLength = req.Body.Len(); out.ContentLength > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(x.idle.Reader(blob.Open(req.Body))), nil }
		out.Body, _ = out.GetBody()
	}
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return abi.Errorf(abi.TooLarge, "more than %d redirects", maxRedirects)
		}
		return s.address(x, next, req.Headers, true)
	}
	res, err := client.Do(out)
	if err != nil {
		return nil, err
	}
	if x.body = res.Body; req.Stream != "" && res.StatusCode/100 == 2 {
		st.source = once(func() (io.Reader, error) { return res.Body, nil })
	}
	return res, nil
}

// address checks where a request is going, and gives it its headers. After a
// redirect, a secret that is not bound to the new origin is left behind.
func (s *Server) address(x *exchange, out *http.Request, headers []abi.Header, redirected bool) error {
	bound, granted := s.Grant.reach(out.URL)
	if !granted {
		return s.denyOrigin(out.URL)
	}
	out.Header = http.Header{}
	for _, h := range headers {
		if h.Secret.IsSet() {
			if !isBound(h.Secret, bound) {
				if redirected {
					continue
				}
				return s.deny("sending the secret %.60q to %s", h.Secret.Name, out.URL.Host)
			}
			value, err := s.secret(h.Secret)
			if err != nil {
				return err
			}
			h.Value, x.secrets = h.Value+value, append(x.secrets, value)
		}
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value) {
			return abi.Errorf(abi.Invalid, "the header %.60q has a character that HTTP does not allow", h.Name)
		}
		out.Header.Add(h.Name, h.Value)
	}
	return nil
}
