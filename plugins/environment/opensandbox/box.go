package main

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// The ports of the daemons in a sandbox.
const (
	execdPort  = "44772"
	egressPort = "18080"
)

// The proxy checks no key unless the server has tenants, and execd's port is
// published, so each sandbox is given a token that execd then demands.
const (
	tokenVariable = "EXECD_ACCESS_TOKEN"
	tokenHeader   = "X-EXECD-ACCESS-TOKEN"
)

// The headers of the tokens that a server gives out for the sidecar and for every port.
const (
	egressHeader = "OPENSANDBOX-EGRESS-AUTH"
	accessHeader = "OpenSandbox-Secure-Access"
)

// token is the same in every process of this installation, and is stored nowhere.
func token(ctx context.Context, labels map[string]string) (string, error) {
	return guest.HMAC(ctx, abi.InstallationKey, abi.Text(labels[abi.LabelCreate]))
}

// box is the way to a running sandbox.
type box struct {
	server    *server
	id, token string
	execd     endpoint

	resolvers []netip.Addr // nil until they have been read
	leftovers []string     // the files that past scripts left
}

// maxBoxes bounds the cache, which is not told of sandboxes that expire.
const maxBoxes = 16384

// box finds a sandbox by its handle.
func (s *server) box(ctx context.Context, id string) (*box, error) {
	s.mu.Lock()
	b := s.boxes[id]
	s.mu.Unlock()
	if b != nil {
		return b, nil
	}
	info, err := s.get(ctx, id)
	if err == nil {
		err = s.unusable(ctx, &info)
	}
	if err != nil {
		return nil, err
	}
	secret, err := token(ctx, info.Metadata)
	if err != nil {
		return nil, err
	}
	if b, err = s.connect(ctx, id, secret); err != nil {
		return nil, err
	}
	s.remember(ctx, b)
	return b, nil
}

func (s *server) connect(ctx context.Context, id, token string) (*box, error) {
	b := &box{server: s, id: id, token: token}
	var err error
	if b.execd, err = b.endpoint(ctx, execdPort); err != nil {
		return nil, err
	}
	return b, nil
}

// remember puts a sandbox that is ready in the cache.
func (s *server) remember(ctx context.Context, b *box) {
	b.dropKey(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.boxes) >= maxBoxes {
		clear(s.boxes)
	}
	s.boxes[b.id] = b
}

// dropKey leaves the API key out of requests to execd, if the proxy lets it. The
// host stars a key out of the reply to a request that bore it, even in a file.
func (b *box) dropKey(ctx context.Context) {
	s, bare := b.server, b.execd
	bare.headers = slices.DeleteFunc(slices.Clone(bare.headers), func(h abi.Header) bool { return h.Secret.IsSet() })
	if len(bare.headers) == len(b.execd.headers) {
		return
	}
	s.mu.Lock()
	keyless := s.keyless
	s.mu.Unlock()
	if keyless == nil {
		err := persist(ctx, func() error {
			_, err := b.send(ctx, bare.request("GET", "/ping", nil))
			return err
		})
		if transient(err) || errors.Is(err, abi.Gone) || ctx.Err() != nil {
			return
		}
		keyless = new(err == nil)
		s.mu.Lock()
		s.keyless = keyless
		s.mu.Unlock()
	}
	if *keyless {
		b.execd = bare
	}
}

func (s *server) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.boxes, id)
}

// endpoint asks the server how to reach a port.
func (b *box) endpoint(ctx context.Context, port string) (endpoint, error) {
	var given struct {
		Endpoint string
		Headers  map[string]string
	}
	s, query := b.server, ""
	if s.UseServerProxy {
		query = "?use_server_proxy=true"
	}
	if err := s.call(ctx, "GET", route(b.id)+"/endpoints/"+port+query, nil, &given); err != nil {
		return endpoint{}, err
	}
	e := s.api()
	if s.UseServerProxy {
		// Not the address given: behind a gateway, the server does not know its own.
		e.url += route(b.id) + "/proxy/" + port
	} else {
		scheme, _, _ := strings.Cut(e.url, "://")
		e.url, e.headers = withScheme(strings.TrimRight(given.Endpoint, "/"), scheme), nil
	}
	add := func(name, value string) {
		if !slices.ContainsFunc(e.headers, func(h abi.Header) bool { return strings.EqualFold(h.Name, name) }) {
			e.headers = append(e.headers, abi.Header{Name: name, Value: value})
		}
	}
	for name, value := range given.Headers {
		add(name, value)
	}
	add(tokenHeader, b.token) // unless the server has put its own in place of it
	return e, nil
}

