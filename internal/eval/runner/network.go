package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// way is how a sandbox reaches what is outside it: by its own network, or by a door that leads to the
// proxy and the relay.
type way struct {
	try  *try
	door sandbox.Door
	// planned has an entry for each stage from the sandbox's first.
	planned []sandbox.Enforcement

	mu  sync.Mutex
	now sandbox.Enforcement
	// ctx lasts as long as the policy does.
	ctx    context.Context
	cancel context.CancelFunc
}

func (y *try) newWay(box *sandbox.Box, name string) *way {
	w := &way{try: y, planned: y.job.networks(y.task, name, y.remaining)}
	w.door.Box, w.door.Handler = box, w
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
			err := s.box.SetNetwork(y.ctx, next.Own)
			if errors.Is(err, abi.Unsupported) && next.Own.IsPublic() && was.Own.Mode == abi.NetworkNone {
				next.Own, next.Proxied = was.Own, true // one that cannot be opened can still have the proxy
			} else if err != nil {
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
	box := *w.door.Box
	box.Env = map[string]string{}
	maps.Copy(box.Env, w.door.Box.Env)
	maps.Copy(box.Env, sandbox.ProxyVariables(address))
	return &box, nil
}

func (w *way) ServeHTTP(to http.ResponseWriter, r *http.Request) {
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

// fileRefusals lists what the proxy and the relay have refused a trial.
const (
	fileRefusals = "refused.log"
	maxRefusals  = 1000
)

// refusals is a try's [fileRefusals].
type refusals struct {
	mu    sync.Mutex
	lines int
}

// refused adds to the trial's log of refusals. The operator hears once of one that a setting would lift.
func (y *try) refused(why error) {
	if errors.Is(why, sandbox.ErrPrivate) && !y.run.toldOfPrivate.Swap(true) {
		y.logAt(zerolog.WarnLevel, "proxy").Msg(why.Error())
	}
	y.refusals.mu.Lock()
	defer y.refusals.mu.Unlock()
	line := time.Now().UTC().Format(time.RFC3339) + " " + secret.Mask(why.Error()) + "\n"
	var file *os.File
	var err error
	switch y.refusals.lines++; {
	case y.refusals.lines > maxRefusals+1:
		return
	case y.refusals.lines == 1:
		file, err = y.files.create(fileRefusals)
	case y.refusals.lines > maxRefusals:
		line = "Further refusals are left out.\n"
		fallthrough
	default:
		file, err = os.OpenFile(y.files.path(fileRefusals), os.O_WRONLY|os.O_APPEND, 0)
	}
	if err == nil {
		_, err = io.WriteString(file, line)
		err = errors.Join(err, file.Close())
	}
	y.files.note(err)
}

// seal keeps the log as it is, for the try's directory is about to be recorded, and may be moved.
func (r *refusals) seal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = maxRefusals + 1
}
