// Package archive moves directories between the host and a sandbox as tar.
package archive

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// Limits on one directory, in either direction.
const (
	MaxEntries = 100_000
	MaxBytes   = 4 << 30
)

// tooMany is a PathError, so that a caller can give the path that the user knows.
func tooMany(name string) error {
	err := abi.Errorf(abi.TooLarge, "the directory is past the limits of %d entries and %d GiB",
		MaxEntries, MaxBytes>>30)
	return &fs.PathError{Op: "read", Path: name, Err: err}
}

// ReadDir is like fs.ReadDir, but gives up on a directory that is past MaxEntries
// before it has read it all.
func ReadDir(fsys fs.FS, name string) ([]fs.DirEntry, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	dir, ok := f.(fs.ReadDirFile)
	if !ok {
		return nil, abi.Errorf(abi.Invalid, "%s is not a directory", name)
	}
	entries, err := dir.ReadDir(MaxEntries + 1)
	if len(entries) > MaxEntries {
		return nil, tooMany(name)
	}
	if err != nil && err != io.EOF {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Walk calls f for each directory, regular file and link under dir, in order of
// name, with a header whose name is relative to dir. It follows no link in dir.
// The content is nil except for a regular file.
func Walk(fsys fs.FS, dir string, f func(header *tar.Header, content io.Reader) error) error {
	w := walker{fsys: fsys, top: dir, visit: f}
	return w.walk(dir, "")
}

type walker struct {
	fsys           fs.FS
	top            string
	visit          func(*tar.Header, io.Reader) error
	entries, bytes int64
}

func (w *walker) walk(dir, prefix string) error {
	entries, err := ReadDir(w.fsys, dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = w.entry(path.Join(dir, entries[i].Name()), prefix+entries[i].Name())
	}
	return err
}

func (w *walker) entry(source, name string) error {
	info, err := fs.Lstat(w.fsys, source)
	if err != nil {
		return err
	}
	if w.entries, w.bytes = w.entries+1, w.bytes+info.Size(); w.entries > MaxEntries || w.bytes > MaxBytes {
		return tooMany(w.top)
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatGNU}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		if err := w.visit(header, nil); err != nil {
			return err
		}
		return w.walk(source, header.Name)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = fs.ReadLink(w.fsys, source); err != nil {
			return err
		}
		return w.visit(header, nil)
	case 0:
		content, err := w.fsys.Open(source)
		if err != nil {
			return err
		}
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return errors.Join(w.visit(header, io.LimitReader(content, header.Size)), content.Close())
	}
	return nil
}

// Pack returns the content of dir as an archive.
func Pack(fsys fs.FS, dir string) (abi.Data, error) {
	var packed blob.Writer
	buffered := bufio.NewWriterSize(&packed, 64<<10)
	archive := tar.NewWriter(buffered)
	err := Walk(fsys, dir, func(header *tar.Header, content io.Reader) error {
		err := archive.WriteHeader(header)
		if err == nil && content != nil {
			_, err = blob.Copy(archive, content)
		}
		return err
	})
	if err != nil {
		return abi.Data{}, err
	}
	err = errors.Join(archive.Close(), buffered.Flush())
	return packed.Data(), err
}

// Digest hashes a directory's names, contents, links and execute bits. Stored
// runs depend on it, so it must never change.
func Digest(fsys fs.FS, dir string) (string, error) {
	hash := sha256.New()
	err := Walk(fsys, dir, func(header *tar.Header, content io.Reader) error {
		executable := content != nil && header.Mode&0o100 != 0
		_, err := fmt.Fprintf(hash, "%s\x00%s\x00%t\x00%d\x00", header.Name, header.Linkname, executable, header.Size)
		if err == nil && content != nil {
			_, err = blob.Copy(hash, content)
		}
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}
