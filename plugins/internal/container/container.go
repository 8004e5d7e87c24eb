// Package container has what the Environments of containers share: a first process, and images built by Docker.
package container

import (
	"context"
	"errors"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// Idle is a script for a container's first process, which nothing inside must be able to end.
// It ignores the signals that an image's own init would pass on, and outlives a
// fork that fails. Waiting reaps the orphans that it is given.
const Idle = `trap : INT; trap '' HUP QUIT ABRT USR1 USR2 PIPE ALRM TERM; trap 'exec sleep 2147483647' EXIT; ` +
	`while :; do sleep 2147483647 & wait; done`

// Docker is the name of the docker command, or of Podman's.
type Docker string

// Run runs a subcommand. Any exit but 0 is an error.
func (d Docker) Run(ctx context.Context, p abi.Process) (stdout abi.Data, err error) {
	what := string(d) + " " + p.Argv[0]
	p.Argv = append([]string{string(d)}, p.Argv...)
	stdout, err = cli.Run(ctx, what, "install Docker, or install Podman and name podman in the parameters", p)
	if !errors.Is(err, abi.Internal) {
		return stdout, err
	}
	failure := abi.AsError(err)
	switch {
	case cli.Says(err, "no such container", "no such object"):
		failure.Code = abi.Gone
	case cli.Says(err, "permission denied while trying to connect"):
		failure.Code = abi.Unauthorized
		failure.Message += "; join the docker group, or use rootless Docker"
	case cli.Says(err, "cannot connect to", "error during connect", "failed to connect to the docker"):
		failure.Code, failure.Retry, failure.Started = abi.Unreachable, true, cli.Says(err, "error during connect")
	}
	return stdout, failure
}

// Do runs a subcommand that should not take long, and returns what it printed.
func (d Docker) Do(ctx context.Context, args ...string) (string, error) {
	printed, err := d.Run(ctx, abi.Process{Argv: args, TimeoutMS: 100_000})
	if err != nil {
		return "", err
	}
	text, err := guest.Read(ctx, printed)
	return strings.TrimSpace(text), err
}
