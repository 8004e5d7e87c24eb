package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results/report"
	"github.com/paddock-run/paddock/internal/results/stats"
)

type analyzeFlags struct {
	with            []string
	analyzer, model host.Choice
	judge           string
	concurrency     int
	json            bool
}

func (c *cli) analyzeCommand() *cobra.Command {
	var f analyzeFlags
	cmd := &cobra.Command{
		Use:   "analyze RUN...",
		Short: "Have Analyzers read each trial, and note what they find",
		Long: `Have Analyzers read each trial, and note what they find. The findings are stored
with the run, and its reports show them. No score changes. A trial is read only
once with the same settings, so repeat the command to resume, or as a run grows.`,
		Example: `  paddock analyze runs/first
  paddock analyze runs/first --with judge --judge-model my-judge -A question='Did the agent give up early?'
  paddock report runs/first --finding loop`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			switch {
			case f.concurrency < 1 || f.concurrency > maxConcurrency:
				return usage("--concurrency must be from 1 to %d", maxConcurrency)
			case len(f.with) > 1 && f.analyzer.Overrides != nil:
				return usage("%s is for one Analyzer; set the parameters of several in a config file",
					f.analyzer.Overrides[0].Source)
			}
			return c.analyze(cmd.Context(), &f, dirs)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.with, "with", []string{"patterns"}, "the Analyzers: `ids` or .wasm files")
	_ = cmd.RegisterFlagCompletionFunc("with", completeIDs(abi.Analyzer)) // the flag exists
	addParams(cmd, abi.Analyzer, &f.analyzer, -1)
	addModel(cmd, &f.model)
	flags.StringVar(&f.judge, "judge-model", "", "the `model` that an Analyzer asks (default the run's judge)")
	flags.IntVar(&f.concurrency, "concurrency", 4, "read this many trials at once")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (c *cli) analyze(ctx context.Context, f *analyzeFlags, dirs []string) error {
	a := eval.Analysis{Judge: config.Choice{Ref: f.judge}, Concurrency: f.concurrency}
	runs, err := stats.ReadAll(dirs)
	var analyzerErr, modelErr error
	a.Analyzer, analyzerErr = resolve(f.analyzer)
	a.Model, modelErr = resolve(f.model)
	if err := errors.Join(err, analyzerErr, modelErr); err != nil {
		return err
	}
	type outcome struct {
		Dir       string          `json:"dir"`
		Analyzers []eval.Analyzed `json:"analyzers"`
		Findings  []stats.Found   `json:"findings"`
	}
	var outcomes []outcome
	var failed int64
	for i, run := range runs {
		o := outcome{Dir: run.Dir}
		for _, a.Analyzer.Ref = range f.with {
			a.Run = run.Dir
			done, err := c.app.Eval.Analyze(ctx, a)
			if err != nil {
				return err
			}
			c.log.Info().Msg(run.Dir + ": " + describeAnalysis(done))
			o.Analyzers, failed = append(o.Analyzers, done), failed+done.Failed
		}
		if runs[i], err = stats.Read(run.Dir); err != nil {
			return err
		}
		o.Findings = append([]stats.Found{}, runs[i].Findings...)
		outcomes = append(outcomes, o)
	}
	switch {
	case f.json:
		err = c.printJSON(map[string]any{"format": 1, "runs": outcomes})
	case !slices.ContainsFunc(outcomes, func(o outcome) bool { return len(o.Findings) > 0 }):
		err = c.printf("Nothing was found.\n")
	default:
		err = report.Findings(c.stdout, 40, runs...)
	}
	if failed > 0 {
		return cmp.Or(err, fmt.Errorf("%s could not be read; repeat the command to try those again",
			text.Count(int(failed), "trial")))
	}
	return err
}

func describeAnalysis(done eval.Analyzed) string {
	said := fmt.Sprintf("%s read %s", done.Analyzer, text.Count(int(done.Read), "trial"))
	if done.Before > 0 {
		said += fmt.Sprintf(", and had read %d before", done.Before)
	}
	if u := done.Usage; u.Calls > 0 {
		said += fmt.Sprintf(", with %d tokens in and %d out", u.InputTokens, u.OutputTokens)
	}
	if cost := done.Usage.CostUSD; cost != nil {
		said += fmt.Sprintf(", for $%.4f", *cost)
	}
	return said
}
