package host

import (
	"cmp"
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// Evaluation describes a run.
type Evaluation struct {
	Benchmark, Harness Choice
	// Environment, Model and Judge may be left out of a run that needs none. A model's Params are
	// the keys of a config file's "models" entry, such as "base_url". A Judge that has no
	// address, protocol or key is reached as the Model is.
	Environment, Model, Judge Choice
	// Attempts at each task, and how many trials run at once. Zero is the command's default.
	Attempts, Concurrency int
	// Retries is how many times a trial is tried again after an infrastructure error.
	Retries int
	// Out is the run directory; name it again to resume. Empty makes one under Root, or "runs".
	Out, Root string

	// MaxTokens and MaxCostUSD stop the run, with [abi.LimitReached], once its models have used
	// so much. Zero is no limit.
	MaxTokens  int64
	MaxCostUSD float64
	// Shard, as "I/N" with I from 0, runs only a part of the trials.
	Shard string
	// Rerun names tasks to run again, though they have scores, or as "ID:N" one attempt at each.
	Rerun []string
	// Keep leaves the sandboxes running, and KeepFailed those of the trials that do not pass.
	Keep, KeepFailed bool
	// Warm is how many to make ahead of their trials.
	Warm int
	// Save is what to keep of each agent's work: "changes", which is the default, "sandbox" or "none".
	Save string
	// Regrade, if set, is the directory of a run whose saved work is to be graded again, with no agent. The
	// Benchmark, Environment and Judge are then that run's, with any Params here laid over its own.
	Regrade string

	// Started, if set, is told how many trials are due, and Recorded of each once its record is
	// written. Several calls may be under way at once.
	Started  func(due int)
	Recorded func(*Trial)
}

// These are the records that docs/results.md describes, with its fields in Go's spelling.
type (
	// Trial is a line of trials.jsonl. It has a TaskID, an Attempt, and a Score or an Error.
	Trial = results.Trial
	// Figures are summary.json.
	Figures = stats.Summary
	// Preview is what a run would do. Of the Planned trials of its Tasks, Due have no score yet.
	Preview = eval.Preview
)

// Summary has the main figures of a run.
type Summary struct {
	Dir string
	// Passed counts the scores of 1 or more.
	Planned, Scored, Errored, Passed int
	// Mean is of the scored trials, and zero if there are none.
	Mean float64
	// Figures has them all. It is nil if the run did not start.
	Figures *Figures
}

func summarize(f *Figures) Summary {
	if f == nil {
		return Summary{}
	}
	return Summary{f.Dir, f.Planned, f.Scored, f.Errored, f.Passed, *cmp.Or(f.Mean, new(0.0)), f}
}

func (e Evaluation) request() (eval.Request, error) {
	req := eval.Request{
		Attempts: e.Attempts, Concurrency: e.Concurrency, Retries: e.Retries, Out: e.Out, Root: e.Root,
		MaxTokens: e.MaxTokens, MaxCostUSD: e.MaxCostUSD, Rerun: e.Rerun, Warm: e.Warm, Save: e.Save,
		Regrade: e.Regrade, Started: e.Started, Recorded: e.Recorded, Keep: eval.Keeping(e.Keep, e.KeepFailed),
	}
	var errs [7]error
	req.Benchmark, errs[0] = e.Benchmark.resolve("Benchmark")
	req.Harness, errs[1] = e.Harness.resolve("Harness")
	req.Environment, errs[2] = e.Environment.resolve("Environment")
	req.Model, errs[3] = e.Model.resolve("Model")
	req.Judge, errs[4] = e.Judge.resolve("Judge")
	req.Shard, errs[5] = results.ParseShard(e.Shard)
	errs[6] = req.Check()
	return req, errors.Join(errs[:]...)
}

// prepared calls use with a run that has passed every check.
func (h *Host) prepared(ctx context.Context, e Evaluation, use func(context.Context, *eval.Prepared) error) error {
	return h.do(ctx, func(ctx context.Context) error {
		req, err := e.request()
		if err != nil {
			return err
		}
		p, err := h.app.Eval.Prepare(ctx, req)
		if err != nil {
			return err
		}
		defer p.Close()
		return use(ctx, p)
	})
}

// Run carries out the trials that have no score yet. If it is stopped part of the
// way, by ctx or an error, what had finished is kept and is in the summary.
func (h *Host) Run(ctx context.Context, e Evaluation) (summary Summary, err error) {
	err = h.prepared(ctx, e, func(ctx context.Context, p *eval.Prepared) error {
		figures, err := p.Run(ctx)
		summary = summarize(figures)
		return cmp.Or(err, ctx.Err())
	})
	return summary, err
}

// Preview makes every check that Run would, and runs nothing.
func (h *Host) Preview(ctx context.Context, e Evaluation) (preview Preview, err error) {
	err = h.prepared(ctx, e, func(_ context.Context, p *eval.Prepared) (err error) {
		preview, err = p.Preview()
		return err
	})
	return preview, err
}
