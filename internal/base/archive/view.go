package archive

import (
	"io"
	"io/fs"
	"path"
	"slices"
)

// view is a file system less some entries, and with some links followed.
type view struct {
	fs.FS
	hides   func(name string, entry fs.DirEntry) bool
	follows map[string]bool
}

// Select returns fsys as it is to be packed from dir: without the entries in omit,
// and with each link in follow as what it leads to. Both are relative to dir.
func Select(fsys fs.FS, dir string, omit, follow []string) fs.FS {
	set := func(names []string) map[string]bool {
		all := make(map[string]bool, len(names))
		for _, name := range names {
			all[path.Join(dir, name)] = true
		}
		return all
	}
	omitted := set(omit)
	return view{FS: fsys, follows: set(follow), hides: func(name string, _ fs.DirEntry) bool { return omitted[name] }}
}

func (v view) Stat(name string) (fs.FileInfo, error) { return fs.Stat(v.FS, name) }
func (v view) ReadLink(name string) (string, error)  { return fs.ReadLink(v.FS, name) }

func (v view) Lstat(name string) (fs.FileInfo, error) {
	if v.follows[name] {
		return fs.Stat(v.FS, name)
	}
	return fs.Lstat(v.FS, name)
}

func (v view) Open(name string) (fs.File, error) {
	f, err := v.FS.Open(name)
	if err != nil {
		return nil, err
	}
	dir, canList := f.(fs.ReadDirFile)
	if info, err := f.Stat(); err != nil || !info.IsDir() || !canList {
		return f, nil
	}
	return viewDir{ReadDirFile: dir, view: v, name: name}, nil
}

type viewDir struct {
	fs.ReadDirFile
	view view
	name string
}

// ReadDir returns fewer than n entries only at the directory's end, as [ReadDir] expects.
func (d viewDir) ReadDir(n int) (shown []fs.DirEntry, err error) {
	for more := true; more; more = err == nil && len(shown) < n {
		var entries []fs.DirEntry
		entries, err = d.ReadDirFile.ReadDir(n - len(shown))
		shown = append(shown, slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
			return d.view.hides(path.Join(d.name, entry.Name()), entry)
		})...)
	}
	if err == io.EOF && len(shown) > 0 {
		err = nil
	}
	return shown, err
}
