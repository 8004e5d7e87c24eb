package main

import (
	"github.com/spf13/cobra"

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
			summaries, err := stats.Merge(cmd.Context(), out, dirs, partial)
			if err != nil {
				return err
			}
			return c.printSummaries(summaries, asJSON, results.IsOneRun([]string{out}))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the new run `directory`")
	cmd.Flags().BoolVar(&partial, "partial", false, "go on though shards are missing, and leave their trials to be run")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
