package runner

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/results"
)

// memo is a large plan in the cache. Listing 100,000 tasks through a guest takes
// many seconds, and seeing that nothing it read has changed takes almost none.
type memo struct {
	// Program is the executable that made the plan, with its built-in plugins.
	Program            string
	Benchmark, Harness capability.Testimony
	Tasks              []results.Task
	Skipped            []string
	OwnImages          int
	Pages              []page
}

// memoName returns a file that is named for all else that a plan depends on, or
// "" if there is nowhere to keep one.
func (j *Job) memoName() string {
	facts := []any{j.benchmark, j.Attempts, j.Models.Judge != nil, j.Models.programHosts()}
	plugins := []*plugin.Running{j.Benchmark, j.Harness}
	if j.Provider != nil {
		facts, plugins = append(facts, j.Provider.Settings), append(plugins, j.Provider.Running)
	}
	for _, p := range plugins {
		params, _ := p.Settings.Params()
		facts = append(facts, p.ID, p.Digest, params)
	}
	text, err := json.Marshal(facts)
	if err != nil || j.Cache == "" || program() == "" {
		return ""
	}
	return filepath.Join(j.Cache, "plans", fmt.Sprintf("%x", sha256.Sum256(text)))
}

func program() string {
	name, _ := os.Executable() // Stat then fails
	info, err := os.Stat(name)
	if err != nil {
		return ""
	}
	return fmt.Sprint(name, info.Size(), info.ModTime().UnixNano())
}

// recall returns the plan that listing the tasks would give, or nil if it does not know.
func (j *Job) recall(ctx context.Context) *Plan {
	var m memo
	if gob.NewDecoder(bytes.NewReader(disk.ReadChecked(j.memoName()))).Decode(&m) != nil || m.Program != program() ||
		!j.Benchmark.Server.Confirms(ctx, m.Benchmark) || !j.Harness.Server.Confirms(ctx, m.Harness) {
		return nil
	}
	return &Plan{Tasks: m.Tasks, Skipped: m.Skipped, OwnImages: m.OwnImages, pages: m.Pages}
}

// remember keeps a plan that is too large to hold its tasks.
func (p *planner) remember() {
	benchmark, benchmarkWhole := p.benchmarkSaw.Testimony()
	harness, harnessWhole := p.harnessSaw.Testimony()
	name := p.memoName()
	if p.kept <= keptBytes || !benchmarkWhole || !harnessWhole || name == "" {
		return
	}
	var text bytes.Buffer
	err := gob.NewEncoder(&text).Encode(memo{program(), benchmark, harness, p.plan.Tasks, p.plan.Skipped, p.plan.OwnImages, p.plan.pages})
	if err == nil {
		err = disk.WriteChecked(name, text.Bytes())
	}
	if err != nil {
		p.Log.Debug().Err(err).Msg("could not cache the plan")
	}
}

// forget is for a plan that has turned out to be wrong.
func (j *Job) forget() { _ = os.Remove(j.memoName()) }
