package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox"
)

//go:embed starter
var starter embed.FS

func (c *cli) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a small benchmark of your own, which runs at once",
		Long: `Write a small benchmark of your own in DIR, or here: tasks.yaml, a paddock.yaml that
names it, and a schema by which editors complete that. No file is overwritten.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := cmp.Or(strings.Join(args, ""), ".")
			if err := c.writeStarter(dir); err != nil {
				return err
			}
			var choices []config.Choice
			for _, id := range defaultEnvironments("") {
				choices = append(choices, config.Choice{Ref: id})
			}
			works := func(h sandbox.Health) bool { return h.Works }
			next, env := "", ""
			if dir != "." {
				next = "  cd " + abi.Quote(dir) + "\n"
			}
			if !slices.ContainsFunc(c.app.Providers.Examine(cmd.Context(), choices), works) {
				c.log.Warn().Msg("no sandbox that isolates works here; \"paddock doctor\" says how to get one")
				env = " --env local"
			}
			return c.printf("Wrote tasks.yaml, paddock.yaml and paddock.schema.json. Next:\n\n%s"+
				"  paddock run tasks oracle%s\n  paddock run tasks react MODEL --model-base-url URL\n", next, env)
		},
	}
}

func (c *cli) writeStarter(dir string) error {
	const schemaFile = "paddock.schema.json"
	// A config file in another format would clash with the new one.
	for _, name := range []string{
		"tasks.yaml", schemaFile, "paddock.yaml", "paddock.yml", "paddock.json", "paddock.toml",
	} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return usage("%s is there already; name a new directory: paddock init DIR", filepath.Join(dir, name))
		}
	}
	schema, err := c.app.Plugins.EditorSchema()
	text, jsonErr := json.Marshal(schema)
	files, subErr := fs.Sub(starter, "starter")
	if err := errors.Join(err, jsonErr, subErr); err != nil {
		return err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, schemaFile), append(text, '\n'), 0o644)
}
