package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
)

// checkFlags are those of the checks that carry out trials.
type checkFlags struct {
	env                envFlags
	models             modelFlags
	benchmark, harness params
	tasks              int
	json               bool
}

func (f *checkFlags) add(cmd *cobra.Command) {
	f.env.add(cmd)
	f.benchmark.add(cmd, "benchmark", "Benchmark")
	cmd.Flags().IntVar(&f.tasks, "tasks", 3, "try this many tasks, from the first")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	f.models.add(cmd)
}

func (f *checkFlags) request(benchmark, harness, model string) (req app.Request, err error) {
	if f.tasks < 1 {
		return req, usage("--tasks must be at least 1")
	}
	var errs [4]error
	req.Benchmark, errs[0] = f.benchmark.choose(benchmark)
	req.Harness, errs[1] = f.harness.choose(harness)
	req.Environment, errs[2] = f.env.choose()
	req.Models, errs[3] = f.models.request(model)
	req.Candidates, req.Concurrency = defaultEnvironments(harness), min(f.tasks, 16)
	return req, errors.Join(errs[:]...)
}

func (c *cli) pluginCheckBenchmarkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "benchmark ID|FILE",
		Short: "Test a Benchmark's listing and grading, on a few tasks",
		Long: `Test a Benchmark's listing and grading, on a few tasks. To find the broken tasks
in a whole data set, use "paddock check".`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeArgs(abi.Benchmark),
		RunE: func(cmd *cobra.Command, args []string) error {
			req, err := f.request(args[0], "nop", "")
			if err != nil {
				return err
			}
			findings, err := c.app.ConformBenchmark(cmd.Context(), req, app.Choice{Ref: "oracle"}, f.tasks)
			return c.printFindings(cmd.Context(), findings, err, f.json)
		},
	}
	f.add(cmd)
	return cmd
}

func (c *cli) pluginCheckHarnessCommand() *cobra.Command {
	var f checkFlags
	var benchmark string
	cmd := &cobra.Command{
		Use:               "harness ID|FILE [MODEL]",
		Short:             "Test that a Harness ends its trials, and stops when told, on a few tasks",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeArgs(abi.Harness),
		RunE: func(cmd *cobra.Command, args []string) error {
			req, err := f.request(benchmark, args[0], append(args, "")[1])
			if err != nil {
				return err
			}
			findings, err := c.app.ConformHarness(cmd.Context(), req, f.tasks)
			return c.printFindings(cmd.Context(), findings, err, f.json)
		},
	}
	f.add(cmd)
	f.harness.add(cmd, "harness", "Harness")
	cmd.Flags().StringVar(&benchmark, "benchmark", "tasks", "take the tasks from this Benchmark")
	return cmd
}

// printFindings reports as "plugin check env" does.
func (c *cli) printFindings(ctx context.Context, findings []conformance.Result, err error, asJSON bool) error {
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	count := map[string]int{}
	for _, f := range findings {
		if count[f.Status]++; !asJSON {
			err = errors.Join(err, c.printCheck(f))
		}
	}
	passed, failed, skipped := count[conformance.Passed], count[conformance.Failed], count[conformance.Skipped]
	if asJSON {
		err = c.printJSON(map[string]any{"format": 1, "passed": passed, "failed": failed, "skipped": skipped, "checks": findings})
	} else {
		err = errors.Join(err, c.printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped))
	}
	if err == nil && failed > 0 {
		err = fmt.Errorf("it failed %d of %d checks", failed, passed+failed)
	}
	return err
}
