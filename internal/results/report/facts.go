package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// section is part of a report in words, before it is laid out for a terminal or
// as Markdown. Its text is not yet escaped.
type section struct {
	title string
	// Without a header, each row is a name and a value.
	header []string
	rows   [][]string
}

// add adds a named value. Any further values go below it.
func (s *section) add(name string, values ...string) {
	for _, value := range values {
		s.rows, name = append(s.rows, []string{name, value}), ""
	}
}

// overview has a row for each run.
func overview(summaries []*stats.Summary) section {
	t := section{
		header: []string{
			"run", "score", "95% interval", "errors as 0", "passed", "scored", "errored", "planned", "cost",
		},
	}
	for _, s := range summaries {
		t.rows = append(t.rows, []string{
			s.Dir, optional(s.Mean), span(s.Interval, number), optional(s.MeanErrorsAsZero),
			strconv.Itoa(s.Passed), strconv.Itoa(s.Scored), strconv.Itoa(s.Errored), strconv.Itoa(s.Planned),
			cost(s.Spent),
		})
	}
	if slices.ContainsFunc(summaries, func(s *stats.Summary) bool { return s.MeanUntampered != nil }) {
		t.header = append(t.header, untampered)
		for i, s := range summaries {
			t.rows[i] = append(t.rows[i], optional(cmp.Or(s.MeanUntampered, s.Mean)))
		}
	}
	return t
}

const untampered = "tampered as 0"

// details is all that is worth saying of one run.
func details(s *stats.Summary) section {
	t := figures(s)
	for i, c := range s.Errors {
		t.add(map[int]string{0: "errors"}[i],
			fmt.Sprintf("%d %s in %s, such as task %s: %s", c.Count, c.Code, c.Phase, c.TaskID, firstLine(c.Message)))
	}
	t.add("note", s.Caveats()...)
	return t
}

func figures(s *stats.Summary) section {
	t := section{title: s.Dir + ": " + s.Title()}
	score := "none"
	if s.Mean != nil {
		over := text.Count(s.Tasks, "task")
		if s.ScoredTasks < s.Tasks {
			over = strconv.Itoa(s.ScoredTasks) + " of " + over
		}
		score = withInterval(number(*s.Mean), s.Interval, number) + " over " + over
	}
	t.add("score", score)
	if s.Errored > 0 {
		t.add("errors as 0", withInterval(optional(s.MeanErrorsAsZero), s.IntervalErrorsAsZero, number))
	}
	if s.MeanUntampered != nil {
		t.add(untampered, withInterval(number(*s.MeanUntampered), s.IntervalUntampered, number))
	}
	trials := fmt.Sprintf("%d planned, %d scored, %d errored, %d passed", s.Planned, s.Scored, s.Errored, s.Passed)
	if s.Running > 0 {
		trials += fmt.Sprintf(", %d running", s.Running)
	}
	if s.Pending > s.Running {
		trials += fmt.Sprintf(", %d not run", s.Pending-s.Running)
	}
	t.add("trials", trials)
	addPassRates(&t, s)
	if _, plain := s.Rewards["reward"]; len(s.Rewards) > 1 || len(s.Rewards) == 1 && !plain {
		t.add("rewards", named(s.Rewards, number))
	}
	if len(s.Flags) > 0 {
		t.add("flags", named(s.Flags, strconv.Itoa))
	}
	var found []string
	for _, f := range s.Findings {
		found = append(found, labelled(s, f.Name)+" "+strconv.Itoa(f.Trials))
	}
	if found != nil {
		t.add("findings", text.Abridge(found))
	}
	addSpending(&t, s)
	if s.Snapshots+s.Kept > 0 {
		t.add("kept", text.Count(s.Snapshots, "snapshot")+" and "+text.Count(s.Kept, "sandbox")+
			" at the provider, until \"paddock gc --kept\"")
	}
	if s.Source != "" {
		t.add("regrades", s.Source)
	}
	return t
}

func addPassRates(t *section, s *stats.Summary) {
	for i, p := range s.Pass {
		if len(s.Pass) == 1 || i < len(s.Pass)-1 && !slices.Contains([]int{1, 5, 10, 100}, p.K) {
			continue
		}
		over := ""
		if p.Tasks < s.ScoredTasks {
			over = fmt.Sprintf(" over the %s with %d scores", text.Count(p.Tasks, "task"), p.K)
		}
		t.add(fmt.Sprintf("pass@%d", p.K), number(p.Any)+over)
		if p.K > 1 {
			t.add(fmt.Sprintf("pass^%d", p.K), number(p.All)+over)
		}
	}
}

