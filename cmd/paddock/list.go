package main

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/config"
)

func (c *cli) listCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the benchmarks that can be run by name",
		Long: `List the benchmarks that can be run by name. Each is a plugin, its parameters and a
published source, which is fetched on first use. Add your own under "definitions"
in a config file. "paddock plugin list" has the plugins themselves.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			all, mistakes := c.app.Plugins.Definitions()
			if asJSON {
				return cmp.Or(c.printJSON(append([]*config.Definition{}, all...)), mistakes)
			}
			rows := [][]string{{"NAME", "PLUGIN", "TASKS", "LICENCE", "NEEDS", "DESCRIPTION"}}
			for _, d := range all {
				tasks := "-"
				if d.Tasks > 0 {
					tasks = strconv.Itoa(d.Tasks)
				}
				rows = append(rows,
					[]string{d.Name, d.Plugin, tasks, cmp.Or(d.License, "-"), cmp.Or(d.Needs, "-"), d.Description})
			}
			return cmp.Or(c.printTable(rows), mistakes)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
