package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/paddock-run/paddock/internal/base/text"
)

// printJSON writes a result.
func (c *cli) printJSON(v any) error {
	encoder := json.NewEncoder(c.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// printf writes a result for people. Its text cannot act on their terminal.
func (c *cli) printf(format string, args ...any) error {
	_, err := fmt.Fprint(c.stdout, text.Safe(fmt.Sprintf(format, args...)))
	return err
}

// printTable writes rows with their columns lined up.
func (c *cli) printTable(rows [][]string) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Line(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // a Builder does not fail
	}
	_ = table.Flush()
	return c.printf("%s", out.String())
}
