package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/testing/browsertest"
	"github.com/paddock-run/paddock/internal/testing/resultstest"
)

func pageOf(t *testing.T, budget int, runs ...*stats.Run) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "report.html")
	file, err := os.Create(name)
	must(t, err)
	must(t, writePage(file, budget, runs))
	must(t, file.Close())
	return name
}

// large has 10,000 trials, eight at once. Every hundredth is an error, the first
// few have files, and of the rest those that passes picks pass.
func large(passes func(i int) bool) resultstest.Run {
	run := resultstest.Run{Files: map[string]string{}}
	for i := range 10_000 {
		trial := resultstest.Scored(fmt.Sprint("task-", i), 1, 0)
		if i%100 == 99 {
			trial = resultstest.Errored(trial.TaskID, 1, abi.Gone, "agent", "the sandbox expired")
		} else if passes(i) {
			*trial.Score = 1
		}
		trial.Started = trial.Started.Add(time.Duration(i/8) * time.Second)
		if i < 3 {
			trial.Dir = results.TrialDir(trial.TaskID, 1)
			run.Files[trial.Dir+"/verifier.log"] = fmt.Sprint("\x1b[31mscored ", *trial.Score)
			run.Files[trial.Dir+"/trajectory.json"] = trajectoryOf("ls -l")
		}
		run.Trials = append(run.Trials, trial)
	}
	return run
}

func TestPageInChromium(t *testing.T) {
	b := browsertest.Start(t)
	shows := b.Shows
	wentWell := func() {
		t.Helper()
		b.WentWell()
		if requests := b.Seen("Network.requestWillBeSent"); len(requests) != 1 {
			t.Errorf("the page should be the only request: %q", requests)
		}
	}

	before, after := read(t, large(func(i int) bool { return i%2 == 0 })), read(t, large(func(i int) bool {
		return i%2 == 0 || i == 1
	}))
	b.Open(pageOf(t, maxEmbedded, before, after))
	shows("#scores", "0.505", "0.495 to 0.515", "5,001 passed, 4,899 failed, 100 errored of 10,000")
	shows("#comparison", "1 improved, 0 regressed, 9899 the same")
	shows("#timeline-caption", "Up to 8 at once")
	if elements := b.Eval(`document.querySelectorAll("*").length < 1500`); elements != "true" {
		t.Error("the page grows with the number of trials")
	}
	b.Click("#next-page")
	shows("#range", "51 to 100 of 10,000")
	b.Click("#causes button")
	shows("#range", "1 to 50 of 100")
	b.Click("#list th button")
	shows("#list tbody tr", "task-9999", "gone in agent")
	b.Click("#narrowed button")
	b.Set("#outcome", "differs")
	shows("#range", "1 to 1 of 1")
	b.Click("#flips button")
	b.Await(`document.querySelector("dialog").open`)
	shows("#sides article:first-child", "A: ", "failed", "outputscored 0", "call · shellls -l")
	shows("#sides article:last-child", "B: ", "passed", "outputscored 1")
	b.Click("#close")
	b.Await(`!location.hash.includes("task=")`)
	b.Click("#timeline")
	b.Await(`document.querySelector("dialog").open`)
	wentWell()

	b.Open(pageOf(t, maxEmbedded, read(t, hostileRun())))
	shows("#causes", hostile)
	b.Click("#list tbody tr")
	b.Await(`document.querySelector("dialog").open`)
	// The verifier's output, the prompt, the reasoning, the message, the call and its result.
	n := b.Eval(`[...document.querySelectorAll("pre")].filter((pre) => pre.textContent === %s).length`, quoted(hostile))
	if n != "6" {
		t.Errorf("the text is whole in %s passages", n)
	}
	b.Click("#next-trial")
	b.Await(`document.querySelector("#trial-title").textContent.endsWith("attempt 2")`)
	made := b.Eval(`document.querySelectorAll("img, a, body style").length + " " + window.attacked`)
	if made != "0 undefined" {
		t.Errorf("text became markup: %s", made)
	}
	wentWell()
	if got := b.Eval(`try { document.body.innerHTML = "<b>"; } catch (e) { e.name; }`); got != "TypeError" {
		t.Errorf("the policy lets a script write markup: %s", got)
	}

	b.Resize(380, 700)
	b.Open(pageOf(t, 0, read(t, resultstest.Run{Tasks: []results.Task{{ID: "a", Attempts: 1}}}),
		read(t, hostileRun()), before))
	shows("#caveats", "partial: 1 of 1 trials", "lacks the trajectories and logs of 3 trials")
	shows("#range", "No trials")
	if fits := b.Eval(`document.documentElement.scrollWidth <= innerWidth`); fits != "true" {
		t.Error("the page is wider than a phone")
	}
	wentWell()
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func trajectoryOf(text string) string {
	return strings.ReplaceAll(`{"schema_version": "ATIF-v1.7", "agent": {"name": "react"}, "steps": [
		{"step_id": 1, "source": "user", "message": [{"type": "text", "text": TEXT}]},
		{"step_id": 2, "source": "agent", "message": TEXT, "reasoning_content": TEXT, "metrics": {"prompt_tokens": 12, "completion_tokens": 3},
		 "tool_calls": [{"tool_call_id": "c", "function_name": "shell", "arguments": {"command": TEXT}}],
		 "observation": {"results": [{"source_call_id": "c", "content": TEXT}]}}]}`, "TEXT", quoted(text))
}
