package session

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// CopyIn copies a file of the host's to dest, or into it if that is a directory or ends in a
// slash, or a directory's content into dest. It logs what it has to leave out.
func (s *Session) CopyIn(ctx context.Context, local, dest string) (Loss, error) {
	info, err := os.Stat(local)
	if err != nil {
		return "", abi.Errorf(abi.BadSettings, "%v", err)
	}
	return s.Visit(ctx, func(box *sandbox.Box) error {
		if info.IsDir() {
			return copyDirIn(ctx, box, local, dest, s.omitted)
		}
		return copyFileIn(ctx, box, local, dest)
	})
}

// CopyOut is the reverse of CopyIn. AllLinks is as for [sandbox.Take].
func (s *Session) CopyOut(ctx context.Context, name, local string, allLinks bool) (Loss, error) {
	take := sandbox.Take{Path: name, AllLinks: allLinks, Omitted: s.omitted}
	return s.Visit(ctx, func(box *sandbox.Box) error { return copyOut(ctx, box, take, local) })
}

func (s *Session) omitted(name, why string) { s.m.log.Warn().Msgf("left out %q: %s", name, why) }

func isRemoteDir(ctx context.Context, box *sandbox.Box, name string) (bool, error) {
	var entry paddockd.Entry
	err := box.Call(ctx, line.Call{Op: paddockd.OpStat, Body: box.Place(name), Result: &entry})
	if errors.Is(err, abi.NotFound) {
		return false, nil
	}
	return entry.Kind == abi.TypeDirectory, err
}

func copyFileIn(ctx context.Context, box *sandbox.Box, local, dest string) error {
	source, err := sandbox.HostPath(local)
	if err != nil {
		return err
	}
	into, err := isRemoteDir(ctx, box, dest)
	if err != nil {
		return err
	}
	if into || strings.HasSuffix(dest, "/") {
		dest = path.Join(dest, filepath.Base(local))
	}
	return box.CopyIn(ctx, source, dest)
}

func copyDirIn(ctx context.Context, box *sandbox.Box, local, dest string, omitted func(name, why string)) error {
	source, err := sandbox.HostPath(local)
	if err != nil {
		return err
	}
	if err := box.CopyIn(ctx, source, dest); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(local), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			omitted(name, "it is a device, a pipe or a socket")
		}
		return nil // an entry that has changed since the copy is no fault of the copy's
	})
}

func copyOut(ctx context.Context, box *sandbox.Box, take sandbox.Take, dest string) error {
	if info, err := os.Stat(dest); err == nil && info.IsDir() || strings.HasSuffix(dest, "/") {
		isDir, err := isRemoteDir(ctx, box, take.Path)
		if err != nil {
			return err
		}
		if !isDir {
			dest = filepath.Join(dest, path.Base(box.Abs(take.Path)))
		}
	}
	return box.CopyOut(ctx, take, dest, nil)
}
