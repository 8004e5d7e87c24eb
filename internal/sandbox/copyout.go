package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/script"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
)

// Take says what to take out of a sandbox.
type Take struct {
	Path string
	// Exclude holds tar patterns.
	Exclude []string
	// MaxBytes bounds the whole. Zero is [DefaultMaxDownload].
	MaxBytes int64
	// AllLinks has CopyOut make even the links that lead out of a directory.
	AllLinks bool
	// Omitted, if set, is told of each entry that CopyOut leaves out, and why.
	Omitted func(name, why string)
}

// taken is a file, or a directory as an archive.
type taken struct {
	abi.Data
	mode     fs.FileMode
	modified time.Time
	isDir    bool
	sockets  []string // which no archive can hold
}

// takeScript prints the first $2 bytes of an archive of the directory $1, with
// the remaining options for tar. Of a file it gives the mode and the time.
//
// GNU tar's exit code 1 means no more than that a file changed as it was read,
// which a service's log may well do. Some builds of busybox have no --exclude:
// there find picks the files, and the archives of its batches are spliced.
const takeScript = `p=$1 n=$2; shift 2
[ -e "$p" ] || exit 71
[ -d "$p" ] || {
	echo file $(stat -Lc '%a %Y' "$p" || stat -Lf '%Lp %m' "$p" || { [ -x "$p" ] && echo 755 || echo 644; }); exit
} 2>/dev/null
cd "$p" || exit
if [ $# = 0 ] || tar -cf /dev/null --exclude=x /dev/null 2>/dev/null; then
	tar -cf - "$@" . || { [ $? = 1 ] && tar --version 2>&1 | grep -q GNU; } || echo failed >&2
else
	for x; do shift; x=${x#--exclude=}; set -- "$@" -path "$x" -prune -o -path "*/$x" -prune -o; done
	find . "$@" -exec sh -c '{ tar -cf - --no-recursion "$@" || echo failed >&2; } | head -c -1024' sh {} + ||
		echo failed >&2
	head -c 1024 /dev/zero
fi | head -c "$n"`

// look is take without a file's content.
func (b *Box) look(ctx context.Context, t Take) (taken, error) {
	name, limit := b.Abs(t.Path), cmp.Or(t.MaxBytes, DefaultMaxDownload)
	args := []string{name, strconv.FormatInt(limit+1, 10)}
	for _, pattern := range t.Exclude {
		args = append(args, "--exclude="+pattern)
	}
	res, err := b.Script(ctx, abi.Command{MaxOutput: max(2*(limit+1), 4096), Shell: takeScript}, args...)
	switch text, _ := res.Stdout.Inline(); {
	case res.ExitCode == script.ExitNotFound:
		return taken{}, abi.Errorf(abi.NotFound, "%s: no such file or directory", name)
	case err != nil:
		return taken{}, fmt.Errorf("read %s: %w", name, err)
	case strings.HasPrefix(text, "file "):
		return parseFile(text), nil
	case res.Stdout.Len() > limit:
		return taken{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", name, limit)
	case strings.Contains("\n"+blob.Excerpt(res.Stderr)+"\n", "\nfailed\n"):
		return taken{}, abi.Errorf(abi.Internal, "read %s: %s", name, blob.Excerpt(res.Stderr))
	}
	return taken{Data: res.Stdout, isDir: true, sockets: parseSockets(res.Stderr)}, nil
}

func parseFile(text string) taken {
	file := taken{mode: 0o644}
	var seconds int64
	if n, _ := fmt.Sscanf(text, "file %o %d", &file.mode, &seconds); n == 2 {
		file.modified = time.Unix(seconds, 0)
	}
	file.mode = file.mode.Perm() | 0o400 // the owner can always read what was downloaded
	return file
}

// parseSockets reads tar's warnings, which GNU and busybox word alike.
func parseSockets(stderr abi.Data) (names []string) {
	text, _ := blob.String(stderr.Slice(0, 1<<20)) // the copy is good without them
	for line := range strings.Lines(text) {
		if name, ok := strings.CutSuffix(line, ": socket ignored\n"); ok {
			names = append(names, path.Clean(strings.TrimPrefix(name, "tar: ")))
		}
	}
	return names
}

func (b *Box) take(ctx context.Context, t Take) (taken, error) {
	got, err := b.look(ctx, t)
	if err == nil && !got.isDir {
		got.Data, err = b.Download(ctx, t.Path, t.MaxBytes)
	}
	return got, err
}

// Export returns a directory as a tar archive for [Box.Import], with every link,
// mode and time as it is. It is never to be unpacked on the host.
func (b *Box) Export(ctx context.Context, t Take) (abi.Data, error) {
	got, err := b.look(ctx, t)
	if err == nil && !got.isDir {
		err = abi.Errorf(abi.Invalid, "%s is not a directory", b.Abs(t.Path))
	}
	return got.Data, err
}

// CopyOut copies a file to dest on the host, or a directory's content into it,
// with modes and times. Each file appears whole or not at all, and nothing is
// written outside dest. Filter, if not nil, is applied to each file.
func (b *Box) CopyOut(ctx context.Context, t Take, dest string, filter func(io.Reader) io.Reader) error {
	got, err := b.take(ctx, t)
	if err != nil {
		return err
	}
	if got.isDir {
		return b.saveDirectory(t, got, dest, filter)
	}
	var content io.Reader = blob.Open(got.Data)
	if filter != nil {
		content = filter(content)
	}
	return saveFile(dest, content, disk.Attributes{Mode: got.mode, Modified: got.modified})
}

func (b *Box) saveDirectory(t Take, got taken, dest string, filter func(io.Reader) io.Reader) error {
	u := archive.Unpacker{
		MaxBytes: cmp.Or(t.MaxBytes, DefaultMaxDownload), Filter: filter,
		Source: b.Abs(t.Path), AllLinks: t.AllLinks, Omitted: t.Omitted,
	}
	err := u.Unpack(got.Data, dest)
	if err == nil && t.Omitted != nil {
		for _, name := range got.sockets {
			t.Omitted(name, "it is a socket")
		}
	}
	return err
}

func saveFile(name string, content io.Reader, a disk.Attributes) error {
	if isStream(name) {
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = blob.Copy(f, content)
		return errors.Join(err, f.Close())
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(disk.Replace(dir, filepath.Base(name), content, a), dir.Close())
}

// isStream reports whether name is a device, a pipe or one of the system's own
// names for them, such as /dev/stdout, none of which may be replaced.
func isStream(name string) bool {
	info, err := os.Lstat(name)
	if err != nil {
		return false
	}
	dir := filepath.Dir(name)
	return dir == "/dev" || dir == "/dev/fd" || dir == "/proc/self/fd" ||
		info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe) != 0
}

// Salvage is [Box.Export] for a sandbox that has stopped. It is [abi.Gone] if the
// provider has nothing left of it, or no way to say.
func (b *Box) Salvage(ctx context.Context, dir string, maxBytes int64) (packed abi.Data, err error) {
	req := abi.Download{
		Handle: b.Handle, Path: b.Abs(dir), MaxBytes: min(cmp.Or(maxBytes, DefaultMaxDownload), maxOutput),
	}
	if err = b.provider.call(ctx, abi.CallSalvage, req, &packed); errors.Is(err, abi.Unsupported) {
		err = abi.Errorf(abi.Gone, "the sandbox %s has stopped", b.Handle)
	}
	return packed, err
}
