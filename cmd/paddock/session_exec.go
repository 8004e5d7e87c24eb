package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/session"
)

const maxStream = 1 << 30

func (c *sessionCLI) execCommand() *cobra.Command {
	var command abi.Command
	var timeout time.Duration
	var variables []string
	var noStdin bool
	cmd := &cobra.Command{
		Use:   "exec ID -- ARGV...",
		Short: "Run a command in a session",
		Long: `Run a command in a session's workspace, and exit with its status: 124 if it timed out.

Stdin, unless it is a terminal, is read to its end before the command starts.
Both streams are written, byte for byte, once it has ended.`,
		Example: `  paddock session exec chat-1 -- python3 -c 'print(6 * 7)'
  paddock session exec chat-1 -- sh -c 'cat > notes.txt' < notes.txt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			// With "--" first, the name may itself start with a dash.
			if dash := cmd.ArgsLenAtDash(); len(args) < 2 || dash > 1 {
				return usage("expected a session's name, then -- and a command")
			} else if timeout < 0 {
				return usage("--timeout cannot be negative")
			}
			command.Argv, command.Env = args[1:], map[string]string{}
			command.TimeoutMS, command.MaxOutput = (timeout + time.Millisecond - 1).Milliseconds(), maxStream
			for _, pair := range variables {
				name, value, ok := strings.Cut(pair, "=")
				if command.Env[name] = value; !ok || !abi.IsVariableName(name) {
					return usage("--var %.60q: expected NAME=VALUE", name)
				}
			}
			s, err := c.open(cmd.Context(), args[0], true)
			if err == nil && !noStdin && !term.IsTerminal(int(os.Stdin.Fd())) {
				command.Stdin, err = readStdin(cmd.Context())
			}
			if err != nil {
				return err
			}
			return c.exec(cmd.Context(), s, command)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&command.Cwd, "cwd", "", "start in this `directory` instead of the workspace")
	flags.StringVar(&command.User, "user", "", "run as this `user`")
	flags.StringArrayVar(&variables, "var", nil, "set a variable, as `NAME=VALUE`")
	flags.DurationVar(&timeout, "timeout", 0, "end the command after this long, such as 30s")
	flags.BoolVarP(&noStdin, "no-stdin", "n", false, "do not read stdin")
	return cmd
}

// readStdin gives way to an interrupt, which a read does not.
func readStdin(ctx context.Context) (abi.Data, error) {
	var data abi.Data
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = blob.Read(os.Stdin, maxStream)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return abi.Data{}, ctx.Err()
	case err := <-done:
		if err != nil {
			return abi.Data{}, fmt.Errorf("read stdin: %w", err)
		}
		return data, nil
	}
}

func (c *sessionCLI) exec(ctx context.Context, s *session.Session, command abi.Command) error {
	res, loss, err := s.Exec(ctx, command)
	if c.tell(loss); err != nil {
		return err
	}
	_, outErr := io.Copy(os.Stdout, blob.Open(res.Stdout))
	_, errErr := io.Copy(os.Stderr, blob.Open(res.Stderr))
	switch omitted := res.StdoutOmitted + res.StderrOmitted; {
	case outErr != nil || errErr != nil:
		return errors.Join(outErr, errErr)
	case omitted > 0:
		return fmt.Errorf("%d bytes were left out of the middle of the output, since a stream can have at most 1 GiB; the command exited %d", omitted, res.ExitCode)
	case res.TimedOut:
		return exit{res.ExitCode, errors.New("the command timed out")}
	case res.ExitCode != 0:
		return exit{status: res.ExitCode}
	}
	return nil
}
