package test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestMatrixIsEveryCombinationAndEndsWithTheirTable(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Write("m.yaml", `
defaults: {benchmark: {id: tasks, limit: 2}, environment: local}
requests: [{name: first, harness: oracle}]
matrix:
  harness: [oracle, nop]
  attempts: [1, 2]
`)
	r := h.Exec(0, "launch", "m.yaml", "--out", "out")
	pt.Contains(t, r.Stdout, "out/first",
		"out/tasks-oracle-1", "out/tasks-oracle-2", "out/tasks-nop-1", "out/tasks-nop-2")
	last := r.Stdout[strings.LastIndex(r.Stdout, "\n\n")+2:]
	if !strings.HasPrefix(last, "model") || strings.Count(last, "\n") != 6 {
		t.Errorf("it ends with:\n%s", last)
	}
	pt.Contains(t, r.Stderr, "paddock view out")

	many := "[" + strings.Repeat("a, ", 20) + "a]"
	for file, want := range map[string]string{
		"matrix: {harness: oracle}": "m.yaml:1: in a matrix, harness must be a list",
		"matrix: {harness: []}":     "a list of one value or more",
		"matrix: {harnes: [a]}":     `did you mean "harness"`,
		"matrix: {name: [a]}":       `unknown key "name"`,
		"matrix: [a]":               "matrix must be a map",
		"matrx: {}":                 `did you mean "matrix"`,
		"defaults: {}":              "it needs requests or a matrix",
		"matrix: {model: " + many + ", judge: " + many + "}":                    "a launch can have 256",
		"matrix: {benchmark: [tasks], harness: [nop, oracle],\n attempts: [0]}": "m.yaml:2: attempts must be",
	} {
		h.Write("m.yaml", file)
		if said := h.Exec(2, "launch", "m.yaml").Stderr; strings.Count(said, want) != 1 {
			t.Errorf("%s: got %s", file, said)
		}
	}
}

func TestAgentCompassNamesWork(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	server := modeltest.Start(t, modeltest.Options{APIKey: "the-key-1234", Script: modeltest.Turns(modeltest.Reply{})})
	h.Env["KEY"] = "the-key-1234"
	args := []string{
		"run", "tasks", "openai_chat", "m", "--env", "host_process", "-B", "limit=1",
		"--k", "2", "--task-concurrency=1",
		"--max-retries=0", "--results-dir", "results", "--model-base-url", server.URL, "--model-api-key", "${KEY}",
		"--model-api-protocol", "anthropic", "--json",
	}
	first, second := decodeSummary(t, h.Exec(0, args...).Stdout), decodeSummary(t, h.Exec(0, args...).Stdout)
	if first.Scored != 2 || first.Harness != "chat" || filepath.Dir(first.Dir) != "results" || first.Dir == second.Dir {
		t.Errorf("got %s, and then %s", pt.JSON(first), second.Dir)
	}
	pt.Contains(t, h.Exec(0, "summary", first.Dir).Stdout, "2 scored")
	pt.Contains(t, h.Exec(0, "list", "harness").Stdout, "react")

	h.Write("l.yaml", `
version: 1
name: nightly
task_concurrency: 3
defaults:
  execution: {attempts: {k: 2}}
  environment:
    id: opensandbox
    setup: {image: "mine:1", workdir: /w, build_timeout_seconds: 7}
    baseline_network_policy: no-network
    evaluation_network_policy: public
requests:
  - {name: a, benchmark: terminal_bench_2, harness: claude_code, model: {id: m, api_protocol: auto}}
`)
	var list struct {
		Items []struct{ Data map[string]string }
	}
	pt.Must(t, json.Unmarshal([]byte(h.Exec(0, "launch", "l.yaml", "--kubernetes", "--json").Stdout), &list))
	pt.Contains(t, list.Items[0].Data["launch.json"], `"terminal-bench-2"`, `"preset": "claude-code"`, `"attempts": 2`,
		`"concurrency": 3`, `"image": "mine:1"`, `"default_workspace_root": "/w"`, `"ready_timeout_seconds": 7`,
		`"network_policy": "no-network"`, `"verifier_network_policy": "public"`)

	h.Write("l.yaml", "defaults: {environment: {id: bwrap, baseline_network_policy: no-network}}\n"+
		"requests: [{benchmark: tasks, harness: nop, environment: local}]")
	pt.Contains(t, h.Exec(2, "launch", "l.yaml").Stderr, "does not inherit the network_policy")
	h.Write("l.yaml", "requests: [{benchmark: tasks, harness: nop, execution: {max_retries: 1}}]")
	pt.Contains(t, h.Exec(2, "launch", "l.yaml").Stderr, `unknown key "execution"`, "--retries")
}

func TestEveryPeersNameIsRefusedWithOurs(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	for names, advice := range config.Aliases().Advice {
		for name := range strings.SplitSeq(names, ", ") {
			args := []string{name}
			if strings.HasPrefix(name, "-") {
				args = []string{"run", name, "x"}
			}
			pt.Contains(t, h.Exec(2, args...).Stderr, advice)
		}
	}
}

func TestLaunchConcurrencyIsOfAllItsRequests(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	alone := "mkdir " + h.Dir + "/lock && sleep 0.1 && rmdir " + h.Dir + "/lock"
	h.Write("t.jsonl", pt.JSON(pt.Params{"id": "a", "prompt": "-", "verify": alone}))
	h.Write("l.yaml", "concurrency: 1\ndefaults: {benchmark: {id: tasks, dataset: t.jsonl}, environment: local}\n"+
		"matrix: {harness: [nop], attempts: [2, 3, 4]}")
	for _, r := range decodeLaunch(t, h.Exec(0, "launch", "l.yaml", "--json")).Requests {
		if *r.Summary.Mean != 1 {
			t.Errorf("two trials ran at once: %s", pt.JSON(r))
		}
	}
}

func TestInitWritesABenchmarkThatRuns(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	shadowProgram(t, h, "bwrap", brokenBwrap)
	shadowProgram(t, h, "docker", stoppedDocker)
	pt.Contains(t, h.Exec(0, "init").Stdout, "paddock run tasks oracle --env local")
	pt.Contains(t, h.Exec(0, "run", "tasks", "oracle", "--env", "local").Stdout, "3 scored, 0 errored, 3 passed")
	h.Exec(0, "check", "tasks", "--env", "local")
	h.Write("tasks.yaml", "[{id: mine, prompt: p, target: t}]")
	pt.Contains(t, h.Exec(2, "init").Stderr, "tasks.yaml is there already")
	pt.Contains(t, h.Exec(0, "run", "tasks", "oracle").Stdout, "1 passed")
}
