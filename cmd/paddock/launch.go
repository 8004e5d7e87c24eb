package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/report"
	"github.com/paddock-run/paddock/internal/results/stats"
)

func (c *cli) launchCommand() *cobra.Command {
	var f runFlags
	var cluster clusterFlags
	var budget budgetFlags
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
		RunE: func(cmd *cobra.Command, args []string) error {
			requests, err := config.ReadLaunch(args[0])
			if parallel < 1 {
				err = errors.Join(err, usage("--parallel must be at least 1"))
			}
			var budgetErr error
			f.Models, budgetErr = budget.request(cmd)
			if err := errors.Join(err, budgetErr, f.check(cmd), cluster.check(cmd), app.CheckIsNoRun(f.Out)); err != nil {
				return err
			}
			var launch app.Launch
			for _, r := range requests {
				if cmd.Flags().Changed("attempts") {
					r.Attempts = f.Attempts
				}
				if cmd.Flags().Changed("concurrency") {
					r.Concurrency = f.Concurrency
				}
				f.Candidates = defaultEnvironments(r.Harness.ID)
				launch = append(launch, app.NewLaunched(f.Request, r))
			}
			name, _, _ := strings.Cut(filepath.Base(args[0]), ".")
			if cluster.wanted {
				return c.printJob(cmd, launch, args[0], &cluster, &f)
			}
			return c.launch(cmd.Context(), launch, name, parallel, &f)
		},
	}
	f.add(cmd)
	budget.add(cmd)
	cluster.add(cmd)
	cmd.Flags().Lookup("out").Usage = "the `directory` to put the runs in; name it again to resume (default a new one under runs/)"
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
	Name    string         `json:"name"`
	Summary *stats.Summary `json:"summary,omitempty"`
	Preview *app.Preview   `json:"preview,omitempty"`
	Error   string         `json:"error,omitempty"`
}

func (c *cli) launch(ctx context.Context, launch app.Launch, name string, parallel int, f *runFlags) (err error) {
	if err := launch.Prepare(ctx, c.app); err != nil {
		return err
	}
	if f.dryRun {
		return c.previewLaunch(launch, f)
	}
	if f.Out == "" {
		if f.Out, err = app.NewRunDir(name); err != nil {
			return err
		}
	}
	shown := c.newProgress()
	err = launch.Run(ctx, f.Out, parallel, func(name string) app.Progress { return namedProgress{shown, name} })
	shown.close()

	result := launchResult{Format: results.Format, Dir: f.Out}
	var summaries []*stats.Summary
	for _, r := range launch {
		entry := requestResult{Name: r.Name, Summary: r.Summary}
		if r.Err != nil {
			entry.Error = r.Err.Error()
		}
		if result.Requests = append(result.Requests, entry); r.Summary != nil {
			summaries = append(summaries, r.Summary)
		}
	}
	if f.json {
		err = errors.Join(err, c.printJSON(result))
	} else {
		err = errors.Join(err, report.Table(c.stdout, summaries...))
	}
	return f.outcome(ctx, err, f.Out, summaries...)
}

func (c *cli) previewLaunch(launch app.Launch, f *runFlags) error {
	if err := launch.Err(); err != nil {
		return err
	}
	result := launchResult{Format: results.Format, Dir: f.Out}
	for _, r := range launch {
		result.Requests = append(result.Requests, requestResult{Name: r.Name, Preview: &r.Preview})
	}
	if f.json {
		return c.printJSON(result)
	}
	for i, r := range launch {
		if err := errors.Join(c.printf("%s%s\n", strings.Repeat("\n", min(i, 1)), r.Name), c.printPreview(r.Preview)); err != nil {
			return err
		}
	}
	return nil
}

// namedProgress says which request an error belongs to.
type namedProgress struct {
	*progress
	name string
}

func (p namedProgress) Recorded(t *results.Trial) {
	named := *t
	named.TaskID = fmt.Sprintf("%s of %s", t.TaskID, p.name)
	p.progress.Recorded(&named)
}
