// Package runner plans a run and carries out its trials.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

// Job is a run's plugins and options.
type Job struct {
	Benchmark, Harness *plugin.Running
	// Provider is nil for a run that needs no sandbox.
	Provider *sandbox.Provider
	Models   Models
	// Attempts of zero is one, or as many as a Harness that plans can make.
	Attempts, Concurrency, Retries int
	Shard                          results.Shard
	// Rerun names tasks to run even if they have a score.
	Rerun []string
	// Keep leaves the sandboxes running.
	Keep bool
	// Hidden are the host's files that no sandbox of the run may show.
	Hidden []string
	// Cache is a directory for what can be worked out again. It may be empty.
	Cache string
	Log   zerolog.Logger

	benchmark struct {
		SampleIDs       []string `json:"sample_ids"`
		Limit           int      `json:"limit"`
		SkipUnsupported bool     `json:"skip_unsupported"`
		ImageTemplate   string   `json:"image_template"`
	}
	harness struct {
		AgentTimeoutSeconds float64 `json:"agent_timeout_seconds"`
		SetupTimeoutSeconds float64 `json:"setup_timeout_seconds"`
	}
}

// Sandboxes is where trials get theirs: a [ledger.Owner], or a pool in front of one.
type Sandboxes interface {
	Create(context.Context, abi.SandboxSpec) (*sandbox.Box, error)
	Destroy(context.Context, *sandbox.Box) error
}

var _ Sandboxes = (*ledger.Owner)(nil)

// Execution is a Job under way in a directory.
type Execution struct {
	*Job
	Dir       *results.Dir
	Sandboxes Sandboxes
	// Pins are from [Job.CheckImages]. Trials add to them.
	Pins results.Pins
	// Recorded, if set, is told of each trial once it is recorded.
	Recorded func(*results.Trial)

	stop     context.CancelCauseFunc
	controls controls

	mu     sync.Mutex
	leaked []string
}

// Scores tells which trials need not be run again.
type Scores interface {
	IsScored(taskID string, attempt int) bool
}

// due returns the attempts at a task that are still to be made. Scores may be nil.
func (j *Job) due(task results.Task, scores Scores) (attempts []int) {
	again := scores == nil || slices.Contains(j.Rerun, task.ID)
	for attempt := 1; attempt <= task.Attempts; attempt++ {
		if j.Shard.Has(task.ID, attempt) && (again || !scores.IsScored(task.ID, attempt)) {
			attempts = append(attempts, attempt)
		}
	}
	return attempts
}

// Due counts the trials that running the plan would carry out.
func (j *Job) Due(plan *Plan, scores Scores) (trials int) {
	for _, task := range plan.Tasks {
		trials += len(j.due(task, scores))
	}
	return trials
}

// Run carries out the trials that are due. When it returns, none is under way.
// The error is why it stopped early, if it did.
func (e *Execution) Run(ctx context.Context, plan *Plan) error {
	defer machine.Watch()()
	ctx, e.stop = context.WithCancelCause(ctx)
	defer e.stop(nil)
	var workers sync.WaitGroup
	queue, idle := make(chan *trial), max(e.Concurrency, 1)
	err := e.each(ctx, plan, func(t *trial) error {
		if err := e.Dir.Strain(nil); err != nil {
			return err
		}
		if err := e.Models.exhausted(); err != nil {
			return err
		}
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
	if strain := e.Dir.Strain(nil); strain != nil {
		return fmt.Errorf("write to the run directory: %w", strain)
	}
	return cmp.Or(context.Cause(ctx), err, e.Models.cutShort())
}

func (e *Execution) each(ctx context.Context, plan *Plan, start func(*trial) error) (err error) {
	for i := range plan.pages {
		pg := &plan.pages[i]
		var tasks []abi.Task
		for _, c := range pg.Chosen {
			for _, attempt := range e.due(plan.Tasks[c.InPlan], e.Dir) {
				if tasks == nil {
					if tasks, err = e.load(ctx, plan, pg); err != nil {
						return err
					}
				}
				if err := start(&trial{Execution: e, task: &tasks[c.InPage], index: pg.First + c.InPage, attempt: attempt, note: c.Note}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// carryOut makes one trial, with its retries, and records it.
func (e *Execution) carryOut(ctx context.Context, t *trial) {
	if e.Provider != nil {
		leave, err := e.Provider.Trials.Enter(ctx)
		if err != nil {
			return
		}
		defer leave()
	}
	t.begin()
	for ctx.Err() == nil {
		machine.AwaitRoom(ctx)
		try := t.newTry(ctx)
		failure := try.run(ctx)
		switch {
		case failure != nil && ctx.Err() != nil, errors.Is(failure, errUnfinished):
			// It stays to be run.
		case blame.IsFatal(failure):
			e.stop(fmt.Errorf("task %s, in %s: %w", t.task.ID, try.failedIn, failure))
		case blame.IsTransient(failure) && t.record.Retries < e.Retries:
			e.Log.Warn().Msgf("trying task %s again after an error in %s: %v", t.task.ID, try.failedIn, failure)
			try.close()
			t.record.Retries++
			sandbox.Pause(ctx, t.record.Retries+1)
			continue
		default:
			// Before the sandboxes go, which can be slow: a finished trial must not be lost.
			finished := try.conclude(failure)
			e.record(finished)
			e.watchModels(ctx, finished)
		}
		try.close()
		return
	}
}

// errUnfinished ends a trial that is neither graded nor an error, because the run is ending.
var errUnfinished = errors.New("the run ended before the trial did")

func (e *Execution) record(t *results.Trial) {
	if err := e.Dir.Append(t); err != nil {
		e.Log.Error().Err(err).Interface("trial", t).Msg("could not record a finished trial")
	} else if e.Recorded != nil {
		e.Recorded(t)
	}
}

// Leaked returns the handles of the sandboxes that trials could not destroy.
func (e *Execution) Leaked() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leaked
}

func hasCode(err error, codes ...abi.Code) bool {
	return err != nil && slices.Contains(codes, abi.AsError(err).Code)
}
