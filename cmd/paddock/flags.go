package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/plugins"
)

// params is a flag such as --env-params. Given twice, the later overrides the earlier.
type params struct {
	flag   string
	values []string
}

// add declares --WORD-params.
func (p *params) add(cmd *cobra.Command, word, whose string) {
	p.flag = word + "-params"
	cmd.Flags().StringArrayVar(&p.values, p.flag, nil, fmt.Sprintf("the %s's parameters, as `JSON` or @FILE", whose))
}

// choose returns the plugin ref with these parameters.
func (p *params) choose(ref string) (app.Choice, error) {
	choice := app.Choice{Ref: ref}
	var errs []error
	for _, value := range p.values {
		layer, err := config.Flag("--"+p.flag, value)
		choice.Layers, errs = append(choice.Layers, layer), append(errs, err)
	}
	return choice, errors.Join(errs...)
}

// envFlags are --env and --env-params.
type envFlags struct {
	ref    string
	params params
}

func (e *envFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&e.ref, "env", "", "the Environment: an `id` or a .wasm file")
	e.params.add(cmd, "env", "Environment")
	_ = cmd.RegisterFlagCompletionFunc("env", completeIDs(abi.Environment)) // the flag exists
}

func (e *envFlags) choose() (app.Choice, error) { return e.params.choose(e.ref) }

// defaultEnvironments are tried in order when none is named. One that isolates
// nothing is listed only where no model's code is run, and the host then takes it
// only for tasks that are part of Paddock.
func defaultEnvironments(harness string) []string {
	if harness == "oracle" || harness == "nop" {
		return []string{"bwrap", "docker", "local"}
	}
	return []string{"bwrap", "docker"}
}

// completeIDs completes the ids of the installed plugins of a kind.
func completeIDs(kind abi.Kind) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return app.New(app.Options{Builtins: plugins.Builtin}).Catalog.IDs(kind), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArgs completes each argument as the id of a plugin of its kind.
func completeArgs(kinds ...abi.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(kinds) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeIDs(kinds[len(args)])(cmd, args, typed)
	}
}

// kinds are the words for them on the command line.
var kinds = map[string]abi.Kind{"env": abi.Environment, "environment": abi.Environment, "benchmark": abi.Benchmark, "harness": abi.Harness}

var kindWords = []string{"env", "benchmark", "harness"}

func parseKind(word string) (abi.Kind, error) {
	if kind, ok := kinds[word]; ok {
		return kind, nil
	}
	return "", usage("%q is not a kind of plugin%s", word, config.Suggest(word, kindWords))
}

// completeKindAndID completes the arguments KIND ID.
func completeKindAndID(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return kindWords, cobra.ShellCompDirectiveNoFileComp
	}
	return completeArgs(kinds[args[0]])(cmd, args[1:], typed)
}
