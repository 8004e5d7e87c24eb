package main

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin"
)

func (c *cli) pluginNewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "new env|benchmark|harness|analyzer NAME",
		Short: "Make the directory NAME, with a working plugin in Go",
		Args:  cobra.ExactArgs(2),
		ValidArgsFunction: func(
			_ *cobra.Command, args []string, _ string,
		) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return kindWords(), cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			kind, err := parseKind(args[0])
			if err != nil {
				return err
			}
			dir, id := args[1], filepath.Base(args[1])
			if c.app.Catalog.CheckID(kind, id) != nil {
				return usage("the %s %s is built in; choose another name", kind, id)
			}
			if err := plugin.New(kind, id, dir); err != nil {
				return err
			}
			return c.printf("made the %s %s. Next:\n  paddock plugin build %s\n  paddock plugin install %s\n",
				kind, id, abi.Quote(dir), abi.Quote(filepath.Join(dir, id+".wasm")))
		},
	}
}

func (c *cli) pluginBuildCommand() *cobra.Command {
	var output, prebuilt string
	cmd := &cobra.Command{
		Use:   "build DIR",
		Short: "Make a plugin's .wasm file, and print its path",
		Long: `Make a plugin's .wasm file, and print its path.

DIR holds manifest.json and a Go main package. For another language, build the
module yourself and name it with --module: this then only adds the manifest.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			if output != "" && filepath.Ext(output) != ".wasm" {
				return usage("--output must name a file that ends in .wasm")
			}
			p, module, err := plugin.Build(cmd.Context(), args[0], prebuilt)
			if err != nil {
				return err
			}
			if err := c.app.Catalog.CheckID(p.Kind, p.ID); err != nil {
				return usage("%s: %v", args[0], err)
			}
			name := cmp.Or(output, filepath.Join(args[0], p.ID+".wasm"))
			if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
				return err
			}
			if err := disk.WriteFile(name, module, 0o644); err != nil {
				return err
			}
			return c.printf("%s\n", name)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write (default DIR/ID.wasm)")
	cmd.Flags().StringVar(&prebuilt, "module", "", "take the code from this WebAssembly `file`")
	return cmd
}
