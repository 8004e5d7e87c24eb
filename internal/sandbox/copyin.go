package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/script"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// Upload writes files, as the sandbox's default user. However it ends, each file
// is the old one or the new one, whole.
func (b *Box) Upload(ctx context.Context, files ...abi.File) error {
	files = slices.Clone(files)
	for i := range files {
		if files[i].Path = b.Abs(files[i].Path); files[i].Directory || strings.ContainsRune(files[i].Path, 0) {
			return abi.Errorf(abi.Invalid, "%q cannot be uploaded", files[i].Path)
		}
	}
	if len(files) == 0 {
		return nil
	}
	if b.provider.Has(abi.FeatureWholeUploads) {
		return b.provider.call(ctx, abi.CallUpload, abi.Upload{Handle: b.Handle, Files: files}, nil)
	}
	// The Environment's own upload may write in place.
	return script.Upload(ctx, b.provider.Attach(b.Sandbox).runWrite, files)
}

// runWrite runs a script of package script's. These are safe to repeat, even once started.
func (b *Box) runWrite(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	for tries := 1; ; tries++ {
		res, err := b.Exec(ctx, cmd)
		if err == nil {
			res.Stderr = abi.Text(blob.Excerpt(res.Stderr))
			return res, nil
		}
		failure := abi.AsError(err)
		if !failure.Retry || !failure.Started || tries == maxTries || !Backoff.Sleep(ctx, tries) {
			return res, err
		}
	}
}

// SetModified sets a file's time, which an upload does not carry.
func (b *Box) SetModified(ctx context.Context, name string, modified time.Time) error {
	cmd := abi.Command{Shell: `TZ=UTC0 touch -c -t "$1" "$2"`}
	if _, err := b.As("").Script(ctx, cmd, modified.UTC().Format("200601021504.05"), b.Abs(name)); err != nil {
		return fmt.Errorf("set the time of %s: %w", b.Abs(name), err)
	}
	return nil
}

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
// directory are copied as links. A copy that breaks off changes nothing.
func (b *Box) CopyIn(ctx context.Context, source Source, dest string) error {
	info, err := fs.Stat(source.FS, source.Name)
	if err != nil {
		return err
	}
	if source.Path != "" && b.provider.Has(abi.FeatureSharedStorage) && b.provider.Has(abi.FeatureWholeUploads) {
		var shared abi.Copied
		err := b.provider.call(ctx, abi.CallCopyShared,
			abi.CopyShared{Handle: b.Handle, Source: source.Path, Path: b.Abs(dest)}, &shared)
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

// unpack makes the files the unpacking user's (-o), and keeps their modes (-p).
func (b *Box) unpack(ctx context.Context, packed abi.Data, dest string) error {
	return b.untar(ctx, "-xopf", packed, dest)
}

func (b *Box) untar(ctx context.Context, options string, packed abi.Data, dest string) error {
	// Tar takes an archive that is cut between two entries for a whole one.
	sealed, seal, err := archive.Seal(packed)
	if err == nil {
		// Busybox applies the umask in spite of -p, unless it runs as root.
		fill := fmt.Sprintf(`umask 0; tar %s - || exit; [ -w . ] || chmod u+rwx .; . ./%s; rm %[2]s`, options, seal)
		err = script.Merge(ctx, b.runWrite, b.Abs(dest), fill, sealed)
	}
	if err != nil {
		return fmt.Errorf("copy a directory to %s: %w", b.Abs(dest), err)
	}
	return nil
}

// Import puts what [Box.Export] returned into dir, which it makes. Owners are
// kept too, where the sandbox allows it. What else dir holds stays.
func (b *Box) Import(ctx context.Context, packed abi.Data, dir string) error {
	err := b.untar(ctx, "-xpf", packed, dir)
	if err != nil && abi.AsError(err).Code == abi.Internal {
		return b.unpack(ctx, packed, dir)
	}
	return err
}
