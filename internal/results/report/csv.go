package report

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

var csvColumns = []string{
	"run", "task_id", "attempt", "status", "score", "flags", "error_code", "error_phase", "error_message", "answer",
	"started", "seconds", "retries", "input_tokens", "cached_tokens", "output_tokens", "cost_usd",
}

// laterColumns come after the rewards', so that the first release's stay where they were.
var laterColumns = []string{"benchmark", "harness", "model", "score_untampered", "tampered", "findings"}

// CSV writes a row for each trial, with a column for each reward and each field of metadata.
func CSV(w io.Writer, runs ...*stats.Run) error {
	names := map[string]float64{}
	var fields []string
	for _, run := range runs {
		maps.Copy(names, run.Rewards)
		fields = append(fields, run.Results.Fields()...)
	}
	slices.Sort(fields)
	fields = slices.Compact(fields)
	rewards, header := slices.Sorted(maps.Keys(names)), slices.Clone(csvColumns)
	for _, name := range rewards {
		header = append(header, cell("rewards."+name))
	}
	header = append(header, laterColumns...)
	for _, field := range fields {
		header = append(header, cell("metadata."+field))
	}
	out := csv.NewWriter(w)
	err := out.Write(header)
	for i := 0; i < len(runs) && err == nil; i++ {
		err = eachTrial(runs[i], func(t *results.Trial) error {
			return out.Write(append(csvRow(runs[i].Dir, t, rewards), laterCells(runs[i], t, fields)...))
		})
	}
	out.Flush()
	if err != nil {
		return err
	}
	return out.Error()
}

// eachTrial calls f for the records that stand, and are to be listed.
func eachTrial(run *stats.Run, f func(*results.Trial) error) error {
	return run.Results.Each(func(t *results.Trial, stands bool) error {
		if !stands || run.Finding != "" && !slices.Contains(findingNames(run, t), run.Finding) {
			return nil
		}
		return f(t)
	})
}

func csvRow(dir string, t *results.Trial, rewards []string) []string {
	var failure results.Error
	if t.Status == results.StatusError {
		failure = t.Failure()
	}
	spent := stats.SpentOn(t)
	row := []string{
		cell(dir), cell(t.TaskID), strconv.Itoa(t.Attempt), t.Status, exact(t.Score), cell(strings.Join(t.Flags, " ")),
		cell(string(failure.Code)), cell(failure.Phase), cell(failure.Message), cell(t.Answer),
		t.Started.UTC().Format(time.RFC3339Nano), exact(&t.Seconds), strconv.Itoa(t.Retries),
		strconv.FormatInt(spent.InputTokens, 10), strconv.FormatInt(spent.CachedTokens, 10),
		strconv.FormatInt(spent.OutputTokens, 10), exact(spent.CostUSD),
	}
	for _, name := range rewards {
		if value, ok := t.Rewards[name]; ok || t.Forfeit {
			row = append(row, exact(&value))
		} else {
			row = append(row, "")
		}
	}
	return row
}

func laterCells(run *stats.Run, t *results.Trial, fields []string) []string {
	var found []string
	for _, name := range findingNames(run, t) {
		found = append(found, labelled(run.Summary, name))
	}
	cells := []string{
		cell(run.Benchmark), cell(run.Harness), cell(run.Models[abi.RoleAgent]), exact(t.Untampered()),
		cell(strings.Join(t.Tampered, "; ")), cell(strings.Join(found, "; ")),
	}
	task, _ := run.Results.Task(t.TaskID)
	for _, field := range fields {
		value := strings.Join(task.Metadata[field], "; ")
		if _, err := strconv.ParseFloat(value, 64); err != nil || strings.Trim(value, "-.0123456789") != "" {
			value = cell(value) // a negative number is no formula
		}
		cells = append(cells, value)
	}
	return cells
}

func exact(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

// cell puts an apostrophe before text that a spreadsheet would take for a formula.
func cell(s string) string {
	s = text.Safe(s)
	first := []rune(strings.TrimSpace(s) + " ")[0]
	if strings.ContainsRune("=+-@＝＋－＠", first) || strings.IndexAny(s, "\t\n") == 0 {
		return "'" + s
	}
	return s
}
