package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/results"
)

// addSourceFlags declares those that are laid over a finished run's own settings.
func addSourceFlags(cmd *cobra.Command, e *host.Evaluation) {
	cmd.Flags().StringVar(&e.Benchmark.Name, "benchmark", "", "the run's Benchmark, if it is a .wasm `file`")
	addParams(cmd, abi.Benchmark, &e.Benchmark, -1)
	addEnv(cmd, &e.Environment)
	addModels(cmd, e)
	cmd.Flags().Lookup("env").Usage = "the run's Environment, if it is a .wasm `file`"
	cmd.Flags().Lookup("judge-model").Usage += " (default the run's)"
}

func (c *cli) regradeCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "regrade RUN",
		Short: "Grade a run's saved work again, with today's tasks, verifier or judge",
		Long: `Grade a run's saved work again, with today's tasks, verifier or judge. No agent is
run, and RUN stays as it is. Repeat the command with the same --out to resume.

The settings are RUN's, with any flags laid over them. A run stores no key, no
variable's value and no model's address, so those come from the config files and
flags again. A trial whose task now has another prompt or starting state, or whose
sandbox cannot be rebuilt as it was, is named and gets no score.

Exit status: as for "paddock run".`,
		Example: `  paddock regrade runs/first --out runs/mended
  paddock regrade runs/first --out runs/stricter --judge-model other-judge
  paddock compare runs/first runs/mended`,
		Args: cobra.ExactArgs(1),
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			f.Regrade = args[0]
			names, err := results.Inside(f.Regrade)
			if err := cmp.Or(f.check(cmd), err); err != nil {
				return err
			}
			switch {
			case names[0] != ".":
				return c.regradeEach(cmd.Context(), h, &f, names)
			case f.dryRun:
				return c.preview(cmd.Context(), h, &f)
			}
			return c.run(cmd.Context(), h, &f)
		}),
	}
	addSourceFlags(cmd, &f.Evaluation)
	addWhere(cmd, &f.Benchmark)
	f.add(cmd)
	f.addRerun(cmd)
	cmd.Flags().Lookup("rerun").Usage = "grade the tasks with these `ids` again in --out; ID:N is one attempt"
	for _, name := range []string{"attempts", "shard", "save"} { // these are RUN's
		_ = cmd.Flags().MarkHidden(name) // the flag exists
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if given := cmd.Flags().Changed; given("attempts") || given("shard") || given("save") {
			return usage("a regrading has its run's --attempts, --shard and --save")
		}
		return nil
	}
	return cmd
}

// regradeEach takes the runs of a launch in turn, and gives each its name under --out.
func (c *cli) regradeEach(ctx context.Context, h *host.Host, f *runFlags, names []string) error {
	if f.Out == "" || f.dryRun {
		return usage("%s holds several runs; name one, or give an --out for them all and no --dry-run", f.Regrade)
	}
	shown := c.newProgress()
	f.Started, f.Recorded = shown.started, shown.recorded
	var summaries []*host.Figures
	var errs []error
	for _, name := range names {
		each := f.Evaluation
		each.Regrade, each.Out = filepath.Join(f.Regrade, name), filepath.Join(f.Out, name)
		summary, err := h.Run(ctx, each)
		if errs = append(errs, err); summary.Figures != nil {
			summaries = append(summaries, summary.Figures)
		}
	}
	shown.close()
	if summaries == nil {
		return errors.Join(errs...)
	}
	return f.outcome(ctx, errors.Join(append(errs, c.printSummaries(summaries, f.json, false))...), f.Out, summaries...)
}
