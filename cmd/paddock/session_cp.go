package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/host"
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
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			ctx := cmd.Context()
			from, source, isOut := splitRemote(args[0])
			to, dest, isIn := splitRemote(args[1])
			if isOut == isIn {
				return usage(
					"exactly one side must be ID:PATH; start a path of this machine that holds a colon with ./")
			}
			if isOut {
				s, err := h.FindSession(ctx, from, c.env)
				if err == nil {
					_, err = s.CopyOut(ctx, source, args[1], allLinks)
				}
				return err
			}
			s, err := h.OpenSession(ctx, to, c.env)
			if err == nil {
				_, err = s.CopyIn(ctx, args[0], dest)
			}
			return err
		}),
	}
	cp.Flags().BoolVar(&allLinks, "all-links", false,
		"copy out even links that lead outside the directory, and so to this machine's files")
	return cp
}
