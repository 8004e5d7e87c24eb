package main

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
)

func (c *cli) pluginCheckEnvCommand() *cobra.Command {
	var env host.Choice
	var options conformance.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "env ID",
		Aliases: []string{"environment"},
		Short:   "Check that an Environment keeps the contract",
		Long: `Check that an Environment keeps the contract, on real sandboxes: about forty
are created and destroyed. The checks of a feature that it lacks are skipped.

Exit status: 0 none failed; 1 some did; 2 bad usage or settings; 130 interrupted.`,
		Example: `  paddock plugin check env bwrap
  paddock plugin check env docker -E image=debian:12 --only timeout,upload/modes`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeArgs(abi.Environment),
		RunE: func(cmd *cobra.Command, args []string) error {
			if u, err := url.Parse(options.Reach); options.Reach != "" &&
				(err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
				return usage("--reach must be a URL that starts with http:// or https://")
			}
			env.Name = args[0]
			choice, err := resolve(env)
			if err != nil {
				return err
			}
			var printErr error
			if !asJSON {
				options.Done = func(r conformance.Result) { printErr = errors.Join(printErr, c.printCheck(r)) }
			}
			report, err := conformance.Check(cmd.Context(), c.app.Providers, choice, options)
			switch {
			case report == nil:
				return err
			case asJSON:
				printErr = c.printJSON(report)
			default:
				printErr = errors.Join(printErr,
					c.printf("%d passed, %d failed, %d skipped\n", report.Passed, report.Failed, report.Skipped))
			}
			if err = errors.Join(err, printErr); err == nil && report.Failed > 0 {
				err = fmt.Errorf("the environment %s failed %d of %d checks",
					report.Environment, report.Failed, report.Passed+report.Failed)
			}
			return err
		},
	}
	addParams(cmd, abi.Environment, &env, 0)
	cmd.Flags().StringSliceVar(&options.Only, "only", nil, "run only the checks, or groups of them, with these `names`")
	cmd.Flags().StringVar(&options.Reach, "reach", "",
		"check network policies against this `URL`, if sandboxes cannot reach this machine")
	cmd.Flags().BoolVar(&options.OverExec, "over-exec", false,
		"reach the daemon by plain commands, and not by a stream")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	complete(cmd, "only", conformance.Names()...)
	return cmd
}

func (c *cli) printCheck(r conformance.Result) error {
	word := map[string]string{
		conformance.Passed: "ok", conformance.Failed: "FAIL", conformance.Skipped: "skip",
	}[r.Status]
	if r.Detail == "" {
		return c.printf("%-4s  %s\n", word, r.Name)
	}
	return c.printf("%-4s  %s: %s\n", word, r.Name, text.Line(r.Detail))
}
