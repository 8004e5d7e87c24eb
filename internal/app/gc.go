package app

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

// Removed is a sandbox that was left by a process that died.
type Removed struct {
	Environment string `json:"environment"`
	Handle      string `json:"handle"`
	// Purpose is what it was for, such as a run's directory.
	Purpose string `json:"purpose"`
}

// GC destroys the sandboxes of dead runs, or with dryRun only lists them. If only
// has a Ref, it looks at that Environment alone, and only's settings override
// those that each run had.
func (a *App) GC(ctx context.Context, only Choice, dryRun bool) (removed []Removed, err error) {
	state, err := a.Home.State()
	if err != nil {
		return nil, err
	}
	if only.Ref != "" {
		p, err := a.Catalog.Find(abi.Environment, only.Ref)
		if err != nil {
			return nil, err
		}
		only.Ref = p.Ref()
	}
	err = ledger.Collect(state, func(dead ledger.Dead) (bool, error) {
		if only.Ref != "" && only.Ref != dead.Environment {
			return false, nil
		}
		handles, err := a.sweepDead(ctx, dead, only.Layers, dryRun)
		for _, handle := range handles {
			removed = append(removed, Removed{dead.Environment, handle, dead.Purpose})
		}
		if err != nil {
			err = fmt.Errorf("the sandboxes of %s: %w", dead.Purpose, err)
		}
		return !dryRun, err
	})
	return removed, err
}

func (a *App) sweepDead(ctx context.Context, dead ledger.Dead, overrides []config.Layer, dryRun bool) ([]string, error) {
	stored, err := storedLayer("the settings that it had", dead.Params)
	if err != nil {
		return nil, err
	}
	env, err := a.Environment(ctx, Choice{dead.Environment, append([]config.Layer{stored}, overrides...)})
	if err != nil {
		return nil, err
	}
	var spared []string
	destroyed, err := env.Sweep(ctx, dead.Labels, func(s abi.Sandbox) bool {
		if dryRun {
			spared = append(spared, s.Handle)
		}
		return dryRun
	})
	return append(destroyed, spared...), err
}

// sweep destroys what dead runs with this run's very Environment have left, and
// reports whether there are any such runs. A failure is no reason not to run.
func (p *Prepared) sweep(ctx context.Context, state string, dir *results.Dir) (found bool) {
	env, count := p.job.Provider, 0
	isKept := func(s abi.Sandbox) bool { return s.Labels[sandbox.LabelKeep] != "" }
	remove := func(labels map[string]string, spare func(abi.Sandbox) bool) error {
		destroyed, err := env.Sweep(ctx, labels, spare)
		count += len(destroyed)
		return err
	}
	err := ledger.Collect(state, func(dead ledger.Dead) (bool, error) {
		var params bytes.Buffer
		if json.Compact(&params, dead.Params) != nil || dead.Environment != env.Ref() || !bytes.Equal(params.Bytes(), env.Running.Settings.Stored()) {
			return false, nil
		}
		found = true
		return true, remove(dead.Labels, isKept)
	})
	// The ledger may have been lost. But this directory may also be a copy of a live run's.
	if dir.Resumed {
		isInUse := func(s abi.Sandbox) bool { return isKept(s) || ledger.IsLive(state, s.Labels) }
		err = errors.Join(err, remove(map[string]string{sandbox.LabelRun: dir.Run.ID}, isInUse))
	}
	if count > 0 {
		p.app.Log.Info().Msgf("destroyed %s that a dead run had left", stats.Count(count, "sandbox"))
	}
	if err != nil && ctx.Err() == nil {
		p.app.Log.Warn().Msgf("could not clear up after dead runs: %v", err)
	}
	return found
}