func addSpending(t *section, s *stats.Summary) {
	var times, uses []string
	for _, phase := range phases(s) {
		spent := s.Phases[phase]
		times = append(times, phase+" "+duration(spent.Seconds))
		if usedModel(spent) {
			uses = append(uses, fmt.Sprintf("%s: %s in (%s cached), %s out, %s, cost %s",
				phase, tokens(spent.InputTokens), tokens(spent.CachedTokens), tokens(spent.OutputTokens),
				text.Count(spent.Calls, "call"), cost(spent)))
		}
	}
	if len(uses) > 1 {
		uses = append(uses, "in all: cost "+cost(s.Spent))
	}
	t.add("tokens", uses...)
	if times != nil {
		t.add("time", duration(s.Spent.Seconds)+" summed: "+text.Abridge(times))
	}
	if s.Retries+s.Superseded > 0 {
		t.add("repeats",
			fmt.Sprintf("%d retried, %d run again; their time and tokens are counted", s.Retries, s.Superseded))
	}
}

func named[V any](values map[string]V, format func(V) string) string {
	names := slices.Sorted(maps.Keys(values))
	for i, name := range names {
		names[i] += " " + format(values[name])
	}
	return text.Abridge(names)
}

// settings lists what a run's results depend on.
func settings(run *results.Run) (t section) {
	t.add("started", run.Created.UTC().Format("2006-01-02 15:04 UTC")+" by Paddock "+run.Paddock)
	for _, name := range slices.Sorted(maps.Keys(run.Identity)) {
		t.add(name, run.Setting(name))
	}
	return t
}

// describe sets out any number of runs.
func describe(summaries []*stats.Summary) (sections []section) {
	if len(summaries) > 1 {
		sections = append(matrix(summaries), overview(summaries))
	}
	for _, s := range summaries {
		sections = append(sections, details(s))
		for _, field := range slices.Sorted(maps.Keys(s.By)) {
			sections = append(sections, breakdown(s, field))
		}
	}
	return sections
}

// maxFlips bounds each list of tasks that a comparison shows to people.
const maxFlips = 20

func comparison(c *stats.Comparison) []section {
	t := section{title: "B against A, over the " + text.Count(c.Paired, "task") + " scored in both"}
	t.add("A", number(c.MeanA)+"  "+c.A.Dir+": "+c.A.Title())
	t.add("B", number(c.MeanB)+"  "+c.B.Dir+": "+c.B.Title())
	t.add("difference", withInterval(signed(c.Difference), c.Interval, signed), c.Verdict())
	if d := c.DifferenceUntampered; d != nil {
		t.add(untampered, withInterval(signed(*d), c.IntervalUntampered, signed))
	}
	t.add("tasks", fmt.Sprintf("%d improved, %d regressed, %d the same",
		len(c.Improved), len(c.Regressed), c.Paired-len(c.Improved)-len(c.Regressed)))
	if c.A.Errored+c.B.Errored > 0 {
		t.add("errors", fmt.Sprintf("%d in A and %d in B, left out", c.A.Errored, c.B.Errored))
	}
	if usedModel(c.A.Spent) || usedModel(c.B.Spent) {
		t.add("cost", "A "+cost(c.A.Spent)+", B "+cost(c.B.Spent))
	}
	t.add("settings", c.Settings...)
	t.add("warning", c.Caveats()...)
	t.add("note on A", c.A.Caveats()...)
	t.add("note on B", c.B.Caveats()...)
	return slices.Concat([]section{t}, flips("regressed", c.Regressed), flips("improved", c.Improved))
}

func flips(what string, all []stats.Flip) []section {
	if len(all) == 0 {
		return nil
	}
	t := section{header: []string{what, "A", "B"}}
	for _, f := range all[:min(len(all), maxFlips)] {
		t.rows = append(t.rows, []string{f.TaskID, number(f.A), number(f.B)})
	}
	if len(all) > maxFlips {
		t.rows = append(t.rows, []string{fmt.Sprintf("and %d more, in --json", len(all)-maxFlips), "", ""})
	}
	return []section{t}
}
