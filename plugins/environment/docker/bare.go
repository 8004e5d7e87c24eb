package main

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// A container whose image has no shell is bare. The daemon is copied to a volume of its own, where a
// read-only root is no obstacle and only root can write, and is its first process too.
const (
	bareSuffix = "-bare" // of its handle
	bareDaemon = "/.paddock/paddockd"
)

func isBare(handle string) bool { return strings.HasSuffix(handle, bareSuffix) }

// lacksShell reports whether that is why a container did not start.
func lacksShell(err error) bool {
	return cli.Says(err, "/bin/sh") && cli.Says(err, "no such file", "not found")
}

// startBare is given the subcommand that would have started the container with a shell.
func (d *docker) startBare(ctx context.Context, handle, image string, start abi.Process) error {
	options := slices.DeleteFunc(slices.Clone(start.Argv[1:slices.Index(start.Argv, "--")]), func(option string) bool {
		return option == "--detach" || strings.HasPrefix(option, "--name=")
	})
	start.Argv = slices.Concat([]string{"create", "--name=" + handle, "--volume=" + path.Dir(bareDaemon)}, options,
		[]string{"--", image, bareDaemon, "idle"})
	platform, err := d.do(ctx, "image", "inspect", "--format", "{{.Os}}/{{.Architecture}}", "--", image)
	if err != nil {
		return err
	}
	daemon, err := guest.Daemon(ctx, platform)
	if err == nil {
		_, err = d.run(ctx, start)
	}
	if err == nil {
		_, err = d.do(ctx, "cp", "--", daemon, handle+":"+bareDaemon)
	}
	if err == nil {
		_, err = d.do(ctx, "start", "--", handle)
	}
	return err
}

func (d *docker) streamBare(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	res, err := guest.Attach(ctx, d.client(e.Handle, e.Command.User, []string{bareDaemon, "serve"}))
	if err == nil && res.ExitCode != 0 && !res.Canceled {
		err = d.diagnose(ctx, e.Handle, res.ExecResult)
	}
	return res.ExecResult, err
}
