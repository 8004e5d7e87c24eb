package paddockd

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// gather keeps times to the nanosecond, since build tools compare them.
func (j job) gather(req Gather) (any, error) {
	names, err := io.ReadAll(j.Call)
	if err != nil {
		return nil, err
	}
	out := &limited{w: j.Call, limit: req.MaxBytes}
	buffered := bufio.NewWriterSize(out, 32<<10)
	p := packer{
		ctx: j.Context(), out: out, archive: tar.NewWriter(buffered), dir: string(req.Root),
		first: map[[2]uint64]string{}, format: tar.FormatPAX, shallow: true,
	}
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		if err := p.add(name); err != nil {
			return nil, err
		}
	}
	return nil, errors.Join(p.archive.Close(), buffered.Flush())
}

// MaxSampled is the size of the largest file in a sample.
const MaxSampled = 256 << 10

// sample passes over what cannot be read, and directories that hold other people's code.
func (j job) sample(req Gather) (any, error) {
	const maxFiles, perFile = 4000, 2 << 10
	buffered := bufio.NewWriterSize(j.Call, 32<<10)
	archive, room, files := tar.NewWriter(buffered), req.MaxBytes-perFile, 0
	root := string(req.Root) + "/"
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil
		case entry.Name() == ".git", entry.Name() == "node_modules", entry.Name() == "site-packages":
			if entry.IsDir() {
				return fs.SkipDir
			}
		case files == maxFiles || room < MaxSampled+perFile:
			return fs.SkipAll
		}
		content, ok := smallText(name, entry)
		if files++; !ok {
			return j.Context().Err()
		}
		room -= int64(len(content)) + perFile
		header := &tar.Header{Name: strings.TrimPrefix(name, root), Size: int64(len(content)), Format: tar.FormatGNU}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	return nil, errors.Join(err, archive.Close(), buffered.Flush())
}

func smallText(name string, entry fs.DirEntry) (content []byte, ok bool) {
	info, err := entry.Info()
	if err != nil || info.Size() > MaxSampled {
		return nil, false
	}
	f, err := openRegular(name, info)
	if err != nil {
		return nil, false
	}
	defer func() { _ = f.Close() }()
	content = make([]byte, info.Size())
	_, err = io.ReadFull(f, content)
	return content, err == nil && bytes.IndexByte(content, 0) < 0
}

// restore works in place, for a sandbox that is thrown away if it fails.
func (j job) restore(p Place) (any, error) {
	root, err := os.OpenRoot(string(p.Path))
	if err != nil {
		return nil, explain(p.Path, err)
	}
	defer func() { _ = root.Close() }()
	x := extraction{root: root, owners: true}
	for archive := tar.NewReader(endless{blob.Until(j.Context(), j.Call)}); ; {
		h, err := archive.Next()
		if err == io.EOF {
			return nil, x.close(root.Name(), true)
		} else if err != nil {
			return nil, fmt.Errorf("read the archive: %w", err)
		}
		deleted, isWhiteout := h.PAXRecords[Whiteout]
		if h.Name = filepath.Clean(h.Name); isWhiteout {
			h.Name = filepath.Clean(deleted)
		}
		switch {
		case !filepath.IsLocal(h.Name) || isWhiteout && h.Name == ".":
			err = abi.Errorf(abi.Denied, "it is outside the sandbox")
		case isWhiteout:
			err = within(root, filepath.Dir(h.Name), func() error { return root.RemoveAll(h.Name) })
		default:
			err = within(root, filepath.Dir(h.Name), func() error { return x.entry(h, archive) })
		}
		if err != nil {
			return nil, explain(Raw(h.Name), err)
		}
	}
}

// within calls f while a directory's owner can write in it, for a daemon that has no more than an owner's rights.
func within(root *os.Root, dir string, f func() error) error {
	info, err := root.Lstat(dir)
	if err == nil && info.Mode()&0o300 != 0o300 && root.Chmod(dir, info.Mode()|0o700) == nil {
		defer func() { _ = root.Chmod(dir, info.Mode()) }()
	}
	return f()
}
