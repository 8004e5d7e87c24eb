package report

import (
	"io"
	"strings"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// Markdown writes GitHub's flavour. Two runs are also compared.
func Markdown(w io.Writer, runs ...*stats.Run) error {
	sections := describe(stats.Summaries(runs))
	if len(runs) == 2 {
		if c, err := stats.Compare(runs[0], runs[1]); err == nil { // else they share no task
			sections = append(sections, comparison(c)...)
		}
	}
	if len(runs) > 0 && runs[0].Finding != "" {
		found, err := findings(runs, -1)
		if err != nil {
			return err
		}
		sections = append(sections, found...)
	}
	var text strings.Builder
	row := func(cells []string) { text.WriteString("| " + joinCells(cells, " | ", markdownText) + " |\n") }
	for _, s := range sections {
		if s.title != "" {
			text.WriteString("### " + markdownText(s.title) + "\n\n")
		}
		if s.header == nil {
			s.header = []string{"", ""}
		}
		row(s.header)
		text.WriteString(strings.Repeat("|---", len(s.header)) + "|\n")
		for _, cells := range s.rows {
			row(cells)
		}
		text.WriteString("\n")
	}
	_, err := io.WriteString(w, strings.TrimSuffix(text.String(), "\n"))
	return err
}

// markdownText escapes what could start markup or a link, or end a cell.
func markdownText(s string) string {
	var out strings.Builder
	for _, r := range text.Line(s) {
		if strings.ContainsRune("\\`*_[]<>|&~#$", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return strings.NewReplacer("://", `\://`, "www.", `www\.`).Replace(out.String())
}
