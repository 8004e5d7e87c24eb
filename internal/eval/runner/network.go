package runner

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/paddock-run/paddock/internal/sandbox"
)

// way is how a sandbox reaches what is outside it: by its own network, or by a door that leads to the
// proxy and the relay.
type way struct {
	try  *try
	door sandbox.Door
	// planned has an entry for each stage from the sandbox's first.
	planned []sandbox.Enforcement
	// inside are the names of the sandbox's services.
	inside []string

	mu  sync.Mutex
	now sandbox.Enforcement
	// ctx lasts as long as the policy does.
	ctx    context.Context
	cancel context.CancelFunc
}

func (y *try) newWay(box *sandbox.Box, name string) *way {
	w := &way{try: y, planned: y.job.networks(y.task, name, y.remaining)}
	w.door.Box, w.door.Handler = box, w
	wished, _ := wish(y.task, name)
	for _, s := range wished.Services {
		w.inside = append(w.inside, s.Name)
		for _, n := range s.Networks {
			w.inside = append(w.inside, n.Aliases...)
		}
	}
	w.enforce(w.planned[0])
	return w
}

// enforce ends the connections that were proxied under another policy.
func (w *way) enforce(n sandbox.Enforcement) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel != nil {
		w.cancel()
	}
	if w.now = n; n.Proxied {
		w.ctx, w.cancel = context.WithCancel(context.Background())
	}
}

func (w *way) current() (sandbox.Enforcement, context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now, w.ctx
}

func (w *way) close() {
	w.door.Close()
	w.enforce(sandbox.Enforcement{})
}

// switchNetworks gives the sandboxes that exist their policies for the stage that is next.
func (y *try) switchNetworks() error {
	for _, s := range y.slots {
		if s.box == nil {
			continue
		}
		was, _ := s.way.current()
		next := s.way.planned[len(s.way.planned)-len(y.remaining)]
		if !sandbox.SameNetwork(next.Own, was.Own) {
			if err := s.box.SetNetwork(y.ctx, next.Own); err != nil {
				return fmt.Errorf("change the network policy: %w", err)
			}
		}
		if !sandbox.SameNetwork(next.Policy, was.Policy) {
			s.way.enforce(next)
		}
	}
	return nil
}

// connected returns the sandbox, whose commands use the proxy if its policy needs that.
func (w *way) connected(ctx context.Context) (*sandbox.Box, error) {
	if now, _ := w.current(); !now.Proxied {
		return w.door.Box, nil
	}
	address, err := w.door.Open(ctx)
	if err != nil {
		return nil, err
	}
	return w.door.Box.With(sandbox.ProxyVariables(address, w.inside...)), nil
}

func (w *way) ServeHTTP(to http.ResponseWriter, r *http.Request) {
	if bridge := w.try.bridge.Load(); bridge != nil && bridge.serve(to, r) {
		return
	}
	// Some clients send even the relay's requests by way of the proxy.
	if relay := w.try.transcript.relay.Load(); r.URL.Host == "" || relay != nil && r.URL.Host == relay.address {
		relay.serve(to, r)
		return
	}
	now, lasting := w.current()
	if !now.Proxied {
		w.try.refused(fmt.Errorf("the network policy does not allow %.200q", r.URL.Hostname()))
		http.Error(to, "Paddock's proxy is closed in this phase", http.StatusForbidden)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(lasting, cancel)()
	proxy := sandbox.Proxy{Provider: w.try.job.Provider, Policy: now.Policy, Refused: w.try.refused}
	proxy.ServeHTTP(to, r.WithContext(ctx))
}
