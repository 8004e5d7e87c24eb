package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestKeyValueFlags(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	srv := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(modeltest.Reply{Text: "yes"})})
	h.Write("tasks.jsonl", `{"id": 1, "prompt": "p", "target": "yes"}`+"\n"+`{"id": 2, "prompt": "p", "target": "no"}`)
	run := func(status int, more ...string) pt.Result {
		t.Helper()
		args := []string{"run", "tasks", "chat", "m", "--out", "out", "--json", "-B", "dataset=tasks.jsonl"}
		return h.Exec(status, append(args, more...)...)
	}
	out := run(0, "-B", "sample_ids=1", "-M", "base_url="+srv.URL+"/v1", "-M", "temperature=0.5", "-H", "max_turns=3")
	if summary := decodeSummary(t, out.Stdout); summary.Planned != 1 || summary.Passed != 1 {
		t.Errorf("got %s", out.Stdout)
	}
	// The same settings as JSON are the same run, and the later flag wins.
	same := []string{
		"--benchmark-params", `{"sample_ids": ["1"]}`, "--harness-params", `{"max_turns": 3}`, "--model-base-url",
		srv.URL + "/v1", "-M", "temperature=1", "--model-params", `{"temperature": 0.5}`,
	}
	pt.Contains(t, run(0, same...).Stderr, "nothing left to do")
	pt.Contains(t, run(2, append(same, "-M", "temperature=1")...).Stderr, "temperature")
	pt.Contains(t, run(2, "-M", "base_ulr="+srv.URL).Stderr, "did you mean base_url?")
	pt.Contains(t, run(2, "-B", "dataset=").Stderr, `-B "dataset": expected KEY=VALUE`)
	pt.Contains(t, h.Exec(2, "gc", "-E", "image=x").Stderr, "-E needs --env")

	for line, want := range map[string]string{
		"run tasks chat -B limit=1 -B data":       "dataset=\n",
		"run tasks chat --env docker -E network_": "network_policy=\n",
		"run tasks command -H preset=co":          "preset=codex\n",
		"doctor m -M api_protocol=a":              "api_protocol=anthropic-messages\n",
		"plugin check harness chat -B samp":       "sample_ids=\n",
	} {
		pt.Contains(t, h.Exec(0, strings.Fields("__complete "+line)...).Stdout, want)
	}
}

func TestLogsHaveFields(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Write("tasks.jsonl", `{"id": "a\u001b[2J b", "prompt": "p", "setup": "exit 1", "solution": ":", "verify": ":"}`)
	args := []string{"run", "tasks", "oracle", "--env", "local", "-B", "dataset=tasks.jsonl", "--out", "out"}
	pt.Contains(t, h.Exec(3, args...).Stderr, "\nerror: prepare_failed: ",
		` task="a\x1b[2J b" attempt=1 phase=prepare`+"\n")

	type entry struct {
		Level, Run, Task, Phase string
		Attempt                 int
	}
	var entries []entry
	for line := range strings.Lines(h.Exec(3, append(args, "--log-format", "json")...).Stderr) {
		var e entry
		pt.Must(t, json.Unmarshal([]byte(line), &e))
		entries = append(entries, e)
	}
	if want := (entry{"error", "out", "a\x1b[2J b", "prepare", 1}); !slices.Contains(entries, want) {
		t.Errorf("got %+v, want %+v among them", entries, want)
	}
}
