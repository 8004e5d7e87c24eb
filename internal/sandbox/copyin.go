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

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Upload writes files, as the sandbox's default user. However it ends, each file
// is the old one or the new one, whole.
func (b *Box) Upload(ctx context.Context, files ...abi.File) error {
	const maxBatch = 1000
	for _, f := range files {
		if f.Directory || strings.ContainsRune(f.Path, 0) {
			return abi.Errorf(abi.Invalid, "%q cannot be uploaded", b.Abs(f.Path))
		}
	}
	for batch := range slices.Chunk(files, maxBatch) {
		writes, contents := make([]paddockd.Write, len(batch)), make([]abi.Data, len(batch))
		for i, f := range batch {
			writes[i] = paddockd.Write{Place: b.Place(f.Path), Size: f.Data.Len(), Mode: cmp.Or(f.Mode, 0o644)}
			contents[i] = f.Data
		}
		if err := b.As("").Call(ctx,
			line.Call{Op: paddockd.OpWrite, Body: writes, In: abi.Join(contents...)}); err != nil {
			return err
		}
	}
	return nil
}

// Write writes one file, as the Box's user. It fills in the Size.
func (b *Box) Write(ctx context.Context, w paddockd.Write, content abi.Data) error {
	w.Size = content.Len()
	once := w.How == paddockd.Fresh || w.Version != "" // a second try would be refused for the first one's work
	return b.Call(ctx, line.Call{Op: paddockd.OpWrite, Body: []paddockd.Write{w}, In: content, Once: once})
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
	if copied, err := b.copyShared(ctx, source, dest); copied || err != nil {
		return err
	}
	if info.IsDir() {
		packed, err := archive.Pack(source.FS, source.Name)
		if err != nil {
			return err
		}
		return b.unpack(ctx, packed, dest, false)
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
	w := paddockd.Write{Place: b.Place(dest), Mode: uint32(info.Mode().Perm()), Modified: max(info.ModTime().Unix(), 0)}
	return b.As("").Write(ctx, w, content)
}

func (b *Box) copyShared(ctx context.Context, source Source, dest string) (copied bool, err error) {
	if source.Path == "" || !b.provider.Has(abi.FeatureSharedStorage) {
		return false, nil
	}
	var shared abi.Copied
	err = b.provider.call(ctx, abi.CallCopyShared,
		abi.CopyShared{Handle: b.Handle, Source: source.Path, Path: b.Abs(dest)}, &shared)
	if err != nil || shared.Copied || shared.From == "" {
		return shared.Copied, err
	}
	req := paddockd.Move{From: paddockd.Remove{Place: b.Place(shared.From)}, To: b.Place(dest)}
	if err := b.Call(ctx, line.Call{Op: paddockd.OpCopy, Body: req}); err != nil {
		return false, fmt.Errorf("copy from shared_storage, where the sandbox must see %s as %s: %w",
			source.Path, shared.From, err)
	}
	return true, nil
}

// unpack makes the files the unpacking user's, unless it is to keep their owners.
func (b *Box) unpack(ctx context.Context, packed abi.Data, dest string, owners bool) error {
	if packed.Len() == 0 {
		return fmt.Errorf("copy a directory to %s: the archive is empty", b.Abs(dest))
	}
	req := paddockd.Unpack{Place: b.Place(dest), Owners: owners}
	if err := b.Call(ctx, line.Call{Op: paddockd.OpUnpack, Body: req, In: packed}); err != nil {
		return fmt.Errorf("copy a directory: %w", err)
	}
	return nil
}

// Import puts what [Box.Export] returned into dir, which it makes. Owners are
// kept too, where the sandbox allows it. What else dir holds stays.
func (b *Box) Import(ctx context.Context, packed abi.Data, dir string) error {
	return b.unpack(ctx, packed, dir, true)
}
