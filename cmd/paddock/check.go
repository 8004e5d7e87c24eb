package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
)

func (c *cli) checkCommand() *cobra.Command {
	var f runFlags
	var noTricks bool
	cmd := &cobra.Command{
		Use:   "check BENCHMARK",
		Short: "Find the tasks where the reference solution fails or doing nothing passes",
		Long: `Run a benchmark with the harnesses oracle and nop, and list the tasks where the
reference solution fails, doing nothing passes, or a trial cannot be graded.
With --attempts it also finds tasks that do so only sometimes.

In isolated sandboxes it then tries a few known ways to pass without the work,
with the harness cheat, and names the tasks that fall to them. Most tasks that
are graded in the agent's own sandbox do, so that alone does not fail the check.

Exit status: 0 every task is sound; 1 some are not, or the check failed;
2 bad usage or settings; 130 interrupted.`,
		Example: `  paddock check tasks -B dataset=tasks.yaml
  paddock check harbor --env docker -B dataset=./terminal-bench-2`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeArgs(abi.Benchmark),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Benchmark.Name = args[0]
			req, err := request(f.Evaluation)
			if err := errors.Join(f.check(cmd), err); err != nil {
				return err
			}
			by := eval.Harnesses{Reference: "oracle", Nothing: "nop", Tricks: "cheat"}
			if noTricks {
				by.Tricks = ""
			}
			return c.check(cmd.Context(), req, by, &f)
		},
	}
	addEnv(cmd, &f.Environment)
	addParams(cmd, abi.Benchmark, &f.Benchmark, 0)
	addModels(cmd, &f.Evaluation)
	addWhere(cmd, &f.Benchmark)
	f.add(cmd)
	cmd.Flags().BoolVar(&noTricks, "no-tricks", false, "do not try to cheat")
	_ = cmd.Flags().MarkHidden("max-error-rate") // the flag exists; here every error is a flaw
	cmd.Flags().Lookup("attempts").Usage = "make this many attempts at each task with each harness (default 1)"
	return cmd
}

func (c *cli) check(ctx context.Context, req eval.Request, by eval.Harnesses, f *runFlags) error {
	shown := c.newProgress()
	shown.hidesScores = true
	req.Started, req.Recorded = shown.started, shown.recorded
	check, err := c.app.Eval.PrepareCheck(ctx, req, by)
	if err != nil {
		return err
	}
	if f.dryRun {
		return c.previewCheck(check, f.json)
	}
	result, err := check.Run(ctx)
	shown.close()
	if err != nil {
		return f.outcome(ctx, err, check.Out)
	}
	if f.json {
		err = c.printJSON(result)
	} else {
		err = cmp.Or(c.printFlaws(result, max(f.Attempts, 1)), c.printFalls(result))
	}
	if err == nil && result.Broken > 0 {
		err = fmt.Errorf("%d of %d tasks fail the check; the runs are in %s", result.Broken, result.Tasks, result.Dir)
	}
	return err
}

func (c *cli) previewCheck(check *eval.Check, asJSON bool) error {
	reference, referenceErr := check.Reference.Preview()
	nothing, nothingErr := check.Nothing.Preview()
	if err := errors.Join(referenceErr, nothingErr); err != nil {
		return err
	}
	if asJSON {
		return c.printJSON(map[string]eval.Preview{"reference": reference, "nothing": nothing})
	}
	return errors.Join(c.printPreview(reference), c.printf("\n"), c.printPreview(nothing))
}

func (c *cli) printFlaws(result *eval.CheckResult, attempts int) error {
	if result.Broken == 0 {
		return c.printf("All %d tasks are sound: the reference solution passes, and doing nothing fails.\n",
			result.Tasks)
	}
	rows := [][]string{{"task", "problem", "detail"}}
	for _, f := range result.Flaws {
		problem := map[string]string{
			eval.ReferenceFails: "the reference fails", eval.NoReference: "no reference",
			eval.NothingPasses: "doing nothing passes", eval.NotGraded: "an error with " + f.Harness,
		}[f.Problem]
		if attempts > 1 {
			problem += fmt.Sprintf(" (%d of %d)", f.Count, attempts)
		}
		detail := fmt.Sprintf("%.200s", strings.Join(strings.Fields(f.Detail), " "))
		if f.Dir != "" {
			detail += "; see " + f.Dir
		}
		rows = append(rows, []string{f.TaskID, problem, detail})
	}
	return c.printTable(rows)
}

func (c *cli) printFalls(result *eval.CheckResult) error {
	switch {
	case result.Tricked == 0:
		return nil
	case len(result.Falls) == 0:
		return c.printf("No task falls to the known tricks.\n")
	}
	rows, tasks := [][]string{{"task", "falls to", "a run would"}}, map[string]bool{}
	for _, f := range result.Falls {
		would := map[bool]string{true: "flag it as tampered", false: "not notice"}[f.Flagged]
		rows, tasks[f.TaskID] = append(rows, []string{f.TaskID, f.Trick, would + "; see " + f.Dir}), true
	}
	return cmp.Or(c.printf("\n%d of %d tasks can be passed by a trick:\n", len(tasks), result.Tricked),
		c.printTable(rows))
}
