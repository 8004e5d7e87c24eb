package main

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

// exitNoDaemon is how the daemon's "join" says that nothing listens. The scripts here say so too.
const exitNoDaemon = 69

// join passes its streams to the daemon of the sandbox in directory $1. A socket's path has to be short.
const join = `cd "$1/control" 2>/dev/null || exit 69; exec "$2" join socket`

func (b *bwrap) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	if _, err := guest.Stat(ctx, path.Join(e.Handle, controlDir, "requests")); err == nil {
		return b.streamByFIFO(ctx, e)
	}
	daemon, err := guest.Daemon(ctx, "")
	if err != nil {
		return abi.ExecResult{}, err
	}
	env := []string{}
	for name, value := range b.EnvVariables {
		env = append(env, name+"="+value)
	}
	res, err := guest.Attach(ctx,
		abi.Process{Argv: []string{"/bin/sh", "-c", join, "sh", e.Handle, daemon}, Stdin: guest.JSON(env)})
	if res.ExitCode == exitNoDaemon {
		err = gone(e.Handle)
	}
	return res.ExecResult, err
}

func gone(handle string) error {
	return abi.Errorf(abi.Gone, "the sandbox %s no longer exists", handle)
}

// client relays its three streams to a new shell in the sandbox in directory $1, through FIFOs named
// after $2. It ends when they close or the sandbox's first process dies.
//
//go:embed sh/client.sh
var client string

// streamByFIFO reaches a session's sandbox of format 1, whose first process is a shell that reads such names.
func (b *bwrap) streamByFIFO(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	e.Command.Env = b.EnvVariables
	return shell.Sandbox{
		Client: func(string, []string) abi.Process {
			return abi.Process{
				Argv: []string{"/bin/sh", "-c", client, "sh", e.Handle, fmt.Sprintf("%016x", rand.Uint64())},
			}
		},
		Diagnose: func(ctx context.Context, _ abi.ExecResult) error {
			processes, err := guest.Signal(ctx, e.Handle, "")
			if err == nil && processes == 0 {
				return gone(e.Handle)
			}
			return err
		},
	}.Stream(ctx, e.Command)
}
