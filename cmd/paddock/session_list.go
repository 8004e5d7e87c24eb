package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/session"
)

func (c *sessionCLI) listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the sessions of one Environment, or of all",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			infos, err := c.list(cmd.Context())
			if infos == nil {
				return err
			}
			if asJSON {
				return errors.Join(err, c.printJSON(map[string][]session.Info{"sessions": infos}))
			}
			rows := [][]string{{"NAME", "ENVIRONMENT", "STATE", "LAST USED"}}
			for _, info := range infos {
				rows = append(rows, []string{info.Name, info.Environment, describeState(info), info.LastUsed.Local().Format(time.DateTime)})
			}
			return errors.Join(err, c.printTable(rows))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *sessionCLI) list(ctx context.Context) ([]session.Info, error) {
	switch {
	case c.env.ref == "" && c.env.params.values != nil:
		return nil, usage("--env-params needs --env")
	case c.env.ref == "":
		return c.app.AllSessions(ctx)
	}
	m, err := c.manager(ctx, "", nil)
	if err != nil {
		return nil, err
	}
	c.leave(ctx) // first, so that the list is not out of date at once
	clear(c.used)
	return m.List(ctx)
}

func describeState(info session.Info) string {
	state := info.State
	if info.Persistent {
		state += ", persistent workspace"
	}
	if !info.SavedUntil.IsZero() {
		state += ", workspace kept until " + info.SavedUntil.Local().Format(time.DateTime)
	}
	if info.Outdated {
		state += ", made with other settings"
	}
	return state
}

func (c *sessionCLI) inspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect ID",
		Short: "Report a session's system, user, workspace, limits and tools",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := c.open(cmd.Context(), args[0], true)
			if err != nil {
				return err
			}
			r, loss, err := s.Inspect(cmd.Context())
			if c.tell(loss); err != nil {
				return err
			}
			if asJSON {
				return c.printJSON(r)
			}
			limit := func(value float64, unit string) string {
				if value == 0 {
					return "none known"
				}
				return fmt.Sprintf("%.8g%s", value, unit)
			}
			rows := [][]string{
				{"name", r.Name}, {"environment", r.Environment}, {"sandbox", r.Handle}, {"state", describeState(r.Info)},
				{"system", r.System}, {"kernel", r.Kernel}, {"architecture", r.Architecture}, {"user", r.User}, {"workspace", r.Workspace},
				{"cpu limit", limit(r.Limits.CPUs, "")}, {"memory limit", limit(float64(r.Limits.MemoryBytes>>20), " MiB")},
				{"process limit", limit(float64(r.Limits.Processes), "")}, {"free disk", limit(float64(r.Limits.DiskBytes>>20), " MiB")},
			}
			for _, tool := range slices.Sorted(maps.Keys(r.Tools)) {
				rows = append(rows, []string{tool, cmp.Or(r.Tools[tool], "installed")})
			}
			return c.printTable(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
