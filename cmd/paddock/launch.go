package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/host"
)

func (c *cli) launchCommand() *cobra.Command {
	var f runFlags
	var cluster clusterFlags
	var parallel int
	cmd := &cobra.Command{
		Use:   "launch FILE",
		Short: "Carry out the runs that a file lists",
		Long: `Carry out the runs that a YAML, JSON or TOML file lists, each into --out/NAME.
All are checked before any starts, and one that fails does not stop the rest.
They share one budget. Repeat the command with the same --out to resume.
The exit status is as for "run".`,
		Example: `  paddock launch examples/launch.yaml --out runs/nightly
  paddock launch nightly.yaml --kubernetes --shards 8 --image IMAGE | kubectl apply -f -`,
		Args: cobra.ExactArgs(1),
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			err := errors.Join(f.check(cmd), cluster.check(cmd))
			switch {
			case parallel < 1:
				return errors.Join(usage("--parallel must be at least 1"), err)
			case err != nil:
				return err
			case cluster.wanted:
				return c.printJob(cmd, args[0], &cluster, &f)
			}
			return c.launch(cmd.Context(), h, host.Launch{File: args[0], Parallel: parallel, DryRun: f.dryRun}, &f)
		}),
	}
	f.add(cmd)
	addBudget(cmd, &f.Evaluation)
	cluster.add(cmd)
	cmd.Flags().Lookup("out").Usage = "the `directory` to put the runs in; name it again to resume (default a new " +
		"one under runs/)"
	cmd.Flags().Lookup("concurrency").Usage = "run this many trials of each request at once, whatever the file says"
	cmd.Flags().Lookup("attempts").Usage = "make this many attempts at each task, whatever the file says"
	cmd.Flags().IntVar(&parallel, "parallel", 8, "carry out this many requests at once")
	return cmd
}

// launchResult is what --json prints.
type launchResult struct {
	Format   int             `json:"format"`
	Dir      string          `json:"dir,omitempty"`
	Requests []requestResult `json:"requests"`
}

type requestResult struct {
	Name    string        `json:"name"`
	Summary *host.Figures `json:"summary,omitempty"`
	Preview *host.Preview `json:"preview,omitempty"`
	Error   string        `json:"error,omitempty"`
}

func (c *cli) launch(ctx context.Context, h *host.Host, launch host.Launch, f *runFlags) error {
	shown := c.newProgress()
	launch.Each = f.Evaluation
	launch.Each.Started, launch.Each.Recorded = shown.started, shown.recorded
	dir, runs, err := h.Launch(ctx, launch)
	shown.close()
	if runs == nil || f.dryRun && err != nil {
		return err
	}
	result := launchResult{Format: 1, Dir: dir}
	var summaries []*host.Figures
	for _, r := range runs {
		entry := requestResult{Name: r.Name, Summary: r.Summary.Figures}
		if r.Err != nil {
			entry.Error = r.Err.Error()
		}
		if f.dryRun {
			entry.Preview = &r.Preview
		}
		if entry.Summary != nil {
			summaries = append(summaries, entry.Summary)
		}
		result.Requests = append(result.Requests, entry)
	}
	switch {
	case f.json:
		err = errors.Join(err, c.printJSON(result))
	case f.dryRun:
		for i, r := range runs {
			err = errors.Join(err, c.printf("%s%s\n", strings.Repeat("\n", min(i, 1)), r.Name),
				c.printPreview(r.Preview))
		}
	default:
		err = errors.Join(err, c.printLaunch(summaries))
	}
	if !f.dryRun {
		c.tellHowToView(dir)
	}
	return f.outcome(ctx, err, dir, summaries...)
}
