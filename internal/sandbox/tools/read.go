package tools

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

const (
	maxRow  = 5000 // characters; a longer line takes several rows
	sniffed = 8192 // a NUL in so many bytes of a page marks it as binary
)

const emptyNote = "System reminder: File exists but has empty contents"

var readTool = tool{
	name: "read_file",
	description: "Read a text file, with line numbers, a page at a time. " +
		"A line of over 5000 characters continues in rows numbered like 7.1 and 7.2. " +
		"A PNG, JPEG, GIF or WebP file is returned as an image.",
	params: []param{
		filePathParam,
		{name: "offset", kind: integer, fallback: 0, description: "How many lines to skip."},
		{name: "limit", kind: integer, fallback: 100, description: "The most lines to read."},
	},
	run: readFile,
}

func readFile(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	unlock, err := lock(ctx, box, reading)
	if err != nil {
		return reply{}, err
	}
	defer unlock()
	name := box.Abs(args.text("file_path"))
	if namesImage(name) {
		return readImage(ctx, box, name)
	}

	// One line more than is wanted shows whether any remain.
	offset, limit := max(args.number("offset"), 0), max(args.number("limit"), 0)
	s := fileAt(name)
	p, err := readLines(ctx, box, s, offset, limit+1)
	total := p.total
	switch {
	case err != nil:
		return reply{}, err
	case p.out == "" && p.partial:
		return reply{}, s.fail(fmt.Sprintf("timed out after %v", searchTime))
	case p.out == "" && total > 0:
		return reply{}, s.fail(fmt.Sprintf("line offset %d exceeds file length (%s)", offset, lineCount(total)))
	case p.out == "" && offset > 0:
		return reply{}, s.fail(fmt.Sprintf("line offset %d exceeds file length", offset))
	case strings.ContainsRune(clip(p.out, sniffed), 0):
		return reply{}, s.fail("not_a_text_file: it is binary; use execute to inspect it")
	case offset == 0 && total <= limit && !p.partial && strings.TrimSpace(p.out) == "":
		return reply{text: emptyNote}, nil
	case limit == 0:
		return reply{text: "System reminder: no lines were read, because limit is not positive"}, nil
	}
	text := page(p, offset, limit)
	if asked := args.number("offset"); asked < 0 {
		text += fmt.Sprintf("\n\n[Requested offset %d is before the start of the file; read from line 1 instead.]",
			asked)
	}
	return reply{text: text}, nil
}

// excerpt is some lines of a file.
type excerpt struct {
	out string
	// total counts the file's lines, and is zero if that is unknown. Partial says that out was cut short.
	total   int
	partial bool
}

func readLines(ctx context.Context, box *sandbox.Box, file subject, skip, count int) (excerpt, error) {
	var content abi.Data
	var page paddockd.Page
	err := box.Call(ctx, line.Call{
		Op: paddockd.OpLines, Body: paddockd.Lines{Place: file.place(), Skip: skip, Count: count, MaxBytes: maxResult},
		Out: &content, MaxOut: maxResult, Result: &page, Limit: searchTime,
	})
	if err != nil {
		return excerpt{}, file.explain(err)
	}
	out, err := blob.String(content)
	return excerpt{out, page.Total, page.Partial}, err
}

// page numbers as many whole lines as fit in a result, and says where to go on.
func page(p excerpt, offset, limit int) string {
	type row struct{ label, text string }
	var rows []row
	var note string
	rest, read, size, width := p.out, 0, 0, 0
	for rest != "" && read < limit {
		line, after, ended := strings.Cut(rest, "\n")
		whole, label := ended || !p.partial, strconv.Itoa(offset+read+1)
		size += len(label) + len(line) + len("  \n")
		if read > 0 && (!whole || size > maxResult) {
			break
		}
		if !whole {
			line = clip(line, max(len(line)-1, 0)) // it may end within a character
			note = fmt.Sprintf("\n\n[Line %s was truncated at %d bytes; use execute to see the rest of it.]",
				label, len(line))
		}
		for i, chunk := range chunks(strings.TrimSuffix(line, "\r"), maxRow) {
			r := row{label, chunk}
			if i > 0 {
				r.label += "." + strconv.Itoa(i)
			}
			rows, width = append(rows, r), max(width, len(r.label))
		}
		rest, read = after, read+1
	}

	var b strings.Builder
	for _, r := range rows {
		fmt.Fprintf(&b, "%*s  %s\n", width, r.label, r.text)
	}
	switch end, total := offset+read, p.total; {
	case total > end:
		note += fmt.Sprintf("\n\n[Read %s (lines %d-%d of %d total). %s remaining from offset %d.]",
			lineCount(read), offset+1, end, total, lineCount(total-end), end)
	case total == 0 && (rest != "" || p.partial):
		note += fmt.Sprintf("\n\n[Read %s (lines %d-%d). More lines remain from offset %d.]",
			lineCount(read), offset+1, end, end)
	}
	return strings.TrimSuffix(b.String(), "\n") + note
}

// chunks splits s after every n characters.
func chunks(s string, n int) (parts []string) {
	start, count := 0, 0
	for i := range s {
		if count == n {
			parts, start, count = append(parts, s[start:i]), i, 0
		}
		count++
	}
	return append(parts, s[start:])
}
