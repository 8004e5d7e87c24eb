package main

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

func (c *cluster) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	at, name, err := c.find(e.Handle)
	if err != nil {
		return abi.ExecResult{}, err
	}
	if e.Command.User != "" {
		// The daemon does that itself where it runs as root, and nothing can elsewhere.
		return abi.ExecResult{}, abi.Errorf(abi.Permission,
			"cannot run as %.60q in a pod that does not run as root; set the parameter uid to 0", e.Command.User)
	}
	env := map[string]string{}
	maps.Copy(env, c.EnvVariables)
	maps.Copy(env, e.Command.Env)
	e.Command.Env = env
	exec := func(argv ...string) []string {
		return append([]string{"exec", "--stdin", "--container=" + containerName, name, "--"}, argv...)
	}
	return shell.Sandbox{
		Client: func(_ string, argv []string) abi.Process { return at.command(exec(argv...)...) },
		Diagnose: func(ctx context.Context, client abi.ExecResult) error {
			// The cluster takes seconds to see a container die. Only a command that works shows that it lives.
			for pause := 100 * time.Millisecond; ; pause *= 2 {
				if err := c.checkRunning(ctx, at, name); err != nil {
					return err
				}
				_, broken := at.do(ctx, exec("/bin/sh", "-c", ":")...)
				if broken == nil {
					break
				}
				if pause > 4*time.Second || guest.Sleep(ctx, pause) != nil {
					return abi.Errorf(abi.Unreachable, "the pod %s runs no commands: %v", name, broken)
				}
			}
			said := guest.Excerpt(ctx, client.Stderr)
			if strings.Contains(said, "command terminated with exit code") {
				return nil
			}
			return &abi.Error{Code: abi.Unreachable, Message: c.Program + " exec: " + said, Retry: true}
		},
	}.Stream(ctx, e.Command)
}
