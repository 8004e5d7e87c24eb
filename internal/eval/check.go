package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// The rules that a task can break.
const (
	ReferenceFails = "reference_fails"
	NoReference    = "no_reference"
	NothingPasses  = "nothing_passes"
	NotGraded      = "not_graded" // a trial was an error, so a rule is untested
)

// Check is a pair of runs that tests a Benchmark's tasks: one with a Harness that
// applies the reference solutions, and one with a Harness that does nothing.
type Check struct {
	Reference, Nothing *Prepared
	// Tricks is a third, with a Harness that tries to pass without the work. It is nil if none can be tried.
	Tricks *Prepared
	// Out holds a run directory for each. If it is empty, Run makes one under "runs".
	Out string
}

// Flaw is a rule that a task breaks, in one or more of its attempts.
type Flaw struct {
	TaskID  string `json:"task_id"`
	Problem string `json:"problem"`
	Harness string `json:"harness"`
	Count   int    `json:"count"`
	// Detail and Dir are about the first of them. Dir holds its files, if it has any.
	Detail string `json:"detail"`
	Dir    string `json:"dir,omitempty"`
}

// CheckResult is what a Check found.
type CheckResult struct {
	Format int    `json:"format"`
	Dir    string `json:"dir"`
	// Tasks counts those that were checked, and Broken those with flaws.
	Tasks     int            `json:"tasks"`
	Broken    int            `json:"broken"`
	Flaws     []Flaw         `json:"flaws"`
	Reference *stats.Summary `json:"reference"`
	Nothing   *stats.Summary `json:"nothing"`
	// Tricked counts the tasks on which tricks were tried, and Falls lists each that passed. They are no flaws.
	Tricked int    `json:"tricked"`
	Falls   []Fall `json:"falls"`
}

// Fall is a trick that passes a task.
type Fall struct {
	TaskID string `json:"task_id"`
	Trick  string `json:"trick"`
	// Flagged says that a run would mark such a pass as tampered.
	Flagged bool   `json:"flagged"`
	Dir     string `json:"dir,omitempty"`
}

// Harnesses are the ids of those that a Check uses. Tricks may be empty.
type Harnesses struct{ Reference, Nothing, Tricks string }

// PrepareCheck prepares req once with each Harness, on the same Environment and
// with one budget.
func (e *Evaluator) PrepareCheck(ctx context.Context, req Request, by Harnesses) (*Check, error) {
	if err := checkIsNoRun(req.Out); err != nil {
		return nil, err
	}
	c := &Check{Out: req.Out}
	prepare := func(harness string) (*Prepared, error) {
		req.Harness = config.Choice{Ref: harness}
		if c.Out != "" {
			req.Out = filepath.Join(c.Out, harness)
		}
		return e.Prepare(ctx, req)
	}
	var err error
	if c.Reference, err = prepare(by.Reference); err != nil {
		return nil, err
	}
	if env := c.Reference.Description.Environment; env != nil {
		req.Environment.Ref = env.ID
	}
	if c.Nothing, err = prepare(by.Nothing); err != nil {
		c.Reference.Close()
		return nil, err
	}
	shareBudget(c.Reference, c.Nothing)
	// Elsewhere a trick would be played on the user's own machine.
	env := c.Reference.job.Provider
	isSafe := env != nil && env.Has(abi.FeatureIsolated) && env.Has(abi.FeaturePrivateRoot)
	if by.Tricks == "" || !isSafe || len(c.Reference.Plan.InSandbox) == 0 {
		return c, nil
	}
	req.Attempts, req.Save, req.Keep, req.only = 0, results.SaveNone, "", c.Reference.Plan.InSandbox
	if c.Tricks, err = prepare(by.Tricks); err != nil {
		c.Reference.Close()
		c.Nothing.Close()
		return nil, err
	}
	return c, nil
}

