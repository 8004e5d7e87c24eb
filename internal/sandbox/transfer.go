package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/archive"
	"github.com/paddock-run/paddock/internal/blob"
	"github.com/paddock-run/paddock/internal/capability"
)

// Source is a file or directory on the host.
type Source struct {
	FS   fs.FS
	Name string // in FS
	// Path is its absolute path, by which shared storage knows it. It may be empty.
	Path string
}

// HostPath returns the Source at a path that the user gave.
func HostPath(name string) (Source, error) {
	name, err := filepath.Abs(name)
	return Source{FS: os.DirFS("/"), Name: cmp.Or(name[min(1, len(name)):], "."), Path: name}, err
}

// CopyIn copies a file to dest, or a directory's content into it. Links in a
// directory are copied as links.
func (b *Box) CopyIn(ctx context.Context, source Source, dest string) error {
	info, err := fs.Stat(source.FS, source.Name)
	if err != nil {
		return err
	}
	if source.Path != "" && b.provider.Has(abi.FeatureSharedStorage) {
		var shared abi.Copied
		err := b.provider.call(ctx, abi.CallCopyShared, abi.CopyShared{Handle: b.Handle, Source: source.Path, Path: b.Abs(dest)}, &shared)
		if err != nil || shared.Copied {
			return err
		}
	}
	if info.IsDir() {
		packed, err := archive.Pack(source.FS, source.Name)
		if err != nil {
			return err
		}
		return b.unpack(ctx, packed, dest)
	}
	if !info.Mode().IsRegular() {
		return abi.Errorf(abi.Invalid, "%s is neither a regular file nor a directory", cmp.Or(source.Path, source.Name))
	}
	f, err := source.FS.Open(source.Name)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	var content abi.Data
	if r, ok := f.(io.ReaderAt); ok {
		content = blob.FromReaderAt(r, info.Size())
	} else if content, err = blob.Read(f, archive.MaxBytes); err != nil {
		return err
	}
	return b.Upload(ctx, abi.File{Path: dest, Data: content, Mode: uint32(info.Mode().Perm())})
}

func (b *Box) unpack(ctx context.Context, packed abi.Data, dest string) error {
	// The files become the unpacking user's (-o), and keep their modes (-p).
	if _, err := b.Script(ctx, abi.Command{Shell: `mkdir -p "$1" && cd "$1" && exec tar -xopf -`, Stdin: packed}, b.Abs(dest)); err != nil {
		return fmt.Errorf("copy a directory to %s: %w", b.Abs(dest), err)
	}
	return nil
}

// Take says what to take out of a sandbox.
type Take struct {
	Path string
	// Exclude holds tar patterns.
	Exclude []string
	// MaxBytes bounds the whole. Zero is [DefaultMaxDownload].
	MaxBytes int64
}

// taken is a file, or a directory as an archive.
type taken struct {
	abi.Data
	mode  fs.FileMode
	isDir bool
}

const exitMissing = 71

// takeScript prints the first $2 bytes of an archive of the directory $1, with
// the remaining options for tar. Of a file it says only whether it is executable.
//
// GNU tar's exit code 1 means no more than that a file changed as it was read,
// which a service's log may well do. Some builds of busybox have no --exclude:
// there find picks the files, and the archives of its batches are spliced.
const takeScript = `p=$1 n=$2; shift 2
[ -e "$p" ] || exit 71
[ -d "$p" ] || { [ -x "$p" ] && echo x || echo f; exit; }
cd "$p" || exit
if [ $# = 0 ] || tar -cf /dev/null --exclude=x /dev/null 2>/dev/null; then
	tar -cf - "$@" . || { [ $? = 1 ] && tar --version 2>&1 | grep -q GNU; } || echo failed >&2
else
	for x; do shift; x=${x#--exclude=}; set -- "$@" -path "$x" -prune -o -path "*/$x" -prune -o; done
	find . "$@" -exec sh -c '{ tar -cf - --no-recursion "$@" || echo failed >&2; } | head -c -1024' sh {} + || echo failed >&2
	head -c 1024 /dev/zero
fi | head -c "$n"`

