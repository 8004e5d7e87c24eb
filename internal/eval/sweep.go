package eval

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

// sweep destroys what dead runs with this run's very Environment have left, and
// reports whether there are any such runs. A failure is no reason not to run.
func (p *Prepared) sweep(ctx context.Context, state string, dir *results.Dir) (found bool) {
	env, count := p.job.Provider, 0
	isKept := func(s abi.Sandbox) bool { return ledger.IsKept(state, s) }
	remove := func(labels map[string]string, spare func(abi.Sandbox) bool) error {
		destroyed, err := env.Sweep(ctx, labels, spare)
		count += len(destroyed)
		return err
	}
	err := ledger.Collect(state, func(dead ledger.Dead) (bool, error) {
		var params bytes.Buffer
		if json.Compact(&params, dead.Params) != nil || dead.Environment != env.Ref() ||
			!bytes.Equal(params.Bytes(), env.Running.Settings.Stored()) {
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
		p.job.Log.Info().Msgf("destroyed %s that a dead run had left", text.Count(count, "sandbox"))
	}
	if err != nil && ctx.Err() == nil {
		p.job.Log.Warn().Msgf("could not clear up after dead runs: %v", err)
	}
	return found
}
