package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/script"
	"github.com/paddock-run/paddock/internal/base/archive"
)

// CopyTo copies a file or directory to the same path in another sandbox.
func (b *Box) CopyTo(ctx context.Context, t Take, other *Box) error {
	got, err := b.take(ctx, t)
	switch {
	case err != nil:
		return err
	case got.isDir:
		return other.unpack(ctx, got.Data, t.Path)
	}
	return other.Upload(ctx, abi.File{Path: t.Path, Data: got.Data, Mode: uint32(got.mode)})
}

// fileScript prints the first $2 bytes of an archive of the regular file $1, and
// nothing for a directory.
const fileScript = `[ ! -d "$1" ] || exit 0
[ -f "$1" ] && [ ! -L "$1" ] || exit 71
[ -r "$1" ] || { echo 'permission denied' >&2; exit 1; }
cd "${1%/*}/" && tar -cf - "./${1##*/}" | head -c "$2"`

// CopyConfined is CopyTo for what the other sandbox must not trust: it copies
// only what [archive.Confine] keeps, and takes a link to a file for no file.
func (b *Box) CopyConfined(ctx context.Context, t Take, other *Box) error {
	name, limit := b.Abs(t.Path), cmp.Or(t.MaxBytes, DefaultMaxDownload)
	cmd := abi.Command{Shell: fileScript, MaxOutput: max(2*(limit+1), 4096)}
	res, err := b.Script(ctx, cmd, name, strconv.FormatInt(limit+1, 10))
	packed, dest := res.Stdout, path.Dir(other.Abs(t.Path))
	switch {
	case res.ExitCode == script.ExitNotFound:
		return abi.Errorf(abi.NotFound, "%s: no regular file or directory", name)
	case err != nil:
		return fmt.Errorf("read %s: %w", name, err)
	case packed.Len() > limit:
		return abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", name, limit)
	case packed.Len() == 0:
		got, err := b.take(ctx, t)
		if err != nil {
			return err
		}
		packed, dest = got.Data, t.Path
	}
	confined, err := archive.Confine(packed, limit)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return other.unpack(ctx, confined, dest)
}
