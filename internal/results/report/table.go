// Package report shows runs to people and to other programs. In every format,
// text from a task, a model or a sandbox stays text.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// Table writes summaries for a terminal.
func Table(w io.Writer, summaries ...*stats.Summary) error { return terminal(w, describe(summaries)) }

// Launch is Table for runs that have just ended. What compares them comes last, where it stays in sight.
func Launch(w io.Writer, summaries ...*stats.Summary) error {
	var sections []section
	for i := range summaries {
		sections = append(sections, describe(summaries[i:i+1])...)
	}
	if len(summaries) > 1 {
		sections = slices.Concat(sections, []section{overview(summaries)}, matrix(summaries))
	}
	return terminal(w, sections)
}

// Comparison writes one for a terminal.
func Comparison(w io.Writer, c *stats.Comparison) error { return terminal(w, comparison(c)) }

func terminal(w io.Writer, sections []section) error {
	var out strings.Builder
	for i, s := range sections {
		if i > 0 {
			out.WriteString("\n")
		}
		indent, rows := "", s.rows
		if s.title != "" {
			indent = "  "
			out.WriteString(text.Line(s.title) + "\n")
		}
		if s.header != nil {
			rows = append([][]string{s.header}, rows...)
		}
		columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
		for _, row := range rows {
			_, _ = fmt.Fprintln(columns, indent+joinCells(row, "\t", text.Line)) // a Builder does not fail
		}
		_ = columns.Flush()
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func joinCells(row []string, separator string, escape func(string) string) string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = escape(cell)
	}
	return strings.Join(cells, separator)
}
