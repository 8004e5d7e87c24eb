package tools

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/sandbox"
)

// maxListing is the bytes of names, or of matching lines, that a search reads.
const maxListing = 8 << 20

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
	return list(ctx, box, box.Abs(args.text("path")), "find . -mindepth 1 -maxdepth 1", nil)
}

func glob(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	p, err := parsePattern(args.text("pattern"))
	if err != nil {
		return reply{}, err
	}
	root := searchRoot(box, args.text("path"), args.text("pattern"))
	return list(ctx, box, root, p.find(root)+` \( -type f -o -type l -exec test -f {} \; \)`, p)
}

// searchRoot takes an absolute pattern at its word if no directory is given.
func searchRoot(box *sandbox.Box, dir, glob string) string {
	if dir == "" && path.IsAbs(glob) {
		return "/"
	}
	return box.Abs(dir)
}

func list(ctx context.Context, box *sandbox.Box, root, find string, p *pattern) (reply, error) {
	found, err := fileCommand{
		noun: "Path", path: root, maxBytes: maxListing, search: true,
		shell: needDirectory + needFind + find + " -print0 2>/dev/null" + bounded(maxListing),
	}.run(ctx, box)
	if err != nil {
		return reply{}, err
	}
	paths, err := selectPaths(ctx, root, found.out, "\x00", p)
	text := pathList(paths)
	if found.partial {
		text += partialNote
	}
	return reply{text: text}, err
}

// needFind keeps an image without find from seeming to have no files.
const needFind = `command -v find >/dev/null || { echo 'the sandbox has no find' >&2; exit 127; }; `

// selectPaths returns, absolute and sorted, those of find's paths that match p,
// which may be nil. Each ends with end; one that does not was cut short.
func selectPaths(ctx context.Context, root, listing, end string, p *pattern) (paths []string, err error) {
	listing = listing[:max(strings.LastIndex(listing, end), 0)]
	// A name may hold a newline, but not the slash that follows one here.
	for name := range strings.SplitSeq(end+listing, end+"./") {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if name != "" && name != end && (p == nil || p.match(name)) {
			paths = append(paths, path.Join(root, name))
		}
	}
	slices.Sort(paths)
	return paths, nil
}
