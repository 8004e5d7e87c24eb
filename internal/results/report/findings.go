package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// modelLabelled goes after the name of a finding that is a model's word.
const modelLabelled = " (model-labelled)"

// findingNames returns those of a trial's, each once.
func findingNames(run *stats.Run, t *results.Trial) (names []string) {
	for _, a := range run.Analyses.Of(t) {
		for _, f := range a.Findings {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// labelled returns a finding's name as people are shown it.
func labelled(s *stats.Summary, name string) string {
	if slices.ContainsFunc(s.Findings, func(f stats.Found) bool { return f.Name == name && f.ModelLabelled }) {
		return name + modelLabelled
	}
	return name
}

// Findings lists for a terminal the first so many of each run's, or with a negative most them all.
func Findings(w io.Writer, most int, runs ...*stats.Run) error {
	sections, err := findings(runs, most)
	if err != nil {
		return err
	}
	return terminal(w, sections)
}

func findings(runs []*stats.Run, most int) (sections []section, err error) {
	for _, run := range runs {
		t, more := section{header: []string{"finding", "task", "attempt", "score", "step", "detail"}}, 0
		if len(runs) > 1 {
			t.title = run.Dir
		}
		err := eachTrial(run, func(trial *results.Trial) error {
			for _, f := range newPageTrial(run, trial).Findings {
				if f.Model != "" {
					f.Name += modelLabelled
				}
				switch {
				case run.Finding != "" && f.Name != run.Finding && f.Name != run.Finding+modelLabelled:
				case len(t.rows) == most:
					more++
				default:
					t.rows = append(t.rows, []string{
						f.Name, trial.TaskID, strconv.Itoa(trial.Attempt), optional(trial.Score), strconv.Itoa(f.Step),
						firstLine(f.Detail),
					})
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if more > 0 {
			t.rows = append(t.rows, []string{fmt.Sprintf("and %d more", more), "", "", "", "", "see report --finding"})
		}
		if t.rows != nil {
			sections = append(sections, t)
		}
	}
	return sections, nil
}
