package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func (c *cli) doctorCommand() *cobra.Command {
	var env host.Choice
	var model host.Choice
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [MODEL]",
		Short: "Say which Environments work here, or try a model",
		Long: `Say which Environments work here with your settings, and how to get the others.
No sandbox is created; "paddock plugin check env ID" tries one out in full.

With MODEL, send that model three short requests instead, and say what answered,
its context window, and whether it can call the agent tools. No tool is run.

Exit status: 0, unless the settings are bad (2), or MODEL does not answer or the
Environment that --env names does not work (1).`,
		Example: "  paddock doctor\n  paddock doctor my-model --model-base-url http://localhost:8000/v1",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && model.Overrides != nil, len(args) == 1 && args[0] == "":
				return usage("name the model to try: paddock doctor MODEL")
			case len(args) == 0:
				return c.examineEnvironments(cmd.Context(), env, asJSON)
			case env.Name != "", env.Overrides != nil:
				return usage("doctor examines a model or an Environment, not both at once")
			}
			model.Name = args[0]
			return c.examineModel(cmd.Context(), model, asJSON)
		},
	}
	addEnv(cmd, &env)
	addModel(cmd, &model)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *cli) examineEnvironments(ctx context.Context, env host.Choice, asJSON bool) error {
	choices, err := c.toExamine(env)
	if err != nil {
		return err
	}
	all := c.app.Providers.Examine(ctx, choices)
	if err := ctx.Err(); err != nil {
		return err
	}
	defaults := slices.DeleteFunc(defaultEnvironments(""), func(id string) bool {
		return !slices.ContainsFunc(all, func(h sandbox.Health) bool { return h.ID == id && h.Works })
	})
	if asJSON {
		result := map[string]any{"environments": all}
		if env.Name == "" { // or else the defaults were not examined
			result["defaults"] = defaults
		}
		err = c.printJSON(result)
	} else if env.Name == "" {
		err = errors.Join(c.printHealth(all), c.printDefaults(defaults))
	} else {
		err = c.printHealth(all)
	}
	if err == nil && env.Name != "" && !all[0].Works {
		err = exit{exitFailed, nil}
	}
	return err
}

// toExamine returns the Environment that the flags name, or else all of them.
func (c *cli) toExamine(env host.Choice) (choices []config.Choice, err error) {
	only, err := resolve(env)
	if err == nil {
		_, err = c.app.Config()
	}
	switch {
	case err != nil:
		return nil, err
	case only.Ref != "":
		_, err := c.app.Plugins.Configure(abi.Environment, only)
		return []config.Choice{only}, err
	case only.Layers != nil:
		return nil, needEnv(env)
	}
	for _, id := range c.app.Catalog.IDs(abi.Environment) {
		choices = append(choices, config.Choice{Ref: id})
	}
	return choices, nil
}

func (c *cli) printHealth(all []sandbox.Health) error {
	var rows [][]string
	for _, h := range all {
		row := []string{h.ID, map[bool]string{true: "works", false: "does not work"}[h.Works]}
		if h.Lacks != nil {
			h.Detail += fmt.Sprintf("\nlacks %v", h.Lacks)
		}
		for line := range strings.SplitSeq(strings.TrimSpace(h.Detail), "\n") {
			rows, row = append(rows, append(row, strings.TrimSpace(line))), []string{"", ""}
		}
	}
	return c.printTable(rows)
}

func (c *cli) printDefaults(defaults []string) error {
	if len(defaults) == 0 {
		return c.printf("\nNo Environment that isolates is a default here, so name one with --env. " +
			"Only the oracle and nop Harnesses fall back to local.\n")
	}
	return c.printf("\nWithout --env, a run uses the first of these that can serve it: %s.\n",
		strings.Join(defaults, ", "))
}
