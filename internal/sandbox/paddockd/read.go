package paddockd

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// limited fails a write that would pass a limit.
type limited struct {
	w              io.Writer
	written, limit int64
}

func (l *limited) fits(size int64) error {
	if size > l.limit-l.written {
		return abi.Errorf(abi.TooLarge, "larger than the limit of %d bytes", l.limit)
	}
	return nil
}

func (l *limited) Write(p []byte) (int, error) {
	if err := l.fits(int64(len(p))); err != nil {
		return 0, err
	}
	l.written += int64(len(p))
	return l.w.Write(p)
}

func (j job) read(req Read) (taken Taken, err error) {
	if req.InTurn {
		name, _ := req.resolve() // find says what is wrong
		defer lock(filepath.Dir(name), syscall.LOCK_SH)()
	}
	name, info, err := req.find()
	if err != nil {
		return taken, explain(req.Path, err)
	}
	taken.Entry = describe(info)
	out := &limited{w: j.Call, limit: req.MaxBytes}
	switch {
	case req.Tree && info.IsDir():
		taken.Sockets, err = pack(j.Context(), out, name, ".", req.Exclude)
	case req.Packed:
		if info, err = os.Lstat(name); err != nil || !info.Mode().IsRegular() {
			return taken, explain(req.Path, syscall.ENOENT)
		}
		_, err = pack(j.Context(), out, filepath.Dir(name), "./"+filepath.Base(name), nil)
	default:
		var f *os.File
		if f, err = openRegular(name, info); err != nil {
			break
		}
		defer func() { _ = f.Close() }()
		if err = out.fits(info.Size()); err == nil {
			_, err = blob.Copy(out, blob.Until(j.Context(), f))
		}
	}
	return taken, explain(req.Path, err)
}

// maxCounted is the largest file whose lines are counted.
const maxCounted = 16 << 20

func (j job) lines(req Lines) (page Page, err error) {
	name, info, err := req.find()
	if err != nil {
		return page, explain(req.Path, err)
	}
	f, err := openRegular(name, info)
	if err != nil {
		return page, explain(req.Path, err)
	}
	defer func() { _ = f.Close() }()

	var kept bytes.Buffer
	r := bufio.NewReaderSize(blob.Until(j.Context(), f), 32<<10)
	counts := info.Size() <= maxCounted
	for ended := 0; counts || ended < req.Skip+req.Count && !page.Partial; {
		var piece []byte
		if piece, err = r.ReadSlice('\n'); len(piece) > 0 && counts {
			page.Total = ended + 1
		}
		if ended >= req.Skip && ended < req.Skip+req.Count {
			room := req.MaxBytes - kept.Len()
			kept.Write(piece[:min(len(piece), room)])
			page.Partial = page.Partial || len(piece) > room
		}
		if err == nil {
			ended++
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
	}
	switch {
	case j.Context().Err() != nil:
		page = Page{Partial: true}
	case err != nil && err != io.EOF && !errors.Is(err, bufio.ErrBufferFull):
		return page, explain(req.Path, err)
	}
	_, err = j.Write(kept.Bytes())
	return page, err
}
