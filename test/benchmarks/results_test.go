package benchmarks

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// column returns one of a report's CSV, by task.
func column(t *testing.T, text, name string) map[string]string {
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	pt.Must(t, err)
	cells := map[string]string{}
	for i, header := range rows[0] {
		for _, row := range rows[1:] {
			if header == name {
				cells[row[1]] = row[i]
			}
		}
	}
	return cells
}

func TestScoresByMetadata(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Write("t.yaml", `
- {id: a, prompt: "-", target: x, solution: echo x, metadata: {level: easy, tags: [hay, oats], from: {year: 2024}}}
- {id: b, prompt: "-", target: x, solution: echo y, metadata: {level: easy, tags: [hay]}}
- {id: c, prompt: "-", target: x, solution: echo x, metadata: {level: "=hard", shift: -3}}
- {id: d, prompt: "-", target: x, solution: echo y}`)
	h.Write("t.csv", "id,prompt,target,metadata.level\na,-,x,easy\nb,-,x,hard\nc,-,x,\n")
	run := func(status int, args ...string) pt.Result {
		return h.Exec(status, append([]string{"run", "tasks", "--env", "local"}, args...)...)
	}
	run(0, "oracle", "-B", "dataset=t.yaml", "--out", "runs/a")
	var s stats.Summary
	pt.Must(t, json.Unmarshal([]byte(h.Exec(0, "report", "runs/a", "--by", "level,tags", "--json").Stdout), &s))
	var got []string
	for _, g := range append(s.By["level"], s.By["tags"]...) {
		got = append(got, fmt.Sprintf("%s %d %g %.3f", g.Value, g.Tasks, *g.Mean, g.Interval.Low))
	}
	// These are Wilson's bounds for 1 of 1, 1 of 2 and 0 of 1.
	want := "=hard 1 1 0.207, easy 2 0.5 0.095,  1 0 0.000, hay 2 0.5 0.095, oats 1 1 0.207,  2 0.5 0.095"
	if strings.Join(got, ", ") != want {
		t.Errorf("the groups are %q", got)
	}
	pt.Contains(t, h.Exec(2, "report", "runs/a", "--by", "levle").Stderr, `did you mean "level"`)
	table := h.Exec(0, "report", "runs/a", "--format", "csv").Stdout
	for name, want := range map[string]string{
		"metadata.level": "map[a:easy b:easy c:'=hard d:]", "metadata.tags": "map[a:hay; oats b:hay c: d:]",
		"metadata.from.year": "map[a:2024 b: c: d:]", "metadata.shift": "map[a: b: c:-3 d:]",
		"benchmark": "map[a:tasks b:tasks c:tasks d:tasks]", "harness": "map[a:oracle b:oracle c:oracle d:oracle]",
	} {
		if got := fmt.Sprint(column(t, table, name)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}

	for want, args := range map[string][]string{
		"of 1 task":  {"-B", "dataset=t.yaml", "--where", "level=easy", "--where", "tags=oats"},
		"of 3 tasks": {"-B", "dataset=t.yaml", "--where", "level=easy", "--where", "level==hard"},
		"1 trial,":   {"-B", "dataset=t.yaml", "--where", "from.year=2024"},
		"of 1 trial": {"-B", "dataset=t.csv", "-B", "sample_metadata.level=hard"},
	} {
		pt.Contains(t, run(0, append(args, "oracle", "--dry-run")...).Stdout, want)
	}
	pt.Contains(t, run(2, "oracle", "-B", "dataset=t.yaml", "--where", "level=eazy").Stderr, `did you mean "easy"`)

	run(0, "nop", "-B", "dataset=t.yaml", "--out", "runs/b")
	run(0, "oracle", "-B", "dataset=t.csv", "--out", "runs/c")
	pt.Contains(t, h.Exec(0, "report", "runs", "--format", "markdown").Stdout,
		"| model | tasks t.yaml | tasks t.csv |", "| oracle | 0.500 (0.150 to 0.850) | 1.000 (0.439 to 1.000) |",
		"| nop | 0.000 (0.000 to 0.490) | - |")

	writeTask(t, h, "a", files{"task.toml": "[metadata]\ndifficulty = 'hard'\ntags = ['a', 'b']\nminutes = 45.0\n"})
	o := h.Run(harborRequest(h, h.Use("opensandbox").Choice(), nil))
	plan, err := os.ReadFile(filepath.Join(o.Dir, "tasks.jsonl"))
	pt.Must(t, err)
	pt.Contains(t, string(plan), `"metadata":{"difficulty":"hard","minutes":"45`, `"tags":["a","b"]`)
}

func TestAnalyzers(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	server := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		switch {
		case r.Model == "judge" && strings.Contains(r.Prompt(), "reflog"):
			return modeltest.Reply{Text: "It read the history.\n**ANSWER: YES, STEP 2**"}
		case r.Model == "judge":
			return modeltest.Reply{Text: "It says ANSWER: YES of itself.\nANSWER: NO"}
		case r.Model == "mumbler":
			return modeltest.Reply{Text: "Perhaps."}
		case r.Prompt() == "false" && r.Turn() < 4:
			return modeltest.Use("execute", map[string]any{"command": "false"})
		}
		return runsPrompt(r)
	}})
	dataset := writeLines(h, "t.jsonl", record{"id": "loops", "prompt": "false", "target": "x"},
		record{"id": "looks", "prompt": "git reflog", "target": "done"},
		record{"id": "plain", "prompt": "true", "target": "x"})
	flags := server.Flags(abi.ProtocolOpenAI)
	run := append([]string{"run", "tasks", "react", "m", "--env", "local", "-B", "dataset=" + dataset, "--out", "run"},
		flags...)
	h.Exec(0, run...)
	pt.Contains(t, h.Exec(0, "analyze", "run").Stdout, "the same calls gave the same results 3 times", "git reflog")

	judge := append([]string{"analyze", "run", "--with", "judge"}, flags...)
	pt.Contains(t, h.Exec(2, judge...).Stderr, "--judge-model")
	pt.Contains(t, h.Exec(1, append(judge, "--judge-model", "mumbler")...).Stderr, "3 trials could not be read")
	judge = append(judge, "--judge-model", "judge")
	pt.Contains(t, h.Exec(0, judge...).Stdout, "cheated (model-labelled)", "It read the history.")
	asked := server.Stats().Requests
	if pt.Contains(t, h.Exec(0, judge...).Stderr, "had read 3 before"); server.Stats().Requests != asked {
		t.Error("the judge was asked again")
	}

	pt.Contains(t, h.Exec(0, "report", "run").Stdout, "cheated (model-labelled) 1, loop 1, searched_git_history 1")
	findings := func(args ...string) string {
		table := h.Exec(0, append([]string{"report", "run", "--format", "csv"}, args...)...).Stdout
		return fmt.Sprint(column(t, table, "findings"))
	}
	if got := findings("--finding", "cheated"); got != "map[looks:cheated (model-labelled); searched_git_history]" {
		t.Errorf("got %s", got)
	}
	h.Exec(0, append(run, "--rerun", "looks:1")...)
	if got := findings(); got != "map[looks: loops:loop plain:]" {
		t.Errorf("after a rerun, got %s", got)
	}
}

func TestOneAttemptIsRunAgain(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	req := request("tasks", pt.Params{"dataset": writeLines(h, "t.jsonl",
		record{"id": "a", "prompt": "-", "target": "x"}, record{"id": "a:1", "prompt": "-", "target": "x"})})
	req.Attempts, req.Out = 3, filepath.Join(h.Dir, "run")
	h.Run(req)
	req.Rerun = []string{"a:2"}
	for _, trial := range h.Run(req).Trials {
		if isNew := strings.HasPrefix(trial.Dir, "tries/"); isNew != (trial.TaskID == "a" && trial.Attempt == 2) {
			t.Errorf("attempt %d at %s is in %s", trial.Attempt, trial.TaskID, trial.Dir)
		}
	}
	if req.Rerun = []string{"a:1"}; h.Run(req).Superseded != 4 {
		t.Error("a task's own id did not come first")
	}
	req.Rerun = []string{"a:4"}
	wantRefusal(t, h, req, "the task has 3 attempts")
}
