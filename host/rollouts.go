package host

import (
	"context"

	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/results"
)

// Rollouts is a run that stays open, and makes one trial for each call. It is safe for concurrent use.
//
// Calls past the Evaluation's Concurrency wait. An episode that has begun always gets a record, which has an Error
// and no Score if it could not be graded, or if its ctx ended first.
type Rollouts struct {
	// Dir is the run directory, and Tasks are those that can be asked for.
	Dir   string
	Tasks []Task

	host *Host
	r    *eval.Rollouts
}

type (
	// Task has an ID and Metadata.
	Task = results.Task
	// Episode has a Trial, and its Trajectories in ATIF by their files' names.
	Episode = eval.Episode
	// Turn has a step's Prompt and Tools. Its Call carries a tool call out, and returns an [Observation].
	Turn = runner.Turn
	// Observation is a tool's result: its Text, Images and whether it IsError. Done says that the turn is over.
	Observation = runner.Observation
)

// Rollouts opens a run for [Rollouts.Attempt], or with no Harness for [Rollouts.Drive]. Its model is asked for token
// ids and log probabilities. The Evaluation's Attempts, Shard, Rerun, Warm and Regrade must not be set.
func (h *Host) Rollouts(ctx context.Context, e Evaluation) (rollouts *Rollouts, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		req, err := e.request()
		if err != nil {
			return err
		}
		p, err := h.app.Eval.PrepareRollouts(ctx, req)
		if err != nil {
			return err
		}
		r, err := p.Open(h.closed)
		if err != nil {
			return err
		}
		rollouts = &Rollouts{r.Dir, r.Tasks, h, r}
		h.work.Go(r.Wait)
		return nil
	})
	return rollouts, err
}

// Attempt has the Harness make one at a task.
func (r *Rollouts) Attempt(ctx context.Context, taskID string) (Episode, error) {
	return r.Drive(ctx, taskID, nil)
}

// Drive has agent make an attempt at a task. It is called for each step, and returns its answer. Its context ends
// when a limit is reached, and what it has done by then is graded.
func (r *Rollouts) Drive(
	ctx context.Context, taskID string, agent func(context.Context, *Turn) (string, error),
) (episode Episode, err error) {
	err = r.host.do(ctx, func(ctx context.Context) error {
		episode, err = r.r.Attempt(ctx, taskID, agent)
		return err
	})
	return episode, err
}

// Close ends the episodes under way, and writes the run's summary.
func (r *Rollouts) Close() (Summary, error) {
	figures, err := r.r.Close()
	return summarize(figures), public(err)
}
