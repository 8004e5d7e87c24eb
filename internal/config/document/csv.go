package document

import "strings"

// csvReader splits a table into cells. Unlike encoding/csv it bounds a row's width,
// and takes a quote inside a bare cell as text, as spreadsheets do, while still
// refusing a quote that is never closed.
type csvReader struct {
	rest      string
	line      int
	separator byte
	// spaced says that space after a separator is part of the separator.
	spaced bool
	cells  []string
}

// newCSVReader returns a reader whose first row is at a line. What is above that
// need not be CSV.
func newCSVReader(text string, separator byte, line int) *csvReader {
	for range line - 1 {
		_, text, _ = strings.Cut(text, "\n")
	}
	first, _, _ := strings.Cut(text, "\n")
	spaces := strings.Count(first, string(separator)+" ")
	spaced := separator != '\t' && spaces > 0 && spaces == strings.Count(first, string(separator))
	return &csvReader{rest: text, line: line, separator: separator, spaced: spaced}
}

func (r *csvReader) takeNewline() (found bool) {
	if r.rest, found = strings.CutPrefix(r.rest, "\n"); found {
		r.line++
	}
	return found
}

// row returns the next row's cells, which last until it is called again.
func (r *csvReader) row() ([]string, error) {
	// Files that were joined with cat keep each one's byte-order mark.
	r.rest, r.cells = strings.TrimPrefix(r.rest, "\ufeff"), r.cells[:0]
	for len(r.cells) < maxColumns {
		cell, err := r.cell()
		if err != nil {
			return nil, err
		}
		r.cells = append(r.cells, cell)
		if r.rest == "" || r.takeNewline() {
			return r.cells, nil
		}
		r.rest = r.rest[1:] // the separator
	}
	return nil, errorAt(r.line, "the limit is %d cells in a row", maxColumns)
}

// cell reads up to a separator or the end of a row.
func (r *csvReader) cell() (string, error) {
	trimmed := strings.TrimLeft(r.rest, " ")
	if inside, quoted := strings.CutPrefix(trimmed, `"`); quoted {
		return r.quoted(inside)
	}
	if r.spaced {
		r.rest = trimmed
	}
	end := 0
	for end < len(r.rest) && r.rest[end] != r.separator && r.rest[end] != '\n' {
		end++
	}
	cell := r.rest[:end]
	r.rest = r.rest[end:]
	return cell, nil
}

func (r *csvReader) quoted(inside string) (string, error) {
	for end := 0; ; end += 2 {
		next := strings.IndexByte(inside[end:], '"')
		if next < 0 {
			return "", errorAt(r.line, "not valid CSV: a quote is never closed")
		}
		end += next
		if strings.HasPrefix(inside[end:], `""`) {
			continue
		}
		r.rest = strings.TrimLeft(inside[end+1:], " ")
		if r.rest != "" && r.rest[0] != r.separator && r.rest[0] != '\n' {
			return "", errorAt(r.line, "not valid CSV: a cell goes on after its closing quote; "+
				"put the whole cell in quotes, and double the quotes in it")
		}
		r.line += strings.Count(inside[:end], "\n")
		return strings.ReplaceAll(inside[:end], `""`, `"`), nil
	}
}
