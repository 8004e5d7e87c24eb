package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

// Limits on a command's time, in seconds.
const (
	defaultTimeout = 600
	maxTimeout     = 3600
)

// maxInlineCommand is the longest command that travels as an argument.
const maxInlineCommand = 100 << 10

var timeoutParam = param{
	name: "timeout", kind: integer, fallback: defaultTimeout,
	description: "Seconds after which it is stopped, at most 3600. 0 is no limit.",
}

var executeTool = tool{
	name: "execute",
	description: executeStart + "Each call is a new shell that starts in the workspace, " +
		"with no terminal and no input: files persist, but not variables or the current directory. " + executeEnd,
	ifKept: executeStart + "The current directory and variables persist from one call to the next. " +
		"It has no terminal and no input: for those, use start_program. " + executeEnd,
	params: []param{commandParam, timeoutParam},
	run:    execute,
}

const (
	executeStart = "Run a command with bash, or /bin/sh if there is no bash, and return its output and exit code. "
	executeEnd   = "Start a server with & and it keeps running after the call returns. " +
		"Of long output, the start and the end are shown."
)

var commandParam = param{name: "command", description: "The shell command."}

var pythonTool = tool{
	name: "execute_python",
	description: "Run Python code with python3 in the workspace and return what it prints. " +
		"Each call is a new process: files persist, but not variables.",
	ifKept: "Run Python code with python3 in the shell's current directory and return what it prints. " +
		"Each call is a new process: files persist, but not Python's variables.",
	params: []param{{name: "code", description: "The program."}, timeoutParam},
	run:    executePython,
}

var errNUL = mistake("the command has a NUL character")

func execute(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	text, stdin := args.text("command"), ""
	if strings.ContainsRune(text, 0) {
		return reply{}, errNUL
	}
	if len(text) > maxInlineCommand {
		text, stdin = `eval "$(cat)"`, text
	}
	output, code, err := runLine(ctx, box, text, stdin, args.number("timeout"))
	status := "succeeded"
	if code != 0 {
		status = "failed"
	}
	return reply{text: fmt.Sprintf("%s\n[Command %s with exit code %d]", output, status, code)}, err
}

func executePython(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	// Read from stdin, the code leaves no file behind and can import from the workspace.
	output, code, err := runLine(ctx, box, "exec python3 -u -", args.text("code"), args.number("timeout"))
	if code != 0 {
		output = fmt.Sprintf("Execution failed (exit %d):\n%s", code, output)
	}
	return reply{text: cmp.Or(output, "(no output)")}, err
}

type watcherKey struct{}

// Watched returns a context under which w is also given the output of commands, as it comes.
func Watched(ctx context.Context, w io.Writer) context.Context {
	return context.WithValue(ctx, watcherKey{}, w)
}

// runLine runs something of the agent's, and returns its output with any notes.
func runLine(
	ctx context.Context, box *sandbox.Box, text, stdin string, timeout int,
) (output string, code int, err error) {
	if timeout < 0 || timeout > maxTimeout {
		return "", 0, mistakef("timeout must be from 0 to %d seconds, not %d", maxTimeout, timeout)
	}
	kept := blob.NewCapped(maxResult)
	cmd, o := box.InShell(text)
	cmd.Stdin, cmd.TimeoutMS = blob.FromString(stdin), int64(timeout)*1000
	o.Merge, o.Stdout = true, kept
	if w, ok := ctx.Value(watcherKey{}).(io.Writer); ok {
		o.Stdout = io.MultiWriter(kept, w)
	}
	res, notes, err := runAnywhere(ctx, box, cmd, o)
	switch {
	case err != nil:
		return "", 0, err
	case res.Canceled:
		return "", 0, ctx.Err()
	case res.TimedOut:
		notes += fmt.Sprintf("\n[Timed out after %d s and was stopped]", timeout)
	}
	output, err = withGap(kept)
	return output + notes, res.ExitCode, err
}

// runAnywhere is for an agent that has removed its workspace, and needs a command to make it again.
func runAnywhere(
	ctx context.Context, box *sandbox.Box, cmd abi.Command, o line.Options,
) (res abi.ExecResult, note string, err error) {
	res, err = box.Run(ctx, cmd, o)
	if (errors.Is(err, abi.NotFound) || errors.Is(err, abi.Permission)) && !abi.AsError(err).Started {
		cmd.Cwd, note = "/", fmt.Sprintf("\n[The workspace %s cannot be entered, so this ran in /]", box.Workspace)
		res, err = box.Run(ctx, cmd, o)
	}
	return res, note, err
}

// withGap returns a capped stream with a note where its middle was.
func withGap(stream *blob.Capped) (string, error) {
	kept, omitted := stream.Data()
	s, err := blob.String(kept)
	if err != nil || omitted == 0 {
		return s, err
	}
	half := len(s) - len(s)/2
	return fmt.Sprintf("%s\n[Output was truncated: %d of %d bytes are left out here]\n%s",
		s[:half], omitted, int64(len(s))+omitted, s[half:]), nil
}