// sendWithTokens has the host keep the server's tokens for as long as they are in
// use, so that no trace shows them.
func (b *box) sendWithTokens(ctx context.Context, req abi.HTTPRequest) (res abi.HTTPResponse, err error) {
	cleanup := context.WithoutCancel(ctx)
	req.Headers = slices.Clone(req.Headers)
	for i, h := range req.Headers {
		isToken := slices.ContainsFunc([]string{tokenHeader, egressHeader, accessHeader}, func(name string) bool {
			return strings.EqualFold(h.Name, name)
		})
		if !isToken || h.Value == b.token {
			continue
		}
		name := randomName()
		if err := guest.Keep(cleanup, name, h.Value); err != nil {
			return res, err
		}
		defer func() { err = cmp.Or(err, marked(guest.Keep(cleanup, name, ""), true)) }()
		req.Headers[i] = abi.Header{Name: h.Name, Secret: abi.Kept(name)}
	}
	return b.server.send(ctx, req)
}

// send makes a request of a daemon in the sandbox.
func (b *box) send(ctx context.Context, req abi.HTTPRequest) (abi.HTTPResponse, error) {
	res, err := b.sendWithTokens(ctx, req)
	r := refused(err)
	switch {
	case err == nil, r.code == "RUNTIME_ERROR": // execd itself answered
		return res, err
	case errors.Is(err, abi.Denied):
		return res, abi.Errorf(abi.BadSettings,
			"%v: the server puts the sandbox there; add that host to direct_hosts, or leave use_server_proxy on", err)
	case errors.Is(err, abi.Gone):
		b.server.forget(b.id)
	case transient(err), r.status == 401, r.status == 409, r.status == 404 && r.code == "":
		// A port that was this sandbox's may be closed by now, or another's.
		if state := b.diagnose(ctx); state != nil {
			return res, marked(state, abi.AsError(err).Started)
		}
		if r.status == 409 { // the server freezes a sandbox for a moment to snapshot it
			r.wire.Code, r.wire.Retry = abi.Unreachable, true
		}
		if r.status == 401 && strings.Contains(r.message, tokenHeader) {
			return res, abi.Errorf(abi.Unauthorized,
				"the sandbox %s refused its token: only the installation of Paddock that created it can use it", b.id)
		}
	}
	return res, err
}

// diagnose returns an error if the server confirms that the sandbox can run nothing.
func (b *box) diagnose(ctx context.Context) error {
	info, err := b.server.get(ctx, b.id)
	if err == nil {
		err = b.server.unusable(ctx, &info)
	} else if !errors.Is(err, abi.Gone) {
		return nil
	}
	if err != nil {
		b.server.forget(b.id)
	}
	return err
}

// awaitReady connects to a sandbox that is starting, and waits until execd answers.
func (s *server) awaitReady(ctx context.Context, id, token string) (b *box, err error) {
	err = poll(ctx, s.ReadyTimeout, func() (err error) {
		if b == nil {
			b, err = s.connect(ctx, id, token)
			switch r := refused(err); {
			case r.status == 400 && mentions(r.message, "use_server_proxy"):
				return abi.Errorf(abi.BadSettings, "%v; set use_server_proxy to false", err)
			case r.status/100 == 4 && !errors.Is(err, abi.Unauthorized), transient(err):
				// A sandbox that is still pending has no endpoint, nor has one that has stopped.
				if state := (&box{server: s, id: id}).diagnose(ctx); state != nil {
					return state
				}
				return &abi.Error{Code: abi.Unreachable, Message: err.Error(), Retry: true}
			case err != nil:
				return err
			}
		}
		ping := b.execd.request("GET", "/ping", nil)
		ping.TimeoutMS = s.ReadyTimeout.ms()
		_, err = b.send(ctx, ping)
		return err
	})
	if transient(err) {
		last := err.Error()
		if r := refused(err); r.status != 0 {
			last = r.says()
		} else if errors.Is(err, errSilent) {
			last = "it did not answer"
		}
		err = abi.Errorf(abi.StartFailed, "the sandbox %s was not ready within %g s (%s)%s; "+
			"check execd in the sandbox and the server's proxy, then raise ready_timeout_seconds",
			id, float64(s.ReadyTimeout), last, s.lastWords(ctx, id))
	}
	if err != nil {
		return nil, err
	}
	s.remember(ctx, b)
	return b, nil
}
