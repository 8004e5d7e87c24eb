package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// client returns the program that runs argv in a container.
func (d *docker) client(handle, user string, argv []string) abi.Process {
	// The image's own directory may since have been removed.
	args := []string{string(d.Program), "exec", "--interactive", "--workdir=/"}
	if user != "" {
		args = append(args, "--user="+user)
	}
	return abi.Process{Argv: append(append(args, "--", handle), argv...)}
}

func (d *docker) shell(handle string) shell.Sandbox {
	return shell.Sandbox{
		Client:   func(user string, argv []string) abi.Process { return d.client(handle, user, argv) },
		Diagnose: func(ctx context.Context, client abi.ExecResult) error { return d.diagnose(ctx, handle, client) },
		Refused: func(client abi.ExecResult) bool {
			line, _ := client.Stderr.Inline()
			return client.ExitCode < 128 && client.Stdout.Len() == 0 && strings.Count(line, "\n") == 1 &&
				cli.Says(errors.New(line), "no such container", "is not running", "is paused",
					"can only create exec sessions on running", "cannot connect to the docker daemon")
		},
	}
}

func (d *docker) Exec(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	e.Command.Env = d.variables(e.Command.Env)
	return d.shell(e.Handle).Exec(ctx, e.Command)
}

func (d *docker) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	if isBare(e.Handle) {
		return d.streamBare(ctx, e)
	}
	e.Command.Env = d.variables(e.Command.Env)
	return d.shell(e.Handle).Stream(ctx, e.Command)
}

// diagnose says why "docker exec" ended as it did.
func (d *docker) diagnose(ctx context.Context, handle string, client abi.ExecResult) error {
	// The daemon takes a moment to notice that a container has died, and until
	// then calls it running. Only a command that works shows that it is.
	trivial := []string{"/bin/sh", "-c", ":"}
	if isBare(handle) {
		trivial = []string{bareDaemon, "serve"}
	}
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		_, broken := d.do(ctx, append([]string{"exec", "--workdir=/", "--", handle}, trivial...)...)
		if broken == nil {
			break
		}
		if err := d.checkRunning(ctx, handle); err != nil {
			return err
		}
		if pause > time.Second || guest.Sleep(ctx, pause) != nil {
			return abi.Errorf(abi.Unreachable, "the container %s runs no commands: %v", handle, broken)
		}
	}
	if client.ExitCode == 0 || client.ExitCode > 128 && client.ExitCode < 255 {
		return nil
	}
	failure := abi.Errorf(abi.Unreachable, "%s exec: %s",
		d.Program, guest.Excerpt(ctx, abi.Join(client.Stdout, client.Stderr)))
	if cli.Says(failure, "unable to find user", "unable to find group") {
		failure.Code = abi.Invalid
	}
	return failure
}

func (d *docker) checkRunning(ctx context.Context, handle string) error {
	printed, err := d.inspect(ctx, handle, "{{.State.Status}} {{.State.ExitCode}} {{.State.OOMKilled}}")
	if err != nil {
		return err
	}
	var status string
	var code int
	var outOfMemory bool
	if _, err := fmt.Sscan(printed, &status, &code, &outOfMemory); err != nil {
		return fmt.Errorf("read the state %q: %w", printed, err)
	}
	why := ""
	switch {
	case status == "running":
		return nil
	case status == "paused":
		return abi.Errorf(abi.Invalid, "the container %s is paused", handle)
	case outOfMemory:
		why = ", out of memory"
	case code != 128+9 && d.KeepEntrypoint:
		why = "; if its image has an ENTRYPOINT that does not run its arguments, set keep_entrypoint to false"
	}
	return abi.Errorf(abi.Gone, "the container %s has stopped with status %d%s", handle, code, why)
}
