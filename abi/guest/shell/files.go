package shell

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/script"
)

// Runner runs a command in a sandbox, as [Sandbox.Exec] does.
type Runner func(context.Context, abi.Command) (abi.ExecResult, error)

// excerpted is a [script.Runner].
func (run Runner) excerpted(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	res, err := run(ctx, cmd)
	if err == nil && res.ExitCode != 0 {
		res.Stderr = abi.Text(guest.Excerpt(ctx, res.Stderr))
	}
	return res, err
}

// Upload writes files as [abi.Upload] describes, in as few commands as it can.
func Upload(ctx context.Context, run Runner, files []abi.File) error {
	return script.Upload(ctx, run.excerpted, files)
}

// Download reads a file as [abi.Download] describes.
func Download(ctx context.Context, run Runner, d abi.Download) (abi.Data, error) {
	return script.Download(ctx, run.excerpted, d)
}

// Replace is [script.Replace].
func Replace(ctx context.Context, run Runner, name string, mode uint32, fill string) error {
	return script.Replace(ctx, run.excerpted, name, mode, fill)
}

// Merge is [script.Merge].
func Merge(ctx context.Context, run Runner, dir, fill string, stdin abi.Data) error {
	return script.Merge(ctx, run.excerpted, dir, fill, stdin)
}

// Reader returns a command that runs the first line of its stdin, as written by [Line].
func Reader() []string { return script.Reader() }

// Line returns a script as one line for [Reader]. A newline may stand in it only
// within single quotes, as [abi.Quote] leaves it.
func Line(text string) abi.Data { return script.Line(text) }

// Become returns the statements that turn a shell into the command: they set its
// variables and exec it.
func Become(cmd *abi.Command) string { return script.Become(cmd) }
