package capability

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
)

// tree is the part of *os.Root that plugins use.
type tree interface {
	OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error)
	Stat(name string) (fs.FileInfo, error)
	Mkdir(name string, mode fs.FileMode) error
	MkdirAll(name string, mode fs.FileMode) error
	RemoveAll(name string) error
	FS() fs.FS
	Close() error
}

// everywhere is the tree for a path that needs no confining. Its names are
// relative to "/".
type everywhere struct{}

func (everywhere) OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile("/"+name, flag, mode)
}
func (everywhere) Stat(name string) (fs.FileInfo, error)        { return os.Stat("/" + name) }
func (everywhere) Mkdir(name string, mode fs.FileMode) error    { return os.Mkdir("/"+name, mode) }
func (everywhere) MkdirAll(name string, mode fs.FileMode) error { return os.MkdirAll("/"+name, mode) }
func (everywhere) RemoveAll(name string) error                  { return disk.RemoveAll("/" + name) }
func (everywhere) FS() fs.FS                                    { return os.DirFS("/") }
func (everywhere) Close() error                                 { return nil }

// confined is the tree under a granted directory.
type confined struct{ *os.Root }

// RemoveAll is not stopped by directories that their owner has made unwritable.
func (c confined) RemoveAll(name string) error {
	if err := c.Root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = fs.WalkDir(c.FS(), name, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = c.Chmod(path, 0o700) // RemoveAll reports what still fails
		}
		return nil
	})
	return c.Root.RemoveAll(name)
}

// within calls f with the granted tree that holds path, and path's name in it.
func (s *Server) within(path string, write bool, f func(t tree, name string) error) error {
	if !filepath.IsAbs(path) {
		return abi.Errorf(abi.Invalid, "the path %.200q is not absolute", path)
	}
	path = filepath.Clean(path)
	t, name, err := s.locate(path, write)
	if err == nil {
		defer func() { _ = t.Close() }()
		err = f(t, name)
	}
	return s.fileError(path, err)
}

func (s *Server) locate(path string, write bool) (tree, string, error) {
	whole := cmp.Or(path[1:], ".")
	if _, fetched := s.fetched.Load(path); fetched && !write {
		return everywhere{}, whole, nil
	}
	var holder *root
	for _, r := range append(slices.Clip(s.Grant.roots), root{s.scratch, true},
		root{cmp.Or(s.Cache, s.scratch), true}) {
		switch {
		case write && !r.write:
		case r.path == "/":
			return everywhere{}, whole, nil
		case r.path == path:
			// The operator named this very path, so it may be a link to anywhere.
			if info, err := os.Stat(path); err != nil || !info.IsDir() {
				return everywhere{}, whole, nil
			}
			fallthrough
		case strings.HasPrefix(path, r.path+"/"):
			holder = cmp.Or(holder, &r)
		}
	}
	if holder == nil {
		return nil, "", s.deny("%s %.200q", map[bool]string{false: "reading", true: "writing"}[write], path)
	}
	if write {
		if err := os.MkdirAll(holder.path, 0o700); err != nil {
			return nil, "", err
		}
	}
	opened, err := os.OpenRoot(holder.path)
	return confined{opened}, cmp.Or(strings.TrimPrefix(path[len(holder.path):], "/"), "."), err
}

// fileError gives an error of the file system its code, and the path that the plugin knows.
func (s *Server) fileError(path string, err error) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	code := abi.AsError(failure.Err).Code
	switch {
	case strings.Contains(failure.Err.Error(), "path escapes"): // package os does not export this error
		return s.deny("%.200q: a link leads out of the granted directory", path)
	case errors.Is(err, syscall.EISDIR):
		code = abi.IsDirectory
	case errors.Is(err, syscall.ENOTDIR):
		code = abi.NotFound
	case errors.Is(err, syscall.EROFS):
		code = abi.Permission
	}
	return abi.Errorf(code, "%s: %v", path, failure.Err)
}

// Read calls f with a file system that holds the granted path, and its name there.
func (s *Server) Read(path string, f func(fsys fs.FS, name string) error) error {
	return s.within(path, false, func(t tree, name string) error { return f(t.FS(), name) })
}

// openRegular opens nothing that could block or never end.
func openRegular(t tree, name string, flag int, mode fs.FileMode) (*os.File, fs.FileInfo, error) {
	f, err := t.OpenFile(name, flag|syscall.O_NONBLOCK, mode)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = &fs.PathError{Path: name, Err: syscall.EISDIR}
	case !info.Mode().IsRegular():
		err = &fs.PathError{Path: name, Err: abi.Errorf(abi.Invalid, "not a regular file")}
	default:
		return f, info, nil
	}
	_ = f.Close()
	return nil, nil, err
}
