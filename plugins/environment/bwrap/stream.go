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
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

func (b *bwrap) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	if _, err := guest.Stat(ctx, path.Join(e.Handle, hostdir.Control, "requests")); err == nil {
		return b.streamByFIFO(ctx, e)
	}
	return hostdir.Join(ctx, e.Handle, b.EnvVariables)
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
				return hostdir.Gone(e.Handle)
			}
			return err
		},
	}.Stream(ctx, e.Command)
}