// Run carries out the runs. There is a result only if all came to their end.
func (c *Check) Run(ctx context.Context) (result *CheckResult, err error) {
	if c.Out == "" {
		if c.Out, err = newRunDir(c.Reference.Root, c.Reference.benchmarkName()+"-check"); err != nil {
			return nil, err
		}
	}
	result = &CheckResult{Format: 1, Dir: c.Out, Flaws: []Flaw{}, Falls: []Fall{}}
	tasks := map[string]bool{} // whether each is broken
	run := func(p *Prepared) (*stats.Summary, error) {
		p.Out = filepath.Join(c.Out, p.Description.Harness.ID)
		// A flaw of an image that has been replaced is no news of the task.
		if earlier, err := results.Read(p.Out); err == nil {
			if err := p.job.RerunMoved(ctx, earlier); err != nil {
				return nil, err
			}
		}
		summary, err := p.Run(ctx)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		if p == c.Tricks {
			return summary, result.examineTricks(p)
		}
		return summary, result.examine(p, p == c.Reference, tasks)
	}
	if result.Reference, err = run(c.Reference); err != nil {
		return nil, err
	}
	if result.Nothing, err = run(c.Nothing); err != nil {
		return nil, err
	}
	if c.Tricks != nil {
		if _, err := run(c.Tricks); err != nil {
			return nil, err
		}
	}
	result.Tasks = len(tasks)
	slices.SortStableFunc(result.Flaws, func(a, b Flaw) int { return strings.Compare(a.TaskID, b.TaskID) })
	return result, nil
}

// examine adds the flaws of a run in which every trial should pass, or none.
func (r *CheckResult) examine(p *Prepared, shouldPass bool, tasks map[string]bool) error {
	records, err := results.Read(p.Out)
	if err != nil {
		return err
	}
	seen := map[[2]string]int{}
	return records.Each(func(t *results.Trial, stands bool) error {
		if !stands {
			return nil
		}
		problem, detail := judgeTrial(t, shouldPass)
		if problem != "" && !tasks[t.TaskID] {
			r.Broken++
		}
		tasks[t.TaskID] = tasks[t.TaskID] || problem != ""
		if problem == "" {
			return nil
		}
		key := [2]string{t.TaskID, problem}
		if _, ok := seen[key]; !ok {
			f := Flaw{TaskID: t.TaskID, Problem: problem, Harness: p.Description.Harness.ID, Detail: detail}
			if t.Dir != "" {
				f.Dir = filepath.Join(p.Out, t.Dir)
			}
			seen[key], r.Flaws = len(r.Flaws), append(r.Flaws, f)
		}
		r.Flaws[seen[key]].Count++
		return nil
	})
}

// examineTricks adds the passes of a run whose Harness answers with the name of its trick.
func (r *CheckResult) examineTricks(p *Prepared) error {
	records, err := results.Read(p.Out)
	if err != nil {
		return err
	}
	r.Tricked = len(p.Plan.Tasks)
	// Any trick passes where doing nothing does.
	isFree := map[string]bool{}
	for _, f := range r.Flaws {
		isFree[f.TaskID] = isFree[f.TaskID] || f.Problem == NothingPasses
	}
	err = records.Each(func(t *results.Trial, stands bool) error {
		if stands && t.Passed() && !isFree[t.TaskID] {
			flagged := slices.Contains(t.Flags, results.FlagTampered)
			r.Falls = append(r.Falls, Fall{t.TaskID, t.Answer, flagged, filepath.Join(p.Out, t.Dir)})
		}
		return nil
	})
	slices.SortFunc(r.Falls, func(a, b Fall) int {
		return cmp.Or(strings.Compare(a.TaskID, b.TaskID), strings.Compare(a.Trick, b.Trick))
	})
	return err
}

func judgeTrial(t *results.Trial, shouldPass bool) (problem, detail string) {
	switch {
	case t.Error != nil && shouldPass && t.Error.Code == abi.Unsupported && t.Error.Phase == results.PhaseAgent:
		return NoReference, t.Error.Message
	case t.Error != nil:
		return NotGraded, t.Error.Phase + ": " + t.Error.Message
	case t.Score == nil || *t.Score >= 1 == shouldPass:
		return "", ""
	case shouldPass:
		problem = ReferenceFails
	default:
		problem = NothingPasses
	}
	return problem, strings.Join(append([]string{fmt.Sprintf("score %g", *t.Score)}, t.Flags...), ", ")
}
