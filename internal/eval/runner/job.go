// Package runner plans a run and carries out its trials.
//
// A [Job] says what is to be done, and an [Execution] does it in a directory. Each trial gets
// one try or more, and a try goes through its stages by calls into the plugins. Those are
// reached only as a [plugin.Guest], so the policies here are tested with no WebAssembly.
package runner

import (
	"slices"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Job is a run's plugins and options.
type Job struct {
	Benchmark, Harness *plugin.Running
	// Provider is nil for a run that needs no sandbox.
	Provider *sandbox.Provider
	Models   Models
	// Attempts of zero is one, or as many as a Harness that plans can make.
	Attempts, Concurrency, Retries int
	Shard                          results.Shard
	// Rerun names tasks to run even if they have a score, or as "ID:N" one attempt at each.
	Rerun []string
	// Keep is [KeepAll], [KeepFailed] or empty. Save is as for [results.Run], and MaxSaved bounds a turn's changes.
	Keep, Save string
	MaxSaved   int64
	// Only, if set, has the ids of the tasks that may be chosen.
	Only map[string]bool
	// Source, if set, is a run to grade again. The Harness is then only a description.
	Source *Source
	// Hidden are the host's files that no sandbox of the run may show.
	Hidden []string
	// Warm is how many trials make their sandboxes while they wait for their turn.
	Warm int
	// Together, if set, bounds its trials with those of other jobs.
	Together sandbox.Limiter
	// OnDemand says that its trials are [Episodes], which may come in any order.
	OnDemand bool
	Log      zerolog.Logger

	// rerun has the attempts that Rerun names, with 0 for all of a task's.
	rerun map[attemptAt]bool

	benchmark struct {
		SampleMetadata  map[string][]string `json:"sample_metadata"`
		SampleIDs       []string            `json:"sample_ids"`
		Limit           int                 `json:"limit"`
		SkipUnsupported bool                `json:"skip_unsupported"`
		RemoveImages    bool                `json:"remove_images"`
		ImageTemplate   string              `json:"image_template"`
	}
	harness struct {
		AgentTimeoutSeconds float64                  `json:"agent_timeout_seconds"`
		SetupTimeoutSeconds float64                  `json:"setup_timeout_seconds"`
		MCPServers          map[string]abi.MCPServer `json:"mcp_servers"`
	}
}

// Which trials' sandboxes are left running.
const (
	KeepAll    = "all"
	KeepFailed = "failed" // those that did not pass
)

func (j *Job) keeps(t *results.Trial) bool {
	return j.Keep == KeepAll || j.Keep == KeepFailed && !t.Passed()
}

type attemptAt struct {
	taskID  string
	attempt int
}

func (j *Job) reruns(taskID string, attempt int) bool {
	return j.rerun[attemptAt{taskID, 0}] || j.rerun[attemptAt{taskID, attempt}]
}

// Scores tells which trials need not be run again.
type Scores interface {
	IsScored(taskID string, attempt int) bool
}

// due returns the attempts at a task that are still to be made. Scores may be nil.
func (j *Job) due(task results.Task, scores Scores) (attempts []int) {
	for attempt := 1; attempt <= task.Attempts; attempt++ {
		isDue := scores == nil || j.reruns(task.ID, attempt) || !scores.IsScored(task.ID, attempt)
		if isDue && j.Shard.Has(task.ID, attempt) && (j.Source == nil || j.Source.has(task.ID, attempt)) {
			attempts = append(attempts, attempt)
		}
	}
	return attempts
}

// Due counts the trials that running the plan would carry out.
func (j *Job) Due(plan *Plan, scores Scores) (trials int) {
	for _, task := range plan.Tasks {
		trials += len(j.due(task, scores))
	}
	return trials
}

func hasCode(err error, codes ...abi.Code) bool {
	return err != nil && slices.Contains(codes, abi.AsError(err).Code)
}
