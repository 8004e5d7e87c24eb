package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/results"
)

// files reads trials' files. A run directory may have come from anyone, so no
// name or link leads out of it.
type files struct{ root *os.Root }

func openFiles(dir string) (files, error) {
	root, err := os.OpenRoot(dir)
	return files{root}, err
}

func (f files) close() { _ = f.root.Close() } // nothing was written

// open returns a regular file of a trial's.
func (f files) open(t *results.Trial, name string) (*os.File, int64, error) {
	if t.Dir == "" {
		return nil, 0, fs.ErrNotExist
	}
	// Opening a named pipe must not wait for its other end.
	file, err := f.root.OpenFile(filepath.Join(t.Dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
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

// text returns a file, shortened to about limit bytes, or why it cannot be read.
// One that does not exist is empty.
func (f files) text(t *results.Trial, name string, limit int64) string {
	file, size, err := f.open(t, name)
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	} else if err != nil {
		return fmt.Sprintf("[%s cannot be read: %v]", name, err)
	}
	defer func() { _ = file.Close() }()
	return ends(file, size, limit)
}

// ends returns a text, or its start and its end if it is longer than limit.
func ends(r io.ReaderAt, size, limit int64) string {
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
