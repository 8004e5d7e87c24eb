package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
)

// maxPath is Linux's limit, and so no honest archive's concern.
const maxPath = 4096

// Unpacker extracts archives that a sandbox made, and so trusts nothing in them.
type Unpacker struct {
	// MaxBytes bounds the content as it is written out.
	MaxBytes int64
	// Filter, if set, is applied to each file's content.
	Filter func(io.Reader) io.Reader
	// Source, if set, is the path that the directory had. An absolute link to
	// something in it becomes a relative one.
	Source string
	// AllLinks makes every link as it is, even one that leads out of the directory.
	AllLinks bool
	// Omitted, if set, is told of each entry that is left out, and why.
	Omitted func(name, why string)
}

// Unpack extracts an archive into dir, which it makes, with modes and times. It
// writes nothing outside dir or through a link, and nothing at all if the archive
// is damaged or past a limit. Each file appears whole or not at all.
func (u Unpacker) Unpack(packed abi.Data, dir string) error {
	if err := u.check(packed); err != nil {
		return err
	}
	_, statErr := os.Stat(dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	x := extraction{
		Unpacker: u, root: root, madeTop: statErr != nil,
		real: map[string]bool{".": true}, files: map[string]bool{}, targets: map[string]string{},
	}
	if err := eachEntry(bufio.NewReaderSize(blob.Open(packed), 64<<10), x.entry); err != nil {
		return err
	}
	return x.finish()
}

// eachEntry calls f with headers that have clean names, and only the fields in use here.
func eachEntry(r io.Reader, f func(*tar.Header, io.Reader) error) error {
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the sandbox's archive: %w", err)
		}
		// Names are kept, and must not hold on to the large records that they can be cut from.
		header := &tar.Header{
			Name: strings.Clone(path.Clean(h.Name)), Linkname: strings.Clone(h.Linkname),
			Typeflag: h.Typeflag, Size: h.Size, Mode: h.Mode, ModTime: h.ModTime,
		}
		if err := f(header, archive); err != nil {
			return err
		}
	}
}

func (u Unpacker) check(packed abi.Data) error {
	dirs := map[string]bool{".": true} // which count though only a path names them
	entries, size := 0, int64(0)
	return eachEntry(blob.Open(packed), func(header *tar.Header, _ io.Reader) error {
		if max(len(header.Name), len(header.Linkname)) > maxPath {
			return abi.Errorf(abi.TooLarge, "the path %.60q... is longer than %d bytes", header.Name, maxPath)
		}
		if !filepath.IsLocal(header.Name) {
			return abi.Errorf(abi.Denied, "the sandbox's archive names %q, which is outside the directory", header.Name)
		}
		for dir := path.Dir(header.Name); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
			entries++
		}
		if header.Typeflag == tar.TypeDir {
			dirs[header.Name] = true
		}
		if entries > MaxEntries || header.Size > u.MaxBytes-size {
			return abi.Errorf(abi.TooLarge, "the directory is past the limits of %d entries and %d bytes",
				MaxEntries, u.MaxBytes)
		}
		entries++
		size += max(header.Size, 0)
		return nil
	})
}

// extraction is one call of Unpack.
type extraction struct {
	Unpacker
	root    *os.Root
	madeTop bool
	real    map[string]bool // directories with no link in their paths
	// Links and the attributes of directories come last.
	links, dirs []*tar.Header
	// What a hard link may name: files, and symbolic links with their targets.
	files   map[string]bool
	targets map[string]string
}

func (x *extraction) omit(name, format string, args ...any) {
	if x.Omitted != nil {
		x.Omitted(name, fmt.Sprintf(format, args...))
	}
}

func (x *extraction) entry(header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		if header.Name != "." || x.madeTop {
			x.dirs = append(x.dirs, header)
		}
		return x.makeDir(header.Name, fs.FileMode(header.Mode).Perm()|0o700)
	case tar.TypeReg, tar.TypeGNUSparse:
		return x.file(header, content)
	case tar.TypeLink:
		return x.hardLink(header)
	case tar.TypeSymlink:
		x.targets[header.Name] = header.Linkname
		x.links = append(x.links, header)
	default:
		x.omit(header.Name, "it is a device or a pipe")
	}
	return nil
}

