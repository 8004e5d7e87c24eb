// Package resultstest makes run directories from records, for tests of what reads them.
package resultstest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
)

// Start is when the trials of this package start.
var Start = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// Scored returns a trial with a score.
func Scored(task string, attempt int, score float64) *results.Trial {
	return &results.Trial{
		TaskID: task, Attempt: attempt, Status: results.StatusScored, Score: &score,
		Rewards: map[string]float64{"reward": score}, Flags: []string{}, Started: Start, Seconds: 1,
	}
}

// Errored returns a trial with none.
func Errored(task string, attempt int, code abi.Code, phase, message string) *results.Trial {
	t := Scored(task, attempt, 0)
	t.Status = results.StatusError
	t.Score = nil
	t.Rewards = map[string]float64{}
	t.Error = &results.Error{Code: code, Phase: phase, Message: message}
	return t
}

// Run is the content of a run directory.
type Run struct {
	results.Run
	// Tasks are planned besides those that Trials need.
	Tasks []results.Task
	// Trials of other shards are planned, and not recorded.
	Trials []*results.Trial
	// Files are by their names in the directory.
	Files map[string]string
}

// Write puts the run in a new directory, and returns its path.
func (r Run) Write(t testing.TB) string {
	t.Helper()
	return r.WriteIn(t, t.TempDir())
}

// WriteIn is like Write, in a directory of the caller's.
func (r Run) WriteIn(t testing.TB, path string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	if r.Benchmark.ID == "" {
		r.Benchmark.ID, r.Harness.ID = "tasks", "react"
	}
	if r.Identity == nil {
		r.Identity = map[string]json.RawMessage{}
	}
	tasks := append([]results.Task{}, r.Tasks...)
	for _, trial := range r.Trials {
		tasks = append(tasks, results.Task{ID: trial.TaskID, Attempts: trial.Attempt})
	}
	dir, err := results.Open(path, r.Run, tasks)
	must(err)
	for _, trial := range r.Trials {
		if r.Shard.Has(trial.TaskID, trial.Attempt) {
			must(dir.Append(trial))
		}
	}
	must(dir.Close(nil))
	for name, content := range r.Files {
		name = filepath.Join(path, name)
		must(os.MkdirAll(filepath.Dir(name), 0o755))
		must(os.WriteFile(name, []byte(content), 0o644))
	}
	return path
}
