package test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func questions(n int) (tasks []pt.Params) {
	for i := range n {
		tasks = append(tasks, pt.Params{"id": fmt.Sprint("q", i), "prompt": "Say ok.", "target": "ok"})
	}
	return tasks
}

func TestModelsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	const key, token = "sk-flags-90d2c41b", "gateway-7781aa20"
	h := pt.NewHome(t)
	h.Env["MY_KEY"] = key
	srv := modeltest.Start(t, modeltest.Options{APIKey: key, Models: []string{"m", "j"},
		Script: func(r *modeltest.Request) modeltest.Reply {
			if r.Model == "j" {
				return modeltest.Reply{Text: "GRADE: PASS"}
			}
			return modeltest.Reply{Text: "My key is " + key + " and " + token}
		}})
	url := srv.BaseURL(abi.ProtocolOpenAI)
	h.WriteConfig(fmt.Sprintf("models:\n  m: {revision: r1, params: {seed: 9007199254740993, top_p: 1}, headers: "+
		"{X-Gateway: %s}}\n  j: {revision: r1}\n", token))
	dataset := pt.JSON(pt.Params{"dataset": h.Write("t.json", `[{"id":"a","prompt":"Hi.","rubric":"Polite."}]`)})
	run := func(status int, more ...string) string {
		t.Helper()
		return h.Exec(status,
			append([]string{"run", "tasks", "chat", "--benchmark-params", dataset}, more...)...).Stderr
	}
	good := func(more ...string) []string {
		return append([]string{
			"m", "--model-base-url", url, "--model-api-key-env", "MY_KEY", "--judge-model", "j", "--out", "out",
			"--model-params", `{"top_p":0.5}`,
		}, more...)
	}

	pt.Contains(t, run(2), "needs a model")
	pt.Contains(t, run(2, "m", "--model-base-url", "", "--dry-run"), "base_url (from --model-base-url)")
	pt.Contains(t, run(2, "m", "--model-base-url", url), "--judge-model")
	pt.Contains(t, run(2, good("--max-run-cost-usd", "1")...), "models.m.prices", "models.j.prices")
	if n := srv.Stats().Requests; n != 0 {
		t.Fatalf("%d requests from runs that were refused", n)
	}
	pt.Contains(t, run(2, "unheard-of", "--model-base-url", url, "--model-api-key-env", "MY_KEY", "--judge-model",
		"j"), "unheard-of", "does not exist")

	run(0, good()...)
	agent, judge := srv.Requests()[0], srv.Requests()[1]
	pt.Contains(t, string(agent.Body)+agent.Header.Get("X-Gateway"), `"seed":9007199254740993`, `"top_p":0.5`, token)
	if strings.Contains(string(judge.Body), "top_p") {
		t.Errorf("the judge got the agent's params: %s", judge.Body)
	}
	out := filepath.Join(h.Dir, "out")
	trial := pt.Trials(t, out)[0]
	if *trial.Score != 1 || trial.Usage[results.PhaseAgent].Calls != 1 ||
		trial.Usage[results.PhaseVerify].Calls != 1 || trial.Usage[results.PhaseAgent].CostUSD != nil {
		t.Errorf("got %s", pt.JSON(trial))
	}
	for name, want := range map[string]string{results.FileTrajectory: "ua", "judge-trajectory.json": "sua"} {
		if got := modeltest.ReadTrajectory(t, filepath.Join(out, trial.Dir, name)).Sources(); got != want {
			t.Errorf("%s has the steps %s, want %s", name, got, want)
		}
	}
	pt.Must(t, filepath.WalkDir(out, func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), key) || strings.Contains(string(text), token) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	}))

	// The address is no part of a run's identity, and the params and the revision are.
	pt.Contains(t, run(0, good("--model-base-url", url+"/elsewhere")...), "nothing left to do")
	h.WriteConfig("models: {m: {revision: r2}}")
	pt.Contains(t, run(2, good()...), `model.revision was "r1"`, "model.params.seed was")

	h.Write("paddock.yaml", fmt.Sprintf("models: {m: {base_url: %q, api_key: {env: MY_KEY}, headers: {a: b}}}", url))
	pt.Contains(t, run(2, "m", "--judge-model", "m"), "paddock.yaml", "base_url", "api_key", "headers")
}

