package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// Limits on a plan.
const (
	maxTrials = 10_000_000
	maxID     = 1 << 10
	// keptBytes is about how much of the tasks' content stays in memory. Pages
	// past it are asked for again when their turn comes.
	keptBytes   = 16 << 20
	maxProblems = 20
)

// Plan is what a job would run.
type Plan struct {
	Tasks []results.Task
	// Skipped says, for each task left out as unsupported, why.
	Skipped []string
	// Gone names the tasks of the job's Source that the Benchmark no longer has.
	Gone []string
	// OwnImages counts the tasks that name an image or a Dockerfile, which comes before the Environment's image.
	OwnImages int
	// InSandbox has the ids of those that may be graded by commands in one.
	InSandbox map[string]bool
	pages     []page
}

// page is a page of the Benchmark's, of which some tasks are planned.
type page struct {
	cursor string
	first  int        // the index of its first task among all the Benchmark's
	tasks  []abi.Task // nil if they were not kept
	chosen []choice
}

// choice links a task's position in its page to that in Plan.Tasks.
type choice struct {
	inPage, inPlan int
	digest         string // the Benchmark's own
	note           string // the Harness's
}

// ErrCannotServe marks a plan that another Environment might be able to run.
var ErrCannotServe = errors.New("the Environment cannot serve the run")

type planner struct {
	job    *Job
	plan   Plan
	where  map[string]string // of every task so far, by id
	wanted map[string]bool
	// seen holds some of the values of each field of metadata, to explain a choice that finds none.
	seen        results.Metadata
	problems    []string
	unsupported []string
	lacking     bool // some task is unsupported only for the Environment's lack
	kept        int64
	trials      int
}

// Plan lists the tasks, chooses among them, and checks that each can be run. It
// creates no sandbox. The error lists every mistake that it found.
func (j *Job) Plan(ctx context.Context) (*Plan, error) {
	err := errors.Join(j.Benchmark.Settings.Decode(&j.benchmark), j.Harness.Settings.Decode(&j.harness))
	if err != nil {
		return nil, err
	}
	p := &planner{job: j, where: map[string]string{}, wanted: map[string]bool{}, seen: results.Metadata{}}
	p.plan.InSandbox = map[string]bool{}
	for _, id := range j.benchmark.SampleIDs {
		p.wanted[id] = true
	}
	for cursor, more := "", true; more && len(p.problems) <= maxProblems; {
		listed, err := j.listPage(ctx, cursor)
		if err != nil {
			return nil, err
		}
		if err := p.add(ctx, cursor, listed); err != nil {
			return nil, err
		}
		if more = listed.Next != ""; more && (listed.Next == cursor || len(p.where) > maxTrials) {
			return nil, abi.Errorf(abi.PluginFault, "the %s lists tasks without end", j.Benchmark)
		}
		cursor = listed.Next
	}
	if err := p.verdict(); err != nil {
		return nil, err
	}
	return &p.plan, j.readRerun(&p.plan)
}

func (j *Job) listPage(ctx context.Context, cursor string) (listed abi.TaskPage, err error) {
	if err := j.Benchmark.Call(ctx, abi.CallTasks, abi.TaskQuery{Cursor: cursor}, &listed, nil); err != nil {
		return listed, fmt.Errorf("%s: %w", j.Benchmark, err)
	}
	return listed, nil
}

func (p *planner) add(ctx context.Context, cursor string, listed abi.TaskPage) error {
	p.problems = append(p.problems, listed.Problems...)
	pg := page{cursor: cursor, first: len(p.where)}
	var refs []abi.TaskRef
	for i := range listed.Tasks {
		task := &listed.Tasks[i]
		if !p.isValid(task) || !p.isWanted(task) ||
			p.job.benchmark.Limit > 0 && len(p.plan.Tasks)+len(refs) >= p.job.benchmark.Limit {
			continue
		}
		switch err := p.job.check(task); {
		case errors.Is(err, abi.Unsupported):
			p.unsupported = append(p.unsupported, fmt.Sprintf("task %s: %v", task.ID, err))
			p.lacking = p.lacking || task.Unsupported == "" && p.job.checkAssignments(task) == nil
		case err != nil:
			return err
		default:
			refs = append(refs, abi.TaskRef{ID: task.ID, Index: pg.first + i})
		}
	}
	if len(refs) == 0 {
		return nil
	}
	offer, err := p.offer(ctx, refs)
	if err != nil {
		return err
	}
	for i, ref := range refs {
		task := &listed.Tasks[ref.Index-pg.first]
		planned := results.Task{ID: task.ID, Digest: task.Digest, Attempts: max(p.job.Attempts, 1)}
		planned.Metadata = results.ParseMetadata(task.Metadata)
		if source := p.job.Source; source != nil {
			was, _ := source.Task(task.ID)
			planned.Attempts = was.Attempts
		}
		if offer.Attempts != nil {
			planned.Attempts = min(offer.Attempts[i], cmp.Or(p.job.Attempts, maxTrials))
		}
		if offer.Digests != nil {
			planned.Digest += "+" + offer.Digests[i]
		}
		chosen := choice{inPage: ref.Index - pg.first, inPlan: len(p.plan.Tasks), digest: task.Digest}
		if offer.Notes != nil {
			chosen.note = offer.Notes[i]
		}
		if planned.Attempts > 0 {
			pg.chosen = append(pg.chosen, chosen)
			p.plan.Tasks, p.trials = append(p.plan.Tasks, planned), p.trials+planned.Attempts
			if task.Sandbox.Image != "" || task.Sandbox.BuildDir != "" {
				p.plan.OwnImages++
			}
			if p.job.Benchmark.Asks(abi.CapSandbox) && !task.NoSandbox && !task.Judged {
				p.plan.InSandbox[task.ID] = true
			}
		}
	}
	if p.trials > maxTrials {
		return abi.Errorf(abi.BadSettings, "a run can have at most %d trials", maxTrials)
	}
	p.kept += weigh(listed.Tasks)
	if p.kept <= keptBytes || p.job.OnDemand {
		pg.tasks = listed.Tasks
	}
	p.plan.pages = append(p.plan.pages, pg)
	return nil
}

