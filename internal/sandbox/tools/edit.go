package tools

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

var editTool = tool{
	name: "edit_file",
	description: "Replace exact text in a file. old_string must match the file character for character, indentation " +
		"included, " +
		"without the line numbers that read_file adds, and must occur only once unless replace_all is true.",
	params: []param{
		filePathParam,
		{name: "old_string", description: "The text to find."},
		{name: "new_string", description: "The text to put in its place."},
		{name: "replace_all", kind: boolean, fallback: false, description: "Replace every occurrence."},
	},
	run: editFile,
}

// editTries is how often an edit starts again because something else changed the file.
const editTries = 20

func editFile(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	e := edit{old: args.text("old_string"), new: args.text("new_string"), all: args.flag("replace_all")}
	if e.old == "" {
		return reply{}, mistake("old_string is empty; to write a whole file, use write_file")
	}
	unlock, err := lock(ctx, box, writing)
	if err != nil {
		return reply{}, err
	}
	defer unlock()

	file := fileAt(box.Abs(args.text("file_path")))
	for range editTries {
		old, err := file.read(ctx, box, maxFile,
			fmt.Sprintf("larger than %d MiB; use execute to change it", maxFile>>20))
		if err != nil {
			return reply{}, err
		}
		content, n, err := e.apply(old)
		if err != nil {
			return reply{}, err
		}
		version, _ := paddockd.Version(strings.NewReader(old)) // which cannot fail
		if err := file.store(ctx, box, content, version); !errors.Is(err, paddockd.Unmet) {
			return reply{
				text: fmt.Sprintf("Successfully replaced %d instance(s) of the string in '%s'", n, file.path),
			}, file.explain(err)
		}
	}
	return reply{}, file.fail("something else keeps changing it, so it was not edited")
}

type edit struct {
	old, new string
	all      bool
}

// apply looks for the old text in the file as read_file shows it, since that is where a model copies from.
func (e edit) apply(content string) (edited string, n int, err error) {
	// No CRLF is ever shown, so a model that names one means it.
	if strings.Contains(e.old, "\r") && strings.Contains(content, e.old) {
		if n, err = e.count(content); err != nil {
			return "", 0, err
		}
		return strings.ReplaceAll(content, e.old, e.new), n, nil
	}
	view := shown(content)
	for _, e := range []edit{e, {shown(e.old), withLF(e.new), e.all}} {
		if strings.Contains(view, e.old) {
			return e.replace(content, view)
		}
	}
	// Nor is it shown whether the last line has an ending.
	if bare := strings.TrimSuffix(e.old, "\n"); bare != "" && strings.HasSuffix(view, bare) {
		start := len(view) - len(bare)
		raw := rawLen(content, start)
		edited, err = rewrite(content[raw:], strings.TrimSuffix(e.new, "\n"), endingAt(content, raw))
		return content[:raw] + edited, 1, err
	}
	if joined, ok := e.acrossRows(view); ok {
		return joined.replace(content, view)
	}
	return "", 0, mistakef("String not found in file: '%s'%s", shorten(e.old, 200), e.hint(view))
}

// count returns how often the old text is in a file, if the edit can be made.
func (e edit) count(content string) (int, error) {
	n := strings.Count(content, e.old)
	if n > 1 && !e.all {
		return 0, mistakef("String '%s' appears multiple times (%d) in the file. "+
			"Add the text around it to pick one, or set replace_all.", shorten(e.old, 200), n)
	}
	if len(content)+n*(len(e.new)-len(e.old)) > maxFile {
		return 0, mistakef("the file would be larger than %d MiB", maxFile>>20)
	}
	return n, nil
}

// replace changes content wherever its view has the old text.
func (e edit) replace(content, view string) (edited string, n int, err error) {
	if n, err = e.count(view); err != nil {
		return "", 0, err
	}
	if view == content {
		return strings.ReplaceAll(content, e.old, e.new), n, nil
	}
	var b strings.Builder
	done, ending := 0, ""
	for range n {
		var before string
		before, view, _ = strings.Cut(view, e.old)
		start := done + rawLen(content[done:], len(before))
		end := start + rawLen(content[start:], len(e.old))
		if ending == "" || strings.Contains(before, "\n") || strings.Contains(e.old, "\n") {
			ending = endingAt(content, start)
		}
		text, err := rewrite(content[start:end], e.new, ending)
		if err != nil {
			return "", 0, err
		}
		b.WriteString(content[done:start])
		b.WriteString(text)
		done = end
	}
	return b.String() + content[done:], n, nil
}

var (
	rowLabel  = regexp.MustCompile(`\n *\d+\.\d+  `)
	lineLabel = regexp.MustCompile(`(?m)^ *\d+(?:  |$)`)
)

// acrossRows returns the edit without the breaks that read_file puts in a long line, if its old text has any.
func (e edit) acrossRows(view string) (joined edit, ok bool) {
	old, text := rowLabel.ReplaceAllString(e.old, "\n"), rowLabel.ReplaceAllString(e.new, "\n")
	var b strings.Builder
	for line := range strings.Lines(view) {
		b.WriteString(strings.Join(chunks(line, maxRow), "\x00")) // which no view has
	}
	at := strings.Index(strings.ReplaceAll(b.String(), "\x00", "\n"), old)
	if at < 0 {
		return e, false
	}
	old = b.String()[at : at+len(old)]
	// The new text has such a break in the same row or, if rows come and go, beside the same words.
	from, to := strings.Split(strings.ReplaceAll(old, "\x00", "\x00\n"), "\n"), strings.SplitAfter(text, "\n")
	for i, row := range from {
		row, isBroken := strings.CutSuffix(row, "\x00")
		for j := 0; isBroken && j+1 < len(to); j++ {
			const near = 20
			tail, head := row[max(len(row)-near, 0):], clip(from[i+1], near)
			isBeside := tail != "" && strings.HasSuffix(to[j], tail+"\n") ||
				head != "" && strings.HasPrefix(to[j+1], head)
			if len(from) == len(to) && i == j || len(from) != len(to) && isBeside {
				to[j], isBroken = strings.TrimSuffix(to[j], "\n"), false
			}
		}
	}
	joined = edit{strings.ReplaceAll(old, "\x00", ""), strings.Join(to, ""), e.all}
	return joined, joined.old != ""
}

// hint says how the old text differs from the file's, if that is in a usual way.
func (e edit) hint(view string) string {
	squeeze := func(s string) string { return strings.NewReplacer(" ", "", "\t", "").Replace(s) }
	switch bare := lineLabel.ReplaceAllString(e.old, ""); {
	case strings.TrimSpace(bare) == "":
	case strings.Contains(view, bare):
		return "\nLeave out the line numbers that read_file adds."
	default:
		if before, _, ok := strings.Cut(squeeze(view), squeeze(e.old)); ok {
			return fmt.Sprintf("\nThe text at line %d differs only in spaces or tabs.", 1+strings.Count(before, "\n"))
		}
	}
	return ""
}
