package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/host"
)

func (c *sessionCLI) listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the sessions of one Environment, or of all",
		Args:  cobra.NoArgs,
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, _ []string) error {
			if err := needEnv(c.env); err != nil {
				return err
			}
			infos, err := h.ListSessions(cmd.Context(), c.env)
			if infos == nil {
				return err
			}
			if asJSON {
				return errors.Join(err, c.printJSON(map[string][]host.SessionInfo{"sessions": infos}))
			}
			rows := [][]string{{"NAME", "ENVIRONMENT", "STATE", "LAST USED"}}
			for _, info := range infos {
				rows = append(rows, []string{
					info.Name, info.Environment, describeState(info), info.LastUsed.Local().Format(time.DateTime),
				})
			}
			return errors.Join(err, c.printTable(rows))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func describeState(info host.SessionInfo) string {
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
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			s, err := h.OpenSession(cmd.Context(), args[0], c.env)
			if err != nil {
				return err
			}
			r, _, err := s.Inspect(cmd.Context())
			if err != nil {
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
				{"name", r.Name}, {"environment", r.Environment}, {"sandbox", r.Handle},
				{"state", describeState(r.Info)},
				{"system", r.System}, {"kernel", r.Kernel}, {"architecture", r.Architecture}, {"user", r.User},
				{"workspace", r.Workspace},
				{"cpu limit", limit(r.Limits.CPUs, "")},
				{"memory limit", limit(float64(r.Limits.MemoryBytes>>20), " MiB")},
				{"process limit", limit(float64(r.Limits.Processes), "")},
				{"free disk", limit(float64(r.Limits.DiskBytes>>20), " MiB")},
			}
			for _, tool := range slices.Sorted(maps.Keys(r.Tools)) {
				rows = append(rows, []string{tool, cmp.Or(r.Tools[tool], "installed")})
			}
			return c.printTable(rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
