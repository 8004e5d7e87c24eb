package grade

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Script returns the command that runs a shell script, with args as $1 and so on.
func Script(script string, args ...string) abi.Command {
	return abi.Command{Argv: append([]string{"/bin/sh", "-c", script, "sh"}, args...)}
}

// Exec runs a command. If the agent has removed the workspace it makes an empty
// one, so that such a trial gets its score and does not escape as an error.
func Exec(ctx context.Context, box guest.Sandbox, cmd abi.Command) (abi.ExecResult, error) {
	res, err := box.Exec(ctx, cmd)
	if !errors.Is(err, abi.NotFound) {
		return res, err
	}
	if _, err := box.Exec(ctx, abi.Command{Shell: `mkdir -p "$WORKSPACE"`, Cwd: "/"}); err != nil {
		return res, err
	}
	return box.Exec(ctx, cmd)
}

// Do runs a command that must succeed. The error starts with what.
func Do(ctx context.Context, box guest.Sandbox, what string, cmd abi.Command) (abi.ExecResult, error) {
	res, err := Exec(ctx, box, cmd)
	switch {
	case err != nil:
		failure := abi.AsError(err)
		failure.Message = what + ": " + failure.Message
		return res, failure
	case res.Canceled:
		err = abi.Errorf(abi.Canceled, "%s: canceled", what)
	case res.TimedOut:
		err = abi.Errorf(abi.Internal, "%s: it took longer than its limit of %gs", what, float64(cmd.TimeoutMS)/1000)
	case res.ExitCode != 0:
		err = abi.Errorf(abi.Internal, "%s: exit status %d: %s",
			what, res.ExitCode, guest.Excerpt(ctx, abi.Join(res.Stdout, res.Stderr)))
	}
	return res, err
}

// NoSolution is what solve returns for a task that has none.
func NoSolution() error { return abi.Errorf(abi.Unsupported, "the task has no reference solution") }

// Nonce returns a word that cannot be guessed. The runtime's generator is
// ChaCha8, seeded by the host, and spares a plugin the weight of crypto/rand.
func Nonce() string { return fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()) }
