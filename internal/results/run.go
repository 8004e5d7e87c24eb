// Package results reads and writes run directories.
//
// It knows nothing of how trials are made. Of the other layers, it may import plugin and those below.
package results

import (
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/config"
)

// Format is the version of every file in a run directory.
const Format = 1

// Run is run.json: what was run, and how.
type Run struct {
	Format int `json:"format"`
	// ID labels the run's sandboxes. It stays the same when the run is resumed.
	ID      string    `json:"id"`
	Paddock string    `json:"paddock"` // the version that started it
	Created time.Time `json:"created"`

	Benchmark   Plugin  `json:"benchmark"`
	Harness     Plugin  `json:"harness"`
	Environment *Plugin `json:"environment,omitempty"` // nil if no plugin needs a sandbox
	// Definition is the name by which the Benchmark was chosen, if that was not its id.
	Definition *Definition `json:"definition,omitempty"`
	// Models holds the name of each role's model.
	Models map[string]string `json:"models,omitempty"`
	// UsedSolution says that the Harness could reach the reference solutions.
	UsedSolution bool  `json:"used_solution,omitempty"`
	Shard        Shard `json:"shard,omitzero"`
	// Save is what it began by keeping of each agent's work. It is empty in a run from before that could be kept.
	Save string `json:"save,omitempty"`
	// Source is the run whose agents' work this one grades, if it is a regrading.
	Source *Source `json:"source,omitempty"`
	// Identity is every setting that affects results, by a name such as
	// "harness.params.max_turns". Trials of different identities are never mixed.
	Identity map[string]json.RawMessage `json:"identity"`
}

// Definition is a benchmark that is known by name.
type Definition struct {
	Name string `json:"name"`
	// Sources are what was fetched for each parameter, pinned. One that the user gave a value is left out.
	Sources map[string]config.Source `json:"sources,omitempty"`
}

// Source names a run.
type Source struct {
	ID  string `json:"id"`
	Dir string `json:"dir"`
}

// Plugin is one of a run's plugins as it was configured.
type Plugin struct {
	ID             string `json:"id"`
	Version        string `json:"version"`
	ResultsVersion int    `json:"results_version"`
	// Params hold each secret as the name of its source. Once stored, they and the
	// identity hold each variable's value as a digest.
	Params json.RawMessage `json:"params,omitempty"`
}

// Shard is one of Count parts of a run, from 0. The zero Shard is the whole.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Task is a task in the run's plan. Every shard plans all tasks.
type Task struct {
	ID       string   `json:"id"`
	Digest   string   `json:"digest"`
	Attempts int      `json:"attempts"`
	Metadata Metadata `json:"metadata,omitempty"`
}
