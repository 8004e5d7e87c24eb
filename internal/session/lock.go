package session

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// fileLock is held against other processes and other goroutines alike. Unlike
// package disk's, its file can be removed by a sole holder: there would otherwise
// be two left for every conversation that ever was.
type fileLock struct{ file *os.File }

const (
	shared    = unix.LOCK_SH
	exclusive = unix.LOCK_EX
)

// tryLock returns [disk.ErrLocked] if it would have to wait.
func tryLock(name string, how int) (fileLock, error) {
	for {
		f, err := os.OpenFile(name, os.O_CREATE|os.O_RDWR, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(filepath.Dir(name), 0o700); err == nil {
				continue
			}
		}
		if err != nil {
			return fileLock{}, err
		}
		l := fileLock{f}
		if err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err != nil {
			if l.release(); errors.Is(err, unix.EWOULDBLOCK) {
				return fileLock{}, disk.ErrLocked
			}
			return fileLock{}, &fs.PathError{Op: "lock", Path: name, Err: err}
		}
		// The last holder may have removed the file after we opened it.
		held, _ := f.Stat()
		if named, _ := os.Stat(name); os.SameFile(held, named) {
			return l, nil
		}
		l.release()
	}
}

func waitLock(ctx context.Context, name string, how int) (fileLock, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		if l, err := tryLock(name, how); !errors.Is(err, disk.ErrLocked) {
			return l, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fileLock{}, ctx.Err()
		}
	}
}

// release unlocks first, since a child between fork and exec shares the file.
func (l fileLock) release() {
	_ = unix.Flock(int(l.file.Fd()), unix.LOCK_UN)
	_ = l.file.Close() // which releases it in any case
}

// discard releases an exclusive lock and removes its file.
func (l fileLock) discard() {
	_ = os.Remove(l.file.Name()) // an empty file that stays does no harm
	l.release()
}

// touch sets the file's time to now.
func (l fileLock) touch() {
	now := time.Now()
	_ = os.Chtimes(l.file.Name(), now, now) // it is ours, and open for writing
}