func weigh(tasks []abi.Task) (size int64) {
	const overhead = 3000 // its maps, mostly
	for i := range tasks {
		size += overhead
		for _, field := range tasks[i].Fields {
			size += field.Len()
		}
		for _, step := range tasks[i].Steps {
			size += step.Prompt.Len()
			for _, image := range step.Images {
				size += image.Data.Len()
			}
		}
	}
	return size
}

func (p *planner) isValid(task *abi.Task) bool {
	where := cmp.Or(task.Where, fmt.Sprintf("task %d", len(p.where)+1))
	first, again := p.where[task.ID]
	var problem string
	switch {
	case again:
		problem = fmt.Sprintf("the id %q is used twice; the first is at %s", task.ID, first)
	case task.ID == "" || len(task.ID) > maxID:
		problem = fmt.Sprintf("a task needs an id of 1 to %d bytes", maxID)
	case task.Unsupported == "" && (task.Digest == "" || len(task.Steps) == 0):
		problem = "a task needs a digest and at least one step"
	default:
		p.where[task.ID] = where
		return true
	}
	p.problems = append(p.problems, where+": "+problem)
	return false
}

// offer asks a Harness that plans how many attempts it can make.
func (p *planner) offer(ctx context.Context, refs []abi.TaskRef) (offer abi.Plan, err error) {
	if !p.job.Harness.Has(abi.FeaturePlan) {
		return offer, nil
	}
	if err := p.job.Harness.Call(ctx, abi.CallPlan, abi.PlanQuery{Tasks: refs}, &offer, nil); err != nil {
		return offer, fmt.Errorf("%s: %w", p.job.Harness, err)
	}
	if offer.Problems != nil {
		return offer, listError(p.job.Harness.String(), offer.Problems)
	}
	misfits := func(list []string) bool { return list != nil && len(list) != len(refs) }
	if len(offer.Attempts) != len(refs) || misfits(offer.Digests) || misfits(offer.Notes) {
		return offer, abi.Errorf(abi.PluginFault, "the %s planned for the wrong number of tasks", p.job.Harness)
	}
	return offer, nil
}

func listError(subject string, problems []string) error {
	lines := slices.Clone(problems[:min(len(problems), maxProblems)])
	if len(problems) > maxProblems {
		lines = append(lines, "and more")
	}
	return abi.Errorf(abi.BadSettings, "%s: %s", subject, strings.Join(lines, "\n"+subject+": "))
}

func (p *planner) verdict() error {
	if p.problems != nil {
		return listError(p.job.Benchmark.String(), p.problems)
	}
	var unknown []abi.Problem
	for i, id := range p.job.benchmark.SampleIDs {
		if _, ok := p.where[id]; !ok && len(unknown) < maxProblems {
			unknown = append(unknown, abi.Problem{
				Field: fmt.Sprint("sample_ids/", i), Message: fmt.Sprintf("there is no task %q%s",
					id, text.Suggest(id, slices.Sorted(maps.Keys(p.where)))),
			})
		}
	}
	p.plan.Skipped, p.plan.Gone = p.unsupported, p.gone()
	switch misspelt := p.misspeltMetadata(); {
	case misspelt != nil:
		return p.job.Benchmark.Settings.Explain(misspelt)
	case unknown != nil:
		return p.job.Benchmark.Settings.Explain(unknown)
	case p.unsupported != nil && (!p.job.benchmark.SkipUnsupported || p.trials == 0):
		err := listError(p.job.Benchmark.String(), p.unsupported)
		if p.trials > 0 {
			err = fmt.Errorf(
				"%w\nTo run the other tasks, set the Benchmark's skip_unsupported, as with -B skip_unsupported=true",
				err)
		}
		if p.lacking {
			err = cannotServe{err}
		}
		return err
	case p.trials == 0:
		return abi.Errorf(abi.BadSettings, "%s: there are no tasks to run", p.job.Benchmark)
	}
	return nil
}

type cannotServe struct{ error }

func (c cannotServe) Unwrap() []error { return []error{c.error, ErrCannotServe} }

// load returns a page's tasks, asking for them again if they were not kept.
func (j *Job) load(ctx context.Context, plan *Plan, pg *page) ([]abi.Task, error) {
	if pg.tasks != nil {
		return pg.tasks, nil
	}
	listed, err := j.listPage(ctx, pg.cursor)
	if err != nil {
		return nil, err
	}
	for _, c := range pg.chosen {
		id := plan.Tasks[c.inPlan].ID
		if c.inPage >= len(listed.Tasks) || listed.Tasks[c.inPage].ID != id ||
			listed.Tasks[c.inPage].Digest != c.digest {
			return nil, abi.Errorf(abi.BadSettings, "%s: the task %s changed during the run", j.Benchmark, id)
		}
	}
	return listed.Tasks, nil
}
