package stats

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// Group is the tasks that have one value in a field of their metadata. The Value of those that have none is empty.
// The figures are as in a [Summary].
type Group struct {
	Value          string    `json:"value"`
	Tasks          int       `json:"tasks"`
	Scored         int       `json:"scored"`
	Errored        int       `json:"errored"`
	Passed         int       `json:"passed"`
	Mean           *float64  `json:"mean"`
	Interval       *Interval `json:"interval"`
	MeanUntampered *float64  `json:"mean_untampered,omitempty"`
}

// Groups returns them in order of value. A task whose field is a list is in the group of each of its values.
func (r *Run) Groups(field string) (groups []Group) {
	members := map[string][]Task{}
	for i, task := range r.Results.Tasks {
		values := task.Metadata[field]
		if values == nil {
			values = results.Values{""}
		}
		for _, value := range values {
			members[value] = append(members[value], r.ByTask[i])
		}
	}
	var limits bounds
	if r.isBounded() {
		limits = bounds{0, 1}
	}
	for _, value := range slices.SortedFunc(maps.Keys(members), compareValues) {
		g := Group{Value: value, Tasks: len(members[value])}
		var means, untampered []float64
		for _, task := range members[value] {
			g.Scored, g.Errored, g.Passed = g.Scored+task.Scored, g.Errored+task.Errored, g.Passed+task.Passed
			if task.Scored > 0 {
				means, untampered = append(means, task.Mean()), append(untampered, task.meanUntampered())
			}
		}
		g.Mean, g.Interval = estimate(means, limits)
		if r.MeanUntampered != nil {
			g.MeanUntampered, _ = estimate(untampered, bounds{})
		}
		groups = append(groups, g)
	}
	return groups
}

// compareValues puts numbers first and in their own order, and the empty value last.
func compareValues(a, b string) int {
	rank := func(value string) (int, float64) {
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			return 0, number
		} else if value == "" {
			return 2, 0
		}
		return 1, 0
	}
	kindA, numberA := rank(a)
	kindB, numberB := rank(b)
	return cmp.Or(kindA-kindB, cmp.Compare(numberA, numberB), strings.Compare(a, b))
}

// BreakDown fills in the runs' By. It refuses a field that none of their tasks has.
func BreakDown(runs []*Run, fields []string) error {
	var known []string
	for _, run := range runs {
		known = append(known, run.Results.Fields()...)
	}
	slices.Sort(known)
	for _, field := range fields {
		if !slices.Contains(known, field) {
			return abi.Errorf(abi.BadSettings, "--by: no task has %q in its metadata%s",
				field, text.Suggest(field, slices.Compact(known)))
		}
		for _, run := range runs {
			if run.By == nil {
				run.By = map[string][]Group{}
			}
			run.By[field] = run.Groups(field)
		}
	}
	return nil
}
