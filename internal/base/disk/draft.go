package disk

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/wait"
)

// Draft is a file that appears in its directory only once it is whole. Where the
// system allows, it has no name until then, so that a kill leaves nothing.
type Draft struct {
	*os.File
	dir  *os.File
	name string // if it has one
}

// Attributes are what a Draft is given as it is finished.
type Attributes struct {
	Mode     fs.FileMode
	Modified time.Time // zero leaves it as it is
}

// DraftName returns a new name for something that is about to be renamed.
func DraftName() string { return ".paddock-draft-" + rand.Text() }

// NewDraft starts a file in dir, which must stay open until the Draft is closed.
func NewDraft(dir *os.File) (*Draft, error) {
	d := &Draft{dir: dir}
	fd, err := openUnnamed(dir)
	if err != nil {
		d.name = DraftName()
		fd, err = unix.Openat(int(dir.Fd()), d.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "write in", Path: dir.Name(), Err: err}
	}
	d.File = os.NewFile(uintptr(fd), dir.Name())
	return d, nil
}

// Commit gives the Draft its name. It takes the place of a file, and its owner if
// it may, or of a link, which is not followed.
func (d *Draft) Commit(name string, a Attributes) error {
	dir := int(d.dir.Fd())
	var old unix.Stat_t
	taken := unix.Fstatat(dir, name, &old, unix.AT_SYMLINK_NOFOLLOW) == nil
	// Some file systems have no owners, modes or times.
	if taken && old.Mode&unix.S_IFMT == unix.S_IFREG {
		_ = d.Chown(int(old.Uid), int(old.Gid))
	}
	_ = d.Chmod(a.Mode.Perm())
	if !a.Modified.IsZero() {
		modified := unix.NsecToTimeval(a.Modified.UnixNano())
		_ = unix.Futimes(int(d.Fd()), []unix.Timeval{modified, modified})
	}
	if !taken && d.name == "" && linkUnnamed(d.File, d.dir, name) == nil {
		return nil
	}
	if err := d.rename(name); err != nil {
		return &fs.PathError{Op: "write", Path: filepath.Join(d.dir.Name(), name), Err: err}
	}
	return nil
}

func (d *Draft) rename(name string) error {
	if d.name == "" {
		d.name = DraftName()
		if err := linkUnnamed(d.File, d.dir, d.name); err != nil {
			return err
		}
	} else if err := flush(d.File); err != nil {
		return err
	}
	err := unix.Renameat(int(d.dir.Fd()), d.name, int(d.dir.Fd()), name)
	if err == nil {
		d.name = ""
	}
	return err
}

// flush gets the error that a network file system keeps for a close.
func flush(f *os.File) error {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// Close discards the Draft, unless it was committed.
func (d *Draft) Close() error {
	if d.name != "" {
		_ = unix.Unlinkat(int(d.dir.Fd()), d.name, 0) // what brought us here is the error to report
	}
	return d.File.Close()
}

// Replace writes the file name in dir by way of a [Draft]. The file can be run at once.
func Replace(dir *os.File, name string, content io.Reader, a Attributes) error {
	d, err := NewDraft(dir)
	if err != nil {
		return err
	}
	_ = unix.Flock(int(d.Fd()), unix.LOCK_EX|unix.LOCK_NB) // some file systems have no locks
	if _, err = blob.Copy(d, content); err == nil {
		err = d.Commit(name, a)
	}
	if err = errors.Join(err, d.Close()); err == nil {
		awaitClose(dir, name)
	}
	return err
}

// awaitClose waits until the locked descriptor that wrote a file has no copies.
// Each child that was forked meanwhile has one until it starts its program, and
// until then the file is "busy" and cannot be run. The wait is bounded, since a
// sandbox may lock the file too.
func awaitClose(dir *os.File, name string) {
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	const maxTries = 17 // which take about three seconds
	for tries := 1; tries <= maxTries && unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) == unix.EWOULDBLOCK; tries++ {
		time.Sleep(wait.Backoff{First: 50 * time.Microsecond, Max: time.Second}.Pause(tries))
	}
	_ = unix.Flock(fd, unix.LOCK_UN) // this descriptor may have copies too
	_ = unix.Close(fd)
}

// ReplaceLink makes name in dir a symbolic link, in place of any file or link.
func ReplaceLink(dir *os.File, name, target string, modified time.Time) error {
	fd, draft := int(dir.Fd()), DraftName()
	if err := unix.Symlinkat(target, fd, draft); err != nil {
		return err
	}
	at := unix.NsecToTimespec(modified.UnixNano())
	_ = unix.UtimesNanoAt(fd, draft, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW) // some links have no times
	err := unix.Renameat(fd, draft, fd, name)
	if err != nil {
		_ = unix.Unlinkat(fd, draft, 0) // the first error is the one to report
	}
	return err
}
