package blob

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
)

// spillAt is the length past which a blob moves from memory to a file.
const spillAt = 256 << 10

// Writer collects bytes into a Data. The zero Writer is ready to use.
type Writer struct {
	buf  []byte
	file *os.File
	size int64
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.file == nil && len(w.buf)+len(p) <= spillAt {
		w.buf = append(w.buf, p...)
		w.size += int64(len(p))
		return len(p), nil
	}
	if w.file == nil {
		file, err := tempFile()
		if err != nil {
			return 0, err
		}
		if _, err := file.Write(w.buf); err != nil {
			return 0, err
		}
		w.file, w.buf = file, nil
	}
	n, err := w.file.Write(p)
	w.size += int64(n)
	return n, err
}

// Len returns the number of bytes written.
func (w *Writer) Len() int64 { return w.size }

// Data returns what has been written so far.
func (w *Writer) Data() abi.Data {
	if w.file != nil {
		return FromReaderAt(w.file, w.size)
	}
	return FromBytes(w.buf)
}

// Read returns the rest of r, or [abi.TooLarge] if that is more than limit bytes.
func Read(r io.Reader, limit int64) (abi.Data, error) {
	var w Writer
	if _, err := Copy(&w, io.LimitReader(r, limit)); err != nil {
		return abi.Data{}, err
	}
	if w.size == limit {
		switch _, err := io.ReadFull(r, make([]byte, 1)); err {
		case nil:
			return abi.Data{}, abi.Errorf(abi.TooLarge, "larger than the limit of %d bytes", limit)
		case io.EOF:
		default:
			return abi.Data{}, err
		}
	}
	return w.Data(), nil
}

func tempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "paddock-blob-")
	if err != nil {
		return nil, fmt.Errorf("hold data on disk: %w", err)
	}
	return file, os.Remove(file.Name())
}

// The collector does not see descriptors or disk, so it is run each time blobs
// have taken this much of either.
const (
	collectFiles = 256
	collectBytes = 1 << 30
)

var newFiles, newBytes atomic.Int64

func noteFile(size int64) {
	if newFiles.Add(1) >= collectFiles || newBytes.Add(size) >= collectBytes {
		newFiles.Store(0)
		newBytes.Store(0)
		go runtime.GC()
	}
}
