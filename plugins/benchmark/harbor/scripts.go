package main

import (
	"context"
	_ "embed"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

// Shell functions, with which Paddock's own scripts start.
var (
	//go:embed sh/dirs.sh
	dirsKit string
	//go:embed sh/crlf.sh
	crlfKit string
)

// admin runs a script of Paddock's own that must succeed, and returns what it prints.
func (s *step) admin(ctx context.Context, box guest.Sandbox, what, script string, args ...string) (string, error) {
	cmd := grade.Script(script, args...)
	cmd.User, cmd.Cwd, cmd.MaxOutput, cmd.Chore = s.root, "/", 16<<10, true
	res, err := grade.Do(ctx, box, what, cmd)
	if err != nil {
		return "", err
	}
	return guest.Read(ctx, res.Stdout)
}

// bash returns the command for a task's own line, which is for bash if the image has it.
func bash(line, user string, timeoutMS int64) abi.Command {
	cmd := grade.Script(`command -v bash >/dev/null && exec bash -c "$1"; exec /bin/sh -c "$1"`, line)
	cmd.User, cmd.TimeoutMS, cmd.MaxOutput = user, timeoutMS, 1<<20
	return cmd
}