// makeDir makes a directory and its parents, each in place of any link of its name.
func (x *extraction) makeDir(name string, mode fs.FileMode) error {
	if x.real[name] {
		return nil
	}
	if err := x.makeDir(path.Dir(name), 0o755); err != nil {
		return err
	}
	if info, err := x.root.Lstat(name); err == nil && info.Mode().Type() == fs.ModeSymlink {
		if err := x.root.Remove(name); err != nil {
			return err
		}
	}
	x.real[name] = true
	return x.root.MkdirAll(name, mode)
}

// inParent calls f with the directory of name, which it makes.
func (x *extraction) inParent(name string, f func(dir *os.File) error) error {
	if err := x.makeDir(path.Dir(name), 0o755); err != nil {
		return err
	}
	dir, err := x.root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(f(dir), dir.Close())
}

func (x *extraction) file(header *tar.Header, content io.Reader) error {
	if x.Filter != nil {
		content = x.Filter(content)
	}
	x.files[header.Name] = true
	// The owner can always read what was downloaded.
	attributes := disk.Attributes{Mode: fs.FileMode(header.Mode).Perm() | 0o400, Modified: header.ModTime}
	return x.inParent(header.Name, func(dir *os.File) error {
		return disk.Replace(dir, path.Base(header.Name), content, attributes)
	})
}

func (x *extraction) hardLink(header *tar.Header) error {
	first := path.Clean(header.Linkname)
	if x.files[first] {
		return x.linkFile(first, header.Name)
	}
	// Under another name, a symbolic link that was safe could lead anywhere, so it is judged anew.
	if target, ok := x.targets[first]; ok {
		header.Linkname = target
		x.links = append(x.links, header)
		return nil
	}
	x.omit(header.Name, "it is another name for %q, which was not copied", first)
	return nil
}

func (x *extraction) linkFile(first, name string) error {
	if first == name {
		return nil
	}
	if err := x.makeDir(path.Dir(name), 0o755); err != nil {
		return err
	}
	draft := path.Join(path.Dir(name), disk.DraftName())
	if err := x.root.Link(first, draft); err != nil {
		return err
	}
	err := x.root.Rename(draft, name)
	_ = x.root.Remove(draft) // it is there only if the rename failed, or had nothing to do
	return err
}

func (x *extraction) finish() error {
	isLink := map[string]bool{}
	for _, link := range x.links {
		isLink[link.Name] = !x.real[link.Name]
	}
	for _, link := range x.links {
		if err := x.symlink(link, isLink); err != nil {
			return err
		}
	}
	for _, dir := range x.dirs {
		// The owner can always list and remove them. Some file systems have no modes or times.
		_ = x.root.Chmod(dir.Name, fs.FileMode(dir.Mode).Perm()|0o700)
		_ = x.root.Chtimes(dir.Name, dir.ModTime, dir.ModTime)
	}
	return nil
}

func (x *extraction) symlink(link *tar.Header, isLink map[string]bool) error {
	target := link.Linkname
	if !x.AllLinks {
		target = x.relative(link)
		if !staysInside(link.Name, target) {
			x.omit(link.Name, "it is a link to %q, which may be outside the directory", link.Linkname)
			return nil
		}
	}
	for dir := path.Dir(link.Name); dir != "."; dir = path.Dir(dir) {
		if isLink[dir] {
			x.omit(link.Name, "it lies under the link %q", dir)
			return nil
		}
	}
	return x.inParent(link.Name, func(dir *os.File) error {
		err := disk.ReplaceLink(dir, path.Base(link.Name), target, link.ModTime)
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			return &fs.PathError{Op: "link", Path: link.Name, Err: err}
		} else if err != nil {
			x.omit(link.Name, "the link to %q cannot be made here: %v", target, err)
		}
		return nil
	})
}

// relative returns a link's target, made relative if it is an absolute path in the Source.
func (x *extraction) relative(link *tar.Header) string {
	if x.Source == "" || !path.IsAbs(link.Linkname) {
		return link.Linkname
	}
	target, _ := filepath.Rel(path.Join(x.Source, path.Dir(link.Name)), link.Linkname)
	return cmp.Or(target, link.Linkname)
}

// staysInside reports whether a link that lies under real directories only is
// safe: it climbs only at its start, and no higher than the top. From there it
// can pass only through other safe links.
func staysInside(name, target string) bool {
	steps := strings.Split(target, "/")
	for len(steps) > 0 && (steps[0] == ".." || steps[0] == ".") {
		steps = steps[1:]
	}
	return !path.IsAbs(target) && !slices.Contains(steps, "..") && filepath.IsLocal(path.Join(path.Dir(name), target))
}
