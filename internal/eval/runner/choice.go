package runner

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// isWanted reports whether a task is among those that were chosen.
func (p *planner) isWanted(task *abi.Task) bool {
	if wanted := p.job.benchmark.SampleMetadata; wanted != nil {
		metadata := results.ParseMetadata(task.Metadata)
		p.see(metadata)
		if !metadata.Matches(wanted) {
			return false
		}
	}
	if source := p.job.Source; source != nil {
		if _, ok := source.Task(task.ID); !ok {
			return false
		}
	}
	return (p.job.Only == nil || p.job.Only[task.ID]) && (len(p.wanted) == 0 || p.wanted[task.ID])
}

func (p *planner) see(metadata results.Metadata) {
	const most = 100
	for name, values := range metadata {
		for _, value := range values {
			isWanted := slices.Contains(p.job.benchmark.SampleMetadata[name], value)
			if (isWanted || len(p.seen[name]) < most) && !slices.Contains(p.seen[name], value) {
				p.seen[name] = append(p.seen[name], value)
			}
		}
	}
}

// misspeltMetadata lists the fields and values that were asked for and that no task has.
func (p *planner) misspeltMetadata() (problems []abi.Problem) {
	for name, values := range p.job.benchmark.SampleMetadata {
		field := "sample_metadata/" + name
		if p.seen[name] == nil {
			message := "no task has such metadata" + text.Suggest(name, slices.Sorted(maps.Keys(p.seen)))
			problems = append(problems, abi.Problem{Field: field, Message: message})
			continue
		}
		for _, value := range values {
			if known := slices.Sorted(slices.Values(p.seen[name])); !slices.Contains(known, value) {
				message := fmt.Sprintf("no task has the value %q%s", value, text.Suggest(value, known))
				problems = append(problems, abi.Problem{Field: field, Message: message})
			}
		}
	}
	return problems
}

func (p *planner) gone() (ids []string) {
	if p.job.Source == nil {
		return nil
	}
	for _, task := range p.job.Source.Tasks {
		if _, listed := p.where[task.ID]; !listed {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

// readRerun takes each of Rerun for a task's id or, if none has that, for an id and an attempt.
func (j *Job) readRerun(plan *Plan) error {
	j.rerun = map[attemptAt]bool{}
	attemptsAt := func(id string) int {
		if i := slices.IndexFunc(plan.Tasks, func(t results.Task) bool { return t.ID == id }); i >= 0 {
			return plan.Tasks[i].Attempts
		}
		return 0
	}
	for _, name := range j.Rerun {
		if attemptsAt(name) > 0 {
			j.rerun[attemptAt{name, 0}] = true
			continue
		}
		// A trial's directory has a dot there.
		at := max(strings.LastIndexAny(name, ":.#"), 0)
		attempt, err := strconv.Atoi(name[min(at+1, len(name)):])
		switch id := name[:at]; {
		case err != nil || attemptsAt(id) == 0:
			return abi.Errorf(abi.BadSettings, "--rerun: the run has no task %q", name)
		case attempt < 1 || attempt > attemptsAt(id):
			return abi.Errorf(abi.BadSettings, "--rerun %s: the task has %s; give the run's --attempts too",
				name, text.Count(attemptsAt(id), "attempt"))
		default:
			j.rerun[attemptAt{id, attempt}] = true
		}
	}
	return nil
}
