package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// usage returns an error in how the command was typed.
func usage(format string, args ...any) error { return abi.Errorf(abi.BadSettings, format, args...) }

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.AddCommand(commands...)
	return cmd
}

// explainMistakes rewords what cobra says of a command line that it cannot parse.
func explainMistakes(root *cobra.Command) {
	root.SetFlagErrorFunc(explainFlag)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(config.Aliases().Flags[name], name))
	})
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		explainArgs(cmd)
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = refuseUnknownTopic
	}
}

// unaliasCommand returns a command line that starts with Paddock's own words for its command.
func unaliasCommand(args []string) ([]string, error) {
	for n := min(2, len(args)); n > 0; n-- {
		if own, ok := config.Aliases().Commands[strings.Join(args[:n], " ")]; ok {
			return append(strings.Fields(own), args[n:]...), nil
		}
	}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") && config.Advise(args[0]) != "" {
		return nil, usage("unknown command %q%s", args[0], config.Advise(args[0]))
	}
	return args, nil
}

func refuseUnknownTopic(help *cobra.Command, topic []string) error {
	cmd, rest, err := help.Root().Find(topic)
	if err == nil && cmd.HasSubCommands() {
		return cmd.ValidateArgs(rest)
	}
	return err
}

func explainArgs(cmd *cobra.Command) {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
		explainArgs(sub)
	}
	if accepts := cmd.Args; names != nil {
		// Cobra would take any other word for a wish for help, and exit 0.
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		cmd.Args = func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return usage("unknown command %q%s", args[0], text.Suggest(args[0], names))
		}
	} else if accepts != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := accepts(cmd, args)
			if err == nil || errors.Is(err, abi.BadSettings) {
				return err
			}
			return usage("expected \"%s\", and got %s",
				strings.TrimSuffix(cmd.UseLine(), " [flags]"), text.Count(len(args), "argument"))
		}
	}
}

func explainFlag(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if errors.Is(err, abi.BadSettings) {
			return invalid.Unwrap()
		}
		whole := "a whole number"
		wanted := map[string]string{
			"int": whole, "int64": whole, "float64": "a number, such as 0.5", "duration": "a time, such as 90s",
			"bool": "true or false",
		}
		if want := wanted[invalid.GetFlag().Value.Type()]; want != "" {
			return fmt.Errorf("--%s takes %s, and not %q", invalid.GetFlag().Name, want, invalid.GetValue())
		}
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	name, typed := unknown.GetSpecifiedName(), "--"
	if unknown.GetSpecifiedShortnames() != "" {
		typed = "-"
	}
	runsTrials := slices.Contains(names, "attempts")
	if advice := config.Advise(typed + strings.ReplaceAll(name, "_", "-")); advice != "" && runsTrials {
		return fmt.Errorf("%w%s", err, advice)
	}
	if nearest, ok := text.Nearest(name, names); ok && typed == "--" {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}

// refuseEmptyFlags catches a shell variable that was unset. Taking the default
// would start a run afresh, run every shard, or use another sandbox or settings.
func refuseEmptyFlags(cmd *cobra.Command) error {
	for _, name := range []string{"env", "judge-model", "out", "results-dir", "sha256", "shard"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return usage("--%s is empty", name)
		}
	}
	return nil
}
