package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/base/text"
)

// runFlags are those of every command that runs trials.
type runFlags struct {
	host.Evaluation
	keep         string
	maxErrorRate float64
	dryRun, json bool
}

func (f *runFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.Concurrency, "concurrency", 0, "run this many trials at once (default 4, or one for each core)")
	flags.IntVar(&f.Attempts, "attempts", 0,
		"make this many attempts at each task (default 1, or one for each saved answer)")
	flags.IntVar(&f.Retries, "retries", 2, "try a trial again this many times after an infrastructure error")
	flags.StringVar(&f.Shard, "shard", "", "run only part `I/N` of the trials, with I from 0")
	flags.BoolVar(&f.Keep, "keep-environment", false, "the same as --keep all")
	flags.StringVar(&f.keep, "keep", "", "leave running the sandboxes of `which` trials: failed or all")
	flags.StringVar(&f.Save, "save", "", "keep `what` of each agent's work: changes (the default), sandbox or none")
	complete(cmd, "keep", "failed", "all")
	complete(cmd, "save", "changes", "sandbox", "none")
	flags.Float64Var(&f.maxErrorRate, "max-error-rate", 0, "exit 3 if more than this share of the trials are errors")
	flags.StringVar(&f.Out, "out", "", "the run `directory`; name it again to resume (default a new one under runs/)")
	flags.StringVar(&f.Root, "results-dir", "", "make the new run directory under this `directory`, in place of runs/")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check everything and say what would run")
	flags.BoolVar(&f.json, "json", false, "print JSON")
}

func (f *runFlags) addRerun(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.Rerun, "rerun", nil,
		"run the tasks with these `ids` again, though they have scores; ID:N is one attempt")
}

func (f *runFlags) check(cmd *cobra.Command) error {
	f.Keep, f.KeepFailed = f.Keep || f.keep == "all", f.keep == "failed"
	switch {
	case f.keep != "" && f.keep != "all" && f.keep != "failed":
		return usage("--keep must be failed or all")
	case f.Keep && f.KeepFailed:
		return usage("--keep-environment cannot go with --keep failed")
	case f.Concurrency < 1 && cmd.Flags().Changed("concurrency"), f.Concurrency > maxConcurrency:
		return usage("--concurrency must be from 1 to %d", maxConcurrency)
	case f.Attempts < 1 && cmd.Flags().Changed("attempts"):
		return usage("--attempts must be at least 1")
	case f.Retries < 0:
		return usage("--retries cannot be negative")
	case f.Rerun != nil && f.Out == "":
		return usage("--rerun needs --out, to name the run whose tasks are to be run again")
	case f.Root != "" && f.Out != "":
		return usage("--results-dir cannot go with --out, which names the run's own directory")
	case f.Warm < 0:
		return usage("--warm cannot be negative")
	case !(f.maxErrorRate >= 0 && f.maxErrorRate <= 1):
		return usage("--max-error-rate must be from 0 to 1")
	}
	return checkBudget(cmd, &f.Evaluation)
}

func (c *cli) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run BENCHMARK HARNESS [MODEL]",
		Short: "Evaluate an agent on a benchmark",
		Long: `Evaluate an agent on a benchmark. Repeat the command with the same --out to resume.

Exit status: 0 done, whatever the score; 1 failed; 2 bad usage or settings;
3 more errored trials than --max-error-rate allows; 130 interrupted.`,
		Example: `  paddock run tasks oracle
  paddock run tasks oracle -B dataset=tasks.yaml -B limit=2
  paddock run humaneval chat my-model --model-base-url http://localhost:8000/v1 --env docker`,
		Args:              cobra.RangeArgs(2, 3),
		ValidArgsFunction: completeArgs(abi.Benchmark, abi.Harness),
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			f.Benchmark.Name, f.Harness.Name, f.Model.Name = args[0], args[1], strings.Join(args[2:], "")
			if err := f.check(cmd); err != nil {
				return err
			}
			if f.Model.Overrides != nil && f.Model.Name == "" && f.Judge.Name == "" {
				c.log.Warn().Msg("no MODEL is named, so the --model flags are not used")
			}
			if f.dryRun {
				return c.preview(cmd.Context(), h, &f)
			}
			return c.run(cmd.Context(), h, &f)
		}),
	}
	addEnv(cmd, &f.Environment)
	addParams(cmd, abi.Benchmark, &f.Benchmark, 0)
	addParams(cmd, abi.Harness, &f.Harness, 1)
	addWhere(cmd, &f.Benchmark)
	addModels(cmd, &f.Evaluation)
	f.add(cmd)
	f.addRerun(cmd)
	cmd.Flags().IntVar(&f.Warm, "warm", 0, "make this many sandboxes ahead of their trials")
	return cmd
}

func (c *cli) preview(ctx context.Context, h *host.Host, f *runFlags) error {
	preview, err := h.Preview(ctx, f.Evaluation)
	switch {
	case err != nil:
		return err
	case f.json:
		return c.printJSON(preview)
	}
	return c.printPreview(preview)
}

func (c *cli) run(ctx context.Context, h *host.Host, f *runFlags) error {
	shown := c.newProgress()
	f.Started, f.Recorded = shown.started, shown.recorded
	summary, err := h.Run(ctx, f.Evaluation)
	shown.close()
	if summary.Figures == nil {
		return err
	}
	err = errors.Join(err, c.printSummaries([]*host.Figures{summary.Figures}, f.json, true))
	c.tellHowToView(summary.Dir)
	return f.outcome(ctx, err, summary.Dir, summary.Figures)
}

func (c *cli) tellHowToView(dir string) {
	if strings.Trim(strings.ToLower(dir), "abcdefghijklmnopqrstuvwxyz0123456789/._-") != "" {
		dir = abi.Quote(dir)
	}
	c.log.Info().Msgf("to see each trial: paddock view %s", dir)
}

// outcome turns how some runs ended into the command's exit.
func (f *runFlags) outcome(ctx context.Context, err error, out string, summaries ...*host.Figures) error {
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
			advice := "To retry them, repeat the command with --out " + abi.Quote(out)
			if f.Regrade != "" {
				advice = "They have no score. One that is not_regradable or task_changed needs its agent to run again"
			}
			err := fmt.Errorf("%d of %d trials in %s are errors, more than --max-error-rate %g allows. %s",
				s.Errored, s.Planned, s.Dir, f.maxErrorRate, advice)
			return exit{exitErrorRate, err}
		}
	}
	return nil
}

func (c *cli) printPreview(v host.Preview) error {
	rows := [][]string{{"benchmark", v.Benchmark.ID + " " + string(v.Benchmark.Params)}}
	rows = append(rows, []string{"harness", v.Harness.ID + " " + string(v.Harness.Params)})
	if env := v.Environment; env != nil {
		rows = append(rows, []string{"environment", env.ID + " " + string(env.Params)})
	}
	for _, role := range []string{abi.RoleAgent, abi.RoleJudge} {
		if name := v.Models[role]; name != "" {
			rows = append(rows, []string{role + " model", name})
		}
	}
	for _, reason := range v.Skipped {
		rows = append(rows, []string{"skipped", reason})
	}
	return c.printTable(append(rows, []string{
		"would run", fmt.Sprintf("%d of %s, of %s", v.Due, text.Count(v.Planned, "trial"), text.Count(v.Tasks, "task")),
	}))
}
