package paddockd

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

func (j job) unpack(req Unpack) (any, error) {
	dir, err := req.resolve()
	if err == nil {
		err = j.install(dir, j.Call, req.Owners)
	}
	return nil, explain(req.Path, err)
}

// install extracts an archive into a draft, and then merges that into dir.
func (j job) install(dir string, archive io.Reader, owners bool) (err error) {
	_, absent := os.Stat(dir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	defer func() {
		if err != nil && absent != nil {
			_ = os.Remove(dir) // the first error is the one to report
		}
	}()
	sweep(dir)
	draft := draftIn(dir)
	if os.Mkdir(draft, 0o700) != nil { // it may yet write in the directories under dir
		if draft, err = os.MkdirTemp("", draftPrefix); err != nil {
			return err
		}
	}
	defer func() { _ = os.RemoveAll(draft) }()
	root, err := os.OpenRoot(draft)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()

	x := extraction{root: root, owners: owners}
	if err := x.all(blob.Until(j.Context(), archive)); err != nil {
		return err
	}
	if err := fits(draft, dir); err != nil {
		return err
	}
	if err := j.merge(draft, dir); err != nil {
		return err
	}
	return x.close(dir, absent != nil)
}

// extraction is one archive, which may come from an agent.
type extraction struct {
	root   *os.Root
	owners bool
	// dirs get their modes and times last, since one that its owner cannot write in could not be filled.
	dirs []*tar.Header
}

// endless turns the end of a reader into an error. Tar takes an archive that is cut between two entries
// for a whole one, which has a mark at its end and so is never read past.
type endless struct{ io.Reader }

func (e endless) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (x *extraction) all(r io.Reader) error {
	for archive := tar.NewReader(endless{r}); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		if header.Name = filepath.Clean(header.Name); !filepath.IsLocal(header.Name) {
			return abi.Errorf(abi.Denied, "the archive names %.200q, which is outside the directory", header.Name)
		}
		if err := x.entry(header, archive); err != nil {
			return explain(Raw(header.Name), err)
		}
	}
}

// entry leaves out devices.
func (x *extraction) entry(h *tar.Header, content io.Reader) (err error) {
	if h.Typeflag == tar.TypeDir {
		x.dirs = append(x.dirs, h)
		return x.root.MkdirAll(h.Name, 0o700)
	}
	// This also shows that the way there stays in the draft.
	if err := x.root.MkdirAll(filepath.Dir(h.Name), 0o755); err != nil {
		return err
	}
	_ = x.root.Remove(h.Name) // an earlier entry of that name
	name := filepath.Join(x.root.Name(), h.Name)
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		err = extractFile(name, content, h)
	case tar.TypeFifo:
		err = syscall.Mkfifo(name, 0o600)
	case tar.TypeLink:
		return x.root.Link(filepath.Clean(h.Linkname), h.Name)
	case tar.TypeSymlink:
		err = os.Symlink(h.Linkname, name)
	default:
		return nil
	}
	if err == nil {
		x.mark(x.root, h)
	}
	return err
}

func extractFile(name string, content io.Reader, h *tar.Header) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) // for awaitClose
	_, err = blob.Copy(f, content)
	if err = errors.Join(err, f.Close()); err == nil && h.Mode&0o111 != 0 {
		awaitClose(name)
	}
	return err
}

// mark gives an entry its owner, mode and time, as far as the user and the file system allow.
func (x *extraction) mark(root *os.Root, h *tar.Header) {
	if x.owners {
		_ = root.Lchown(h.Name, h.Uid, h.Gid)
	}
	if h.Typeflag == tar.TypeSymlink {
		setLinkTime(filepath.Join(root.Name(), h.Name), h.ModTime)
		return
	}
	_ = root.Chmod(h.Name, h.FileInfo().Mode())
	_ = root.Chtimes(h.Name, time.Time{}, h.ModTime)
}

// close marks the directories in their place, the deepest first. The top is marked only if it is new.
func (x *extraction) close(dir string, isNew bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	for _, h := range slices.Backward(x.dirs) {
		if isNew || h.Name != "." {
			x.mark(root, h)
		}
	}
	return root.Close()
}

func isRealDir(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

// eachPair calls f with each entry of from, and its name in to.
func eachPair(from, to string, f func(entry fs.DirEntry, from, to string) error) error {
	entries, err := os.ReadDir(from)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = f(entries[i], filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name()))
	}
	return err
}

// fits finds what would stop a merge half-way. Like merge, it descends only where each side has a real directory.
func fits(from, to string) error {
	mayChange := false
	return eachPair(from, to, func(entry fs.DirEntry, from, name string) error {
		isDir := isRealDir(name)
		if isDir && entry.IsDir() {
			return fits(from, name)
		}
		if held, _ := os.ReadDir(name); isDir && len(held) > 0 {
			return explain(Raw(name), syscall.EISDIR)
		}
		if !mayChange {
			mayChange = true
			return explain(Raw(name), tryChange(to))
		}
		return nil
	})
}

// tryChange returns an error unless the user can add to a directory, or can give itself the right to.
func tryChange(dir string) error {
	probe := draftIn(dir)
	err := os.Mkdir(probe, 0o700)
	if err == nil {
		return os.Remove(probe)
	}
	if info, statErr := os.Stat(dir); statErr == nil && os.Chmod(dir, info.Mode()) == nil {
		return nil
	}
	return err
}

func (j job) merge(from, to string) error {
	if info, err := os.Stat(to); err == nil && info.Mode()&0o300 != 0o300 && os.Chmod(to, info.Mode()|0o700) == nil {
		defer func() { _ = os.Chmod(to, info.Mode()) }()
	}
	return eachPair(from, to, func(entry fs.DirEntry, from, to string) error {
		isDir := isRealDir(to)
		if isDir && entry.IsDir() {
			return j.merge(from, to)
		}
		if isDir || entry.IsDir() {
			_ = os.Remove(to) // the move reports a failure
		}
		return explain(Raw(to), j.move(from, to))
	})
}
