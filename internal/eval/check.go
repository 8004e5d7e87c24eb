package eval

import (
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
}

// PrepareCheck prepares req once with each Harness, on the same Environment and
// with one budget.
func (e *Evaluator) PrepareCheck(ctx context.Context, req Request, reference, nothing string) (*Check, error) {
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
	if c.Reference, err = prepare(reference); err != nil {
		return nil, err
	}
	if env := c.Reference.Description.Environment; env != nil {
		req.Environment.Ref = env.ID
	}
	if c.Nothing, err = prepare(nothing); err != nil {
		c.Reference.Close()
		return nil, err
	}
	shareBudget(c.Reference, c.Nothing)
	return c, nil
}

// Run carries out both runs. There is a result only if both came to their end.
func (c *Check) Run(ctx context.Context) (result *CheckResult, err error) {
	if c.Out == "" {
		if c.Out, err = NewRunDir(c.Reference.Description.Benchmark.ID + "-check"); err != nil {
			return nil, err
		}
	}
	result = &CheckResult{Format: 1, Dir: c.Out, Flaws: []Flaw{}}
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
		return summary, result.examine(p, p == c.Reference, tasks)
	}
	if result.Reference, err = run(c.Reference); err != nil {
		return nil, err
	}
	if result.Nothing, err = run(c.Nothing); err != nil {
		return nil, err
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
