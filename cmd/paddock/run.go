package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/report"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// runFlags are those of every command that runs trials.
type runFlags struct {
	app.Request
	shard        string
	maxErrorRate float64
	dryRun, json bool
}

func (f *runFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.Concurrency, "concurrency", max(4, runtime.NumCPU()), "run this many trials at once")
	flags.IntVar(&f.Attempts, "attempts", 0, "make this many attempts at each task (default 1, or one for each saved answer)")
	flags.IntVar(&f.Retries, "retries", 2, "try a trial again this many times after an infrastructure error")
	flags.StringVar(&f.shard, "shard", "", "run only part `I/N` of the trials, with I from 0")
	flags.BoolVar(&f.Keep, "keep-environment", false, "leave the sandboxes running")
	flags.Float64Var(&f.maxErrorRate, "max-error-rate", 0, "exit 3 if more than this share of the trials are errors")
	flags.StringVar(&f.Out, "out", "", "the run `directory`; name it again to resume (default a new one under runs/)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check everything and say what would run")
	flags.BoolVar(&f.json, "json", false, "print JSON")
}

func (f *runFlags) check(cmd *cobra.Command) (err error) {
	switch {
	case f.Concurrency < 1 || f.Concurrency > config.MaxConcurrency:
		return usage("--concurrency must be from 1 to %d", config.MaxConcurrency)
	case f.Attempts < 1 && cmd.Flags().Changed("attempts"):
		return usage("--attempts must be at least 1")
	case f.Retries < 0:
		return usage("--retries cannot be negative")
	case f.Rerun != nil && f.Out == "":
		return usage("--rerun needs --out, to name the run whose tasks are to be run again")
	case f.Warm < 0:
		return usage("--warm cannot be negative")
	case !(f.maxErrorRate >= 0 && f.maxErrorRate <= 1):
		return usage("--max-error-rate must be from 0 to 1")
	}
	f.Shard, err = results.ParseShard(f.shard)
	return err
}

func (c *cli) runCommand() *cobra.Command {
	var f runFlags
	var env envFlags
	var models modelFlags
	var benchmark, harness params
	cmd := &cobra.Command{
		Use:   "run BENCHMARK HARNESS [MODEL]",
		Short: "Evaluate an agent on a benchmark",
		Long: `Evaluate an agent on a benchmark. Repeat the command with the same --out to resume.

Exit status: 0 done, whatever the score; 1 failed; 2 bad usage or settings;
3 more errored trials than --max-error-rate allows; 130 interrupted.`,
		Example: `  paddock run tasks oracle
  paddock run humaneval chat my-model --model-base-url http://localhost:8000/v1 --env docker`,
		Args:              cobra.RangeArgs(2, 3),
		ValidArgsFunction: completeArgs(abi.Benchmark, abi.Harness),
		RunE: func(cmd *cobra.Command, args []string) error {
			var errs [4]error
			f.Benchmark, errs[0] = benchmark.choose(args[0])
			f.Harness, errs[1] = harness.choose(args[1])
			f.Environment, errs[2] = env.choose()
			f.Models, errs[3] = models.request(strings.Join(args[2:], ""))
			if err := errors.Join(f.check(cmd), errors.Join(errs[:]...)); err != nil {
				return err
			}
			f.Candidates = defaultEnvironments(args[1])
			return c.run(cmd.Context(), &f)
		},
	}
	env.add(cmd)
	benchmark.add(cmd, "benchmark", "Benchmark")
	harness.add(cmd, "harness", "Harness")
	models.add(cmd)
	f.add(cmd)
	cmd.Flags().StringSliceVar(&f.Rerun, "rerun", nil, "run the tasks with these `ids` again, though they have scores")
	cmd.Flags().IntVar(&f.Warm, "warm", 0, "keep this many sandboxes ready ahead of the trials")
	return cmd
}

func (c *cli) run(ctx context.Context, f *runFlags) error {
	prepared, err := c.app.Prepare(ctx, f.Request)
	if err != nil {
		return err
	}
	if f.Models.Agent.Layers != nil && f.Models.Agent.Ref == "" && f.Models.Judge.Ref == "" {
		c.app.Log.Warn().Msg("no MODEL is named, so the --model flags are not used")
	}
	if f.dryRun {
		preview, err := prepared.Preview()
		if err != nil {
			return err
		}
		if f.json {
			return c.printJSON(preview)
		}
		return c.printPreview(preview)
	}
	shown := c.newProgress()
	summary, err := prepared.Run(ctx, shown)
	shown.close()
	if summary == nil {
		return err
	}
	if f.json {
		err = errors.Join(err, c.printJSON(summary))
	} else {
		err = errors.Join(err, report.Table(c.stdout, summary))
	}
	return f.outcome(ctx, err, prepared.Out, summary)
}

// outcome turns how some runs ended into the command's exit.
func (f *runFlags) outcome(ctx context.Context, err error, out string, summaries ...*stats.Summary) error {
	resume := "To go on, repeat the command with --out " + abi.Quote(out)
	switch {
	case ctx.Err() != nil:
		return exit{exitInterrupted, errors.New("interrupted; what had finished is kept. " + resume)}
	case err != nil:
		return fmt.Errorf("%w\nWhat had finished is kept. %s", err, resume)
	}
	for _, s := range summaries {
		// Not a product: 0.29 times 100 is less than 29.
		if s.Errored > 0 && float64(s.Errored)/float64(s.Planned) > f.maxErrorRate {
			return exit{exitErrorRate, fmt.Errorf("%d of %d trials in %s are errors, more than --max-error-rate %g allows. To retry them, repeat the command with --out %s",
				s.Errored, s.Planned, s.Dir, f.maxErrorRate, abi.Quote(out))}
		}
	}
	return nil
}

func (c *cli) printPreview(v app.Preview) error {
	describe := func(p *results.Plugin) string { return p.ID + " " + string(p.Params) }
	rows := [][]string{{"benchmark", describe(&v.Benchmark)}, {"harness", describe(&v.Harness)}}
	if v.Environment != nil {
		rows = append(rows, []string{"environment", describe(v.Environment)})
	}
	for _, role := range []string{abi.RoleAgent, abi.RoleJudge} {
		if name := v.Models[role]; name != "" {
			rows = append(rows, []string{role + " model", name})
		}
	}
	for _, reason := range v.Skipped {
		rows = append(rows, []string{"skipped", reason})
	}
	return c.printTable(append(rows, []string{"would run", fmt.Sprintf("%d of %s, of %s", v.Due, stats.Count(v.Planned, "trial"), stats.Count(v.Tasks, "task"))}))
}
