package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

func (c *cli) gcCommand() *cobra.Command {
	var env host.Choice
	var dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Destroy the sandboxes that dead runs left",
		Long: `Destroy the sandboxes that dead runs left. Those of live runs, kept ones and
other people's are never touched. With neither --env nor --dry-run, it also ends
idle sessions and the warm sandboxes of dead servers.

Each provider is reached with the settings that its run had. A key that was
given on the command line was not stored: pass it again with --env and -E.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			only, err := resolve(env)
			if err := cmp.Or(err, needEnv(env)); err != nil {
				return err
			}
			removed, err := ledger.GC(cmd.Context(), c.app.Providers, only, dryRun)
			if !dryRun && only.Ref == "" {
				reaped, reapErr := c.app.Sessions.Reap(cmd.Context())
				removed, err = append(removed, reaped...), errors.Join(err, reapErr)
			}
			if err != nil && removed == nil {
				return err
			}
			if asJSON {
				return errors.Join(err,
					c.printJSON(map[string][]sandbox.Removed{"sandboxes": append([]sandbox.Removed{}, removed...)}))
			}
			var rows [][]string
			for _, r := range removed {
				rows = append(rows, []string{r.Environment, r.Handle, r.Purpose})
			}
			verb := map[bool]string{false: "destroyed", true: "would destroy"}[dryRun]
			return errors.Join(err, c.printTable(rows), c.printf("%s %s\n", verb, text.Count(len(removed), "sandbox")))
		},
	}
	addEnv(cmd, &env)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list them")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
