package test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// TestFailingServersChangeNoScore has agents append to a file, so that a command
// that is lost or sent twice changes a verdict.
func TestFailingServersChangeNoScore(t *testing.T) {
	t.Parallel()
	for _, trials := range []int{12, 200} {
		t.Run(fmt.Sprint(trials), func(t *testing.T) {
			if trials > 100 {
				pt.Long(t)
			}
			h := pt.NewHome(t)
			numberedTasks(h, trials, "true", `[ "$(cat log)" = ab ] && [ $((%d % 3)) != 0 ]`)
			script := modeltest.Turns(
				modeltest.Use("execute", map[string]any{"command": "printf a >> log"}),
				modeltest.Use("execute", map[string]any{"command": "printf b >> log"}),
				modeltest.Reply{Text: "done"})
			sandboxes := opensandboxtest.Start(t, opensandboxtest.Options{})
			sandboxes.FailRandomly(7, 0.1)
			model := modeltest.Start(t, modeltest.Options{Script: script, FaultRate: 0.1, Seed: 7, Forget: true})
			env := pt.Environment{ID: "opensandbox", Params: pt.Params{"domain": sandboxes.URL, "image": "any:1"}}
			args := append(oracleArgs(env, "--concurrency", "12", "--max-error-rate", "0.2", "scripted"),
				model.Flags(abi.ProtocolOpenAI)...)
			args[2] = "react"

			summary := decodeSummary(t, h.Exec(0, args...).Stdout)
			for _, trial := range pt.Trials(t, filepath.Join(h.Dir, "out")) {
				var number int
				_, _ = fmt.Sscanf(trial.TaskID, "t%d", &number)
				if trial.Error == nil && (*trial.Score == 1) != (number%3 != 0) {
					t.Errorf("%s scored %v", trial.TaskID, *trial.Score)
				}
			}
			t.Logf("%d scored and %d errors, after %d faults of the provider and %d of the model",
				summary.Scored, summary.Errored, sandboxes.Injected(), model.Stats().Faults)
			if summary.Scored+summary.Errored != trials || sandboxes.Injected() == 0 || model.Stats().Faults == 0 ||
				len(sandboxes.Live()) > 0 {
				t.Errorf("%d sandboxes are left; summary: %s", len(sandboxes.Live()), pt.JSON(summary))
			}
		})
	}
}

// obedient is an agent program that runs what its model says, and appendsAB is that model.
var (
	obedient = pt.Params{"use_model": true, "command": `python3 -c 'import json, os, urllib.request as u
body = json.dumps({"model": os.environ["MODEL"], "messages": [{"role": "user", "content": "p"}]}).encode()
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
reply = json.load(u.urlopen(u.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)))
os.system(reply["choices"][0]["message"]["content"])'`}
	appendsAB = modeltest.Turns(modeltest.Reply{Text: "printf a >> log; printf b >> log"})
)

func TestKillsAndFaultsChangeNoProgramsScore(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	const trials, kills = 60, 8
	h := pt.NewHome(t)
	numberedTasks(h, trials, "true", `[ "$(cat log)" = ab ] && [ $((%d % 3)) != 0 ]`)
	sandboxes := opensandboxtest.Start(t, opensandboxtest.Options{})
	sandboxes.FailRandomly(7, 0.05)
	model := modeltest.Start(t, modeltest.Options{Script: appendsAB, FaultRate: 0.1, Seed: 7, Forget: true})
	env := pt.Environment{ID: "opensandbox", Params: pt.Params{"domain": sandboxes.URL, "image": "any:1"}}
	args := append(oracleArgs(env, "--concurrency=6", "--retries=10", "scripted"), model.Flags(abi.ProtocolOpenAI)...)
	args = append(args, "--harness-params", pt.JSON(obedient))
	args[2] = "command"
	for kill := range kills {
		run := h.Command(args...)
		pt.Must(t, run.Start())
		eventually(t, "trials", func() bool { return countLines(wholeRecords(h)) > kill*trials/kills })
		pt.Must(t, run.Process.Kill())
		_ = run.Wait() // it was killed
	}
	first := decodeSummary(t, h.Exec(0, args...).Stdout)
	again := decodeSummary(t, h.Exec(0, "regrade", "out", "--retries=10", "--json",
		"--env-params", pt.JSON(env.Params)).Stdout)
	for _, summary := range []stats.Summary{first, again} {
		if summary.Scored != trials || summary.Passed != trials*2/3 {
			t.Errorf("want %d of %d; got %s", trials*2/3, trials, pt.JSON(summary))
		}
	}
	if sandboxes.Injected() == 0 || model.Stats().Faults == 0 {
		t.Error("a server never failed")
	}
	sandboxes.FailRandomly(7, 0)
	h.Exec(0, "gc")
	if left := sandboxes.Live(); len(left) > 0 {
		t.Errorf("%d sandboxes are left", len(left))
	}
}
