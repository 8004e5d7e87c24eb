package main

import (
	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/plugins"
)

const maxConcurrency = config.MaxConcurrency

// defaultEnvironments are tried in order when none is named. One that isolates
// nothing is listed only where no model's code is run, and the host then takes it
// only for tasks that are part of Paddock.
func defaultEnvironments(harness string) []string {
	if harness == "oracle" || harness == "nop" {
		return []string{"bwrap", "docker", "local"}
	}
	return []string{"bwrap", "docker"}
}

// installed returns the plugins, for a completion.
func installed() *app.App { return app.New(app.Options{Builtins: plugins.Builtin}) }

// completeIDs completes the ids of the installed plugins of a kind.
func completeIDs(kind abi.Kind) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		a := installed()
		files, _ := a.Config() // a mistake is for a command to report
		return a.Catalog.Names(kind, files), cobra.ShellCompDirectiveNoFileComp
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

// kindWords are the words for the kinds on the command line.
func kindWords() (words []string) {
	for _, kind := range config.Kinds {
		words = append(words, kind.Word)
	}
	return words
}

func parseKind(word string) (abi.Kind, error) {
	for _, kind := range config.Kinds {
		if word == kind.Word || word == string(kind.Kind) {
			return kind.Kind, nil
		}
	}
	return "", usage("%q is not a kind of plugin%s", word, text.Suggest(word, kindWords()))
}

// complete gives a flag its choices.
func complete(cmd *cobra.Command, flag string, choices ...string) {
	completions := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(flag, completions) // the flag exists
}

// completeKindAndID completes the arguments KIND ID.
func completeKindAndID(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return kindWords(), cobra.ShellCompDirectiveNoFileComp
	}
	kind, _ := parseKind(args[0]) // with none, there is nothing to complete
	return completeArgs(kind)(cmd, args[1:], typed)
}
