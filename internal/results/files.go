package results

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Files reads trials' files. A run directory may have come from anyone, so no name or link leads out of it.
type Files struct{ root *os.Root }

// OpenFiles takes a run's directory.
func OpenFiles(dir string) (Files, error) {
	root, err := os.OpenRoot(dir)
	return Files{root}, err
}

// Close frees it.
func (f Files) Close() { _ = f.root.Close() } // nothing was written

// Open returns a regular file, and its size. Dir is a [Trial.Dir], which may be empty.
func (f Files) Open(dir, name string) (*os.File, int64, error) {
	if dir == "" {
		return nil, 0, fs.ErrNotExist
	}
	// Opening a named pipe must not wait for its other end.
	file, err := f.root.OpenFile(filepath.Join(dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file")
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// Text returns a file, shortened to about limit bytes, or why it cannot be read. One that does not exist is empty.
func (f Files) Text(dir, name string, limit int64) string {
	file, size, err := f.Open(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	} else if err != nil {
		return fmt.Sprintf("[%s cannot be read: %v]", name, err)
	}
	defer func() { _ = file.Close() }()
	return Ends(file, size, limit)
}

// Has reports whether a trial has a file of any kind.
func (f Files) Has(dir, name string) bool {
	_, err := f.root.Lstat(filepath.Join(dir, name))
	return dir != "" && !errors.Is(err, fs.ErrNotExist)
}

// Copy copies a file or a tree of a trial's into a directory, under a name. It passes over one that does not exist,
// and replaces nothing.
func (f Files) Copy(ctx context.Context, dir, name, toDir, newName string) error {
	if !f.Has(dir, name) {
		return nil
	}
	if err := os.MkdirAll(toDir, 0o755); err != nil {
		return err
	}
	to, err := os.OpenRoot(toDir)
	if err != nil {
		return err
	}
	defer func() { _ = to.Close() }()
	if err := to.MkdirAll(filepath.Dir(newName), 0o755); err != nil {
		return err
	}
	return copier{from: f.root, to: to, spares: true}.copy(ctx, filepath.Join(dir, name), newName)
}

// Ends returns a text, or its start and its end if it is longer than limit.
func Ends(r io.ReaderAt, size, limit int64) string {
	part := func(offset, length int64) string {
		data := make([]byte, length)
		n, _ := r.ReadAt(data, offset) // what could be read is shown
		return strings.ToValidUTF8(string(data[:n]), "\uFFFD")
	}
	if size <= limit {
		return part(0, size)
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", part(0, limit/2), size-limit/2*2, part(size-limit/2, limit/2))
}