func (b *Box) take(ctx context.Context, t Take) (taken, error) {
	name, limit := b.Abs(t.Path), cmp.Or(t.MaxBytes, DefaultMaxDownload)
	args := []string{name, strconv.FormatInt(limit+1, 10)}
	for _, pattern := range t.Exclude {
		args = append(args, "--exclude="+pattern)
	}
	res, err := b.Script(ctx, abi.Command{MaxOutput: max(2*(limit+1), 4096), Shell: takeScript}, args...)
	switch kind, _ := res.Stdout.Inline(); {
	case res.ExitCode == exitMissing:
		return taken{}, abi.Errorf(abi.NotFound, "%s: no such file or directory", name)
	case err != nil:
		return taken{}, fmt.Errorf("read %s: %w", name, err)
	case kind == "f\n" || kind == "x\n":
		content, err := b.Download(ctx, name, limit)
		return taken{Data: content, mode: map[string]fs.FileMode{"f\n": 0o644, "x\n": 0o755}[kind]}, err
	case res.Stdout.Len() > limit:
		return taken{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", name, limit)
	case strings.Contains("\n"+blob.Excerpt(res.Stderr)+"\n", "\nfailed\n"):
		return taken{}, abi.Errorf(abi.Internal, "read %s: %s", name, blob.Excerpt(res.Stderr))
	}
	return taken{Data: res.Stdout, isDir: true}, nil
}

// CopyOut copies a file to dest on the host, or a directory's content into it.
// It writes nothing outside dest. Filter, if not nil, is applied to each file.
func (b *Box) CopyOut(ctx context.Context, t Take, dest string, filter func(io.Reader) io.Reader) error {
	if filter == nil {
		if f, err := os.OpenFile(dest, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o755); err == nil {
			if err := b.land(ctx, t, f); !errors.Is(err, abi.IsDirectory) {
				return err
			}
		}
	}
	got, err := b.take(ctx, t)
	if err != nil {
		return err
	}
	if got.isDir {
		return archive.Unpacker{MaxBytes: cmp.Or(t.MaxBytes, DefaultMaxDownload), Filter: filter}.Unpack(got.Data, dest)
	}
	var content io.Reader = blob.Open(got.Data)
	if filter != nil {
		content = filter(content)
	}
	return writeFile(dest, content, got.mode)
}

// land downloads a file straight into f, which is new and executable, and closes
// that. If it fails, it removes f.
func (b *Box) land(ctx context.Context, t Take, f *os.File) (err error) {
	// A download says nothing of the mode, so that is asked meanwhile.
	var probe abi.ExecResult
	var probing errgroup.Group
	probing.Go(func() (err error) {
		probe, err = b.Script(ctx, abi.Command{Shell: `[ ! -x "$1" ] || echo x`}, b.Abs(t.Path))
		return err
	})
	content, err := b.Download(capability.WithLanding(ctx, f), t.Path, t.MaxBytes)
	info, statErr := f.Stat()
	if err = cmp.Or(err, probing.Wait(), statErr); err != nil {
		_, _ = f.Close(), os.Remove(f.Name()) // the first error is the one that matters
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	mode := info.Mode()
	if probe.Stdout.Len() == 0 {
		mode &^= 0o111
	}
	if content.Held == any(f) && content.Size == info.Size() {
		_ = f.Chmod(mode) // some file systems have no modes
		return nil
	}
	// It came another way, or is only in part what f holds.
	if err := os.Remove(f.Name()); err != nil {
		return err
	}
	return writeFile(f.Name(), blob.Open(content), mode)
}

func writeFile(name string, content io.Reader, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = blob.Copy(f, content)
	return errors.Join(err, f.Close())
}
