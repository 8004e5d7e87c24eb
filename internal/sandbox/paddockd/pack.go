package paddockd

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/base/blob"
)

// pack writes a tar archive of name, which is "." or starts with "./", in dir. It follows no link in there.
func pack(ctx context.Context, out *limited, dir, name string, exclude []string) (sockets []Raw, err error) {
	buffered := bufio.NewWriterSize(out, 64<<10)
	p := packer{
		ctx: ctx, out: out, archive: tar.NewWriter(buffered), dir: dir, exclude: exclude, first: map[[2]uint64]string{},
		format: tar.FormatGNU,
	}
	if err := p.add(name); err != nil {
		return nil, err
	}
	return p.sockets, errors.Join(p.archive.Close(), buffered.Flush())
}

type packer struct {
	ctx     context.Context
	out     *limited
	archive *tar.Writer
	dir     string
	exclude []string
	first   map[[2]uint64]string // the name of each file that has several, by device and inode
	sockets []Raw
	format  tar.Format
	// shallow takes a directory without its content.
	shallow bool
}

var typeFlags = map[fs.FileMode]byte{
	0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink, fs.ModeNamedPipe: tar.TypeFifo,
	fs.ModeDevice: tar.TypeBlock, fs.ModeDevice | fs.ModeCharDevice: tar.TypeChar,
}

// add passes over what a service removes meanwhile.
func (p *packer) add(name string) error {
	if err := p.ctx.Err(); err != nil || name != "." && isExcluded(name, p.exclude) {
		return err
	}
	info, err := os.Lstat(p.dir + "/" + name)
	if err == nil {
		err = p.entry(name, info)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return explain(Raw(name), failure)
	}
	return err
}

func (p *packer) entry(name string, info fs.FileInfo) (err error) {
	const maxSockets = 1000
	source, stat := p.dir+"/"+name, info.Sys().(*syscall.Stat_t)
	header := &tar.Header{
		Name: name, Typeflag: typeFlags[info.Mode().Type()], Mode: int64(stat.Mode & 0o7777), ModTime: info.ModTime(),
		Uid: int(stat.Uid), Gid: int(stat.Gid), Format: p.format,
	}
	inode := [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert // it is narrower on some systems
	switch {
	case header.Typeflag == 0:
		if len(p.sockets) < maxSockets {
			p.sockets = append(p.sockets, Raw(path.Clean(name)))
		}
		return nil
	case header.Typeflag == tar.TypeDir && p.shallow:
		header.Name += "/"
	case header.Typeflag == tar.TypeDir:
		return p.directory(source, header)
	case header.Typeflag == tar.TypeSymlink:
		if header.Linkname, err = os.Readlink(source); err != nil {
			return err
		}
	case header.Typeflag == tar.TypeReg && p.first[inode] != "":
		header.Typeflag, header.Linkname = tar.TypeLink, p.first[inode]
	case header.Typeflag == tar.TypeReg:
		header.Size = info.Size()
		if err = p.file(source, header); err == nil && stat.Nlink > 1 {
			p.first[inode] = name
		}
		return err
	}
	return p.archive.WriteHeader(header)
}

func (p *packer) directory(source string, header *tar.Header) error {
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	header.Name += "/"
	err = p.archive.WriteHeader(header)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = p.add(header.Name + entries[i].Name())
	}
	return err
}

// file fills with zeros one that shrinks as it is read, as a service's log may.
func (p *packer) file(source string, header *tar.Header) error {
	f, err := os.OpenFile(source, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := p.out.fits(header.Size); err != nil {
		return err
	}
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	return copyExactly(p.archive, blob.Until(p.ctx, io.MultiReader(f, zeros{})), header.Size)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// isExcluded matches as tar does: from the start of any name in the path, with wildcards that match a slash.
func isExcluded(name string, patterns []string) bool {
	flat := strings.NewReplacer("/", "\x00", "[!", "[^")
	for _, pattern := range patterns {
		pattern = flat.Replace(strings.TrimSuffix(pattern, "/"))
		for rest, more := name, true; more; _, rest, more = strings.Cut(rest, "/") {
			if matched, _ := path.Match(pattern, strings.ReplaceAll(rest, "/", "\x00")); matched {
				return true
			}
		}
	}
	return false
}
