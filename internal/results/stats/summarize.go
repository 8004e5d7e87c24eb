package stats

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"

	"github.com/paddock-run/paddock/internal/results"
)

// maxNames bounds the names of rewards, and of flags, in a summary.
const maxNames = 1000

// Run is a run's summary, and each task's part in it.
type Run struct {
	*Summary
	Results *results.Records
	// ByTask is in the order of the plan.
	ByTask []Task
	// Analyses are those that have been stored, and Live the trials that are under way.
	Analyses results.Analyses
	Live     []results.Running
	// Finding, if set, keeps a report's lists to the trials that have it. The figures are still of them all.
	Finding string
}

// Summaries returns each run's.
func Summaries(runs []*Run) (summaries []*Summary) {
	for _, run := range runs {
		summaries = append(summaries, run.Summary)
	}
	return summaries
}

// Task is how the attempts at one task went.
type Task struct {
	Scored, Errored, Passed int
	sum, untampered         float64
}

// Mean leaves the errors out. The task must have a score.
func (t Task) Mean() float64 { return t.sum / float64(t.Scored) }

func (t Task) meanUntampered() float64 { return t.untampered / float64(t.Scored) }

// Read reads and analyzes a run directory, which may be in use.
func Read(dir string) (*Run, error) {
	r, err := results.Read(dir)
	if err != nil {
		return nil, err
	}
	return Analyze(r)
}

// Analyze reads a run's records once.
func Analyze(r *results.Records) (*Run, error) {
	s := &Summary{
		Format: results.Format, Dir: r.Path, Benchmark: r.Run.Benchmark.ID, Harness: r.Run.Harness.ID,
		Models:       r.Run.Models,
		UsedSolution: r.Run.UsedSolution, Shard: r.Run.Shard, Planned: r.Planned(), Tasks: len(r.Tasks),
		Damaged: r.Damaged,
		Pass:    []Pass{}, Rewards: map[string]float64{}, Flags: map[string]int{}, Errors: []Cause{},
		Phases: map[string]Spent{},
	}
	if r.Run.Environment != nil {
		s.Environment = r.Run.Environment.ID
	}
	s.Dataset = datasetOf(r.Run.Benchmark)
	if d := r.Run.Definition; d != nil {
		s.Benchmark = d.Name
		if _, isPublished := d.Sources["dataset"]; isPublished {
			s.Dataset = ""
		}
	}
	if r.Run.Source != nil {
		s.Source = r.Run.Source.Dir
	}
	analyses, err := r.Analyses()
	if err != nil {
		return nil, err
	}
	t := &tally{
		Run: &Run{s, r, make([]Task, len(r.Tasks)), analyses, nil, ""}, found: map[string]*Found{},
		position: make(map[string]int, len(r.Tasks)), weights: map[string]float64{}, causes: map[results.Error]*Cause{},
	}
	for i, task := range r.Tasks {
		t.position[task.ID] = i
		for attempt := 1; attempt <= task.Attempts; attempt++ {
			if r.IsScored(task.ID, attempt) {
				t.ByTask[i].Scored++
			}
		}
	}
	if err := r.Each(t.add); err != nil {
		return nil, err
	}
	t.finish()
	return t.Now(), nil
}

// Now returns the run with the trials that are under way now. The rest stays as it was read.
func (r *Run) Now() *Run {
	now, summary := *r, *r.Summary
	now.Summary, now.Live, summary.Running = &summary, r.Results.Running(), 0
	for _, live := range now.Live {
		if !r.Results.IsRecorded(live.TaskID, live.Attempt) {
			summary.Running++
		}
	}
	return &now
}

func datasetOf(benchmark results.Plugin) string {
	var params struct{ Dataset string }
	if json.Unmarshal(benchmark.Params, &params) != nil || params.Dataset == "" {
		return ""
	}
	return path.Base(params.Dataset)
}

// tally is a Run while its records are being read.
type tally struct {
	*Run
	position map[string]int
	scores   []score
	weights  map[string]float64       // of each reward
	causes   map[results.Error]*Cause // by code and phase
	found    map[string]*Found
	// forfeited is the weight of the trials that count as 0 in every reward.
	forfeited float64
}

type score struct {
	task, attempt     int32
	value, untampered float64
}

func (t *tally) add(trial *results.Trial, stands bool) error {
	t.spend(trial)
	if !stands {
		t.Superseded++
		return nil
	}
	for _, flag := range trial.Flags {
		if hasRoom(t.Flags, flag, &t.Abridged) {
			t.Flags[flag]++
		}
	}
	t.addFindings(trial)
	i := t.position[trial.TaskID]
	if trial.Status == results.StatusError {
		t.addError(i, trial)
		return nil
	}
	t.scores = append(t.scores, score{int32(i), int32(trial.Attempt), *trial.Score, *trial.Untampered()})
	weight := 1 / float64(t.ByTask[i].Scored)
	if trial.Forfeit {
		t.forfeited += weight
		return nil
	}
	for name, value := range trial.Rewards {
		if hasRoom(t.Rewards, name, &t.Abridged) {
			t.Rewards[name] += weight * value
			t.weights[name] += weight
		}
	}
	return nil
}

