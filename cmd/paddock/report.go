package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/report"
	"github.com/paddock-run/paddock/internal/results/stats"
)

var reportFormats = []string{"table", "markdown", "csv", "junit", "html", "json", "harbor", "swebench"}

var formatByExtension = map[string]string{
	".md": "markdown", ".csv": "csv", ".xml": "junit", ".html": "html", ".htm": "html", ".json": "json",
}

func (c *cli) reportCommand() *cobra.Command {
	var format, out, finding string
	var by []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "report DIR...",
		Short: "Show the results of runs",
		Long: `Show the results of runs, finished or not. A directory stands for all the runs
and launches in it. The figures are worked out afresh from the records.`,
		Example: `  paddock report runs/*
  paddock report runs/before runs/after --out report.html
  paddock report runs/first --by difficulty
  paddock report runs/first --format harbor --out jobs && harbor view jobs`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if asJSON && cmp.Or(format, "json") != "json" {
				return usage("--json cannot go with --format %s", format)
			} else if asJSON {
				format = "json"
			}
			format = cmp.Or(format, formatByExtension[strings.ToLower(filepath.Ext(out))], "table")
			if !slices.Contains(reportFormats, format) {
				return usage("--format: there is no format %q%s", format, text.Suggest(format, reportFormats))
			}
			runs, err := stats.ReadAll(dirs)
			if err != nil {
				return err
			}
			if err := cmp.Or(stats.BreakDown(runs, by), keepTo(finding, format, runs)); err != nil {
				return err
			}
			if format == "harbor" {
				return c.writeJobs(cmd.Context(), out, runs)
			}
			if out == "" {
				return c.writeReport(cmd.Context(), format, runs, results.IsOneRun(dirs))
			}
			file, err := createReport(out)
			if err != nil {
				return usage("--out: %v", err)
			}
			c.stdout = file
			return errors.Join(c.writeReport(cmd.Context(), format, runs, results.IsOneRun(dirs)), file.Close())
		},
	}
	cmd.Flags().StringVar(&format, "format", "",
		strings.Join(reportFormats, ", ")+" (default as the extension of --out says, or table)")
	cmd.Flags().StringVar(&out, "out", "", "write this `file` instead of standard output; for harbor, a directory")
	cmd.Flags().StringSliceVar(&by, "by", nil, "break the score down by these `fields` of the tasks' metadata")
	cmd.Flags().StringVar(&finding, "finding", "", "list only the trials in which an Analyzer found this `name`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "the same as --format json")
	complete(cmd, "format", reportFormats...)
	return cmd
}

// keepTo has the runs' reports list only the trials that have a finding, if one is named.
func keepTo(finding, format string, runs []*stats.Run) error {
	var names []string
	for _, run := range runs {
		run.Finding = finding
		for _, found := range run.Findings {
			names = append(names, found.Name)
		}
	}
	slices.Sort(names)
	switch {
	case finding == "":
	case format == "json" || format == "junit" || format == "harbor":
		return usage("--finding cannot go with --format %s, which is of whole runs", format)
	case names == nil:
		return usage("--finding: nothing has been found in these runs; \"paddock analyze\" looks")
	case !slices.Contains(names, finding):
		return usage("--finding: no trial has %q%s", finding, text.Suggest(finding, slices.Compact(names)))
	}
	return nil
}

func (c *cli) writeJobs(ctx context.Context, out string, runs []*stats.Run) error {
	if _, err := results.ReadRun(out); out == "" || err == nil {
		return usage("--format harbor needs --out, to name a directory of jobs that is no run's")
	}
	names, err := report.Harbor(ctx, out, runs...)
	if err == nil {
		c.log.Info().Msgf("wrote %s; open with: harbor view %s", text.Abridge(names), abi.Quote(out))
	}
	return err
}

func createReport(name string) (*os.File, error) {
	dir, irreplaceable := filepath.Dir(name), []string{results.FileRun, results.FileTasks, results.FileTrials}
	if _, err := results.ReadRun(dir); err == nil && slices.Contains(irreplaceable, filepath.Base(name)) {
		return nil, fmt.Errorf("%s is one of the run's own files", name)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return os.Create(name)
}

func (c *cli) writeReport(ctx context.Context, format string, runs []*stats.Run, single bool) error {
	write := map[string]func(io.Writer, ...*stats.Run) error{
		"markdown": report.Markdown, "csv": report.CSV, "junit": report.JUnit, "html": report.HTML,
		"swebench": report.Predictions,
	}[format]
	if write == nil {
		err := c.printSummaries(stats.Summaries(runs), format == "json", single)
		if err == nil && runs[0].Finding != "" {
			err = cmp.Or(c.printf("\n"), report.Findings(c.stdout, -1, runs...))
		}
		return err
	}
	w := bufio.NewWriterSize(interruptible{ctx, c.stdout}, 64<<10)
	if err := write(w, runs...); err != nil {
		return err
	}
	return w.Flush()
}

// interruptible lets Ctrl-C end a long report.
type interruptible struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptible) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(p)
}

// printSummaries prints, as JSON, a list unless a single run was asked for. A
// launch gives a list however many runs it has.
func (c *cli) printSummaries(summaries []*stats.Summary, asJSON, single bool) error {
	switch {
	case !asJSON:
		return report.Table(c.stdout, summaries...)
	case single:
		return c.printJSON(summaries[0])
	}
	return c.printJSON(summaries)
}

func (c *cli) printLaunch(summaries []*stats.Summary) error {
	return report.Launch(c.stdout, summaries...)
}
