package paddockd

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

func (j job) copy(req Move) (any, error) {
	from, info, err := req.From.find()
	if err != nil {
		return nil, explain(req.From.Path, err)
	}
	to, existing, _ := req.To.find() // it need not exist
	switch {
	case os.SameFile(info, existing):
		return nil, nil
	case info.IsDir():
		return nil, explain(req.To.Path, j.withArchive(from, ".", func(archive io.Reader) error {
			return j.install(to, archive, false)
		}))
	}
	f, err := openRegular(from, info)
	if err != nil {
		return nil, explain(req.From.Path, err)
	}
	defer func() { _ = f.Close() }()
	w := Write{Place: req.To, Size: info.Size(), Mode: uint32(info.Mode().Perm())}
	return nil, explain(req.To.Path, w.from(f, map[string]bool{}))
}

// withArchive calls use with an archive of name in dir, as it is being made.
func (j job) withArchive(dir, name string, use func(io.Reader) error) error {
	r, w := io.Pipe()
	go func() {
		w.CloseWithError(j.as.do(func() error {
			_, err := pack(j.Context(), &limited{w: w, limit: math.MaxInt64}, dir, name, nil)
			return err
		}))
	}()
	return cmp.Or(use(r), r.Close())
}

// move renames, or else copies and removes. An overlay cannot rename even a directory of its image.
func (j job) move(from, to string) error {
	err := syscall.Rename(from, to)
	if !errors.Is(err, syscall.EXDEV) {
		return err
	}
	draft := draftIn(filepath.Dir(to))
	defer func() { _ = os.RemoveAll(draft) }()
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	err = j.withArchive(filepath.Dir(from), "./"+filepath.Base(from), func(archive io.Reader) error {
		return j.install(draft, archive, true)
	})
	if err == nil {
		err = syscall.Rename(filepath.Join(draft, filepath.Base(from)), to)
	}
	if err == nil {
		err = os.RemoveAll(from)
	}
	return err
}
