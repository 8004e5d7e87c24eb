package eval

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

// Preview is what running would do.
type Preview struct {
	Benchmark   results.Plugin    `json:"benchmark"`
	Harness     results.Plugin    `json:"harness"`
	Environment *results.Plugin   `json:"environment,omitempty"`
	Models      map[string]string `json:"models,omitempty"`
	Tasks       int               `json:"tasks"`
	// Planned counts this shard's trials, and Due those that have no score yet.
	Planned int      `json:"planned"`
	Due     int      `json:"due"`
	Skipped []string `json:"skipped,omitempty"`
}

// Preview also checks that the run can go on from what its directory holds.
func (p *Prepared) Preview() (Preview, error) {
	d := &p.Description
	v := Preview{
		d.Benchmark, d.Harness, d.Environment, d.Models, len(p.Plan.Tasks), p.job.Due(p.Plan, nil), 0, p.Plan.Skipped,
	}
	v.Due = v.Planned
	if _, err := results.ReadRun(p.Out); errors.Is(err, fs.ErrNotExist) {
		return v, nil
	}
	records, err := results.Read(p.Out)
	if err != nil {
		return v, err
	}
	v.Due = p.job.Due(p.Plan, records)
	return v, records.CheckResume(p.Description, p.Plan.Tasks)
}

// Run carries out the trials that are due. There is a summary
// whenever there is a run directory, even with an error that stopped the run.
func (p *Prepared) Run(ctx context.Context) (*stats.Summary, error) {
	return p.inDirectory(ctx, func(e *runner.Execution) error { return e.Run(ctx, p.Plan) })
}

// inDirectory opens the run directory, has work carry out trials in it, and sums them up.
func (p *Prepared) inDirectory(ctx context.Context, work func(*runner.Execution) error) (*stats.Summary, error) {
	if err := p.meetProgram(ctx); err != nil {
		return nil, err
	}
	if p.Out == "" {
		var err error
		name := p.benchmarkName() + "-" + p.Description.Harness.ID
		if p.Regrade != "" {
			name += "-regraded"
		}
		if p.Out, err = newRunDir(p.Root, name); err != nil {
			return nil, err
		}
	}
	p.job.Log = p.job.Log.With().Str("run", p.Out).Logger()
	planned := slices.Clone(p.Plan.Tasks)
	for i := 0; i < len(planned) && p.onDemand; i++ {
		planned[i].Attempts = 0
	}
	dir, err := results.Open(p.Out, p.Description, planned)
	if err != nil {
		return nil, err
	}
	pins, err := p.job.CheckImages(ctx, dir.Records)
	if err != nil {
		return nil, errors.Join(err, dir.Close(nil))
	}
	p.job.Hidden = sandbox.RealPaths(p.hidden()...)
	e := &runner.Execution{Job: &p.job, Dir: dir, Pins: pins, Recorded: p.Recorded}
	due := p.announce(dir)
	if p.Started != nil {
		p.Started(due)
	}
	leaked, runErr := p.execute(ctx, e, work)

	run, err := stats.Analyze(dir.Records)
	if err != nil {
		return nil, errors.Join(runErr, err, dir.Close(nil))
	}
	summary := run.Summary
	summary.Interrupted, summary.Leaked = ctx.Err() != nil && !p.onDemand, leaked
	return summary, errors.Join(runErr, dir.Close(summary))
}

// announce says what is about to be done, and returns how many trials that is.
func (p *Prepared) announce(dir *results.Dir) int {
	log, due := &p.job.Log, p.job.Due(p.Plan, dir)
	if skipped := p.Plan.Skipped; skipped != nil {
		log.Warn().Msgf("leaving out %s (--dry-run lists them), such as %s",
			text.Count(len(skipped), "unsupported task"), skipped[0])
	}
	if dir.Damaged > 0 {
		log.Warn().Msgf("%s has %s; their trials count as not run",
			filepath.Join(p.Out, results.FileTrials), text.Count(dir.Damaged, "damaged line"))
	}
	switch env := p.job.Provider; {
	case due == 0 && !p.onDemand:
		log.Info().Msgf("nothing left to do in %s", p.Out)
		return 0
	case env != nil && !env.Has(abi.FeatureIsolated):
		log.Warn().Msgf("the %s isolates nothing: commands run on this machine, as you", env)
	}
	switch {
	case p.onDemand:
		log.Info().Msgf("episodes of %s go into %s", text.Count(len(p.Plan.Tasks), "task"), p.Out)
	case dir.Resumed:
		log.Info().Msgf("resuming %s: %d of %d trials to run", p.Out, due, p.job.Due(p.Plan, nil))
	default:
		log.Info().Msgf("running %s into %s", text.Count(due, "trial"), p.Out)
	}
	return due
}

// execute runs the trials, with a sweep for dead runs' sandboxes before and after.
func (p *Prepared) execute(
	ctx context.Context, e *runner.Execution, work func(*runner.Execution) error,
) (leaked []string, err error) {
	defer machine.Watch()()
	if e.Job.Provider == nil {
		return nil, work(e)
	}
	state, err := p.evaluator.Providers.Home.State()
	if err != nil {
		return nil, err
	}
	purpose, _ := filepath.Abs(p.Out) // it is only shown
	owner := ledger.NewOwner(state, e.Job.Provider, purpose)
	found := p.sweep(ctx, state, e.Dir)
	e.Sandboxes = owner
	err = work(e)

	if closeErr := owner.Close(ctx); closeErr != nil {
		leaked = e.Leaked()
		p.job.Log.Error().Msgf("sandboxes may be left; run \"paddock gc\" later: %v", closeErr)
	}
	// A create that a dead run asked for may have finished since.
	if found {
		p.sweep(context.WithoutCancel(ctx), state, e.Dir)
	}
	return leaked, err
}
