package results

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// copier copies trees, and follows no link out of either root. Within one root it
// makes hard links, if the file system has them.
type copier struct {
	from, to *os.Root
	// spares passes over a file whose name is taken, which is otherwise an error.
	spares bool
}

// copy does without io/fs, which refuses the names that are not UTF-8.
func (c copier) copy(ctx context.Context, name, newName string) error {
	if c.spares {
		if taken, err := c.to.Lstat(newName); err == nil && !taken.IsDir() {
			return nil
		}
	}
	info, err := c.from.Lstat(name)
	switch {
	case err != nil || ctx.Err() != nil:
		return errors.Join(err, ctx.Err())
	case info.IsDir():
		return c.copyDir(ctx, name, newName)
	case info.Mode().IsRegular():
		return c.copyFile(name, newName, info.Mode().Perm())
	case info.Mode()&fs.ModeSymlink == 0:
		return fmt.Errorf("%s is neither a file nor a directory", name)
	}
	target, err := c.from.Readlink(name)
	if err != nil {
		return err
	}
	return c.to.Symlink(target, newName)
}

func (c copier) copyDir(ctx context.Context, name, newName string) error {
	dir, err := c.from.Open(name)
	if err != nil {
		return err
	}
	children, err := dir.Readdirnames(0)
	if err = errors.Join(err, dir.Close(), c.to.MkdirAll(newName, 0o755)); err != nil {
		return err
	}
	for _, child := range children {
		if err := c.copy(ctx, filepath.Join(name, child), filepath.Join(newName, child)); err != nil {
			return err
		}
	}
	return nil
}

func (c copier) copyFile(name, newName string, mode fs.FileMode) error {
	if c.from == c.to {
		if err := c.to.Link(name, newName); err == nil {
			return nil
		}
	}
	source, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	copied, err := c.to.OpenFile(newName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}
