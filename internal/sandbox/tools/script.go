package tools

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/script"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Limits on the time of a file tool's command.
const (
	searchTime = 60 * time.Second
	fileTime   = 10 * time.Minute
)

// The exit codes by which scripts name a failure.
var failures = map[int]string{
	script.ExitNotFound: "file_not_found", script.ExitNotRegular: "not_a_file",
	script.ExitPermission: "permission_denied", script.ExitNoDirectory: "path_not_found",
	script.ExitNotDirectory: "not_a_directory",
}

// Checks on $1 for a script to start with. They keep it from waiting on a pipe or a device.
const (
	needFile      = `[ -e "$1" ] || exit 71; [ -f "$1" ] || exit 75; [ -r "$1" ] || exit 73; `
	needDirectory = `[ -e "$1" ] || exit 84; [ -d "$1" ] || exit 76; [ -r "$1" ] && cd "$1" || exit 73; `
)

// fileCommand is a command of a file tool's.
type fileCommand struct {
	// noun says what path is, for an error.
	noun, path string
	// shell gets path as $1, and then args.
	shell string
	args  []string
	stdin abi.Data
	// maxBytes of its output are wanted. The script ends itself soon after that many.
	maxBytes int
	// search makes running out of time a partial result, and that time short.
	search bool
}

// printed is what a script printed.
type printed struct {
	out string
	// aside is the end of stderr, where a script may put a fact about out.
	aside string
	// partial says that there was more to print.
	partial bool
}

func (s fileCommand) run(ctx context.Context, box *sandbox.Box) (printed, error) {
	limit := fileTime
	if s.search {
		limit = searchTime
	}
	res, err := box.Exec(ctx, abi.Command{
		Argv: append([]string{"/bin/sh", "-c", "export LC_ALL=C; " + s.shell, "sh", s.path}, s.args...),
		Cwd:  "/", Stdin: s.stdin, TimeoutMS: limit.Milliseconds(),
		// Half of the cap is kept from the start.
		MaxOutput: int64(2*s.maxBytes + 4096),
	})
	if err = unlessCanceled(ctx, res, err); err != nil {
		return printed{}, err
	}
	p := printed{aside: blob.Excerpt(res.Stderr), partial: res.TimedOut || res.Stdout.Len() > int64(s.maxBytes)}
	switch reason, named := failures[res.ExitCode]; {
	case res.ExitCode == 0, res.TimedOut && s.search:
		p.out, err = blob.String(res.Stdout.Slice(0, int64(s.maxBytes)))
		return p, err
	case res.TimedOut:
		return p, s.fail(fmt.Sprintf("timed out after %v", limit))
	case named:
		return p, s.fail(reason)
	}
	return p, s.fail(fmt.Sprintf("exit code %d: %s", res.ExitCode, p.aside))
}

func (s fileCommand) fail(reason string) error {
	return mistakef("%s '%s': %s", s.noun, s.path, reason)
}

// bounded ends a pipeline just past n bytes.
func bounded(n int) string { return fmt.Sprintf(" | head -c %d", n+1) }
