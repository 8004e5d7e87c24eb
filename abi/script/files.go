package script

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// Runner runs a command in a sandbox. If that fails, its stderr must be short, and inline.
type Runner func(context.Context, abi.Command) (abi.ExecResult, error)

var failures = map[int]abi.Code{
	ExitNotFound: abi.NotFound, ExitIsDirectory: abi.IsDirectory, ExitPermission: abi.Permission,
	ExitTooLarge: abi.TooLarge, ExitNotRegular: abi.Invalid,
}

const refuse = `no() { printf '%s: %s\n' "$2" "$3" >&2; exit $1; }; `

// Upload writes files with commands, as [abi.Upload] describes. Each is written
// as by [Replace], so an Environment that uses it has [abi.FeatureWholeUploads].
func Upload(ctx context.Context, run Runner, files []abi.File) error {
	// A script is an argument, and so must stay short.
	const maxScript = 64 << 10
	const fill = `fill() { part $4 $5 >"$new" && [ $(wc -c <"$new") -eq $5 ] || no 1 "$1" 'it was not written in ` +
		`full'; }; `
	for len(files) > 0 {
		var script strings.Builder
		var content []abi.Data
		var offset int64
		for ; len(files) > 0 && script.Len() < maxScript; files = files[1:] {
			f := files[0]
			fmt.Fprintf(&script, "%s %d %d; ", put(f.Path, cmp.Or(f.Mode, 0o644)), offset+1, f.Data.Len())
			content, offset = append(content, f.Data), offset+f.Data.Len()
		}
		// Tools read ahead on a pipe, so several files are cut from a copy of it.
		source := `t=$(mktemp) && cat >"$t" || exit; part() { tail -c +$1 "$t" | head -c $2; }; `
		if len(content) == 1 {
			source = `part() { cat; }; `
		}
		cmd := abi.Command{Stdin: abi.Join(content...), Shell: putScript() + source + fill + script.String()}
		if _, err := checked(ctx, run, cmd); err != nil {
			return err
		}
	}
	return nil
}

// Download reads a file with a command, as [abi.Download] describes.
func Download(ctx context.Context, run Runner, d abi.Download) (abi.Data, error) {
	content, err := checked(ctx, run, abi.Command{MaxOutput: max(2*(d.MaxBytes+1), 4096), Shell: refuse + fmt.Sprintf(
		`f=%s; [ -e "$f" ] || no 71 "$f" 'no such file'; [ ! -d "$f" ] || no 72 "$f" 'is a directory'; `+
			`[ -f "$f" ] || no 75 "$f" 'is not a regular file'; [ -r "$f" ] || no 73 "$f" 'permission denied'; `+
			`[ -z "$(find -H "$f" -size +%dc)" ] || no 74 "$f" 'larger than the limit of %[2]d bytes'; `+
			`exec head -c %d "$f"`,
		abi.Quote(d.Path), d.MaxBytes, d.MaxBytes+1)})
	if content.Len() > d.MaxBytes {
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", d.Path, d.MaxBytes)
	}
	return content, err
}

func checked(ctx context.Context, run Runner, cmd abi.Command) (abi.Data, error) {
	cmd.Cwd = "/"
	res, err := run(ctx, cmd)
	switch {
	case err != nil:
		return abi.Data{}, err
	case res.Canceled:
		return abi.Data{}, abi.AsError(context.Canceled)
	case res.ExitCode != 0:
		reason, _ := res.Stderr.Inline()
		return abi.Data{}, abi.Errorf(cmp.Or(failures[res.ExitCode], abi.Internal), "%s", reason)
	}
	return res.Stdout, nil
}
