package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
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
	// Secrets are those that the host lends it besides its parameters', by name.
	Secrets map[string]string
}

// Running is a plugin that answers calls.
type Running struct {
	Configured
	*wasm.Module
	Server *capability.Server
}

// Start loads a plugin and has it check its parameters.
func (c *Catalog) Start(ctx context.Context, p Configured, host *capability.Host, limits Limits) (*Running, error) {
	params, secrets := p.Settings.Params()
	maps.Copy(secrets, p.Secrets)
	grant, err := capability.Resolve(&p.Manifest, params)
	if err != nil {
		return nil, err
	}
	log := c.Log.With().Str("plugin", p.ID).Logger()
	server := &capability.Server{Name: p.stateName(), Grant: grant, Secrets: secrets, Log: log}
	setup := wasm.Config{
		Trusted: p.IsBuiltin(), MaxCalls: p.MaxCalls, Log: log, MemoryMiB: limits.MemoryMiB,
		StepLimit: Seconds(limits.StepSeconds), Grace: Seconds(limits.GraceSeconds),
	}
	if setup.Setup.Params, err = json.Marshal(params); err != nil {
		return nil, err
	}
	if setup.Setup.Scratch, setup.Requests, err = server.Start(host); err != nil {
		return nil, err
	}
	module, key, err := c.Module(ctx, p.Plugin)
	if err != nil {
		return nil, err
	}
	cache, err := c.Home.Cache()
	if err != nil {
		return nil, err
	}
	setup.CacheDir = filepath.Join(cache, "compiled", key)
	r := &Running{Configured: p, Server: server}
	if r.Module, err = wasm.Load(ctx, module, setup); err != nil {
		return nil, fmt.Errorf("load the %s: %w", p, err)
	}

	var validation abi.Validation
	if err = r.Call(ctx, abi.CallValidate, abi.Empty{}, &validation, nil); err == nil || errors.Is(err, abi.Unsupported) {
		err = p.Settings.Explain(validation.Problems)
	} else {
		err = fmt.Errorf("%s: %w", p, err)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Seconds converts a setting to a duration, without overflow.
func Seconds(s float64) time.Duration { return time.Duration(min(s, 1<<32) * float64(time.Second)) }
