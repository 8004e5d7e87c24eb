package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Limits on a command's time, in seconds.
const (
	defaultTimeout = 600
	maxTimeout     = 3600
)

// maxInlineCommand is the longest command that travels as an argument. It is far
// below Linux's limit because an Environment may quote it more than once.
const maxInlineCommand = 16 << 10

var timeoutParam = param{
	name: "timeout", kind: integer, fallback: defaultTimeout,
	description: "Seconds after which it is stopped, at most 3600. 0 is no limit.",
}

var executeTool = tool{
	name: "execute",
	description: "Run a command with bash, or /bin/sh if there is no bash, and return its output and exit code. " +
		"Each call is a new shell that starts in the workspace, " +
		"with no terminal and no input: files persist, but not variables or the current directory. " +
		"Start a server with & and it keeps running after the call returns. " +
		"Of long output, the start and the end are shown.",
	params: []param{{name: "command", description: "The shell command."}, timeoutParam},
	run:    execute,
}

var pythonTool = tool{
	name: "execute_python",
	description: "Run Python code with python3 in the workspace and return what it prints. " +
		"Each call is a new process: files persist, but not variables.",
	params: []param{{name: "code", description: "The program."}, timeoutParam},
	run:    executePython,
}

func execute(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	line := args.text("command")
	if strings.ContainsRune(line, 0) {
		return reply{}, mistake("the command has a NUL character")
	}
	cmd := inShell(line, "")
	if len(line) > maxInlineCommand {
		cmd = inShell(`eval "$(cat)"`, line)
	}
	output, code, err := runProgram(ctx, box, cmd, args.number("timeout"))
	status := "succeeded"
	if code != 0 {
		status = "failed"
	}
	return reply{text: fmt.Sprintf("%s\n[Command %s with exit code %d]", output, status, code)}, err
}

func executePython(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	// Read from stdin, the code leaves no file behind and can import from the workspace.
	cmd := inShell("exec python3 -u -", args.text("code"))
	output, code, err := runProgram(ctx, box, cmd, args.number("timeout"))
	if code != 0 {
		output = fmt.Sprintf("Execution failed (exit %d):\n%s", code, output)
	}
	return reply{text: cmp.Or(output, "(no output)")}, err
}

// inShell returns the command that runs a line in bash, which models write and
// images set up through BASH_ENV, or else in sh. One pipe keeps the two streams
// in order. Without --norc, bash reads .bashrc if it seems to be run by sshd.
func inShell(line, stdin string) abi.Command {
	const choose = `exec 2>&1; for s in bash /bin/bash; do command -v $s >/dev/null && exec $s --norc -c "$1"; done; ` +
		`exec /bin/sh -c "$1"`
	return abi.Command{Argv: []string{"/bin/sh", "-c", choose, "sh", line}, Stdin: blob.FromString(stdin)}
}

// runProgram runs something of the agent's, and returns its output with any notes.
func runProgram(
	ctx context.Context, box *sandbox.Box, cmd abi.Command, timeout int,
) (output string, code int, err error) {
	if timeout < 0 || timeout > maxTimeout {
		return "", 0, mistakef("timeout must be from 0 to %d seconds, not %d", maxTimeout, timeout)
	}
	cmd.TimeoutMS, cmd.MaxOutput = int64(timeout)*1000, maxResult
	var notes string
	res, err := box.Exec(ctx, cmd)
	if (errors.Is(err, abi.NotFound) || errors.Is(err, abi.Permission)) && !abi.AsError(err).Started {
		// An agent that removed its workspace needs a command to make it again.
		cmd.Cwd, notes = "/", fmt.Sprintf("\n[The workspace %s cannot be entered, so this ran in /]", box.Workspace)
		res, err = box.Exec(ctx, cmd)
	}
	if err = unlessCanceled(ctx, res, err); err != nil {
		return "", 0, err
	}
	if res.TimedOut {
		notes += fmt.Sprintf("\n[Timed out after %d s and was stopped]", timeout)
	}
	stdout, err1 := stream(res.Stdout, res.StdoutOmitted)
	stderr, err2 := stream(res.Stderr, res.StderrOmitted)
	return stdout + stderr + notes, res.ExitCode, errors.Join(err1, err2)
}

// stream returns a capped stream with a note where its middle was.
func stream(kept abi.Data, omitted int64) (string, error) {
	size := kept.Len() + omitted
	kept, _ = (&abi.Command{MaxOutput: maxResult}).Cut(kept) // in case the Environment ignored the cap
	s, err := blob.String(kept)
	if err != nil || size == int64(len(s)) {
		return s, err
	}
	half := len(s) - len(s)/2
	return fmt.Sprintf("%s\n[Output was truncated: %d of %d bytes are left out here]\n%s",
		s[:half], size-int64(len(s)), size, s[half:]), nil
}

func unlessCanceled(ctx context.Context, res abi.ExecResult, err error) error {
	if err == nil && res.Canceled {
		return cmp.Or(ctx.Err(), context.Canceled)
	}
	return err
}