func (t *tally) addFindings(trial *results.Trial) {
	var counted []string
	for _, a := range t.Analyses.Of(trial) {
		for _, f := range a.Findings {
			if !hasRoom(t.found, f.Name, &t.Abridged) {
				continue
			}
			found := cmp.Or(t.found[f.Name], &Found{Name: f.Name})
			if !slices.Contains(counted, f.Name) {
				found.Trials, counted = found.Trials+1, append(counted, f.Name)
			}
			found.ModelLabelled = found.ModelLabelled || a.Model != ""
			t.found[f.Name] = found
		}
	}
}

func hasRoom[V any](names map[string]V, name string, abridged *bool) bool {
	if _, known := names[name]; known || len(names) < maxNames {
		return true
	}
	*abridged = true
	return false
}

func (t *tally) spend(trial *results.Trial) {
	t.Retries += trial.Retries
	t.Snapshots += len(trial.Snapshots)
	t.Kept += len(trial.Kept)
	t.Spent.Seconds += trial.Seconds
	for phase, seconds := range trial.Phases {
		spent := t.Phases[phase]
		spent.Seconds += seconds
		t.Phases[phase] = spent
	}
	for phase, usage := range trial.Usage {
		spent := t.Phases[phase]
		spent.use(usage)
		t.Phases[phase] = spent
		t.Spent.use(usage)
	}
}

func (t *tally) addError(task int, trial *results.Trial) {
	t.Errored++
	t.ByTask[task].Errored++
	failure := trial.Failure()
	key := results.Error{Code: failure.Code, Phase: failure.Phase}
	c := t.causes[key]
	if c == nil {
		c = &Cause{Code: key.Code, Phase: key.Phase}
		t.causes[key] = c
	}
	c.Count++
	if c.Count == 1 || cmp.Or(task-t.position[c.TaskID], trial.Attempt-c.Attempt) < 0 {
		c.TaskID, c.Attempt, c.Message = trial.TaskID, trial.Attempt, failure.Message
	}
}

func (t *tally) finish() {
	// In the plan's order, so that no digit depends on which trial ended first.
	slices.SortFunc(t.scores, func(a, b score) int { return int(cmp.Or(a.task-b.task, a.attempt-b.attempt)) })
	limits := bounds{0, 1}
	for _, s := range t.scores {
		t.ByTask[s.task].sum += s.value
		t.ByTask[s.task].untampered += s.untampered
		if s.value >= 1 && s.untampered < 1 {
			t.TamperedPasses++
		}
		if s.value >= 1 {
			t.ByTask[s.task].Passed++
			t.Passed++
		}
		if s.value < 0 || s.value > 1 {
			limits = bounds{}
		}
	}
	t.Scored = len(t.scores)
	t.Pending = t.Planned - t.Scored - t.Errored

	var means, untampered, withErrors []float64
	for _, task := range t.ByTask {
		if task.Scored > 0 {
			means, untampered = append(means, task.Mean()), append(untampered, task.meanUntampered())
		}
		if n := task.Scored + task.Errored; n > 0 {
			withErrors = append(withErrors, task.sum/float64(n))
		}
	}
	t.ScoredTasks = len(means)
	t.Mean, t.Interval = estimate(means, limits)
	t.MeanErrorsAsZero, t.IntervalErrorsAsZero = estimate(withErrors, limits)
	if t.Flags[results.FlagTampered] > 0 {
		t.MeanUntampered, t.IntervalUntampered = estimate(untampered, limits)
	}
	t.Pass = passRates(t.ByTask)
	for _, found := range t.found {
		t.Findings = append(t.Findings, *found)
	}
	slices.SortFunc(t.Findings, func(a, b Found) int { return cmp.Or(b.Trials-a.Trials, cmp.Compare(a.Name, b.Name)) })

	for name, sum := range t.Rewards {
		t.Rewards[name] = round(sum / (t.weights[name] + t.forfeited))
	}
	for c := range maps.Values(t.causes) {
		t.Errors = append(t.Errors, *c)
	}
	slices.SortFunc(t.Errors, func(a, b Cause) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Code, b.Code), cmp.Compare(a.Phase, b.Phase))
	})
	t.Spent = t.Spent.settled()
	for phase, spent := range t.Phases {
		t.Phases[phase] = spent.settled()
	}
}

// passRates estimates pass@k (Chen et al., 2021) and pass^k (Yao et al., 2024) for
// the values of k that papers quote, and for the most that any task allows.
func passRates(tasks []Task) []Pass {
	most := 0
	for _, task := range tasks {
		most = max(most, task.Scored)
	}
	rates := []Pass{}
	quoted := []int{1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256, 512, 1000}
	for _, k := range append(slices.DeleteFunc(quoted, func(k int) bool { return k >= most }), most) {
		p := Pass{K: k}
		for _, task := range tasks {
			if n := task.Scored; n >= k {
				p.Any += 1 - allAmong(n-task.Passed, n, k)
				p.All += allAmong(task.Passed, n, k)
				p.Tasks++
			}
		}
		if k > 0 {
			p.Any, p.All = round(p.Any/float64(p.Tasks)), round(p.All/float64(p.Tasks))
			rates = append(rates, p)
		}
	}
	return rates
}
