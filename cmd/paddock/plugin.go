package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
)

func (c *cli) pluginCommand() *cobra.Command {
	return group("plugin", "List, write, install and check plugins",
		c.pluginListCommand(), c.pluginInspectCommand(), c.pluginNewCommand(), c.pluginBuildCommand(),
		c.pluginInstallCommand(), c.pluginRemoveCommand(),
		group("check", "Test that a plugin keeps the contract of its kind",
			c.pluginCheckEnvCommand(), c.pluginCheckBenchmarkCommand(), c.pluginCheckHarnessCommand()))
}

// listedPlugin is a plugin as JSON shows it.
type listedPlugin struct {
	abi.Manifest
	Builtin bool           `json:"builtin"`
	Path    string         `json:"path,omitempty"`
	SHA256  string         `json:"sha256,omitempty"`
	Granted bool           `json:"granted"`
	Access  *plugin.Access `json:"access,omitempty"`
}

func (c *cli) listed(p *plugin.Plugin) listedPlugin {
	return listedPlugin{
		Manifest: p.Manifest, Builtin: p.IsBuiltin(), Path: p.Path, SHA256: p.Digest,
		Granted: c.app.Catalog.IsGranted(p),
	}
}

func (l listedPlugin) source() string {
	if !l.Granted {
		return l.Path + " (no grant)"
	}
	return cmp.Or(l.Path, "built in")
}

func (c *cli) pluginListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the plugins, without running any",
		Long: `List the plugins, without running any. Besides the built-ins, they are the .wasm
files in ./.paddock/plugins, in each directory of PADDOCK_PLUGIN_PATH, and in
$XDG_DATA_HOME/paddock/plugins. With --json, each has its digest and its grant.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			c.app.Catalog.Warn()
			found, problems := c.app.Catalog.List()
			if asJSON {
				return c.printPlugins(found, problems)
			}
			rows := [][]string{{"KIND", "ID", "VERSION", "SOURCE", "DESCRIPTION"}}
			for _, p := range found {
				rows = append(rows,
					[]string{string(p.Kind), p.ID, p.Version, cmp.Or(p.Path, "built in"), firstSentence(p.Description)})
			}
			return c.printTable(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// printPlugins prints JSON, for which each file must be read whole.
func (c *cli) printPlugins(found []*plugin.Plugin, problems []error) error {
	list, ignored := []listedPlugin{}, []string{}
	for _, problem := range problems {
		ignored = append(ignored, problem.Error())
	}
	for _, p := range found {
		p, err := p.Whole()
		if err != nil {
			ignored = append(ignored, err.Error())
			continue
		}
		l := c.listed(p)
		l.Params = nil
		list = append(list, l)
	}
	return c.printJSON(map[string]any{"plugins": list, "ignored": ignored})
}

func firstSentence(text string) string {
	const width = 80
	first, _, _ := strings.Cut(text, ". ")
	if runes := []rune(first); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return strings.TrimSuffix(first, ".")
}

func (c *cli) pluginInspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "inspect [env|benchmark|harness] ID|FILE",
		Short:             "Show where a plugin is from and what it can do, without running it",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeKindAndID,
		RunE: func(_ *cobra.Command, args []string) error {
			p, err := c.findPlugin(args)
			if err != nil {
				return err
			}
			l := c.listed(p)
			l.Access = new(c.app.Catalog.Access(p))
			if asJSON {
				return c.printJSON(l)
			}
			rows := [][]string{
				{string(p.Kind), p.ID}, {"version", p.Version}, {"description", p.Description}, {"source", l.source()},
			}
			if p.Digest != "" {
				rows = append(rows, []string{"SHA-256", p.Digest})
			}
			if p.Features != nil {
				rows = append(rows, []string{"features", strings.Join(p.FeatureNames(), ", ")})
			}
			return errors.Join(c.printTable(rows), c.printf("\n%s\n", l.Access))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// findPlugin takes the arguments [KIND] REF.
func (c *cli) findPlugin(args []string) (*plugin.Plugin, error) {
	if len(args) == 1 && config.IsPath(args[0]) {
		p, _, err := plugin.Open(args[0])
		if err == nil {
			err = c.app.Catalog.CheckID(p.Kind, p.ID)
		}
		if err != nil {
			return nil, usage("%s: %v", args[0], err)
		}
		return p, nil
	}
	kind, err := c.kindOf(args, func(kind abi.Kind, id string) bool {
		return slices.Contains(c.app.Catalog.IDs(kind), id)
	})
	if err != nil {
		return nil, err
	}
	return c.app.Catalog.Find(kind, args[len(args)-1])
}

// kindOf takes the arguments [KIND] ID. The kind may be left out if only one has the id.
func (c *cli) kindOf(args []string, has func(abi.Kind, string) bool) (abi.Kind, error) {
	if len(args) == 2 {
		return parseKind(args[0])
	}
	var ids []string
	var matches []abi.Kind
	for _, kind := range config.Kinds {
		ids = append(ids, c.app.Catalog.IDs(kind.Kind)...)
		if has(kind.Kind, args[0]) {
			matches = append(matches, kind.Kind)
		}
	}
	switch kind, err := parseKind(args[0]); {
	case matches == nil && err == nil:
		return "", usage("put an id after %q%s", args[0], text.Suggest("", c.app.Catalog.IDs(kind)))
	case matches == nil:
		c.app.Catalog.Warn()
		return "", usage("there is no plugin %q%s", args[0], text.Suggest(args[0], ids))
	case len(matches) == 1:
		return matches[0], nil
	}
	return "", usage("both the %s and the %s have the id %s; put the kind before it",
		matches[0], matches[1], text.Line(args[0]))
}
