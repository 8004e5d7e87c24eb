package test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// cloneProject writes a project whose task makes a file, and returns that file's name.
func cloneProject(h *pt.Home) string {
	marker := filepath.Join(h.Dir, "ran")
	h.Write("tasks.jsonl",
		pt.JSON(pt.Params{"id": "a", "prompt": "p", "solution": "touch " + abi.Quote(marker), "verify": "true"}))
	h.Write("paddock.yaml", "benchmarks: {tasks: {dataset: tasks.jsonl, limit: 1}}")
	return marker
}

func TestOnlyTheBundledTasksFallBackToLocal(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	req := eval.Request{Benchmark: pt.Choose("tasks", pt.Params{"limit": 1}), Harness: pt.Choose("oracle", nil)}
	h.Defaults = []string{"local"}
	if bundled := h.Run(req); bundled.Passed != 1 {
		t.Errorf("the bundled task: %+v", bundled.Summary)
	}

	marker := cloneProject(h)
	req.Benchmark = pt.Choose("tasks", pt.Params{"dataset": filepath.Join(h.Dir, "tasks.jsonl")})
	_, err := h.TryRun(t.Context(), req)
	pt.Contains(t, fmt.Sprint(err), "not local: it isolates nothing", "--env")
	if _, err := os.Stat(marker); err == nil {
		t.Error("the project's script ran")
	}
}

func TestAnUnapprovedProjectRunsNothingBesideACredential(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	marker := cloneProject(h)
	run := []string{
		"run", "tasks", "oracle", "--env", "local", "--env-params",
		`{"env_variables": {"HF_TOKEN": "a-t0ken-of-mine"}}`,
	}
	pt.Contains(t, h.Exec(2, run...).Stderr, "gets your credentials", `dataset = "tasks.jsonl"`,
		"paddock config approve")
	program := []string{
		"run", "tasks", "command", "m", "--env", "local", "--harness-params", `{"command": "true", "use_model": true}`,
	}
	program = append(program, "--model-base-url", modeltest.Start(t, modeltest.Options{}).BaseURL(abi.ProtocolOpenAI))
	pt.Contains(t, h.Exec(2, program...).Stderr, "gets your credentials")
	if _, err := os.Stat(marker); err == nil {
		t.Error("the project's script ran")
	}
	h.Exec(0, "run", "tasks", "oracle", "--env", "local", "--dry-run")
	h.Exec(0, "config", "approve")
	h.Exec(0, run...)
}

func TestAProgramIsNotLeftToChooseAnotherServer(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	address := modeltest.Start(t, modeltest.Options{}).BaseURL(abi.ProtocolOpenAI)
	r := h.Exec(2, "run", "tasks", "command", "--env", "local", "--harness-params", `{"preset": "pi"}`,
		"--model-base-url", address, "--dry-run")
	pt.Contains(t, r.Stderr, "a model has settings but no name")
}

func TestALaunchSendsNoPromptToAServerThatItDoesNotName(t *testing.T) {
	t.Parallel()
	h, server := pt.NewHome(t), modeltest.Start(t, modeltest.Options{Models: []string{"m2"}})
	h.Env["SERVER"] = server.BaseURL(abi.ProtocolOpenAI)
	h.Write("tasks.jsonl", `{"id": "a", "prompt": "p", "target": "ok"}`)
	const launch = `{defaults: {benchmark: {id: tasks, dataset: tasks.jsonl}, harness: chat, model: {%s base_url: ` +
		`"${SERVER}"}}, requests: [{model: m2}]}`
	h.Write("launch.yaml", fmt.Sprintf(launch, "id: m1,"))
	pt.Contains(t, h.Exec(2, "launch", "launch.yaml", "--dry-run").Stderr, `unclear where the model "m2" is served`)
	pt.Contains(t, h.Exec(2, "launch", "launch.yaml", "--kubernetes").Stderr, `unclear where the model "m2" is served`)
	h.Write("launch.yaml", fmt.Sprintf(launch, ""))
	if l := decodeLaunch(t, h.Exec(0, "launch", "launch.yaml", "--json")); l.Requests[0].Summary.Passed != 1 {
		t.Errorf("the spelling that the refusal shows gave %+v", l)
	}
}

func TestAnImageThatLosesToATasksOwnIsNamed(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Write("tasks.jsonl", `{"id": "own", "prompt": "p", "verify": "true", "image": "theirs:1"}`+"\n"+
		`{"id": "plain", "prompt": "p", "verify": "true"}`)
	preview := func(params string) string {
		t.Helper()
		return h.Exec(0, "run", "tasks", "nop", "--env", "docker", "--env-params", `{"image": "mine:1"}`, "--dry-run",
			"--benchmark-params", `{"dataset": "tasks.jsonl"}`, "--benchmark-params", params).Stderr
	}
	pt.Contains(t, preview("{}"), "mine:1 is not used for 1 of 2 tasks", "image_template")
	refuteInText(t, "is not used", preview(`{"image_template": "mine:1"}`)+preview(`{"sample_ids": ["plain"]}`))
}
