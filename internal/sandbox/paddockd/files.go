package paddockd

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/abi"
)

var (
	errOutside    = abi.Errorf(abi.Denied, "it leads out of the workspace")
	errNotRegular = abi.Errorf(abi.Invalid, NotRegular)
)

// resolve returns the path with no link in it. What is missing at its end is kept as it is spelt.
func (p Place) resolve() (string, error) {
	if p.Root == "" || filepath.IsAbs(string(p.Path)) {
		return follow("/", string(p.Path))
	}
	root, err := filepath.EvalSymlinks(string(p.Root))
	if err != nil {
		return "", err
	}
	name, err := follow(root, string(p.Path))
	if err == nil && !holds(root, name) {
		err = errOutside
	}
	return name, err
}

// locate is resolve that does not follow the last name.
func (p Place) locate() (string, error) {
	dir, base := filepath.Split(string(p.Path))
	parent, err := Place{Raw(dir), p.Root}.resolve()
	return filepath.Join(parent, base), err
}

// follow walks a path from a directory as the kernel would.
func follow(at, path string) (string, error) {
	const maxLinks = 40
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, syscall.EINVAL), errors.Is(err, fs.ErrNotExist):
			at = next
			continue
		case err != nil:
			return "", err
		case links == maxLinks:
			return "", syscall.ELOOP
		case filepath.IsAbs(target):
			at = "/"
		}
		links, rest = links+1, append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

// holds reports whether name is dir, or under it.
func holds(dir, name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// find is resolve for what must exist.
func (p Place) find() (name string, info fs.FileInfo, err error) {
	if name = string(p.Path); !filepath.IsAbs(name) {
		name, err = p.resolve()
	}
	if err == nil {
		info, err = os.Stat(name)
	}
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		err = syscall.ENOENT
	}
	return name, info, err
}

// openRegular opens nothing that could block or never end, and no device at all.
func openRegular(name string, info fs.FileInfo) (*os.File, error) {
	switch {
	case info.IsDir():
		return nil, syscall.EISDIR
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	}
	return os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func describe(info fs.FileInfo) Entry {
	kind := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "link"}[info.Mode().Type()]
	return Entry{
		Name: Raw(info.Name()), Kind: cmp.Or(kind, "other"), Mode: uint32(info.Mode().Perm()), Size: info.Size(),
		Modified: info.ModTime().Unix(),
	}
}

func (j job) stat(p Place) (Entry, error) {
	_, info, err := p.find()
	if err != nil {
		return Entry{}, explain(p.Path, err)
	}
	return describe(info), nil
}

// maxListed bounds the names in a reply, each counted with what goes with it.
const maxListed, perName = 4 << 20, 96

func (j job) list(p Place) (listing Listing, err error) {
	name, _, err := p.find()
	if err != nil {
		return listing, explain(p.Path, err)
	}
	dir, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return listing, explain(p.Path, err)
	}
	defer func() { _ = dir.Close() }()
	for size := 0; size < maxListed; {
		batch, err := dir.Readdir(256)
		if err == io.EOF {
			return listing, nil
		} else if err != nil {
			return listing, explain(p.Path, err)
		}
		for _, info := range batch {
			listing.Entries, size = append(listing.Entries, describe(info)), size+len(info.Name())+perName
		}
	}
	listing.Truncated = true
	return listing, nil
}

// survey reads no content: the kernel notes the time of every change, and no program can set that back.
func (j job) survey(p Place) (s Survey, err error) {
	hash := sha256.New()
	err = filepath.Walk(string(p.Path)+"/", func(name string, info fs.FileInfo, err error) error {
		if err == nil { // what cannot be read cannot be copied either, which says so
			stat := info.Sys().(*syscall.Stat_t)
			s.Bytes += stat.Blocks * 512
			_, _ = fmt.Fprintln(hash, name, stat.Ino, stat.Size, changed(stat))
		}
		return j.Context().Err()
	})
	s.Digest = fmt.Sprintf("%x", hash.Sum(nil))
	return s, err
}

func (j job) makeDir(req MakeDir) (any, error) {
	var name string
	err := j.as.do(func() (err error) {
		if name, err = req.resolve(); err != nil {
			return err
		}
		return os.MkdirAll(name, 0o777)
	})
	if errors.Is(err, fs.ErrPermission) && req.Claim && j.as != nil && name != "" {
		if err = os.MkdirAll(name, 0o777); err == nil {
			err = os.Lchown(name, int(j.as.UID), int(j.as.GID))
		}
	}
	return nil, explain(req.Path, err)
}

// target returns what is to be removed or renamed, if it is as required.
func (r *Remove) target() (name string, info fs.FileInfo, err error) {
	if name, err = r.locate(); err == nil {
		info, err = os.Lstat(name)
	}
	spared, _ := filepath.EvalSymlinks(string(r.Spare)) // one that is missing needs no sparing
	switch {
	case err != nil:
	case r.Kind != "" && r.Kind != describe(info).Kind:
		err = abi.Errorf(Unmet, "something of another kind has that name now, and was left alone")
	case name == "/" || r.Spare != "" && holds(name, spared):
		err = abi.Errorf(abi.Invalid, "the workspace itself cannot be renamed or deleted")
	}
	return name, info, err
}

func (j job) remove(req Remove) (any, error) {
	name, _, err := req.target()
	if err == nil && req.Recursive {
		err = os.RemoveAll(name)
	} else if err == nil {
		err = os.Remove(name)
	}
	return nil, explain(req.Path, err)
}

func (j job) rename(req Move) (any, error) {
	from, _, fromErr := req.From.target()
	to, err := req.To.locate()
	_, absent := os.Lstat(to)
	switch err = cmp.Or(fromErr, err); {
	case err != nil:
	case absent == nil:
		err = syscall.EEXIST
	case holds(from, to):
		err = abi.Errorf(abi.Invalid, "a directory cannot be moved into itself")
	default:
		err = j.move(from, to)
	}
	return nil, explain(req.From.Path+" to "+req.To.Path, err)
}
