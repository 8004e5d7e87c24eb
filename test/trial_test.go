package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// probeRun returns a run on local of the probe against itself.
func probeRun(h *pt.Home, tasks []abi.Task, setup ...probeStep) eval.Request {
	m := abi.Manifest{
		Kind: abi.Benchmark, ID: "probe", MaxCalls: 64, Capabilities: []abi.Ask{{Name: abi.CapSandbox, Why: "-"}},
		Params: json.RawMessage(`{"properties":{"tasks":{"x-affects-results":false},"setup":{}}}`),
	}
	for i := range tasks {
		tasks[i].Digest = "same"
	}
	req := eval.Request{
		Benchmark:   pt.Choose(h.Plugin(probePackage, m), pt.Params{"tasks": tasks}),
		Environment: pt.Choose("local", nil), Retries: 1, Concurrency: 8,
	}
	m.Kind, m.Features = abi.Harness, []abi.Feature{abi.FeatureSetup}
	req.Harness = pt.Choose(h.Plugin(probePackage, m), pt.Params{"setup": setup})
	return req
}

func agentTask(id string, steps ...probeStep) abi.Task {
	return abi.Task{ID: id, Steps: []abi.Step{{Prompt: probeScript(steps...)}}}
}

func verifierTask(id string, steps ...probeStep) abi.Task {
	return abi.Task{ID: id, Steps: []abi.Step{{}}, Fields: map[string]abi.Data{"verify": probeScript(steps...)}}
}

func failStep(code abi.Code) probeStep { return probeStep{"fail", abi.Errorf(code, "on purpose")} }

func shellStep(line string) probeStep {
	return probeStep{abi.RequestSandboxExec, abi.SandboxExec{Command: abi.Command{Shell: line}}}
}

// describeTrial gives a record's status, or its error's code and phase; its flags; and its retries.
func describeTrial(t *results.Trial) string {
	text := t.Status
	if t.Error != nil {
		text = fmt.Sprint(t.Error.Code, " in ", t.Error.Phase)
	}
	return fmt.Sprint(text, " ", t.Flags, " ", t.Retries)
}

func wantNoSandboxes(t *testing.T, h *pt.Home, env config.Choice) {
	t.Helper()
	left, err := h.Provider(env).List(t.Context(), nil)
	if err != nil || len(left) > 0 {
		t.Errorf("sandboxes left: %v, %v", left, err)
	}
}

func TestWhatIsRetriedGradedAndCounted(t *testing.T) {
	t.Parallel()
	hour := probeStep{abi.RequestSleep, abi.Sleep{MS: 3_600_000}}
	slowAgent, slowVerifier := agentTask("slow agent", shellStep("sleep 3600")), verifierTask("slow verifier", hour)
	slowAgent.Steps[0].AgentTimeoutMS, slowVerifier.Steps[0].VerifyTimeoutMS = 300, 300
	unprepared := abi.Task{
		ID: "unprepared", Steps: []abi.Step{{Prepare: true}},
		Fields: map[string]abi.Data{"prepare": probeScript(failStep(abi.Internal))},
	}
	absurd := abi.Task{
		ID: "absurd reward", Steps: []abi.Step{{}}, Fields: map[string]abi.Data{"verdict": abi.Text(`{"score":1e308}`)},
	}
	// The plugin passes over the error, as one might show it to a model.
	vanish := []probeStep{shellStep(`rm -rf "${HOME%/home}"`), shellStep("true")}

	want := map[string]string{}
	var tasks []abi.Task
	for _, c := range []struct {
		task abi.Task
		want string
	}{
		{agentTask("plain", shellStep("exit 3")), "scored [] 0"},
		{slowAgent, "scored [agent_timeout] 0"},
		{agentTask("limit", failStep(abi.LimitReached)), "scored [limit_reached] 0"},
		{agentTask("overflow", failStep(abi.ContextOverflow)), "scored [context_overflow] 0"},
		{agentTask("model down", failStep(abi.ModelUnavailable)), "model_unavailable in agent [] 1"},
		{agentTask("fault", probeStep{Do: "panic"}), "plugin_fault in agent [] 1"},
		{agentTask("lost under the agent", vanish...), "gone in agent [] 1"},
		{verifierTask("lost under the verifier", vanish...), "gone in verify [] 1"},
		{agentTask("unforeseen", failStep(abi.Internal)), "internal in agent [] 0"},
		{unprepared, "prepare_failed in prepare [] 0"},
		{verifierTask("no reward", failStep(abi.VerifierFailed)), "verifier_failed in verify [] 0"},
		{slowVerifier, "verifier_failed in verify [] 0"},
		{absurd, "verifier_failed in verify [] 0"},
	} {
		tasks, want[c.task.ID] = append(tasks, c.task), c.want
	}
	h := pt.NewHome(t)
	req := probeRun(h, tasks)
	outcome := h.Run(req)
	for _, trial := range outcome.Trials {
		if got := describeTrial(trial); got != want[trial.TaskID] || (trial.Score == nil) != (trial.Error != nil) {
			t.Errorf("%s: %s with score %v, want %s", trial.TaskID, got, trial.Score, want[trial.TaskID])
		}
	}
	if s := outcome.Summary; s.Planned != 13 || s.Scored != 4 || s.Errored != 9 || *s.Mean != 1 {
		t.Errorf("summary: %s", pt.JSON(s))
	}
	wantNoSandboxes(t, h, req.Environment)

	failed := h.Run(probeRun(h, []abi.Task{agentTask("a")}, failStep(abi.Internal)))
	if got := describeTrial(failed.Trials[0]); got != "setup_failed in setup [] 1" {
		t.Errorf("a failed setup gave %s", got)
	}
}

