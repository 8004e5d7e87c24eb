package paddockd

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/wait"
)

// Version tells one content of a file from another.
func Version(content io.Reader) (string, error) {
	sum := crc32.NewIEEE()
	size, err := blob.Copy(sum, content)
	return fmt.Sprintf("%d-%x", size, sum.Sum32()), err
}

// draftPrefix starts the name of what is renamed once it is whole.
const draftPrefix = ".paddock-draft-"

func draftIn(dir string) string { return filepath.Join(dir, draftPrefix+rand.Text()) }

// sweep removes from a directory the drafts of daemons that were killed.
func sweep(dir string) {
	const abandonedAfter, maxNames = 10 * time.Minute, 1000
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	names, _ := f.Readdirnames(maxNames) // this is only to be tidy
	for _, name := range names {
		if !strings.HasPrefix(name, draftPrefix) {
			continue
		}
		name = filepath.Join(dir, name)
		if info, err := os.Lstat(name); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.RemoveAll(name)
		}
	}
}

func (j job) write(files []Write) (any, error) {
	swept := map[string]bool{}
	for _, w := range files {
		if err := w.from(j.Call, swept); err != nil {
			return nil, explain(w.Path, err)
		}
	}
	return nil, nil
}

// from writes the file, from the next Size bytes of r.
func (w *Write) from(r io.Reader, swept map[string]bool) error {
	name, old, err := w.destination()
	if err != nil {
		return err
	}
	dir := filepath.Dir(name)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if !swept[dir] {
		swept[dir] = true
		sweep(dir)
	}
	// Only a new file whose mode is the umask's is never private.
	mode := fs.FileMode(0o600)
	if old == nil && w.Mode == 0 {
		mode = 0o666
	}
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL
	draft, err := os.OpenFile(draftIn(dir), flags, mode)
	if err != nil && old != nil { // the directory is not the user's to change
		draft, err = os.OpenFile(draftIn(os.TempDir()), flags, mode)
	}
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_ = syscall.Flock(int(draft.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) // for awaitClose
	if err = copyExactly(draft, r, w.Size); err == nil {
		err = w.commit(draft, name, old)
	}
	if err = errors.Join(err, draft.Close()); err == nil && w.Mode&0o111 != 0 {
		awaitClose(name)
	}
	return err
}

func copyExactly(w io.Writer, r io.Reader, size int64) error {
	n, err := blob.Copy(w, io.LimitReader(r, size))
	if err == nil && n < size {
		err = errors.New("the content arrived incomplete")
	}
	return err
}

var errTaken = abi.Errorf(Unmet, "the name is taken")

// destination returns the name to write, and the regular file that has it, if there is one.
func (w *Write) destination() (name string, old fs.FileInfo, err error) {
	if w.How == Over || w.How == Fresh {
		name, err = w.locate()
	} else {
		name, err = w.resolve()
	}
	if err != nil {
		return "", nil, err
	}
	old, err = os.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && w.How == Over:
		return name, nil, nil
	case err != nil:
		return "", nil, err
	case w.How == Fresh:
		return "", nil, errTaken
	case old.IsDir():
		return "", nil, syscall.EISDIR
	case !old.Mode().IsRegular():
		return "", nil, errNotRegular
	}
	// A program that is running cannot be opened so, but can be replaced.
	f, err := os.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, syscall.ETXTBSY):
		return name, old, nil
	case errors.Is(err, syscall.EACCES) && old.Mode()&0o222 == 0:
		return "", nil, abi.Errorf(abi.Permission, "the file is read-only")
	case err != nil:
		return "", nil, err
	}
	return name, old, f.Close()
}

// commit gives a draft that is whole its place.
func (w *Write) commit(draft *os.File, name string, old fs.FileInfo) error {
	if w.How == InPlace {
		defer lock(filepath.Dir(name), syscall.LOCK_EX)() // several hosts may share a session
	}
	if w.Version != "" && w.Version != versionOf(name) {
		return abi.Errorf(Unmet, "it has changed")
	}
	if old != nil && w.How == InPlace {
		return w.overwrite(name, draft)
	}
	if old != nil { // not every user may give a file away, and not every file system has modes
		owner := old.Sys().(*syscall.Stat_t)
		if draft.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = draft.Chown(-1, int(owner.Gid))
		}
		_ = draft.Chmod(old.Mode().Perm())
	}
	w.mark(draft)
	switch w.How {
	case Fresh:
		// Of two who link to one name, one fails. Some file systems have no links.
		if err := os.Link(draft.Name(), name); err == nil {
			return nil
		} else if errors.Is(err, fs.ErrExist) {
			return errTaken
		}
	case Over:
		if isRealDir(name) {
			_ = os.RemoveAll(name) // the rename reports a failure
		}
	}
	err := os.Rename(draft.Name(), name)
	if err != nil && old != nil { // it is a mount, or its directory is not the user's to change
		return w.overwrite(name, draft)
	}
	return err
}

// mark gives a file its mode and time, where the file system has those.
func (w *Write) mark(f *os.File) {
	if w.Mode != 0 {
		_ = f.Chmod(fs.FileMode(w.Mode).Perm())
	}
	if w.Modified != 0 {
		_ = os.Chtimes(f.Name(), time.Time{}, time.Unix(w.Modified, 0))
	}
}

func (w *Write) overwrite(name string, draft *os.File) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	_, err = blob.Copy(f, io.NewSectionReader(draft, 0, w.Size))
	w.mark(f)
	return cmp.Or(err, f.Close())
}

// versionOf is empty for a file that cannot be read.
func versionOf(name string) string {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	version, _ := Version(f)
	return version
}

// awaitClose waits until the locked descriptor that wrote a file has no copies. Each child that was forked
// meanwhile has one until it starts its program, and until then the file is "busy" and cannot be run.
func awaitClose(name string) { lock(name, syscall.LOCK_SH)() }

// lock gives up after a while, since a command may hold the lock too.
func lock(name string, how int) (unlock func()) {
	fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	pauses := wait.Backoff{First: 50 * time.Microsecond, Max: 20 * time.Millisecond}
	const maxTries = 400 // which take about six seconds
	for tries := 1; tries <= maxTries && syscall.Flock(fd, how|syscall.LOCK_NB) == syscall.EWOULDBLOCK; tries++ {
		time.Sleep(pauses.Pause(tries))
	}
	return func() {
		_ = syscall.Flock(fd, syscall.LOCK_UN) // this descriptor may have copies too
		_ = syscall.Close(fd)
	}
}
