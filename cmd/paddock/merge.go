package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

func (c *cli) mergeCommand() *cobra.Command {
	var out string
	var partial, asJSON bool
	cmd := &cobra.Command{
		Use:   "merge --out DIR SHARD...",
		Short: "Join the shards of a run",
		Long: `Join the shards of a run into a new run directory, which can be reported on and
resumed like any other. The shards of a launch are joined request by request.`,
		Example: "  paddock merge --out runs/whole runs/shard-*",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if out == "" {
				return usage("name the new run directory with --out")
			}
			runs, err := planMerge(out, dirs, partial)
			if err != nil {
				return err
			}
			var summaries []*stats.Summary
			for _, dir := range slices.Sorted(maps.Keys(runs)) {
				if err := runs[dir].Merge(cmd.Context(), dir); err != nil {
					return err
				}
				run, err := stats.Read(dir)
				if err == nil {
					summaries, err = append(summaries, run.Summary), disk.WriteJSON(filepath.Join(dir, results.FileSummary), run.Summary, 0o644)
				}
				if err != nil {
					return err
				}
			}
			return c.printSummaries(summaries, asJSON, isOneRun([]string{out}))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the new run `directory`")
	cmd.Flags().BoolVar(&partial, "partial", false, "go on though shards are missing, and leave their trials to be run")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// planMerge checks every shard, and returns them by the directory that they go to.
func planMerge(out string, dirs []string, partial bool) (map[string]results.Shards, error) {
	parts := map[string][]string{}
	for _, dir := range dirs {
		names, err := runsIn(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			parts[name] = append(parts[name], filepath.Join(dir, name))
		}
	}
	if runs := parts["."]; runs != nil && len(parts) > 1 {
		return nil, usage("%s is a run, and others here hold the runs of a launch; merge one kind or the other", runs[0])
	}
	runs := map[string]results.Shards{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		shards, err := results.ReadShards(parts[name])
		if err == nil && !partial && shards.Missing() != "" {
			if err = usage("missing shards: %s; name them too, or pass --partial to leave their trials to be run", shards.Missing()); name != "." {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		dir := filepath.Join(out, name)
		runs[dir], errs = shards, append(errs, err, results.CheckUnused(dir))
	}
	return runs, errors.Join(errs...)
}