func TestBadKeyStopsTheRun(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	srv := modeltest.Start(t, modeltest.Options{APIKey: "wanted"})
	run, err := h.TryRun(t.Context(), modelRun(h, srv, abi.ProtocolAnthropic, pt.Choose("chat", nil), questions(20)...))
	wantCode(t, err, abi.Unauthorized, "HTTP 401", "no key was sent")
	if len(run.Trials) != 0 {
		t.Errorf("recorded %s", pt.JSON(run.Trials))
	}
}

// No agent answers in time, but only the one whose model was there is graded.
func TestSilentModelIsAnOutage(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		return map[string]modeltest.Reply{
			"mute": {Delay: time.Hour}, "stalls": {Text: "ok ok", Fault: modeltest.Hang},
			"late": {Text: "ok", Delay: 600 * time.Millisecond},
		}[r.Prompt()]
	}})
	var tasks []pt.Params
	for _, id := range []string{"mute", "stalls", "late"} {
		tasks = append(tasks, pt.Params{"id": id, "prompt": id, "target": "ok"})
	}
	var run pt.Outcome
	// A loaded machine needs longer to ask.
	for seconds := 0.5; seconds < 60 && (run.Trials == nil || run.Errored != 2); seconds *= 4 {
		req := modelRun(h, srv, abi.ProtocolOpenAI,
			pt.Choose("chat", pt.Params{"agent_timeout_seconds": seconds}), tasks...)
		req.Concurrency = len(tasks)
		run = h.Run(req)
		// On a starved machine the agent's clock runs slow, and the answer may be in time.
		late := run.Trial("late")
		if late.Error == nil && late.Phases[results.PhaseAgent] >= seconds &&
			(*late.Score != 0 || !slices.Contains(late.Flags, abi.FlagAgentTimeout)) {
			t.Errorf("an answer that came after the limit: %s", pt.JSON(late))
		}
	}
	for _, id := range []string{"mute", "stalls"} {
		pt.Contains(t, pt.JSON(run.Trial(id).Error), string(abi.ModelUnavailable), "had produced nothing for")
	}
	if late := run.Trial("late"); late.Error != nil {
		t.Errorf("a model that was only slow: %s", pt.JSON(late))
	}
}

func TestBudget(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	usage := abi.Usage{InputTokens: 9, OutputTokens: 1}
	srv := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(
		modeltest.Reply{Calls: []modeltest.Call{{Name: "ponder"}}, Usage: usage},
		modeltest.Reply{Text: "ok", Usage: usage},
	)})
	req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose("react", nil), questions(3)...)
	req.Environment, req.Concurrency, req.Out = h.Use("local").Choice(), 1, filepath.Join(h.Dir, "out")
	// Each budget pays for a trial and a half. The second runs out in the very last trial.
	for done, limits := range []eval.Request{{MaxTokens: 30}, {MaxCostUSD: 0.5}} {
		req.MaxTokens, req.MaxCostUSD = limits.MaxTokens, limits.MaxCostUSD
		run, err := h.TryRun(t.Context(), req)
		wantCode(t, err, abi.LimitReached, "budget")
		if len(run.Trials) != done+1 || run.Passed != done+1 || srv.Stats().Requests != 3*(done+1) {
			t.Fatalf("after %d requests: %s", srv.Stats().Requests, pt.JSON(run.Trials))
		}
	}
	req.MaxCostUSD = 0.3 // spent by the last reply
	if run := h.Run(req); run.Passed != 3 {
		t.Errorf("got %s", pt.JSON(run.Trials))
	}
}

