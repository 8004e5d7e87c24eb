package tools

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

const (
	maxMatches   = 10_000 // the most that max_count can ask for
	maxMatchText = 2000   // bytes of a matching line
)

// The output modes of grep.
const (
	modeFiles   = "files_with_matches"
	modeContent = "content"
	modeCount   = "count"
)

var grepTool = tool{
	name: "grep",
	description: "Search files for literal, case-sensitive text. It is not a regular expression: for one of those, " +
		"run grep -E with execute.",
	params: []param{
		{name: "pattern", kind: word, description: "The text to find, within one line."},
		{
			name: "path", kind: filePath, fallback: "",
			description: "The directory or file to search. The default is the workspace.",
		},
		{
			name: "glob", kind: word, fallback: "",
			description: "Search only the files that match this glob pattern. " + patternHelp,
		},
		{
			name: "output_mode", fallback: modeFiles, choices: []string{modeFiles, modeContent, modeCount},
			description: "What to return: the files' paths, the matching lines with their numbers, or how many lines " +
				"match in each file.",
		},
		{name: "max_count", kind: integer, fallback: 1000, description: "The most matches to return in all."},
	},
	run: grep,
}

// grep first finds the files, and then their lines. Busybox's grep can neither
// filter names nor mark where one ends, and knowing the files mends both.
func grep(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	needle, mode, limit := args.text("pattern"), args.text("output_mode"), min(args.number("max_count"), maxMatches)
	switch {
	case needle == "" || strings.Contains(needle, "\n"):
		return reply{}, mistake("pattern must be some text within one line")
	case limit < 1:
		return reply{}, mistake("max_count must be at least 1")
	}
	root := searchRoot(box, args.text("path"), args.text("glob"))
	rows, partial, err := filesWith(ctx, box, needle, root, args.text("glob"))
	if len(rows) > limit {
		rows, partial = rows[:limit], true
	}
	if mode != modeFiles && len(rows) > 0 {
		var matches []fileMatches
		var more bool
		matches, more, err = linesWith(ctx, box, needle, root, rows, limit)
		rows, partial = matchRows(matches, mode), partial || more
	}

	text := strings.Join(rows, "\n")
	switch {
	case len(text) > maxResult:
		text = clip(text, maxResult) + "\n" + cutNote
	case text == "" && !partial && (strings.ContainsAny(needle, `|\`) || strings.Contains(needle, ".*")):
		text = "No matches found\n\n[The pattern was taken as literal text, not as a regular expression.]"
	case text == "":
		text = "No matches found"
	}
	if partial {
		text += partialNote
	}
	return reply{text: text}, err
}

func filesWith(
	ctx context.Context, box *sandbox.Box, needle, root, glob string,
) (files []string, partial bool, err error) {
	var p *pattern
	if glob != "" {
		if p, err = parsePattern(glob); err != nil {
			return nil, false, err
		}
	}
	found, err := fileCommand{
		noun: "Path", path: root, args: []string{needle}, maxBytes: maxListing, search: true,
		shell: `if [ -f "$1" ]; then ` + needFile + `grep -qIF -e "$2" "$1" && echo file; [ $? -le 1 ]; exit; fi; ` +
			needDirectory + needFind +
			p.find(root) + ` -type f -exec grep -lIF -e "$2" {} + 2>/dev/null` + bounded(maxListing),
	}.run(ctx, box)
	switch {
	case err != nil:
		return nil, false, err
	case found.out == "file\n":
		return []string{root}, false, nil
	}
	files, err = selectPaths(ctx, root, found.out, "\n", p)
	return files, found.partial, err
}

type fileMatches struct {
	path  string
	lines []string // each as "number: text"
}

func linesWith(
	ctx context.Context, box *sandbox.Box, needle, root string, files []string, limit int,
) (_ []fileMatches, partial bool, err error) {
	longest, newlines := 0, 0
	for _, name := range files {
		longest, newlines = max(longest, len(name)), max(newlines, strings.Count(name, "\n"))
	}
	found, err := fileCommand{
		noun: "Path", path: root, args: []string{needle}, maxBytes: maxListing, search: true,
		stdin: blob.FromString(strings.Join(files, "\x00")),
		shell: fmt.Sprintf(`{ xargs -0 grep -aHnF -m %d -e "$2" | cut -b 1-%d | head -n %d%s; } 2>/dev/null`,
			limit+1, longest+maxMatchText+32, (limit+1)*(newlines+1), bounded(maxListing)),
	}.run(ctx, box)
	matches, more := parseMatches(found.out, files, limit)
	return matches, more || found.partial, err
}

// parseMatches reads lines of "path:number:text", which come in the order of files.
func parseMatches(output string, files []string, limit int) (matches []fileMatches, more bool) {
	for _, name := range files {
		file := fileMatches{path: name}
		for limit > 0 && strings.HasPrefix(output, name+":") {
			line, after, ended := strings.Cut(output[len(name)+1:], "\n")
			number, text, _ := strings.Cut(line, ":")
			if _, err := strconv.Atoi(number); !ended || err != nil {
				break
			}
			file.lines = append(file.lines, number+": "+shorten(strings.TrimSuffix(text, "\r"), maxMatchText))
			output, limit = after, limit-1
		}
		if len(file.lines) > 0 {
			matches = append(matches, file)
		}
	}
	return matches, output != ""
}

func matchRows(matches []fileMatches, mode string) (rows []string) {
	for _, file := range matches {
		if mode == modeCount {
			rows = append(rows, fmt.Sprintf("%s: %d", file.path, len(file.lines)))
		} else {
			rows = append(rows, file.path+":\n  "+strings.Join(file.lines, "\n  "))
		}
	}
	return rows
}
