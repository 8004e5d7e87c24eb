package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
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

// Taken is a file, or a directory as an archive.
type Taken struct {
	abi.Data
	paddockd.Taken
}

func (t *Taken) isDir() bool { return t.Kind == abi.TypeDirectory }

// mode lets the owner read whatever was downloaded.
func (t *Taken) mode() fs.FileMode { return fs.FileMode(t.Mode).Perm() | 0o400 }

// Read reads as the Box's user. A MaxBytes of zero is [DefaultMaxDownload].
func (b *Box) Read(ctx context.Context, req paddockd.Read) (got Taken, err error) {
	req.MaxBytes = min(cmp.Or(req.MaxBytes, DefaultMaxDownload), maxOutput)
	err = b.Call(ctx, line.Call{
		Op: paddockd.OpRead, Body: req, Out: &got.Data, MaxOut: req.MaxBytes, Result: &got.Taken,
	})
	if err != nil {
		return Taken{}, err
	}
	return got, nil
}

// Download reads a file of at most maxBytes, as the sandbox's default user.
func (b *Box) Download(ctx context.Context, name string, maxBytes int64) (abi.Data, error) {
	got, err := b.As("").Read(ctx, paddockd.Read{Place: b.Place(name), MaxBytes: maxBytes})
	return got.Data, err
}

func (b *Box) request(t Take) paddockd.Read {
	return paddockd.Read{Place: b.Place(t.Path), MaxBytes: t.MaxBytes, Tree: true, Exclude: t.Exclude}
}

// Export returns a directory as a tar archive for [Box.Import], with every link,
// mode and time as it is. It is never to be unpacked on the host.
func (b *Box) Export(ctx context.Context, t Take) (abi.Data, error) {
	got, err := b.Read(ctx, b.request(t))
	if err == nil && !got.isDir() {
		err = abi.Errorf(abi.Invalid, "%s is not a directory", b.Abs(t.Path))
	}
	return got.Data, err
}

// CopyOut copies a file to dest on the host, or a directory's content into it,
// with modes and times. Each file appears whole or not at all, and nothing is
// written outside dest. Filter, if not nil, is applied to each file.
func (b *Box) CopyOut(ctx context.Context, t Take, dest string, filter func(io.Reader) io.Reader) error {
	got, err := b.Read(ctx, b.request(t))
	if err != nil {
		return err
	}
	if got.isDir() {
		return b.saveDirectory(t, got, dest, filter)
	}
	var content io.Reader = blob.Open(got.Data)
	if filter != nil {
		content = filter(content)
	}
	return saveFile(dest, content, disk.Attributes{Mode: got.mode(), Modified: time.Unix(got.Modified, 0)})
}

func (b *Box) saveDirectory(t Take, got Taken, dest string, filter func(io.Reader) io.Reader) error {
	u := archive.Unpacker{
		MaxBytes: cmp.Or(t.MaxBytes, DefaultMaxDownload), Filter: filter,
		Source: b.Abs(t.Path), AllLinks: t.AllLinks, Omitted: t.Omitted,
	}
	err := u.Unpack(got.Data, dest)
	if err == nil && t.Omitted != nil {
		for _, name := range got.Sockets {
			t.Omitted(string(name), "it is a socket")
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
