package runner

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
)

// watchModels stops the run if a trial's error, with those before it, shows that
// the rest would end in the same way.
func (e *Execution) watchModels(ctx context.Context, t *results.Trial, stop context.CancelCauseFunc) {
	if t.Error == nil {
		return
	}
	client := e.Job.Models.Agent
	if t.Error.Phase == results.PhaseVerify {
		client = e.Job.Models.Judge
	}
	switch {
	case client == nil:
	case t.Error.Code == abi.ModelUnavailable:
		if err := client.Lost(ctx); err != nil {
			stop(err)
		}
	// A resumed run may well begin with the few tasks that were too large before.
	case t.Error.Code == abi.TooLarge && t.Error.Phase == results.PhaseAgent && !e.Dir.Resumed && client.Unfit(ctx):
		stop(abi.Errorf(abi.BadSettings, "no task so far has fitted: %s", t.Error.Message))
	}
}
