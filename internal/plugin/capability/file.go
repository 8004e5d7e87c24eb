package capability

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

func (s *Server) handleFiles(m wire.Mux) {
	wire.Handle(m, abi.RequestFileStat, s.stat)
	wire.Handle(m, abi.RequestFileList, s.list)
	wire.Handle(m, abi.RequestFileRead, s.readFile)
	wire.Do(m, abi.RequestFileWrite, s.writeFiles)
	wire.Do(m, abi.RequestFileRemove, s.remove)
	wire.Handle(m, abi.RequestFileDigest, s.Digest)
	wire.Handle(m, abi.RequestFileRecords, s.records)
	wire.Handle(m, abi.RequestFileFetch, s.fetch)
}

func describe(info fs.FileInfo) abi.FileInfo {
	kind := map[fs.FileMode]string{
		0: abi.TypeFile, fs.ModeDir: abi.TypeDirectory, fs.ModeSymlink: abi.TypeSymlink,
	}[info.Mode().Type()]
	return abi.FileInfo{
		Name: info.Name(), Type: cmp.Or(kind, abi.TypeOther), Size: info.Size(), Mode: uint32(info.Mode().Perm()),
	}
}

func (s *Server) stat(_ context.Context, req abi.Path) (described abi.FileInfo, err error) {
	defer disk.Queue()()
	err = s.within(req.Path, false, func(t tree, name string) error {
		info, err := t.Stat(name)
		if err == nil {
			described = describe(info)
		}
		return err
	})
	return described, err
}

func (s *Server) list(_ context.Context, req abi.Path) (list abi.FileList, err error) {
	err = s.Read(req.Path, func(fsys fs.FS, name string) error {
		if info, err := fs.Stat(fsys, name); err == nil && !info.IsDir() {
			return abi.Errorf(abi.Invalid, "%s is not a directory", req.Path)
		}
		entries, err := archive.ReadDir(fsys, name)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil { // it may have gone since
				described := describe(info)
				if described.Type == abi.TypeSymlink {
					described.Link, _ = fs.ReadLink(fsys, path.Join(name, entry.Name())) // the same
				}
				list.Entries = append(list.Entries, described)
			}
		}
		return err
	})
	return list, err
}

func (s *Server) open(path string) (f *os.File, size int64, err error) {
	err = s.within(path, false, func(t tree, name string) error {
		var info fs.FileInfo
		if f, info, err = openRegular(t, name, os.O_RDONLY, 0); err == nil {
			size = info.Size()
		}
		return err
	})
	return f, size, err
}

func (s *Server) readFile(ctx context.Context, req abi.FileRead) (abi.Data, error) {
	defer disk.Queue()()
	f, size, err := s.open(req.Path)
	if err != nil {
		return abi.Data{}, err
	}
	defer func() { _ = f.Close() }()
	limit := cmp.Or(req.MaxBytes, maxWork)
	if size > limit {
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", req.Path, limit)
	}
	return blob.Read(blob.Until(ctx, f), limit)
}

func (s *Server) writeFiles(ctx context.Context, req abi.Files) (err error) {
	defer disk.Queue()()
	for i := 0; i < len(req.Files) && err == nil; i++ {
		file := &req.Files[i]
		err = s.within(file.Path, true, func(t tree, name string) error {
			err := write(ctx, t, name, file)
			if errors.Is(err, fs.ErrNotExist) {
				if err = t.MkdirAll(path.Dir(name), 0o755); err == nil {
					err = write(ctx, t, name, file)
				}
			}
			return err
		})
	}
	return err
}

func write(ctx context.Context, t tree, name string, file *abi.File) error {
	if file.Directory {
		if err := t.Mkdir(name, fs.FileMode(cmp.Or(file.Mode, 0o755)).Perm()); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	}
	dir, name, err := destination(t, name)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	content := blob.Until(ctx, blob.Open(file.Data))
	return disk.Replace(dir, name, content, disk.Attributes{Mode: fs.FileMode(cmp.Or(file.Mode, 0o644))})
}

// destination follows name for as long as it is a link, to a name that is free or
// a regular file that may be written. It returns that name and its directory.
func destination(t tree, name string) (*os.File, string, error) {
	const maxLinks, maxPath = 40, 4096
	if f, _, err := openRegular(t, name, os.O_WRONLY, 0); err == nil {
		_ = f.Close() // nothing was written
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, "", err
	}
	var buf [maxPath]byte
	for range maxLinks {
		// Paths are not cleaned: after a link, ".." is not where it seems to be.
		parent, base := path.Split(name)
		dir, err := t.OpenFile(parent+".", os.O_RDONLY, 0)
		if err != nil {
			return nil, "", err
		}
		n, err := unix.Readlinkat(int(dir.Fd()), base, buf[:])
		if err != nil {
			return dir, base, nil
		}
		_ = dir.Close()
		if name = string(buf[:n]); !path.IsAbs(name) {
			name = parent + name
		}
	}
	return nil, "", &fs.PathError{Op: "open", Path: name, Err: unix.ELOOP}
}

func (s *Server) remove(_ context.Context, req abi.Paths) (err error) {
	defer disk.Queue()()
	for i := 0; i < len(req.Paths) && err == nil; i++ {
		err = s.within(req.Paths[i], true, func(t tree, name string) error {
			if name == "." {
				return s.deny("removing %s itself", req.Paths[i])
			}
			return t.RemoveAll(name)
		})
	}
	return err
}

// Digest answers [abi.RequestFileDigest].
func (s *Server) Digest(ctx context.Context, req abi.Path) (digest abi.Digest, err error) {
	f, _, err := s.open(req.Path)
	if errors.Is(err, abi.IsDirectory) {
		err = s.Read(req.Path, func(fsys fs.FS, name string) (err error) {
			digest.Hex, err = archive.Digest(fsys, name)
			return err
		})
	} else if err == nil {
		digest.Hex, err = hashAndClose(ctx, f)
	}
	return digest, err
}

func hashAndClose(ctx context.Context, f *os.File) (string, error) {
	hash := sha256.New()
	_, err := blob.Copy(hash, blob.Until(ctx, f))
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(err, f.Close())
}

func (s *Server) records(_ context.Context, q abi.RecordQuery) (abi.RecordPage, error) {
	return s.library.Query(q, func() (io.ReadCloser, error) {
		f, _, err := s.open(q.Path)
		if err != nil && !errors.Is(err, abi.Denied) {
			err = abi.Errorf(abi.BadSettings, "%v", err)
		}
		return f, err
	})
}
