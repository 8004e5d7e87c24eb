package stats

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/results"
)

// ReadAll reads the runs in some directories, each a run's, a launch's, or one that holds those.
func ReadAll(dirs []string) (runs []*Run, err error) {
	for _, dir := range dirs {
		names, err := results.Under(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			run, err := Read(filepath.Join(dir, name))
			if err != nil {
				return nil, err
			}
			runs = append(runs, run)
		}
	}
	return runs, nil
}

// Merge joins shards, of one run or of the runs of a launch, and summarizes each new run. Unless
// partial, none may be missing.
func Merge(ctx context.Context, out string, dirs []string, partial bool) (summaries []*Summary, err error) {
	runs, err := results.PlanMerge(out, dirs, partial)
	if err != nil {
		return nil, err
	}
	for _, dir := range slices.Sorted(maps.Keys(runs)) {
		if err := runs[dir].Merge(ctx, dir); err != nil {
			return nil, err
		}
		run, err := Read(dir)
		if err != nil {
			return nil, err
		}
		if err := disk.WriteJSON(filepath.Join(dir, results.FileSummary), run.Summary, 0o644); err != nil {
			return nil, err
		}
		summaries = append(summaries, run.Summary)
	}
	return summaries, nil
}
