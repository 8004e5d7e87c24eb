// Package disk holds the few file operations that have to be done with care.
package disk

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// WriteFile replaces a file in one step, making its directory if need be. After
// a crash the file has either its old content or its new.
func WriteFile(name string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), name)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // the first error is the one to report
	}
	return err
}

// WriteChecked is WriteFile for a file in a cache, which [ReadChecked] reads.
func WriteChecked(name string, data []byte) error {
	return WriteFile(name, binary.BigEndian.AppendUint32(slices.Clip(data), crc32.ChecksumIEEE(data)), 0o600)
}

// ReadChecked returns nil for a file that is missing or damaged.
func ReadChecked(name string) []byte {
	data, _ := os.ReadFile(name)
	if end := len(data) - crc32.Size; end > 0 && crc32.ChecksumIEEE(data[:end]) == binary.BigEndian.Uint32(data[end:]) {
		return data[:end]
	}
	return nil
}

// WriteJSON is WriteFile for a value, laid out for people to read.
func WriteJSON(name string, v any, mode fs.FileMode) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(name, append(data, '\n'), mode)
}

// ReadJSON reads a file whose "format" must be from 1 to the newest that this
// release knows.
func ReadJSON(name string, newest int, v any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var head struct{ Format int }
	if err = json.Unmarshal(data, &head); err == nil {
		err = CheckFormat(head.Format, newest)
	}
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// CheckFormat refuses a format number that this release cannot read.
func CheckFormat(format, newest int) error {
	switch {
	case format < 1:
		return errors.New("it has no format number, so Paddock did not write it")
	case format > newest:
		return fmt.Errorf("it is in format %d, and this release reads up to %d; upgrade Paddock", format, newest)
	}
	return nil
}

// RemoveAll is like os.RemoveAll, but is not stopped by directories that their
// owner has made unwritable.
func RemoveAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what still fails
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// ErrLocked is returned by [TryLock] when another holds the lock.
var ErrLocked = errors.New("locked by another process")

// A lock is held on a file, against other processes and other calls in this one,
// until unlock is called or the process ends.

const lockPoll = 5 * time.Millisecond

// TryLock takes a lock if nobody holds it.
func TryLock(name string) (unlock func(), err error) {
	return lock(name, (*flock.Flock).TryLock)
}

// Lock waits for a lock.
func Lock(ctx context.Context, name string) (unlock func(), err error) {
	return lock(name, func(l *flock.Flock) (bool, error) { return l.TryLockContext(ctx, lockPoll) })
}

// LockShared waits for a lock that others may share, but not take by [Lock].
func LockShared(ctx context.Context, name string) (unlock func(), err error) {
	return lock(name, func(l *flock.Flock) (bool, error) { return l.TryRLockContext(ctx, lockPoll) })
}

func lock(name string, take func(*flock.Flock) (bool, error)) (func(), error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	l := flock.New(name, flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only what is open for writing
	switch taken, err := take(l); {
	case err != nil:
		return nil, err
	case !taken:
		return nil, ErrLocked
	}
	return func() { _ = l.Close() }, nil // closing the file releases it, whatever else fails
}
