package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
)

func (c *sessionCLI) execCommand() *cobra.Command {
	command := host.Command{Env: map[string]string{}, Stdout: os.Stdout, Stderr: os.Stderr}
	var variables []string
	var noStdin bool
	cmd := &cobra.Command{
		Use:   "exec ID -- ARGV...",
		Short: "Run a command in a session",
		Long: `Run a command in a session's workspace, and exit with its status: 124 if it timed out.

Its streams flow as it runs, byte for byte. If yours are all a terminal, it gets
one too, unless you give --no-stdin. It ends if this command does.`,
		Example: `  paddock session exec chat-1 -- python3 -c 'print(6 * 7)'
  paddock session exec chat-1 -- sh -c 'cat > notes.txt' < notes.txt
  paddock session exec chat-1 -- bash`,
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			// With "--" first, the name may itself start with a dash.
			if dash := cmd.ArgsLenAtDash(); len(args) < 2 || dash > 1 {
				return usage("expected a session's name, then -- and a command")
			} else if command.Timeout < 0 {
				return usage("--timeout cannot be negative")
			}
			command.Argv = args[1:]
			if !noStdin && !term.IsTerminal(int(os.Stdin.Fd())) {
				command.Stdin = os.Stdin
			}
			for _, pair := range variables {
				name, value, ok := strings.Cut(pair, "=")
				command.Env[name] = value
				if !ok || !abi.IsVariableName(name) {
					return usage("--var %.60q: expected NAME=VALUE", name)
				}
			}
			s, err := h.OpenSession(cmd.Context(), args[0], c.env)
			if err != nil {
				return err
			}
			if !noStdin && isInteractive() {
				defer lendTerminal(&command)()
			}
			return exitOf(s.Exec(cmd.Context(), command))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&command.Dir, "cwd", "", "start in this `directory` instead of the workspace")
	flags.StringVar(&command.User, "user", "", "run as this `user`")
	flags.StringArrayVar(&variables, "var", nil, "set a variable, as `NAME=VALUE`")
	flags.DurationVar(&command.Timeout, "timeout", 0, "end the command after this long, such as 30s")
	flags.BoolVarP(&noStdin, "no-stdin", "n", false, "do not read stdin, or lend the command a terminal")
	return cmd
}

func exitOf(res host.Result, err error) error {
	switch {
	case err != nil:
		return err
	case res.TimedOut:
		return exit{res.ExitCode, errors.New("the command timed out")}
	case res.ExitCode != 0:
		return exit{status: res.ExitCode}
	}
	return nil
}
