package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/base/wait"
)

// Lock is held on a file, against other processes and other goroutines alike, until it is
// released or the process ends.
type Lock struct{ file *os.File }

// The ways to hold a lock.
const (
	Shared    = unix.LOCK_SH
	Exclusive = unix.LOCK_EX
)

// ErrLocked is returned by [TryLock] when it would have to wait.
var ErrLocked = errors.New("locked by another process")

// TryLock takes a lock, and makes its file and directory if need be.
func TryLock(name string, how int) (Lock, error) {
	for {
		f, err := os.OpenFile(name, os.O_CREATE|os.O_RDWR, 0o600) // NFS locks only what is open for writing
		if errors.Is(err, fs.ErrNotExist) && !isLink(name) {
			if err = os.MkdirAll(filepath.Dir(name), 0o700); err == nil {
				continue
			}
		}
		if err != nil {
			return Lock{}, err
		}
		l := Lock{f}
		if err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err != nil {
			l.Release()
			if errors.Is(err, unix.EWOULDBLOCK) {
				return Lock{}, ErrLocked
			}
			return Lock{}, &fs.PathError{Op: "lock", Path: name, Err: err}
		}
		// The last holder may have removed the file after we opened it.
		held, _ := f.Stat()
		if named, _ := os.Stat(name); os.SameFile(held, named) {
			return l, nil
		}
		l.Release()
	}
}

// WaitLock is like [TryLock], but waits.
func WaitLock(ctx context.Context, name string, how int) (Lock, error) {
	backoff := wait.Backoff{First: time.Millisecond, Max: 16 * time.Millisecond}
	for tries := 1; ; tries++ {
		if l, err := TryLock(name, how); !errors.Is(err, ErrLocked) {
			return l, err
		}
		if !backoff.Sleep(ctx, tries) {
			return Lock{}, ctx.Err()
		}
	}
}

// IsLocked reports whether anyone holds a lock. It makes no file.
func IsLocked(name string) bool {
	if _, err := os.Stat(name); err != nil {
		return false
	}
	l, err := TryLock(name, Exclusive)
	if err == nil {
		l.Release()
	}
	return errors.Is(err, ErrLocked)
}

// Release unlocks first, since a child between fork and exec shares the file.
func (l Lock) Release() {
	_ = unix.Flock(int(l.file.Fd()), unix.LOCK_UN)
	_ = l.file.Close() // which releases it in any case
}

// Discard releases an exclusive lock and removes its file.
func (l Lock) Discard() {
	_ = os.Remove(l.file.Name()) // an empty file that stays does no harm
	l.Release()
}

// Touch sets the file's time to now.
func (l Lock) Touch() {
	now := time.Now()
	_ = os.Chtimes(l.file.Name(), now, now) // it is ours, and open for writing
}

func isLink(name string) bool {
	_, err := os.Readlink(name)
	return err == nil
}
