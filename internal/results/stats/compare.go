package stats

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// Comparison sets two runs side by side, task by task.
type Comparison struct {
	Format int      `json:"format"`
	A      *Summary `json:"a"`
	B      *Summary `json:"b"`
	// Paired counts the tasks that have a score in both. All else is about them.
	Paired int     `json:"paired"`
	MeanA  float64 `json:"mean_a"`
	MeanB  float64 `json:"mean_b"`
	// Difference is B less A.
	Difference float64   `json:"difference"`
	Interval   *Interval `json:"interval"`
	// DifferenceUntampered counts a trial that is flagged as tampered as 0, and is given if either run has one.
	DifferenceUntampered *float64  `json:"difference_untampered,omitempty"`
	IntervalUntampered   *Interval `json:"interval_untampered,omitempty"`
	// Improved and Regressed have the largest change first.
	Improved  []Flip `json:"improved"`
	Regressed []Flip `json:"regressed"`
	// OnlyA and OnlyB are the tasks left out because just that run has a score.
	OnlyA []string `json:"only_a"`
	OnlyB []string `json:"only_b"`
	// Changed are paired tasks whose content differs between the runs.
	Changed []string `json:"changed"`
	// Settings says how B's differ from A's, one a line.
	Settings []string `json:"settings"`
}

// Flip is a task whose mean score differs.
type Flip struct {
	TaskID string  `json:"task_id"`
	A      float64 `json:"a"`
	B      float64 `json:"b"`
}

// Compare pairs the tasks of two runs by id. It fails if none can be paired.
func Compare(a, b *Run) (*Comparison, error) {
	c := &Comparison{
		Format: results.Format, A: a.Summary, B: b.Summary, Improved: []Flip{}, Regressed: []Flip{},
		OnlyA: []string{}, OnlyB: []string{}, Changed: []string{},
		Settings: append([]string{}, a.Results.Differences(b.Results.Run, nil)...),
	}
	unpaired := map[string]int{}
	for j, task := range b.Results.Tasks {
		if b.ByTask[j].Scored > 0 {
			unpaired[task.ID] = j
		}
	}
	var differences, untampered []float64
	for i, task := range a.Results.Tasks {
		switch j, inB := unpaired[task.ID]; {
		case a.ByTask[i].Scored == 0:
		case !inB:
			c.OnlyA = append(c.OnlyA, task.ID)
		default:
			delete(unpaired, task.ID)
			if content(task) != content(b.Results.Tasks[j]) {
				c.Changed = append(c.Changed, task.ID)
			}
			differences = append(differences, c.pair(Flip{task.ID, a.ByTask[i].Mean(), b.ByTask[j].Mean()}))
			untampered = append(untampered, b.ByTask[j].meanUntampered()-a.ByTask[i].meanUntampered())
		}
	}
	if c.Paired = len(differences); c.Paired == 0 {
		return nil, abi.Errorf(abi.BadSettings, "no task has a score in both %s and %s", a.Dir, b.Dir)
	}
	for _, task := range b.Results.Tasks {
		if _, ok := unpaired[task.ID]; ok {
			c.OnlyB = append(c.OnlyB, task.ID)
		}
	}
	var limits bounds
	if a.isBounded() && b.isBounded() {
		limits = bounds{-1, 1}
	}
	difference, interval := estimate(differences, limits)
	c.Difference, c.Interval = *difference, interval
	if a.MeanUntampered != nil || b.MeanUntampered != nil {
		c.DifferenceUntampered, c.IntervalUntampered = estimate(untampered, limits)
	}
	c.MeanA, c.MeanB = c.MeanA/float64(c.Paired), c.MeanB/float64(c.Paired)
	for _, flips := range [][]Flip{c.Improved, c.Regressed} {
		slices.SortStableFunc(flips, func(x, y Flip) int { return cmp.Compare(math.Abs(y.B-y.A), math.Abs(x.B-x.A)) })
	}
	return c, nil
}

// content is a task's own digest, without that of the saved answers which a
// Harness may have added to it.
func content(task results.Task) string {
	own, _, _ := strings.Cut(task.Digest, "+")
	return own
}

// pair adds a task, and returns its difference.
func (c *Comparison) pair(f Flip) float64 {
	c.MeanA, c.MeanB = c.MeanA+f.A, c.MeanB+f.B
	switch {
	case round(f.A) == round(f.B):
		return 0
	case f.B > f.A:
		c.Improved = append(c.Improved, f)
	default:
		c.Regressed = append(c.Regressed, f)
	}
	return f.B - f.A
}

// isBounded reports whether every score is from 0 to 1.
func (s *Summary) isBounded() bool { return s.Interval != nil && s.Interval.Method == Wilson }

// Verdict says what the interval shows.
func (c *Comparison) Verdict() string {
	switch {
	case c.Interval == nil:
		return "there is too little to tell the difference from chance"
	case c.Interval.Low > 0:
		return "B is better: the interval is above 0"
	case c.Interval.High < 0:
		return "B is worse: the interval is below 0"
	}
	return "no clear difference: the interval holds 0"
}

// Caveats lists what a reader must know before trusting the difference.
func (c *Comparison) Caveats() (notes []string) {
	if c.A.Benchmark != c.B.Benchmark {
		notes = append(notes, fmt.Sprintf("the Benchmarks differ: %s and %s", c.A.Benchmark, c.B.Benchmark))
	}
	for _, list := range []struct {
		what  string
		tasks []string
	}{
		{"compared, though their content differs", c.Changed}, {"left out, with a score only in A", c.OnlyA},
		{"left out, with a score only in B", c.OnlyB},
	} {
		if len(list.tasks) > 0 {
			notes = append(notes, list.what+": "+text.Abridge(list.tasks))
		}
	}
	return notes
}
