package main

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
)

func (c *cli) pluginInstallCommand() *cobra.Command {
	var sha256 string
	var yes bool
	cmd := &cobra.Command{
		Use:   "install FILE|URL",
		Short: "Show what a plugin asks for, grant that, and add it to your plugins",
		Long: `Show what a plugin asks for, grant that, and add it to your plugins, in place of
any with its id. A file that is already in a plugin directory is only granted.

The grant is for these exact bytes. A URL needs --sha256.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"wasm"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var transport http.RoundTripper
			if plugin.IsURL(args[0]) {
				if transport, err = c.app.Transport(); err != nil {
					return err
				}
			}
			p, module, err := plugin.Fetch(cmd.Context(), transport, args[0], sha256)
			if err != nil {
				return err
			}
			return c.install(p, module, yes)
		},
	}
	cmd.Flags().StringVar(&sha256, "sha256", "", "refuse the file unless it has this `digest`")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "grant it without asking")
	return cmd
}

func (c *cli) install(p *plugin.Plugin, module []byte, yes bool) error {
	catalog := c.app.Catalog
	if err := catalog.CheckID(p.Kind, p.ID); err != nil {
		return usage("%s: %v", p.Path, err)
	}
	c.stderr.println(text.Safe(catalog.Request(p)))
	switch {
	case yes || catalog.IsGranted(p):
	case catalog.Confirm == nil:
		return usage("there is no terminal to ask on; to grant this, add --yes")
	case !catalog.Confirm("Grant it?"):
		return errors.New("nothing was installed")
	}
	name, err := catalog.Install(p, module, c.app.Catalog.Dir())
	if err != nil {
		return err
	}
	// The catalog is as it was before the copy.
	first, err := catalog.Find(p.Kind, p.ID)
	if err == nil && first.Digest != p.Digest && filepath.Dir(first.Path) != c.app.Catalog.Dir() {
		c.log.Warn().Msgf("here, the id %s still means %s, which comes first", p.ID, first.Path)
	}
	return c.printf("installed the %s as %s\n", p, name)
}

func (c *cli) pluginRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove [env|benchmark|harness] ID|FILE",
		Short: "Delete an installed plugin, and end every grant under its id",
		Long: `Delete an installed plugin, and end every grant under its id. Only files in your
own plugin directory are deleted. Close its sessions and run "paddock gc" first:
without the plugin, nothing can destroy its sandboxes.`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeKindAndID,
		RunE: func(_ *cobra.Command, args []string) error {
			if config.IsPath(args[len(args)-1]) {
				p, err := c.findPlugin(args)
				if err != nil {
					return err
				}
				args = []string{string(p.Kind), p.ID}
			}
			catalog, dir := c.app.Catalog, c.app.Catalog.Dir()
			kind, err := c.kindOf(args, func(kind abi.Kind, id string) bool {
				files, digests := catalog.Traces(kind, id, dir)
				return files != nil || digests != nil || slices.Contains(catalog.IDs(kind), id)
			})
			if err != nil {
				return err
			}
			return c.remove(kind, args[len(args)-1])
		},
	}
}

func (c *cli) remove(kind abi.Kind, id string) error {
	catalog, dir := c.app.Catalog, c.app.Catalog.Dir()
	files, digests := catalog.Traces(kind, id, dir)
	if files == nil && digests == nil {
		p, err := catalog.Find(kind, id)
		switch {
		case err != nil:
			return err
		case p.IsBuiltin():
			return usage("the %s is built in, and cannot be removed", p)
		}
		return usage("the %s was never installed or granted; delete %s yourself", p, p.Path)
	}
	if err := catalog.Remove(kind, id, dir); err != nil {
		return err
	}
	var deleted strings.Builder
	for _, name := range files {
		deleted.WriteString("deleted " + name + "\n")
	}
	return c.printf("%srevoked the %s %s\n", deleted.String(), kind, id)
}
