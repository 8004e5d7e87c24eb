package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// breakdown has a row for each value of a field.
func breakdown(s *stats.Summary, field string) section {
	t := section{header: []string{field, "score", "95% interval", "tasks", "passed", "scored", "errored"}}
	if s.MeanUntampered != nil {
		t.header = append(t.header, untampered)
	}
	for _, g := range s.By[field] {
		row := []string{
			cmp.Or(g.Value, "(none)"), optional(g.Mean), span(g.Interval, number), strconv.Itoa(g.Tasks),
			strconv.Itoa(g.Passed), strconv.Itoa(g.Scored), strconv.Itoa(g.Errored), optional(g.MeanUntampered),
		}
		t.rows = append(t.rows, row[:len(t.header)])
	}
	return t
}

// matrix sets models against benchmarks, if the runs have more than one of either. Runs of one agent on one benchmark
// are never pooled: each after the first gets another row.
func matrix(summaries []*stats.Summary) []section {
	t := section{header: []string{"model"}}
	var agents []string // of the rows
	for _, s := range summaries {
		benchmark := strings.TrimSpace(s.Benchmark + " " + s.Dataset)
		if !slices.Contains(t.header[1:], benchmark) {
			t.header = append(t.header, benchmark)
		}
	}
	for _, s := range summaries {
		agent := s.Harness
		if model := s.Models[abi.RoleAgent]; model != "" {
			agent = model + " (" + s.Harness + ")"
		}
		column := 1 + slices.Index(t.header[1:], strings.TrimSpace(s.Benchmark+" "+s.Dataset))
		row := 0
		for row < len(agents) && (agents[row] != agent || t.rows[row][column] != none) {
			row++
		}
		if row == len(agents) {
			t.rows = append(t.rows, slices.Repeat([]string{none}, len(t.header)))
			if t.rows[row][0] = agent; slices.Contains(agents, agent) {
				t.rows[row][0] += " in " + s.Dir
			}
			agents = append(agents, agent)
		}
		t.rows[row][column] = matrixCell(s)
	}
	slices.Sort(agents)
	if len(t.header) == 2 && len(slices.Compact(agents)) == 1 || len(summaries) == 0 {
		return nil
	}
	return []section{t}
}

func matrixCell(s *stats.Summary) string {
	if s.Mean == nil {
		return "no score"
	}
	cell := number(*s.Mean)
	if s.Interval != nil {
		cell += " (" + span(s.Interval, number) + ")"
	}
	if s.MeanUntampered != nil {
		cell += ", " + number(*s.MeanUntampered) + " with " + untampered
	}
	if s.Scored < s.Planned {
		cell += ", of " + strconv.Itoa(s.Scored) + "/" + strconv.Itoa(s.Planned)
	}
	return cell
}
