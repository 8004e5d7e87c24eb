package ledger

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// GC destroys the sandboxes of dead runs, or with dryRun only lists them. If only
// has a Ref, it looks at that Environment alone, and only's settings override
// those that each run had.
func GC(
	ctx context.Context, providers *sandbox.Providers, only config.Choice, dryRun bool,
) (removed []sandbox.Removed, err error) {
	state, err := providers.Home.State()
	if err != nil {
		return nil, err
	}
	if only, err = pinned(providers, only); err != nil {
		return nil, err
	}
	err = Collect(state, func(dead Dead) (bool, error) {
		if only.Ref != "" && only.Ref != dead.Environment {
			return false, nil
		}
		var handles []string
		env, err := dead.reopen(ctx, providers, only)
		if err == nil {
			handles, err = dead.sweep(ctx, env, state, dryRun)
		}
		for _, handle := range handles {
			removed = append(removed,
				sandbox.Removed{Environment: dead.Environment, Handle: handle, Purpose: dead.Purpose})
		}
		if err != nil {
			err = fmt.Errorf("the sandboxes of %s: %w", dead.Purpose, err)
		}
		return !dryRun, err
	})
	return removed, err
}

// pinned returns a choice with its Ref, if it has one, as entries spell it.
func pinned(providers *sandbox.Providers, only config.Choice) (config.Choice, error) {
	if only.Ref == "" {
		return only, nil
	}
	p, err := providers.Plugins.Catalog.Find(abi.Environment, only.Ref)
	if err == nil {
		only.Ref = p.Ref()
	}
	return only, err
}

func (e Entry) reopen(ctx context.Context, ps *sandbox.Providers, only config.Choice) (*sandbox.Provider, error) {
	return ps.Reopen(ctx, "the settings that it had", e.Params, config.Choice{Ref: e.Environment, Layers: only.Layers})
}

func (dead Dead) sweep(ctx context.Context, env *sandbox.Provider, state string, dryRun bool) ([]string, error) {
	var spared []string
	destroyed, err := env.Sweep(ctx, dead.Labels, func(s abi.Sandbox) bool {
		if IsKept(state, s) {
			return true
		}
		if dryRun {
			spared = append(spared, s.Handle)
		}
		return dryRun
	})
	return append(destroyed, spared...), err
}
