package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/home"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
)

// Providers starts one user's Environments. It is safe for concurrent use.
type Providers struct {
	Plugins   *plugin.Loader
	Daemons   *Daemons
	Home      *home.Home
	Transport func() (*http.Transport, error)
	Log       zerolog.Logger
	// Defaults returns the ids to try, in order, when none is named for a Harness's trials or,
	// with no Harness, for a session.
	Defaults func(harness string) []string
	// NewOwner is as for a [Provider].
	NewOwner func(p *Provider, purpose string) (Owner, error)

	started  sync.Map // settings to a func() (*Provider, error)
	limiters Limiters
	opened   sync.Map // of *Provider
}

// Open configures and starts an Environment.
func (ps *Providers) Open(ctx context.Context, choice config.Choice) (*Provider, error) {
	p, err := ps.Plugins.Configure(abi.Environment, choice)
	if err != nil {
		return nil, err
	}
	return ps.Start(ctx, p)
}

// Start starts an Environment. Callers with the same settings share one, and
// callers with the same Environment share its limits.
func (ps *Providers) Start(ctx context.Context, p plugin.Configured) (*Provider, error) {
	var values json.RawMessage // with the credentials, in which alone two may differ
	if err := p.Settings.Decode(&values); err != nil {
		return nil, err
	}
	key := fmt.Sprint(p.Ref(), string(p.Settings.Stored()), string(values))
	start, _ := ps.started.LoadOrStore(key, sync.OnceValues(func() (*Provider, error) {
		provider, err := ps.start(ctx, p)
		if err != nil {
			ps.started.Delete(key)
		}
		return provider, err
	}))
	return start.(func() (*Provider, error))()
}

func (ps *Providers) start(ctx context.Context, p plugin.Configured) (*Provider, error) {
	installation, err := ps.Home.Installation()
	if err != nil {
		return nil, err
	}
	env, err := ps.Plugins.Start(ctx, p)
	if err != nil {
		return nil, err
	}
	provider, err := NewProvider(env, installation.ID(), &ps.limiters, ps.Log)
	if err != nil {
		ps.Plugins.Stop(env)
		return nil, err
	}
	provider.Hidden, provider.Daemons, provider.Transport = RealPaths(ps.hidden()...), ps.Daemons, ps.Transport
	provider.NewOwner = ps.NewOwner
	ps.opened.Store(provider, true)
	return provider, nil
}

// Close closes each Provider. Call it before the plugins are freed.
func (ps *Providers) Close() {
	for p := range ps.opened.Range {
		p.(*Provider).Close()
	}
}

// hidden returns what no sandbox may show: the user's settings, state and downloads.
func (ps *Providers) hidden() []string {
	// A directory that cannot be made holds nothing.
	state, _ := ps.Home.State()
	cache, _ := ps.Home.Cache()
	names := []string{ps.Home.Config, state, cache}
	if c, err := ps.Plugins.Config(); err == nil {
		for _, l := range c.Layers() {
			names = append(names, l.Source)
		}
	}
	return names
}

// Reopen starts an Environment with the settings that [config.Settings.Stored] gave, and then
// env's layers. Source says in messages what those settings are.
func (ps *Providers) Reopen(ctx context.Context, source string, stored []byte, env config.Choice) (*Provider, error) {
	layer, err := config.Stored(source, stored)
	if err != nil {
		return nil, err
	}
	env.Layers = append([]config.Layer{layer}, env.Layers...)
	return ps.Open(ctx, env)
}

// Removed is a sandbox that was destroyed because nobody needed it any more.
type Removed struct {
	Environment string `json:"environment"`
	Handle      string `json:"handle"`
	// Purpose is what it was for, such as a run's directory.
	Purpose string `json:"purpose"`
}

// RealPaths returns the host paths that exist as [abi.SandboxSpec] wants its Hidden:
// absolute, with no links in them, and each once.
func RealPaths(names ...string) (paths []string) {
	for _, name := range names {
		absolute, err := filepath.Abs(name)
		if err != nil || name == "" {
			continue
		}
		if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
			paths = append(paths, resolved)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
