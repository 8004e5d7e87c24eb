package tools

import (
	"context"
	"path"
	"slices"

	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

const partialNote = "\n\n[The search stopped at a limit, so these results are incomplete. " +
	"Narrow the pattern or the path.]"

const patternHelp = "Without a slash it matches file names at any depth (*.py, *.{c,h}); " +
	"with one, paths from the directory searched (src/**/*.ts). " +
	"Wildcards skip names that start with a dot."

var lsTool = tool{
	name:        "ls",
	description: "List the files and directories in a directory, as absolute paths.",
	params: []param{
		{name: "path", kind: filePath, fallback: "", description: "The directory. The default is the workspace."},
	},
	run: ls,
}

var globTool = tool{
	name:        "glob",
	description: "Find files by name, and return their absolute paths.",
	params: []param{
		{name: "pattern", kind: word, description: "A glob pattern. " + patternHelp},
		{
			name: "path", kind: filePath, fallback: "",
			description: "The directory to search. The default is the workspace.",
		},
	},
	run: glob,
}

func ls(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	dir := pathAt(box.Abs(args.text("path")))
	var listing paddockd.Listing
	err := box.Call(ctx, line.Call{Op: paddockd.OpList, Body: dir.place(), Result: &listing, Limit: searchTime})
	var paths []string
	for _, entry := range listing.Entries {
		paths = append(paths, path.Join(dir.path, string(entry.Name)))
	}
	slices.Sort(paths)
	return listed(pathList(paths), listing.Truncated), dir.explain(err)
}

func glob(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	pattern := args.text("pattern")
	if err := paddockd.CheckGlob(pattern); err != nil {
		return reply{}, mistake(err.Error())
	}
	root := pathAt(searchRoot(box, args.text("path"), pattern))
	found, err := root.search(ctx, box, paddockd.Search{Glob: pattern, Limit: maxResult})
	return listed(pathList(matchRows(found.Matches, modeFiles)), found.Partial), err
}

func listed(text string, partial bool) reply {
	if partial {
		text += partialNote
	}
	return reply{text: text}
}

// searchRoot takes an absolute pattern at its word if no directory is given.
func searchRoot(box *sandbox.Box, dir, glob string) string {
	if dir == "" && path.IsAbs(glob) {
		return "/"
	}
	return box.Abs(dir)
}
