package main

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
)

// override is a flag that adds to a choice's parameters. Such flags apply in the order given.
type override struct {
	choice *host.Choice
	// parse makes the override, which has yet to be given its source.
	parse  func(value string) (host.Override, error)
	source string
}

func (*override) String() string { return "" }
func (*override) Type() string   { return "stringArray" } // which is completed again and again

func (o *override) Set(value string) error {
	parsed, err := o.parse(value)
	parsed.Source = o.source
	o.choice.Overrides = append(o.choice.Overrides, parsed)
	return err
}

// mapUnder parses the value of a flag such as --env-params.
func mapUnder(key string) func(string) (host.Override, error) {
	return func(value string) (host.Override, error) {
		return host.Override{Key: key, Value: value, IsMap: true}, nil
	}
}

func assignment(pair string) (host.Override, error) {
	key, value, _ := strings.Cut(pair, "=")
	return host.Override{Key: strings.TrimSpace(key), Value: value}, nil
}

// addOverrides declares --WORD-params and -W. Schema returns what to complete from, given the arguments.
func addOverrides(cmd *cobra.Command, word, whose string, maps, pairs *override, schema func([]string) config.Schema) {
	letter := strings.ToUpper(word[:1])
	maps.source, pairs.source = "--"+word+"-params", "-"+letter
	cmd.Flags().Var(maps, word+"-params", "the "+whose+"'s parameters, as `JSON` or @FILE")
	cmd.Flags().VarP(pairs, word+"-set", letter, "one of the "+whose+"'s parameters, as `KEY=VALUE`")
	completions := func(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		words := schema(args).Completions(typed)
		switch {
		case !strings.Contains(typed, "="):
			return words, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
		case len(words) == 0:
			return nil, cobra.ShellCompDirectiveDefault // it may be a path
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
	_ = cmd.RegisterFlagCompletionFunc(word+"-set", completions) // the flag exists
}

// addParams declares the flags for a plugin's parameters. Unless a flag gives the choice its
// Name, the argument at index arg does.
func addParams(cmd *cobra.Command, kind abi.Kind, choice *host.Choice, arg int) {
	schema := func(args []string) (s config.Schema) {
		ref := choice.Name
		if arg >= 0 && arg < len(args) {
			ref = args[arg]
		}
		a := installed()
		if d, _ := a.Plugins.Definition(ref); d != nil && kind == abi.Benchmark {
			ref = d.Plugin
		}
		if p, err := a.Catalog.Find(kind, ref); err == nil {
			s, _ = config.Params(&p.Manifest) // with none, there is nothing to complete
		}
		return s
	}
	k := config.KindOf(kind)
	maps, pairs := &override{choice: choice, parse: mapUnder("")}, &override{choice: choice, parse: assignment}
	addOverrides(cmd, k.Word, k.Title, maps, pairs, schema)
}

// addWhere declares the flag that chooses tasks by their metadata.
func addWhere(cmd *cobra.Command, benchmark *host.Choice) {
	wanted := map[string][]string{}
	parse := func(pair string) (host.Override, error) {
		field, value, ok := strings.Cut(pair, "=")
		if field = strings.TrimSpace(field); !ok || field == "" {
			return host.Override{}, errors.New("expected FIELD=VALUE")
		}
		wanted[field] = append(wanted[field], strings.TrimSpace(value))
		text, err := json.Marshal(wanted)
		return host.Override{Key: "sample_metadata", Value: string(text), IsMap: true}, err
	}
	cmd.Flags().Var(&override{benchmark, parse, "--where"}, "where",
		"take only the tasks whose metadata has this `FIELD=VALUE`; repeat it for other values or fields")
}

// addEnv declares --env and the flags for its parameters.
func addEnv(cmd *cobra.Command, env *host.Choice) {
	cmd.Flags().StringVar(&env.Name, "env", "", "the Environment: an `id` or a .wasm file")
	_ = cmd.RegisterFlagCompletionFunc("env", completeIDs(abi.Environment)) // the flag exists
	addParams(cmd, abi.Environment, env, -1)
}

// needEnv refuses parameters that are for no Environment.
func needEnv(env host.Choice) error {
	if env.Name == "" && env.Overrides != nil {
		return usage("%s needs --env", env.Overrides[0].Source)
	}
	return nil
}

// resolve is for the commands that go past package host.
func resolve(c host.Choice) (config.Choice, error) {
	return config.Choose(c.Name, c.Overrides...)
}

// request is like [resolve].
func request(e host.Evaluation) (eval.Request, error) {
	req := eval.Request{
		Judge: config.Choice{Ref: e.Judge.Name}, MaxTokens: e.MaxTokens, MaxCostUSD: e.MaxCostUSD,
		Attempts: e.Attempts, Concurrency: e.Concurrency, Retries: e.Retries, Out: e.Out, Save: e.Save,
		Keep: eval.Keeping(e.Keep, e.KeepFailed), Regrade: e.Regrade,
	}
	var errs [5]error
	req.Benchmark, errs[0] = resolve(e.Benchmark)
	req.Harness, errs[1] = resolve(e.Harness)
	req.Environment, errs[2] = resolve(e.Environment)
	req.Model, errs[3] = resolve(e.Model)
	req.Shard, errs[4] = results.ParseShard(e.Shard)
	return req, errors.Join(errs[:]...)
}
