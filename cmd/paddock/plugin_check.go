package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
)

// checkFlags are those of the checks that carry out trials.
type checkFlags struct {
	host.Evaluation
	tasks int
	json  bool
}

// add takes the index of the argument that names the Benchmark, or -1.
func (f *checkFlags) add(cmd *cobra.Command, benchmarkArg int) {
	addEnv(cmd, &f.Environment)
	addParams(cmd, abi.Benchmark, &f.Benchmark, benchmarkArg)
	cmd.Flags().IntVar(&f.tasks, "tasks", 3, "try this many tasks, from the first")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	addModels(cmd, &f.Evaluation)
}

func (f *checkFlags) request(cmd *cobra.Command) (eval.Request, error) {
	if f.tasks < 1 {
		return eval.Request{}, usage("--tasks must be at least 1")
	}
	f.Concurrency = min(f.tasks, 16)
	req, err := request(f.Evaluation)
	return req, errors.Join(err, checkBudget(cmd, &f.Evaluation))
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
			f.Benchmark.Name, f.Harness.Name = args[0], "nop"
			req, err := f.request(cmd)
			if err != nil {
				return err
			}
			findings, err := c.app.Eval.ConformBenchmark(cmd.Context(), req, config.Choice{Ref: "oracle"}, f.tasks)
			return c.printFindings(cmd.Context(), findings, err, f.json)
		},
	}
	f.add(cmd, 0)
	return cmd
}

func (c *cli) pluginCheckHarnessCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:               "harness ID|FILE [MODEL]",
		Short:             "Test that a Harness ends its trials, and stops when told, on a few tasks",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeArgs(abi.Harness),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Harness.Name, f.Model.Name = args[0], strings.Join(args[1:], "")
			req, err := f.request(cmd)
			if err != nil {
				return err
			}
			findings, err := c.app.Eval.ConformHarness(cmd.Context(), req, f.tasks)
			return c.printFindings(cmd.Context(), findings, err, f.json)
		},
	}
	f.add(cmd, -1)
	addParams(cmd, abi.Harness, &f.Harness, 0)
	cmd.Flags().StringVar(&f.Benchmark.Name, "benchmark", "tasks", "take the tasks from this Benchmark")
	return cmd
}

// printFindings reports as "plugin check env" does.
func (c *cli) printFindings(ctx context.Context, findings []conformance.Result, err error, asJSON bool) error {
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	count := map[string]int{}
	for _, f := range findings {
		count[f.Status]++
		if !asJSON {
			err = errors.Join(err, c.printCheck(f))
		}
	}
	passed, failed, skipped := count[conformance.Passed], count[conformance.Failed], count[conformance.Skipped]
	if asJSON {
		err = c.printJSON(map[string]any{
			"format": 1, "passed": passed, "failed": failed, "skipped": skipped, "checks": findings,
		})
	} else {
		err = errors.Join(err, c.printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped))
	}
	if err == nil && failed > 0 {
		err = fmt.Errorf("it failed %d of %d checks", failed, passed+failed)
	}
	return err
}
