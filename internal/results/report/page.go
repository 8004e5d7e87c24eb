package report

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// One page shows a report's file and a live directory. The types here are its data, and page/data.js has their
// like. Figures come in words, so that they read the same as in the terminal.

//go:embed page/*.html page/*.css page/*.js
var assets embed.FS

// frame returns the page, in two halves for a file's data to go between. Its policy lets only its own script run,
// and that reach only what connect names.
func frame(connect string) (head, tail, policy string) {
	style, script := asset("report.css"), ""
	for _, name := range []string{"data", "place", "text", "timeline", "trial", "overview", "list", "report"} {
		script += asset(name + ".js")
	}
	policy = "default-src 'none'; style-src '" + hash(style) + "'; script-src '" + hash(script) + "'; connect-src " +
		connect + "; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
	head, tail, _ = strings.Cut(asset("report.html"), "<!--data-->")
	fill := strings.NewReplacer("/*style*/", style, "/*script*/", script, "POLICY", policy)
	return fill.Replace(head), fill.Replace(tail), policy
}

func asset(name string) string {
	text, err := assets.ReadFile("page/" + name)
	if err != nil {
		panic(err)
	}
	// A browser drops carriage returns before it hashes a script.
	return strings.ReplaceAll(string(text), "\r", "")
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// pageRuns is the type Runs.
type pageRuns struct {
	Runs []pageRun `json:"runs"`
	// Matrix has its header first.
	Matrix   [][]string `json:"matrix"`
	Problems []string   `json:"problems"`
}

func newPageRuns(runs []pageRun) pageRuns {
	all := pageRuns{Runs: append([]pageRun{}, runs...), Matrix: [][]string{}, Problems: []string{}}
	var summaries []*stats.Summary
	for _, run := range runs {
		summaries = append(summaries, run.Summary)
	}
	for _, s := range matrix(summaries) {
		all.Matrix = append([][]string{s.header}, s.rows...)
	}
	return all
}

// pageRun is the type Run.
type pageRun struct {
	Summary    *stats.Summary           `json:"summary"`
	Title      string                   `json:"title"`
	Created    int64                    `json:"created"`
	Score      string                   `json:"score"`
	Interval   string                   `json:"interval"`
	Untampered string                   `json:"untampered"`
	Tokens     string                   `json:"tokens"`
	Cost       string                   `json:"cost"`
	Facts      [][]string               `json:"facts"`
	Caveats    []string                 `json:"caveats"`
	Settings   [][]string               `json:"settings"`
	Groups     map[string][]stats.Group `json:"groups"`
	Running    []pageRow                `json:"running"`
	// RowChunks names those of a file that list its trials. A server's rows reach as far as End, and are all to be
	// fetched again when Epoch changes.
	RowChunks []string `json:"rowChunks"`
	End       int64    `json:"end"`
	Epoch     string   `json:"epoch"`
}

// groupsOf breaks a run down by the fields that were asked for, and by others that have a few values.
func groupsOf(run *stats.Run) map[string][]stats.Group {
	const maxFields, maxValues = 16, 60
	groups := map[string][]stats.Group{}
	maps.Copy(groups, run.By)
	values := map[string]map[string]bool{}
	for _, task := range run.Results.Tasks {
		for field, some := range task.Metadata {
			if values[field] == nil {
				values[field] = map[string]bool{}
			}
			for _, value := range some[:min(len(some), maxValues+1-len(values[field]))] {
				values[field][value] = true
			}
		}
	}
	for _, field := range slices.Sorted(maps.Keys(values)) {
		if len(values[field]) <= maxValues && len(groups) < maxFields && groups[field] == nil {
			groups[field] = run.Groups(field)
		}
	}
	return groups
}

func newPageRun(run *stats.Run, groups map[string][]stats.Group) pageRun {
	const maxRunning = 1000
	view := pageRun{
		Summary: run.Summary, Title: run.Title(), Created: run.Results.Run.Created.UnixMilli(),
		Score: optional(run.Mean), Interval: span(run.Interval, number), Facts: figures(run.Summary).rows,
		Caveats: append([]string{}, run.Caveats()...), Settings: settings(&run.Results.Run).rows, Groups: groups,
		Running: []pageRow{}, RowChunks: []string{}, End: run.Results.End(),
	}
	if run.MeanUntampered != nil {
		view.Untampered = number(*run.MeanUntampered)
	}
	spent := run.Spent
	for _, live := range run.Live {
		spent = spent.With(live.Usage)
		if len(view.Running) < maxRunning {
			row := newPageRow(run, recordSoFar(live), groups)
			row.Phase = live.Phase
			view.Running = append(view.Running, row)
		}
	}
	if view.Tokens, view.Cost = none, cost(spent); usedModel(spent) {
		view.Tokens = tokens(spent.InputTokens + spent.OutputTokens)
	}
	return view
}

func recordSoFar(live results.Running) *results.Trial {
	return &results.Trial{
		TaskID: live.TaskID, Attempt: live.Attempt, Started: live.Started, Usage: live.Usage, Dir: live.Dir,
		Seconds: time.Since(live.Started).Round(time.Second).Seconds(),
	}
}

// pageComparison is the type Comparison.
type pageComparison struct {
	Title     string       `json:"title"`
	Facts     [][]string   `json:"facts"`
	Improved  []stats.Flip `json:"improved"`
	Regressed []stats.Flip `json:"regressed"`
	Unpaired  []string     `json:"unpaired"`
}

// newPageComparison returns nil for runs that share no task.
func newPageComparison(a, b *stats.Run) *pageComparison {
	c, err := stats.Compare(a, b)
	if err != nil {
		return nil
	}
	words := comparison(c)[0]
	return &pageComparison{words.title, words.rows, c.Improved, c.Regressed, append(slices.Clip(c.OnlyA), c.OnlyB...)}
}

// pageRow is the type Row.
type pageRow struct {
	Task     string   `json:"task"`
	Attempt  int      `json:"attempt"`
	Score    *float64 `json:"score"`
	Phase    string   `json:"phase,omitempty"`
	Cause    string   `json:"cause,omitempty"`
	Message  string   `json:"message,omitempty"`
	Flags    string   `json:"flags,omitempty"`
	Findings []string `json:"findings,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Started  int64    `json:"started"`
	Seconds  float64  `json:"seconds"`
	Tokens   int64    `json:"tokens,omitempty"`
	Cost     float64  `json:"cost,omitempty"`
	Chunk    string   `json:"chunk,omitempty"`
	Place    int      `json:"place,omitempty"`
}

func newPageRow(run *stats.Run, t *results.Trial, groups map[string][]stats.Group) pageRow {
	spent := stats.SpentOn(t)
	row := pageRow{
		Task: t.TaskID, Attempt: t.Attempt, Score: t.Score, Flags: strings.Join(t.Flags, " "),
		Findings: findingNames(run, t), Started: t.Started.UnixMilli(), Seconds: t.Seconds,
		Tokens: spent.InputTokens + spent.OutputTokens, Cost: spent.PricedUSD,
	}
	if t.Status == results.StatusError {
		failure := t.Failure()
		row.Score, row.Cause, row.Message = nil, string(failure.Code)+" in "+failure.Phase, failure.Message
	}
	task, _ := run.Results.Task(t.TaskID)
	for field := range groups {
		for _, value := range task.Metadata[field] {
			row.Groups = append(row.Groups, field+"="+value)
		}
	}
	slices.Sort(row.Groups)
	return row
}

// pageTrial is the type Detail.
type pageTrial struct {
	Record     *results.Trial   `json:"record"`
	Metadata   results.Metadata `json:"metadata,omitempty"`
	Findings   []pageFinding    `json:"findings,omitempty"`
	Trajectory []passage        `json:"trajectory,omitempty"`
	Judge      []passage        `json:"judge,omitempty"`
	Answer     string           `json:"answer,omitempty"`
	Verifier   string           `json:"verifier,omitempty"`
	Turns      []pageTurn       `json:"turns,omitempty"`
}

type pageFinding struct {
	abi.Finding
	Model string `json:"model,omitempty"`
}

// pageTurn is what the agent changed in one step.
type pageTurn struct {
	Changes  []results.Change `json:"changes,omitempty"`
	Changed  int              `json:"changed"`
	Diff     string           `json:"diff,omitempty"`
	Gap      string           `json:"gap,omitempty"`
	Services []string         `json:"services,omitempty"`
}

func newPageTrial(run *stats.Run, t *results.Trial) pageTrial {
	task, _ := run.Results.Task(t.TaskID)
	detail := pageTrial{Record: t, Metadata: task.Metadata}
	for _, a := range run.Analyses.Of(t) {
		for _, f := range a.Findings {
			detail.Findings = append(detail.Findings, pageFinding{f, a.Model})
		}
	}
	return detail
}

// read adds what is in the trial's files.
func (p *pageTrial) read(files results.Files, most room) {
	dir := p.Record.Dir
	p.Trajectory = readTrajectory(files, dir, results.FileTrajectory, most)
	p.Judge = readTrajectory(files, dir, results.FileJudge, most)
	p.Answer = files.Text(dir, results.FileAnswer, most.log)
	p.Verifier = files.Text(dir, results.FileVerifier, most.log)
	work, _ := files.ReadWork(dir) // a trial need have none
	for _, turn := range cmp.Or(work, &results.Work{}).Turns {
		shown := pageTurn{Changes: turn.Changes, Changed: turn.Changed, Gap: turn.Gap, Services: turn.Services}
		if turn.Diff != "" {
			shown.Diff = files.Text(dir, turn.Diff, 2*most.log)
		}
		p.Turns = append(p.Turns, shown)
	}
}
