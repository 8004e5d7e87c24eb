package runner

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// maxWarmAge is how long a sandbox that cannot be renewed may wait. It is given that much more to live.
const maxWarmAge = 10 * time.Minute

// awaitTurn holds the try back until fewer than the job's Concurrency are under way, and
// meanwhile makes its sandbox. A try that is not to go on fails.
func (y *try) awaitTurn(ctx context.Context) (leave func()) {
	var box *sandbox.Box
	if y.run.turns != nil && y.job.needsSandbox(y.task) && y.job.Source == nil {
		box, _ = y.box("") // a failure has ended the try
	}
	made := time.Now()
	leave, err := y.run.turns.Enter(ctx)
	if err != nil {
		return func() {}
	}
	if box != nil && box.ExpiresMS != 0 && !y.job.Provider.Has(abi.FeatureRenew) && time.Since(made) > maxWarmAge {
		y.vacate(y.slots[""], false)
	}
	if y.record.Retries == 0 && !y.trial.carried {
		y.trial.begin() // the wait is none of its time
	}
	if y.job.Models.cut() {
		y.fail(results.PhaseCreate, errUnfinished)
	}
	return leave
}