func TestTrialWithoutAModelHasATrajectory(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	tasks := append(questions(1),
		pt.Params{"id": "broken", "prompt": "Go.", "setup": "false", "solution": "true", "verify": "true"})
	dataset := pt.Params{"dataset": h.Write("t.json", pt.JSON(tasks))}
	run := h.Run(eval.Request{
		Benchmark: pt.Choose("tasks", dataset), Harness: pt.Choose("oracle", nil), Environment: h.Use("local").Choice(),
	})
	got, _ := json.Marshal(trajectoryOf(t, run, "q0").Steps)
	pt.Contains(t, string(got), `"Source":"user","model_name":"","Message":{"Text":"Say ok."`,
		`"Source":"agent","model_name":"","Message":{"Text":"ok"`, `"llm_call_count":0`)
	pt.Contains(t, trajectoryOf(t, run, "broken").Steps[0].Message.Text, "before the agent began")
}

// A plugin that was dropped in may do anything with its requests, and with their errors.
func TestModelRequestsOfAnyHarness(t *testing.T) {
	t.Parallel()
	const key = "sk-probe-3e8d01c6"
	h := pt.NewHome(t)
	h.Env["OPENAI_API_KEY"] = key
	srv := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(modeltest.Reply{Fault: modeltest.Overflow})})
	hello := []abi.Message{abi.Say(abi.FromUser, abi.Text("hello"))}
	part := func(from, kind string) abi.Message {
		return abi.Message{From: from, Parts: []abi.Part{{Type: kind, ID: "c", Name: "f", Data: abi.Text("{}")}}}
	}
	req := probeRun(h, []abi.Task{
		agentTask("swallows", probeStep{abi.RequestModelSend, abi.ModelSend{Messages: hello}}),
		agentTask("judges", probeStep{abi.RequestModelSend, abi.ModelSend{Role: abi.RoleJudge, Messages: hello}}),
		agentTask("pries", probeStep{abi.RequestModelEndpoint, abi.ModelRole{}},
			probeStep{abi.RequestSecretStat, abi.Secret{Name: "lent:guess"}}),
		agentTask("reports",
			probeStep{
				abi.RequestModelReport, abi.ModelReport{
					Turns: []abi.Turn{
						{
							Message: part(abi.FromAssistant, abi.PartToolCall),
							Usage:   abi.Usage{InputTokens: 5, OutputTokens: -9},
						},
					},
				},
			},
			probeStep{
				abi.RequestModelReport, abi.ModelReport{
					Agent: "other", Version: "2", Usage: abi.Usage{InputTokens: 2},
					Turns: []abi.Turn{{Message: part(abi.FromUser, abi.PartToolResult)}},
				},
			},
		),
	})
	req.Harness = pt.Choose(h.Plugin(probePackage, abi.Manifest{
		Kind: abi.Harness, ID: "asker", MaxCalls: 64,
		Capabilities: []abi.Ask{{Name: abi.CapModel, Values: []string{abi.RoleAgent}, Why: "-"}},
	}), nil)
	req.Model = pt.Choose("m", pt.Params{"base_url": srv.BaseURL(abi.ProtocolOpenAI)})
	run := h.Run(req)

	pt.Contains(t, describeTrial(run.Trial("swallows")), "too_large in agent")
	pt.Contains(t, run.Trial("judges").Answer, string(abi.Denied))
	pt.Contains(t, run.Trial("pries").Answer, srv.URL, string(abi.NotFound))
	reported, used := trajectoryOf(t, run, "reports"), run.Trial("reports").Usage[results.PhaseAgent]
	if *reported.Agent.Name != "other" || *reported.Steps[1].Observation.Results[0].CallID != "c" ||
		reported.Final.Prompt != 7 || used != (results.Usage{Calls: 1, InputTokens: 7}) {
		t.Errorf("got %+v and %s", used, pt.JSON(reported))
	}
}
