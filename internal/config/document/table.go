package document

import (
	"bytes"
	"slices"
	"strings"
)

// A header is looked for so far down, and so far into each line.
const (
	maxTitleRows = 20
	maxHeader    = 256 << 10
)

// Column returns the key under which a header's column is kept: in lower case,
// with underscores for spaces. What follows a dot, such as a file's name, is kept.
func Column(header string) string {
	name, inside, dotted := strings.Cut(strings.TrimSpace(header), ".")
	name = strings.Join(strings.Fields(strings.ToLower(name)), "_")
	if dotted {
		return name + "." + inside
	}
	return name
}

// ParseCSV reads a table as one map of strings for each row, without its empty
// cells. The separator and the header are those that show most of the expected
// columns, so a title may stand above the header.
func ParseCSV(text []byte, expected []string) ([]*Node, error) {
	separator, headerLine := findHeader(text, expected)
	if headerLine == 0 {
		return nil, errorAt(1, "found no header row with any of the columns %s", strings.Join(expected, ", "))
	}
	r := newCSVReader(string(text), separator, headerLine)
	cells, err := r.row()
	if err != nil {
		return nil, err
	}
	header, err := readHeader(cells, headerLine)
	if err != nil {
		return nil, err
	}
	var rows []*Node
	for values := 0; r.rest != ""; {
		if r.takeNewline() {
			continue
		}
		line := r.line
		if cells, err = r.row(); err != nil {
			return nil, err
		}
		row, err := readRow(header, cells, line)
		if err != nil {
			return nil, err
		} else if row == nil {
			continue
		}
		if rows, values = append(rows, row), values+1+len(row.Items); values > maxValues {
			return nil, tooMany(line, maxValues)
		}
	}
	return rows, nil
}

// Separator returns the one by which [ParseCSV] reads a table.
func Separator(text []byte, expected []string) string {
	separator, _ := findHeader(text, expected)
	return string(separator)
}

func findHeader(text []byte, expected []string) (separator byte, line int) {
	wanted := map[string]bool{}
	for _, name := range expected {
		wanted[Column(name)] = true
	}
	best, number := 0, 0
	for content := range bytes.Lines(text) {
		number++
		if number > maxTitleRows {
			break
		}
		start := string(content[:min(len(content), maxHeader)])
		for _, candidate := range []byte(",;\t|") {
			found := map[string]bool{}
			for cell := range strings.SplitSeq(start, string(candidate)) {
				if name := Column(strings.Trim(cell, "\" \t\n")); wanted[name] {
					found[name] = true
				}
			}
			if len(found) > best {
				best, separator, line = len(found), candidate, number
			}
		}
	}
	return separator, line
}

func readHeader(cells []string, line int) ([]string, error) {
	header, named := make([]string, len(cells)), &Node{Kind: Map}
	for i, cell := range cells {
		if header[i] = Column(cell); header[i] != "" {
			named.add(header[i], &Node{Line: line})
		}
	}
	return header, named.checkKeys()
}

// readRow returns nil for a row that is empty, or repeats the header.
func readRow(header, cells []string, line int) (*Node, error) {
	// With one column, programs write an empty value as "" to tell it from a blank line.
	if len(header) == 1 && len(cells) == 1 && cells[0] == "" {
		return &Node{Kind: Map, Line: line}, nil
	}
	if slices.EqualFunc(cells, header, func(cell, name string) bool { return Column(cell) == name }) ||
		!slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
		return nil, nil
	}
	if len(cells) < len(header) &&
		slices.ContainsFunc(header[len(cells):], func(name string) bool { return name != "" }) {
		return nil, errorAt(line, "the row has %d cells and the header %d", len(cells), len(header))
	}
	row := &Node{Kind: Map, Line: line}
	for i, cell := range cells {
		switch {
		case cell == "":
		case i >= len(header):
			return nil, errorAt(line,
				"the row has %d cells and the header %d; put a cell that holds the separator in quotes",
				len(cells), len(header))
		case header[i] != "": // a column with no name, such as a data frame's index, is left out
			row.add(header[i], &Node{Kind: String, Plain: true, Line: line, Text: cell})
		}
	}
	return row, nil
}
