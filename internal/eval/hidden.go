package eval

import (
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results"
)

// hidden returns what else the run's sandboxes may not show: whatever holds its
// answers, or those that were read in other runs.
func (p *Prepared) hidden() []string {
	names := append(runsBeside(p.Out), p.Regrade)
	for _, name := range p.job.Benchmark.Server.Grant.Files() {
		names = append(names, name)
		names = append(names, historiesOf(name)...)
	}
	for _, choice := range []config.Choice{p.Benchmark, p.Harness, p.Environment, p.Model, p.Judge} {
		for _, l := range choice.Layers {
			if l.IsFile {
				names = append(names, l.Source)
			}
		}
	}
	return names
}

// runsBeside returns a run directory and those next to it, or their parent if
// that holds nothing else.
func runsBeside(run string) []string {
	run, _ = filepath.Abs(run)
	parent := filepath.Dir(run)
	entries, _ := os.ReadDir(parent)
	var runs []string
	for _, entry := range entries {
		if dir := filepath.Join(parent, entry.Name()); dir == run || exists(filepath.Join(dir, results.FileRun)) {
			runs = append(runs, dir)
		}
	}
	if len(runs) == len(entries) && len(runs) > 1 {
		return []string{parent}
	}
	return append(runs, run)
}

// historiesOf returns the Git directories that may hold a copy of a file.
func historiesOf(name string) (found []string) {
	for dir := filepath.Dir(name); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if history := filepath.Join(dir, ".git"); exists(history) {
			found = append(found, history)
		}
	}
	return found
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
