package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

func (c *cli) shellCommand() *cobra.Command {
	var e host.Evaluation
	var visit eval.Visit
	cmd := &cobra.Command{
		Use:   "shell RUN TASK [-- ARGV...]",
		Short: "Open a shell in a trial's sandbox, as its agent left it",
		Long: `Open a shell in a trial's sandbox, as its agent left it, or run a command there.
In it, "verify" runs the task's verifier and prints the score.

A sandbox that the run kept is entered as it is. Any other is rebuilt from the
saved work, and destroyed when you leave. Nothing of RUN changes. The settings
are as for "paddock regrade", and the exit status is the shell's.`,
		Example: `  paddock shell runs/first fix-the-parser
  paddock shell runs/first fix-the-parser --attempt 2 -- verify`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			dash := cmd.ArgsLenAtDash()
			switch {
			case len(args) < 2 || len(args) > 2 && dash != 2 && dash != 0:
				return usage("expected a run's directory and a task's id, and then perhaps -- and a command")
			case visit.Attempt < 1 && cmd.Flags().Changed("attempt"):
				return usage("--attempt must be at least 1")
			}
			e.Regrade, visit.TaskID = args[0], args[1]
			if visit.Request, err = request(e); err != nil {
				return err
			}
			visit.Enter = func(ctx context.Context, box *sandbox.Box, tools string) error {
				return c.enter(ctx, box, tools, args[2:])
			}
			return c.app.Eval.Visit(cmd.Context(), visit)
		},
	}
	addSourceFlags(cmd, &e)
	cmd.Flags().IntVar(&visit.Attempt, "attempt", 0, "which attempt (default the first that did not pass)")
	cmd.Flags().BoolVar(&visit.Rebuild, "rebuild", false, "make a new sandbox, even if the trial's own was kept")
	return cmd
}

// enterScript puts the directory $1 on the PATH, and runs the other arguments or else a shell.
const enterScript = `PATH=$1:$PATH; shift
cd "$WORKSPACE" || :
[ $# = 0 ] || exec "$@"
command -v bash >/dev/null && exec bash
exec sh`

func (c *cli) enter(ctx context.Context, box *sandbox.Box, tools string, argv []string) error {
	streams := host.Command{Env: map[string]string{}, Stdin: os.Stdin}
	if isInteractive() {
		if len(argv) == 0 {
			c.log.Info().Msg(`"verify" runs the verifier, and "exit" leaves`)
		}
		defer lendTerminal(&streams)()
	}
	argv = append([]string{"/bin/sh", "-c", enterScript, "sh", tools}, argv...)
	res, err := box.Run(ctx, abi.Command{Argv: argv, Env: streams.Env, Cwd: "/"}, line.Options{
		Stdin: streams.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Terminal: streams.Terminal, Resize: streams.Resize,
	})
	return exitOf(host.Result{ExitCode: res.ExitCode}, err)
}
