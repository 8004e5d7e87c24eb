// Package shell builds an Environment's stream, or its exec, from any host program that can start a
// shell in a sandbox, such as "docker exec" or ssh.
package shell

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Sandbox says how to reach one sandbox.
type Sandbox struct {
	// Client returns the host program that runs argv in the sandbox as user, and relays its three
	// streams. Commands and their variables travel on stdin, so argv is always [Reader].
	Client func(user string, argv []string) abi.Process
	// Diagnose is called when the command, or the client, has failed or was killed. It returns
	// [abi.Gone] or [abi.Unreachable], or nil if the sandbox and the way to it are well.
	Diagnose func(ctx context.Context, client abi.ExecResult) error
	// Refused, if set, reports whether a client's result proves that it never reached a shell.
	Refused func(client abi.ExecResult) bool
}

// Stream answers [abi.CallStream].
func (s Sandbox) Stream(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	client := s.Client(cmd.User, Reader())
	client.Stdin = Line(Become(&cmd))
	res, err := guest.Attach(ctx, client)
	if err == nil && res.ExitCode != 0 && !res.Canceled {
		err = s.Diagnose(ctx, res.ExecResult)
	}
	return res.ExecResult, err
}

// marked runs a command, and then writes a mark on each stream. That tells the command's exit code
// from the client's own, and shows that all the output has come.
const marked = `_pe() { echo "%[1]s$1"; echo %[1]s >&2; exit; }; cd %s 2>/dev/null || _pe cwd; (%s); _pe $?`

// Exec answers [abi.CallExec]. A timeout or a cancel ends the client, which may leave the command running.
func (s Sandbox) Exec(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	mark := fmt.Sprintf("paddock-%016x%016x", rand.Uint64(), rand.Uint64())
	client := s.Client(cmd.User, Reader())
	client.Stdin = abi.Join(Line(fmt.Sprintf(marked, mark, abi.Quote(cmp.Or(cmd.Cwd, "/")), Become(&cmd))), cmd.Stdin)
	client.MaxOutput, client.TimeoutMS, client.Until = cmd.MaxOutput, cmd.TimeoutMS, mark
	res, err := guest.Run(ctx, client)
	if err != nil || res.TimedOut || res.Canceled {
		return res.ExecResult, err
	}
	if res.Trailer == "cwd" {
		return abi.ExecResult{}, abi.Errorf(abi.NotFound, "cannot start in %s: no such directory", cmd.Cwd)
	}
	code, err := strconv.Atoi(res.Trailer)
	if err != nil || code == 128+9 { // a sandbox that dies may take the command before its shell
		code = 128 + 9
		if failure := abi.AsError(s.Diagnose(ctx, res.ExecResult)); failure != nil {
			failure.Started = res.Trailer != "" || s.Refused == nil || !s.Refused(res.ExecResult)
			return abi.ExecResult{}, failure
		}
	}
	res.ExitCode = code
	return res.ExecResult, nil
}

// Reader returns a command that runs the first line of its stdin, as written by [Line].
func Reader() []string { return []string{"/bin/sh", "-c", `IFS= read -r _pn && eval "$_pn"`} }

// Line returns a script as one line for [Reader]. A newline may stand in it only
// within single quotes, as [abi.Quote] leaves it.
func Line(script string) abi.Data {
	if strings.Contains(script, "\n") {
		script = "_pn=$(echo; echo .); _pn=${_pn%.}; " + strings.ReplaceAll(script, "\n", `'"$_pn"'`)
	}
	return abi.Text(script + "\n")
}

// Become returns the statements that turn a shell into the command: they set its
// variables and exec it.
func Become(cmd *abi.Command) string {
	script := "unset OLDPWD; "
	for name, value := range cmd.Env {
		script += "export " + abi.Quote(name+"="+value) + "; "
	}
	return script + "exec " + abi.Quote(cmd.Args()...)
}
