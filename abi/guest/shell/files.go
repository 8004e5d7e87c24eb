package shell

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Runner runs a command in a sandbox, as [Sandbox.Exec] does.
type Runner func(context.Context, abi.Command) (abi.ExecResult, error)

// Upload writes files as [abi.Upload] describes, for a [guest.FileMover].
func Upload(ctx context.Context, run Runner, files []abi.File) error {
	for _, f := range files {
		line := fmt.Sprintf(`[ ! -d %s ] || exit 72; mkdir -p %s && cat >%[1]s && chmod %[3]o %[1]s`,
			abi.Quote(f.Path), abi.Quote(path.Dir(f.Path)), cmp.Or(f.Mode, 0o644))
		if _, err := run.onFile(ctx, f.Path, abi.Command{Shell: line, Stdin: f.Data}); err != nil {
			return err
		}
	}
	return nil
}

// Download reads a file as [abi.Download] describes, for a [guest.FileMover].
func Download(ctx context.Context, run Runner, d abi.Download) (abi.Data, error) {
	line := fmt.Sprintf(`[ ! -d %s ] || exit 72; [ -f %[1]s ] || exit 71; head -c %d %[1]s`,
		abi.Quote(d.Path), d.MaxBytes+1)
	content, err := run.onFile(ctx, d.Path, abi.Command{Shell: line, MaxOutput: d.MaxBytes + 1})
	if content.Len() > d.MaxBytes {
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", d.Path, d.MaxBytes)
	}
	return content, err
}

func (run Runner) onFile(ctx context.Context, name string, cmd abi.Command) (abi.Data, error) {
	cmd.Cwd = "/"
	res, err := run(ctx, cmd)
	if err == nil && (res.ExitCode != 0 || res.Canceled) {
		code := cmp.Or(map[int]abi.Code{71: abi.NotFound, 72: abi.IsDirectory}[res.ExitCode], abi.Internal)
		err = abi.Errorf(code, "%s: %s", name, cmp.Or(guest.Excerpt(ctx, res.Stderr), string(code)))
	}
	return res.Stdout, err
}
