package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Sandboxes is where trials get theirs: an owner in the ledger.
type Sandboxes interface {
	Create(context.Context, abi.SandboxSpec) (*sandbox.Box, error)
	Destroy(context.Context, *sandbox.Box) error
	Keep(*sandbox.Box) error
	Snapshot(context.Context, *sandbox.Box) (string, error)
}

// Execution is a Job under way in a directory.
type Execution struct {
	Job       *Job
	Dir       *results.Dir
	Sandboxes Sandboxes
	// Pins are from [Job.CheckImages]. Trials add to them.
	Pins results.Pins
	// Recorded, if set, is told of each trial once it is recorded.
	Recorded func(*results.Trial)

	controls    controls
	onlookers   onlookers
	fileDigests sync.Map // a path to its digest
	// turns holds warm trials back. It is nil if there are none.
	turns   sandbox.Limiter
	errored atomic.Int64
	// toldOfPrivate says that the operator has heard that the proxy refused a private address.
	toldOfPrivate atomic.Bool

	mu     sync.Mutex
	leaked []string
}

// Run carries out the trials that are due. When it returns, none is under way.
// The error is why it stopped early, if it did.
func (e *Execution) Run(ctx context.Context, plan *Plan) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer e.onlookers.inform(e.Dir)()
	var workers sync.WaitGroup
	queue, idle := make(chan *trial), max(e.Job.Concurrency, 1)
	if e.Job.Warm > 0 && e.Job.Provider != nil {
		e.turns = make(sandbox.Limiter, idle)
		idle += e.Job.Warm
	}
	err := e.each(ctx, plan, func(t *trial) error {
		if err := e.Dir.Err(); err != nil {
			return err
		}
		if err := e.Job.Models.exhausted(); err != nil {
			return err
		}
		t.stop = stop
		// Workers last, so that their stacks have grown only once.
		if idle > 0 {
			idle--
			workers.Go(func() {
				for t := range queue {
					e.carryOut(ctx, t)
				}
			})
		}
		select {
		case queue <- t:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	close(queue)
	workers.Wait()
	if failure := e.Dir.Err(); failure != nil {
		return fmt.Errorf("write to the run directory: %w", failure)
	}
	return cmp.Or(context.Cause(ctx), err, e.Job.Models.cutShort())
}

func (e *Execution) each(ctx context.Context, plan *Plan, start func(*trial) error) (err error) {
	for i := range plan.pages {
		pg := &plan.pages[i]
		var tasks []abi.Task
		for _, c := range pg.chosen {
			due := e.Job.due(plan.Tasks[c.inPlan], e.Dir)
			pulls := e.Job.newPulls(len(due))
			for _, attempt := range due {
				if tasks == nil {
					if tasks, err = e.Job.load(ctx, plan, pg); err != nil {
						return err
					}
				}
				t := &trial{task: &tasks[c.inPage], index: pg.first + c.inPage, attempt: attempt, note: c.note}
				t.pulls = pulls
				if err := start(t); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// carryOut makes one trial, with its retries, and records it.
func (e *Execution) carryOut(ctx context.Context, t *trial) {
	leave, err := e.Job.Together.Enter(ctx)
	if err != nil {
		return
	}
	defer leave()
	if e.Job.Provider != nil {
		leave, err := e.Job.Provider.Trials.Enter(ctx)
		if err != nil {
			return
		}
		defer leave()
	}
	t.begin()
	if e.Job.reruns(t.task.ID, t.attempt) {
		t.notBefore = t.record.Started
	}
	for ctx.Err() == nil && e.tryOnce(ctx, t) {
		sandbox.Backoff.Sleep(ctx, t.record.Retries+1)
	}
	t.pulls.release(ctx, e.Job)
}

// tryOnce records the trial, or leaves it to be run, or asks for another try.
func (e *Execution) tryOnce(ctx context.Context, t *trial) (again bool) {
	machine.AwaitRoom(ctx)
	y := e.newTry(ctx, t)
	leave := y.awaitTurn(ctx)
	defer leave()
	defer y.close()
	hadSnapshots := !t.lacksSnapshots
	failure := y.carryOut(ctx)
	t.failedIn = y.failedIn
	switch {
	case failure != nil && ctx.Err() != nil, errors.Is(failure, errUnfinished):
	case hadSnapshots && t.lacksSnapshots:
		return true
	case isUnusable(failure) && y.inherited != nil && e.Job.Source == nil:
		y.logAt(zerolog.InfoLevel, y.failedIn).Msgf("running the agent again, since %v", failure)
		t.notBefore = time.Now()
		return true
	case blame.IsFatal(failure):
		t.stop(fmt.Errorf("task %s, in %s: %w", t.task.ID, y.failedIn, failure))
	case blame.IsTransient(failure) && t.record.Retries < e.Job.Retries && y.canRepeat():
		y.logAt(zerolog.WarnLevel, y.failedIn).Msgf("trying again after an error: %v", failure)
		t.record.Retries++
		return true
	default:
		// Before the sandboxes go, which can be slow: a finished trial must not be lost.
		finished := y.conclude(failure)
		e.record(t, finished)
		if failure != nil && (isUnusable(failure) || e.errored.Add(1) <= maxErrorsLogged) {
			cause := finished.Error
			y.logAt(zerolog.ErrorLevel, cause.Phase).Msgf("%s: %s", cause.Code, text.Line(cause.Message))
		}
		e.watchModels(ctx, finished, t.stop)
	}
	return false
}

// maxErrorsLogged keeps the log short. Every error is in the records.
const maxErrorsLogged = 20

// errUnfinished ends a trial that is neither graded nor an error, because the run is ending.
var errUnfinished = errors.New("the run ended before the trial did")

func (e *Execution) record(t *trial, r *results.Trial) {
	if err := e.Dir.Append(r); err != nil {
		e.Job.Log.Error().Err(err).Interface("trial", r).Msg("could not record a finished trial")
		return
	}
	if e.Recorded != nil {
		e.Recorded(r)
	}
	if t.recorded != nil {
		t.recorded(r)
	}
}

// Leaked returns the handles of the sandboxes that trials could not destroy.
func (e *Execution) Leaked() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leaked
}
