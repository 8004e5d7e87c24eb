package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

type gcFlags struct {
	env                host.Choice
	dryRun, json, kept bool
}

// collected is what gc prints as JSON.
type collected struct {
	Sandboxes []sandbox.Removed `json:"sandboxes"`
	Snapshots []sandbox.Removed `json:"snapshots,omitempty"`
	// Kept are the sandboxes and snapshots that stay.
	Kept []sandbox.Removed `json:"kept,omitempty"`
}

func (c *cli) gcCommand() *cobra.Command {
	var f gcFlags
	cmd := &cobra.Command{
		Use:   "gc [--kept [RUN...]]",
		Short: "Destroy the sandboxes that dead runs left",
		Long: `Destroy the sandboxes that dead runs left, and the snapshots of runs whose
directories are gone. Those of live runs, kept ones and other people's are never
touched. With neither --env nor --dry-run, it also ends idle sessions and the warm
sandboxes of dead servers.

With --kept it also destroys the sandboxes and snapshots that runs kept on
purpose: those of the runs that you name, or else all.

Each provider is reached with the settings that its run had. A key that was
given on the command line was not stored: pass it again with --env and -E.`,
		RunE: func(cmd *cobra.Command, runs []string) error {
			if len(runs) > 0 && !f.kept {
				return usage("unexpected argument %q; runs are named only with --kept", runs[0])
			}
			got, err := c.collect(cmd.Context(), &f, runs)
			switch {
			case err != nil && len(got.Sandboxes)+len(got.Snapshots) == 0:
				return err
			case f.json:
				return errors.Join(err, c.printJSON(got))
			}
			return errors.Join(err, c.printCollected(got, f.dryRun))
		},
	}
	addEnv(cmd, &f.env)
	cmd.Flags().BoolVar(&f.kept, "kept", false, "also destroy what runs kept with --keep and --save sandbox")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only list them")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (c *cli) collect(ctx context.Context, f *gcFlags, runs []string) (got collected, err error) {
	only, err := resolve(f.env)
	if err := cmp.Or(err, needEnv(f.env)); err != nil {
		return got, err
	}
	dead, err := ledger.GC(ctx, c.app.Providers, only, f.dryRun)
	got.Sandboxes = append([]sandbox.Removed{}, dead...)
	if !f.dryRun && only.Ref == "" {
		reaped, reapErr := c.app.Sessions.Reap(ctx)
		got.Sandboxes, err = append(got.Sandboxes, reaped...), errors.Join(err, reapErr)
	}
	isDue := func(k ledger.Kept) bool {
		isNamed := func(run string) bool {
			run, _ = filepath.Abs(run) // it is only compared
			return strings.HasPrefix(k.Purpose+"/", run+"/")
		}
		_, err := os.Stat(k.Purpose)
		return k.Snapshot != "" && errors.Is(err, fs.ErrNotExist) ||
			f.kept && (len(runs) == 0 || slices.ContainsFunc(runs, isNamed))
	}
	removed, left, keptErr := ledger.Release(ctx, c.app.Providers, only, f.dryRun, isDue)
	for i, k := range slices.Concat(removed, left) {
		list := &got.Sandboxes
		if i >= len(removed) {
			list = &got.Kept
		} else if k.Snapshot != "" {
			list = &got.Snapshots
		}
		*list = append(*list, sandbox.Removed{Environment: k.Environment, Handle: k.Name(), Purpose: k.Purpose})
	}
	return got, errors.Join(err, keptErr)
}

func (c *cli) printCollected(got collected, dryRun bool) error {
	var rows [][]string
	for _, r := range slices.Concat(got.Sandboxes, got.Snapshots) {
		rows = append(rows, []string{r.Environment, r.Handle, r.Purpose})
	}
	said := map[bool]string{false: "destroyed ", true: "would destroy "}[dryRun] +
		text.Count(len(got.Sandboxes), "sandbox")
	if got.Snapshots != nil {
		said += " and " + text.Count(len(got.Snapshots), "snapshot")
	}
	if got.Kept != nil {
		c.log.Info().Msgf("runs have kept sandboxes or snapshots (%d); --kept destroys those", len(got.Kept))
	}
	return errors.Join(c.printTable(rows), c.printf("%s\n", said))
}
