package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// splitRemote reads ID:PATH. A name may hold colons, so it runs to the first ":/",
// or else to the last colon. A path that starts with "/" or "." is this machine's.
func splitRemote(arg string) (name, remote string, ok bool) {
	colon := strings.Index(arg, ":/")
	if colon < 0 {
		colon = strings.LastIndex(arg, ":")
	}
	if colon < 0 || filepath.IsAbs(arg) || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../") {
		return "", "", false
	}
	return arg[:colon], arg[colon+1:], true
}

func (c *sessionCLI) cpCommand() *cobra.Command {
	var allLinks bool
	cp := &cobra.Command{
		Use:   "cp SOURCE DEST",
		Short: "Copy a file or directory into or out of a session",
		Long: `Copy a file or directory into or out of a session. One side is ID:PATH, where a
relative path starts at the workspace. A file goes to DEST, or into it if that is
a directory or ends in a slash. A directory's content goes into DEST.

Modes, modification times and the links in a directory are kept, and whatever
cannot be is named. No file is ever left half written.`,
		Example: `  paddock session cp data.csv chat-1:
  paddock session cp chat-1:results ./results`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			from, source, isOut := splitRemote(args[0])
			to, dest, isIn := splitRemote(args[1])
			if isOut == isIn {
				return usage("exactly one side must be ID:PATH; start a path of this machine that holds a colon with ./")
			}
			omitted := func(name, why string) {
				_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "paddock: left out %q: %s\n", name, why)
			}
			take := sandbox.Take{Path: source, AllLinks: allLinks, Omitted: omitted}
			op := func(box *sandbox.Box) error { return copyOut(ctx, box, take, args[1]) }
			if isIn {
				info, err := os.Stat(args[0])
				if err != nil {
					return usage("%v", err)
				}
				op = func(box *sandbox.Box) error { return copyFileIn(ctx, box, args[0], info.ModTime(), dest) }
				if info.IsDir() {
					op = func(box *sandbox.Box) error { return copyDirIn(ctx, box, args[0], dest, omitted) }
				}
			}
			s, err := c.open(ctx, from+to, isIn)
			if err != nil {
				return err
			}
			loss, err := s.Visit(ctx, op)
			c.tell(loss)
			return err
		},
	}
	cp.Flags().BoolVar(&allLinks, "all-links", false,
		"copy out even links that lead outside the directory, and so to this machine's files")
	return cp
}

func isRemoteDir(ctx context.Context, box *sandbox.Box, name string) (bool, error) {
	res, err := box.Exec(ctx, abi.Command{Argv: []string{"/bin/sh", "-c", `[ -d "$1" ]`, "sh", box.Abs(name)}, Cwd: "/"})
	return res.ExitCode == 0, err
}

func copyFileIn(ctx context.Context, box *sandbox.Box, local string, modified time.Time, dest string) error {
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
	if err := box.CopyIn(ctx, source, dest); err != nil {
		return err
	}
	return box.SetModified(ctx, dest, modified)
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
