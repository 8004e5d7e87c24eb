// Package stats works out a run's figures from its records.
//
// Every task weighs the same, however many of its attempts have a score.
package stats

import (
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// Summary is summary.json. It can be made again from the records at any time.
type Summary struct {
	Format int    `json:"format"`
	Dir    string `json:"dir"`

	Benchmark    string            `json:"benchmark"`
	Harness      string            `json:"harness"`
	Environment  string            `json:"environment,omitempty"`
	Models       map[string]string `json:"models,omitempty"`
	UsedSolution bool              `json:"used_solution,omitempty"`
	Shard        results.Shard     `json:"shard,omitzero"`
	// Dataset is the last name in the Benchmark's parameter of that name, and Source the run that this one regrades.
	Dataset string `json:"dataset,omitempty"`
	Source  string `json:"source,omitempty"`

	// Planned is Scored + Errored + Pending.
	Planned int `json:"planned"`
	Scored  int `json:"scored"`
	Errored int `json:"errored"`
	Pending int `json:"pending"`
	// Running counts those of Pending that are under way.
	Running int `json:"running,omitempty"`
	// Passed counts the scores of 1 or more.
	Passed int `json:"passed"`
	// Tasks counts those in the plan, and ScoredTasks those that Mean is over.
	Tasks       int `json:"tasks"`
	ScoredTasks int `json:"scored_tasks"`

	// Mean leaves the errors out, and is null if nothing was scored.
	Mean     *float64  `json:"mean"`
	Interval *Interval `json:"interval"`
	// These count an error as a score of 0. Pending trials are still left out.
	MeanErrorsAsZero     *float64  `json:"mean_errors_as_zero"`
	IntervalErrorsAsZero *Interval `json:"interval_errors_as_zero"`
	// These count a trial that is flagged as tampered as 0, and are given if any is. TamperedPasses is how many of
	// those passed.
	MeanUntampered     *float64  `json:"mean_untampered,omitempty"`
	IntervalUntampered *Interval `json:"interval_untampered,omitempty"`
	TamperedPasses     int       `json:"tampered_passes,omitempty"`
	// By breaks the score down by the fields of metadata that were asked for.
	By map[string][]Group `json:"by,omitempty"`

	Pass []Pass `json:"pass"`
	// Rewards holds each one's mean over the scored trials that have it. A forfeit is 0 in all.
	Rewards map[string]float64 `json:"rewards"`
	// Flags counts the trials that have each.
	Flags map[string]int `json:"flags"`
	// Findings counts the trials in which Analyzers found each thing, the commonest first.
	Findings []Found `json:"findings,omitempty"`
	// Errors has the commonest cause first. Their counts add up to Errored.
	Errors []Cause `json:"errors"`

	// Spent and Phases include retries, and the Superseded records that later ones replaced.
	Spent      Spent            `json:"spent"`
	Phases     map[string]Spent `json:"phases"`
	Retries    int              `json:"retries"`
	Superseded int              `json:"superseded"`
	// Snapshots counts those that the provider took, and Kept the sandboxes that were left running.
	Snapshots int `json:"snapshots,omitempty"`
	Kept      int `json:"kept,omitempty"`
	// Damaged counts the lines of trials.jsonl that are not records.
	Damaged int `json:"damaged,omitempty"`
	// Abridged says that there were more names of rewards or flags than are listed.
	Abridged bool `json:"abridged,omitempty"`

	// These tell of the process that wrote the summary, and not of the records.
	Interrupted bool `json:"interrupted,omitempty"`
	// Leaked are the sandboxes that it could not destroy.
	Leaked []string `json:"leaked,omitempty"`
}

// Pass holds the unbiased estimates of passing a task in K attempts.
type Pass struct {
	K int `json:"k"`
	// Any is pass@k: at least one passes. All is pass^k: every one does.
	Any float64 `json:"any"`
	All float64 `json:"all"`
	// Tasks counts those with K scores or more. The others are left out.
	Tasks int `json:"tasks"`
}

// Found is one kind of finding.
type Found struct {
	Name   string `json:"name"`
	Trials int    `json:"trials"`
	// ModelLabelled says that a model, and no rule, found some of them.
	ModelLabelled bool `json:"model_labelled,omitempty"`
}

// Cause is one kind of error.
type Cause struct {
	Code  abi.Code `json:"code"`
	Phase string   `json:"phase"`
	Count int      `json:"count"`
	// These are of its first trial in the plan.
	TaskID  string `json:"task_id"`
	Attempt int    `json:"attempt"`
	Message string `json:"message"`
}

// Spent is time and model use, summed over trials.
type Spent struct {
	Seconds      float64 `json:"seconds"`
	Calls        int     `json:"calls"`
	InputTokens  int64   `json:"input_tokens"`
	CachedTokens int64   `json:"cached_tokens"`
	OutputTokens int64   `json:"output_tokens"`
	// CostUSD is null if any use has no price. PricedUSD is the part that has one.
	CostUSD   *float64 `json:"cost_usd"`
	PricedUSD float64  `json:"priced_usd"`

	unpriced bool
}

// use adds what a model was asked for.
func (s *Spent) use(u results.Usage) {
	s.Calls += u.Calls
	s.InputTokens += u.InputTokens
	s.CachedTokens += u.CachedTokens
	s.OutputTokens += u.OutputTokens
	if u.CostUSD != nil {
		s.PricedUSD += *u.CostUSD
	} else if u != (results.Usage{}) {
		s.unpriced = true
	}
}

func (s Spent) settled() Spent {
	s.Seconds, s.PricedUSD = round(s.Seconds), round(s.PricedUSD)
	if !s.unpriced {
		s.CostUSD = new(s.PricedUSD)
	}
	s.unpriced = false
	return s
}

// With returns what has been spent, with a trial's use of models so far.
func (s Spent) With(usage map[string]results.Usage) Spent {
	s.unpriced, s.CostUSD = s.CostUSD == nil && s != Spent{}, nil
	for _, u := range usage {
		s.use(u)
	}
	return s.settled()
}

// SpentOn returns what one trial took.
func SpentOn(t *results.Trial) Spent {
	s := Spent{}.With(t.Usage)
	s.Seconds = round(t.Seconds)
	return s
}

// Title names what was run.
func (s *Summary) Title() string {
	title := strings.TrimSpace(s.Benchmark + " " + s.Harness + " " + s.Models[abi.RoleAgent])
	if s.Environment != "" {
		title += " on " + s.Environment
	}
	return title
}

// Caveats lists what a reader must know before trusting the score.
func (s *Summary) Caveats() (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(s.UsedSolution, "the Harness had the reference solutions, so this is no agent's score")
	note(s.Shard.Count > 1, "this is only shard %s; join the shards with \"paddock merge\"", s.Shard)
	note(s.Running > 0, "under way: %d of %d trials have ended", s.Planned-s.Pending, s.Planned)
	note(s.Pending > 0 && s.Running == 0, "partial: %d of %d trials have not been run", s.Pending, s.Planned)
	note(s.TamperedPasses > 0, "%s of %d came after the agent had altered what the verifier runs",
		text.Count(s.TamperedPasses, "pass"), s.Passed)
	note(s.Damaged > 0, "damaged lines in %s were passed over: %d", results.FileTrials, s.Damaged)
	note(s.Abridged, "only the first %d names of rewards and of flags are listed", maxNames)
	note(s.Leaked != nil, "sandboxes may be left (%d); run \"paddock gc\"", len(s.Leaked))
	return notes
}
