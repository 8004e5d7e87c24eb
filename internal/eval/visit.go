package eval

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

// Visit is a look at the sandbox of one trial of the request's Regrade.
type Visit struct {
	Request
	TaskID string
	// An Attempt of zero is the first that did not pass, or else the first.
	Attempt int
	// Rebuild makes a new sandbox even if the trial's own was kept.
	Rebuild bool
	// Enter is as for [runner.Visit].
	Enter func(ctx context.Context, box *sandbox.Box, tools string) error
}

// Visit changes nothing of the run, and destroys any sandbox that it made.
func (e *Evaluator) Visit(ctx context.Context, v Visit) (err error) {
	last, err := v.find()
	if err != nil {
		return err
	}
	if v.Out, err = os.MkdirTemp("", "paddock-shell-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.RemoveAll(v.Out)) }()
	v.Benchmark = with(v.Benchmark, "sample_ids", []string{v.TaskID})
	p, err := e.Prepare(ctx, v.Request)
	if err != nil {
		return err
	}
	defer p.Close()
	if p.job.Provider == nil {
		return abi.Errorf(abi.BadSettings, "the trials of %s had no sandbox", v.Regrade)
	}
	state, err := e.Providers.Home.State()
	if err != nil {
		return err
	}
	dir, err := results.Open(v.Out, p.Description, p.Plan.Tasks)
	if err != nil {
		return err
	}
	owner := ledger.NewOwner(state, p.job.Provider, "a shell in "+p.Description.Source.Dir)
	defer func() { err = errors.Join(err, owner.Close(ctx), dir.Close(nil)) }()

	visit := runner.Visit{Attempt: v.Attempt, Enter: v.Enter}
	if last != nil && last.Kept != nil && !v.Rebuild {
		visit.Kept = p.findKept(ctx, state, last.Kept[0])
	}
	if visit.Kept == nil {
		e.Log.Info().Msgf("rebuilding the sandbox of task %s, attempt %d", v.TaskID, v.Attempt)
	}
	p.job.Hidden = sandbox.RealPaths(p.hidden()...)
	execution := &runner.Execution{Job: &p.job, Dir: dir, Sandboxes: owner, Pins: results.Pins{}}
	return execution.Visit(ctx, p.Plan, visit)
}

// find settles the task and the attempt, and returns the record, if there is one.
func (v *Visit) find() (*results.Trial, error) {
	run, err := results.Read(v.Regrade)
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for _, task := range run.Tasks {
		ids[task.ID] = true
	}
	task, ok := run.Task(v.TaskID)
	switch {
	case !ok:
		return nil, abi.Errorf(abi.BadSettings, "%s has no task %q%s",
			v.Regrade, v.TaskID, text.Suggest(v.TaskID, slices.Sorted(maps.Keys(ids))))
	case v.Attempt > task.Attempts:
		return nil, abi.Errorf(abi.BadSettings, "the task %s has %s", task.ID, text.Count(task.Attempts, "attempt"))
	}
	for attempt := 1; v.Attempt == 0 && attempt <= task.Attempts; attempt++ {
		if t, _ := run.Standing(task.ID, attempt); t != nil && !t.Passed() {
			v.Attempt = attempt
		}
	}
	v.Attempt = max(v.Attempt, 1)
	return run.Standing(task.ID, v.Attempt)
}

// findKept returns nil for a sandbox that can no longer be entered.
func (p *Prepared) findKept(ctx context.Context, state, handle string) *abi.Sandbox {
	kept, err := ledger.FindKept(state, handle)
	if box := p.job.Provider.Attach(kept.Sandbox); err != nil || !box.IsRunning(ctx) {
		p.job.Log.Info().Msgf("the sandbox %s, which was kept, has gone", handle)
		return nil
	}
	p.job.Log.Info().Msgf("entering the sandbox %s, which was kept, and in which the verifier has run", handle)
	return &kept.Sandbox
}
