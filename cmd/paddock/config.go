package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
)

func (c *cli) configCommand() *cobra.Command {
	return group("config", "Document and show settings", c.configDocsCommand(), c.configShowCommand(),
		c.configSchemaCommand(), c.configApproveCommand())
}

func (c *cli) configDocsCommand() *cobra.Command {
	formats := []string{"text", "markdown", "json"}
	var format string
	cmd := &cobra.Command{
		Use:               "docs [env|benchmark|harness|analyzer] ID|FILE",
		Short:             "Describe a plugin's parameters",
		Example:           "  paddock config docs env opensandbox",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeKindAndID,
		RunE: func(_ *cobra.Command, args []string) error {
			if !slices.Contains(formats, format) {
				return usage("--format cannot be %q%s", format, text.Suggest(format, formats))
			}
			p, err := c.findPlugin(args)
			if err != nil {
				return err
			}
			render := p.Text
			switch format {
			case "markdown":
				render = p.Markdown
			case "json":
				schema, err := config.Params(&p.Manifest)
				if err != nil {
					return err
				}
				return c.printJSON(schema)
			}
			page, err := render()
			if err != nil {
				return err
			}
			return c.printf("%s", page)
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "text, markdown, or json for the JSON Schema itself")
	complete(cmd, "format", formats...)
	return cmd
}

func (c *cli) configShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show [[env|benchmark|harness|analyzer] ID|FILE]",
		Short: "Show each setting with where it came from, secrets masked",
		Long: `Show each setting with where it came from, secrets masked: those of every plugin,
or of one. A mistake in a config file is reported after them, with exit status 2.`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeKindAndID,
		RunE: func(_ *cobra.Command, args []string) error {
			var only *plugin.Plugin
			if len(args) > 0 {
				var err error
				if only, err = c.findPlugin(args); err != nil {
					return err
				}
			}
			entries, err := c.app.Plugins.Show(only)
			if err != nil && entries == nil {
				return err
			}
			if asJSON {
				return errors.Join(err,
					c.printJSON(map[string][]config.Entry{"settings": append([]config.Entry{}, entries...)}))
			}
			// The values come last, since one may be long.
			rows := [][]string{{"SETTING", "SOURCE", "VALUE"}}
			for _, e := range entries {
				rows = append(rows, []string{e.Name, e.Source, string(e.Value)})
			}
			return errors.Join(err, c.printTable(rows))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *cli) configSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of config and launch files, with every installed plugin",
		Example: `  paddock config schema > paddock.schema.json
  # and then, on the first line of a YAML file:
  # yaml-language-server: $schema=paddock.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := c.app.Plugins.EditorSchema()
			if err != nil {
				return err
			}
			return c.printJSON(schema)
		},
	}
}

func (c *cli) configApproveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "approve",
		Short: "Let ./paddock.yaml, as it is now, set addresses, programs, variables and outside paths",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			settings, err := c.app.Config()
			if err != nil {
				return err
			}
			path, err := settings.Approve()
			if err != nil {
				return err
			}
			return c.printf("approved %s\n", path)
		},
	}
}