func TestBadCredentialsStopTheRun(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	req := probeRun(h, []abi.Task{
		agentTask("first"), agentTask("second", shellStep("true"), failStep(abi.Unauthorized)), agentTask("third"),
	})
	req.Concurrency = 1
	outcome, err := h.TryRun(t.Context(), req)
	wantCode(t, err, abi.Unauthorized, "task second")
	if outcome.Scored != 1 || outcome.Errored != 0 || outcome.Pending != 2 {
		t.Errorf("summary: %s", pt.JSON(outcome.Summary))
	}
	wantNoSandboxes(t, h, req.Environment)
}

func TestATrialsSandboxesAndFilesAreItsOwn(t *testing.T) {
	t.Parallel()
	in := func(name string) probeStep { return probeStep{abi.RequestSandboxInfo, abi.SandboxName{Sandbox: name}} }
	save := func(name string) probeStep {
		return probeStep{abi.RequestSave, abi.Files{Files: []abi.File{{Path: name, Data: abi.Text("saved")}}}}
	}
	h := pt.NewHome(t)
	other := pt.Box(t, h.Provider(pt.Choose("local", nil)))
	task := agentTask("nosy", in("grader"), in(other.Handle), save("../../run.json"), save(results.FileTrajectory),
		probeStep{abi.RequestSandboxCopy, abi.SandboxCopy{Source: h.Write("private.txt", "x"), Path: "copy"}},
		probeStep{Do: abi.RequestSolve}, save("notes/a.txt"), shellStep("echo work > made.txt"))
	task.Others = map[string]abi.TaskSandbox{"grader": {}}
	task.Fields = map[string]abi.Data{"verify": probeScript(
		in(other.Handle),
		probeStep{abi.RequestSandboxTransfer, abi.SandboxTransfer{To: "grader", Path: "made.txt"}},
		probeStep{abi.RequestSandboxCollect, abi.SandboxCollect{Sandbox: "grader", Path: ".", As: "graded"}},
	)}
	outcome := h.Run(probeRun(h, []abi.Task{task, agentTask("idle")}))

	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(outcome.Dir, outcome.Trial("nosy").Dir, name))
		pt.Must(t, err)
		return string(content)
	}
	answer := outcome.Trial("nosy").Answer
	if _, err := os.Stat(filepath.Join(outcome.Dir, outcome.Trial("nosy").Dir, results.FileAnswer)); err == nil {
		answer = read(results.FileAnswer)
	}
	if got := strings.Count(answer, `"code":"denied"`); got != 6 {
		t.Errorf("%d of the Harness's 6 reaches were denied: %s", got, answer)
	}
	pt.Contains(t, read(results.FileVerifier), `"code":"denied"`)
	if got := []string{read("notes/a.txt"), read("graded/made.txt")}; !slices.Equal(got, []string{"saved", "work\n"}) {
		t.Errorf("the trial's files hold %q", got)
	}
	if _, created := outcome.Trial("idle").Phases[results.PhaseCreate]; created {
		t.Error("a trial that touched no sandbox created one")
	}
}
