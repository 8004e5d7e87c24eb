package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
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

func grep(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	needle, mode, limit := args.text("pattern"), args.text("output_mode"), min(args.number("max_count"), maxMatches)
	switch {
	case needle == "" || strings.Contains(needle, "\n"):
		return reply{}, mistake("pattern must be some text within one line")
	case limit < 1:
		return reply{}, mistake("max_count must be at least 1")
	}
	req := paddockd.Search{Glob: args.text("glob"), Text: needle, Limit: limit, Lines: mode != modeFiles}
	if err := paddockd.CheckGlob(cmp.Or(req.Glob, "*")); err != nil {
		return reply{}, mistake(err.Error())
	}
	found, err := pathAt(searchRoot(box, args.text("path"), req.Glob)).search(ctx, box, req)
	text, partial := strings.Join(matchRows(found.Matches, mode), "\n"), found.Partial
	switch {
	case len(text) > maxResult:
		text = clip(text, maxResult) + "\n" + cutNote
	case text == "" && !partial && (strings.ContainsAny(needle, `|\`) || strings.Contains(needle, ".*")):
		text = "No matches found\n\n[The pattern was taken as literal text, not as a regular expression.]"
	case text == "":
		text = "No matches found"
	}
	return listed(text, partial), err
}

func matchRows(matches []paddockd.Match, mode string) (rows []string) {
	for _, m := range matches {
		switch mode {
		case modeFiles:
			rows = append(rows, string(m.Path))
		case modeCount:
			rows = append(rows, fmt.Sprintf("%s: %d", m.Path, m.Count))
		default:
			rows = append(rows, string(m.Path)+":")
			for _, line := range m.Lines {
				rows = append(rows, fmt.Sprintf("  %d: %s", line.Number, shorten(string(line.Text), maxMatchText)))
			}
			if len(m.Lines) < m.Count {
				return append(rows, cutNote)
			}
		}
	}
	return rows
}
