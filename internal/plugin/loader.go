package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// Limits are the operator's, on one plugin.
type Limits struct {
	MemoryMiB    int     `json:"plugin_memory_mib"`
	StepSeconds  float64 `json:"plugin_step_seconds"`
	GraceSeconds float64 `json:"plugin_grace_seconds"`
}

// Configured is a plugin with valid settings and a grant, not yet loaded.
type Configured struct {
	*Plugin
	Settings *config.Settings
}

// Guest is a plugin's code. [wasm.Module] says what its methods do.
type Guest interface {
	Call(ctx context.Context, method string, in, out any, extra wire.Mux) error
	Close()
}

// Running is a plugin that answers calls.
type Running struct {
	Configured
	Guest
	Server *capability.Server
}

// Loader starts one user's plugins. It is safe for concurrent use.
type Loader struct {
	Catalog *Catalog
	Code    *wasm.Code
	// These are worked out on first use.
	Config func() (*config.Config, error)
	Host   func() (*capability.Host, error)
	Limits func() (Limits, error)

	started sync.Map // of *Running
}

// Configure finds a plugin, validates its settings and sees that it has a grant.
// It runs none of its code.
func (l *Loader) Configure(kind abi.Kind, choice config.Choice) (p Configured, err error) {
	c, err := l.Config()
	if err != nil {
		return p, err
	}
	if p.Plugin, err = l.Catalog.Find(kind, choice.Ref); err != nil {
		return p, err
	}
	if p.Settings, err = c.Chosen(&p.Manifest, choice); err != nil {
		return p, err
	}
	return p, l.Catalog.Authorize(p.Plugin)
}

// Stop frees plugins that Start returned. A nil one is passed over.
func (l *Loader) Stop(plugins ...*Running) {
	for _, r := range plugins {
		if _, running := l.started.LoadAndDelete(r); running {
			r.Close()
		}
	}
}

// Close frees every plugin. It destroys no sandbox.
func (l *Loader) Close() {
	for r := range l.started.Range {
		l.Stop(r.(*Running))
	}
}

// Start loads a plugin, which lasts until it is stopped, and has it check its parameters.
func (l *Loader) Start(ctx context.Context, p Configured) (*Running, error) {
	host, hostErr := l.Host()
	limits, err := l.Limits()
	if err := errors.Join(hostErr, err); err != nil {
		return nil, err
	}
	params, secrets := p.Settings.Params()
	grant, err := capability.Resolve(&p.Manifest, params)
	if err != nil {
		return nil, err
	}
	cache, err := l.Catalog.Home.Cache()
	if err != nil {
		return nil, err
	}
	log := l.Catalog.Log.With().Str("plugin", p.ID).Logger()
	server := &capability.Server{Name: p.stateName(), Grant: grant, Secrets: secrets, Log: log}
	server.Cache = filepath.Join(cache, "plugins", server.Name)
	setup := wasm.Config{
		Trusted: p.IsBuiltin(), MaxCalls: p.MaxCalls, Log: log, MemoryMiB: limits.MemoryMiB,
		StepLimit: wait.Seconds(limits.StepSeconds), Grace: wait.Seconds(limits.GraceSeconds),
	}
	setup.Setup.Cache = server.Cache
	if setup.Setup.Params, err = json.Marshal(params); err != nil {
		return nil, err
	}
	if setup.Setup.Scratch, setup.Requests, err = server.Start(host); err != nil {
		return nil, err
	}
	module, key, err := l.Catalog.Module(ctx, p.Plugin)
	if err != nil {
		return nil, err
	}
	setup.CacheDir = filepath.Join(cache, "compiled", key)
	configured := *p.Plugin
	configured.Features = capability.Features(&p.Manifest, params)
	r := &Running{Configured: Configured{&configured, p.Settings}, Server: server}
	if r.Guest, err = l.Code.Load(ctx, module, setup); err != nil {
		return nil, fmt.Errorf("load the %s: %w", p, err)
	}

	var validation abi.Validation
	err = r.Call(ctx, abi.CallValidate, abi.Empty{}, &validation, nil)
	if err == nil || errors.Is(err, abi.Unsupported) {
		err = p.Settings.Explain(validation.Problems)
	} else {
		err = fmt.Errorf("%s: %w", p, err)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	l.started.Store(r, true)
	return r, nil
}
