package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/results/stats"
)

func (c *cli) gcCommand() *cobra.Command {
	var env envFlags
	var dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Destroy the sandboxes that dead runs left",
		Long: `Destroy the sandboxes that dead runs left. Those of live runs, kept ones and
other people's are never touched. With neither --env nor --dry-run, it also ends
idle sessions and the warm sandboxes of dead servers.

Each provider is reached with the settings that its run had. A key that was
given on the command line was not stored: pass it again with --env and --env-params.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			only, err := env.choose()
			if err != nil {
				return err
			}
			if only.Ref == "" && only.Layers != nil {
				return usage("--env-params needs --env")
			}
			removed, err := c.app.GC(cmd.Context(), only, dryRun)
			if !dryRun && only.Ref == "" {
				reaped, reapErr := c.app.ReapSessions(cmd.Context())
				removed, err = append(removed, reaped...), errors.Join(err, reapErr)
			}
			if err != nil && removed == nil {
				return err
			}
			if asJSON {
				return errors.Join(err, c.printJSON(map[string][]app.Removed{"sandboxes": append([]app.Removed{}, removed...)}))
			}
			var rows [][]string
			for _, r := range removed {
				rows = append(rows, []string{r.Environment, r.Handle, r.Purpose})
			}
			verb := map[bool]string{false: "destroyed", true: "would destroy"}[dryRun]
			return errors.Join(err, c.printTable(rows), c.printf("%s %s\n", verb, stats.Count(len(removed), "sandbox")))
		},
	}
	env.add(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list them")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
