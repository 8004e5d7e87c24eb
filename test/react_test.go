package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

var modelProtocols = []string{abi.ProtocolOpenAI, abi.ProtocolResponses, abi.ProtocolAnthropic}

// modelRun is a run of the Benchmark "tasks" with a model at srv.
func modelRun(
	h *pt.Home, srv *modeltest.Server, protocol string, harness config.Choice, tasks ...pt.Params,
) eval.Request {
	reach := pt.Params{
		"base_url": srv.BaseURL(protocol), "api_protocol": protocol, "max_retries": 1,
		"prices": pt.Params{"input": 1e4, "output": 1e5},
	}
	return eval.Request{
		Benchmark: pt.Choose("tasks", pt.Params{"dataset": h.Write("tasks.json", pt.JSON(tasks))}), Harness: harness,
		Model: pt.Choose("m", reach),
	}
}

func trajectoryOf(t *testing.T, run pt.Outcome, taskID string) modeltest.Trajectory {
	t.Helper()
	return modeltest.ReadTrajectory(t, filepath.Join(run.Dir, run.Trial(taskID).Dir, results.FileTrajectory))
}

// sevenTools is a model that can finish only if each tool tells it the truth.
func sevenTools(r *modeltest.Request) modeltest.Reply {
	seen := ""
	for _, result := range r.Last().Results {
		seen += result.Text + "\n"
	}
	wordAfter := func(prefix string) string {
		_, rest, _ := strings.Cut(seen, prefix)
		return prefix + rest[:max(0, strings.IndexAny(rest, "'\n"))]
	}
	switch r.Turn() {
	case 0:
		reply := modeltest.Use("ls", pt.Params{})
		reply.Reasoning = "Look around first."
		reply.Calls = append(reply.Calls, modeltest.Call{Name: "execute", Arguments: `{"command": "ls`},
			modeltest.Call{Name: "execute_python", Arguments: `{"code":"1"}`})
		return reply
	case 1:
		return modeltest.Use("glob", pt.Params{"pattern": "*.txt", "path": wordAfter("dir-")})
	case 2:
		return modeltest.Use("grep", pt.Params{"pattern": "needle", "glob": "**/" + wordAfter("note-")})
	case 3:
		reply := modeltest.Use("read_file", pt.Params{"file_path": wordAfter("dir-")})
		reply.Calls = append(reply.Calls, modeltest.Use("read_file", pt.Params{"file_path": "dot.png"}).Calls...)
		return reply
	case 4:
		reply := modeltest.Use("write_file",
			pt.Params{"file_path": "out.sh", "content": "echo " + wordAfter("code-") + " draft > out; printf '\\377'"})
		reply.Calls = append(reply.Calls, modeltest.Use("edit_file",
			pt.Params{"file_path": "out.sh", "old_string": "draft", "new_string": "final"}).Calls...)
		return reply
	case 5:
		return modeltest.Use("execute", pt.Params{"command": "sh out.sh"})
	}
	return modeltest.Reply{Text: "Done."}
}

func TestReactSolvesATaskThroughSevenTools(t *testing.T) {
	t.Parallel()
	const dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
	task := pt.Params{
		"id": "seven", "prompt": "Find the code.", "verify": `test "$(cat out)" = "code-58 final"`,
		"files": pt.Params{"dir-31/note-47.txt": "needle code-58\n"}, "setup": "echo " + dot + " | base64 -d > dot.png",
	}
	for _, id := range append(slices.Clone(pt.Environments), "opensandbox-real") {
		t.Run(id, func(t *testing.T) {
			h := pt.NewHome(t)
			env := h.Use(id)
			for _, protocol := range modelProtocols {
				srv := modeltest.Start(t, modeltest.Options{Script: sevenTools})
				req := modelRun(h, srv, protocol, pt.Choose("react", nil), task)
				req.Environment = env.Choice()
				run := h.Run(req)
				trajectory, used, billed := trajectoryOf(t, run, "seven"), run.Trials[0].Usage[results.PhaseAgent],
					srv.Stats().Usage
				if run.Passed != 1 || trajectory.Sources() != "suaaaaaaa" || len(trajectory.Agent.Tools) != 7 {
					t.Fatalf("%s: %s\n%s", protocol, pt.JSON(run.Trials), pt.JSON(trajectory.Steps))
				}
				if used.Calls != 7 || used.InputTokens != billed.InputTokens ||
					used.OutputTokens != billed.OutputTokens || trajectory.Final.Prompt != billed.InputTokens {
					t.Errorf("%s: recorded %+v and %+v, but the server counted %+v",
						protocol, used, trajectory.Final, billed)
				}
				for _, step := range trajectory.Steps {
					if len(step.Observation.Results) != len(step.Calls) {
						t.Errorf("%s: not one result for each call: %s", protocol, pt.JSON(step))
					}
				}
				if len(trajectory.Steps[5].Observation.Results[1].Content.Images) != 1 ||
					srv.Requests()[4].Last().Images != 1 {
					t.Errorf("%s: the image is missing from the trajectory or the request", protocol)
				}
				// A malformed call, and one for a tool that was not offered, go back as errors.
				second := srv.Requests()[1]
				pt.Contains(t, second.Last().Results[1].Text, "Error", "JSON")
				pt.Contains(t, second.Last().Results[2].Text, "no such tool")
				pt.Contains(t, second.Messages[1].Reasoning, "Look around")
				pt.Contains(t, pt.JSON(trajectory.Steps[2].Calls[1].Extra), `{\"command\": \"ls`)
			}
		})
	}
}

func TestLostSandboxNeverReachesTheModel(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	sandboxes := opensandboxtest.Start(t, opensandboxtest.Options{})
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		if r.Turn() == 1 {
			sandboxes.Kill(sandboxes.Live()[0].ID)
		}
		return modeltest.Use("execute", pt.Params{"command": "true"})
	}})
	req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose("react", pt.Params{"max_turns": 5}),
		pt.Params{"id": "a", "prompt": "Go.", "verify": "true"})
	req.Environment, req.Retries = pt.Choose("opensandbox", pt.Params{"domain": sandboxes.URL, "image": "any:1"}), 1
	trial := h.Run(req).Trials[0]
	// Two calls in each of two tries, and both are paid for.
	if trial.Error == nil || trial.Error.Code != abi.Gone || srv.Stats().Requests != 4 ||
		trial.Usage[results.PhaseAgent].Calls != 4 {
		t.Errorf("after %d requests: %s", srv.Stats().Requests, pt.JSON(trial))
	}
}

func TestTimedOutAgentIsStoppedAndCounted(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	usage := abi.Usage{InputTokens: 100, OutputTokens: 1}
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		reply := modeltest.Use("execute", pt.Params{"command": "while :; do echo >> ticks; sleep 0.05; done"})
		if r.Prompt() == "talk" {
			reply = modeltest.Reply{
				Text: strings.Repeat("word ", 16), Reasoning: strings.Repeat("hmm ", 20), Fault: modeltest.Ramble,
			}
		}
		reply.Usage = usage
		return reply
	}})
	req := modelRun(h, srv, abi.ProtocolAnthropic, config.Choice{},
		pt.Params{
			"id": "work", "prompt": "work", "setup": "touch ticks",
			"verify": `set -e; n=$(wc -l < ticks); sleep 0.3; test "$n" -gt 0 -a "$n" = "$(wc -l < ticks)"`,
		},
		pt.Params{"id": "talk", "prompt": "talk", "verify": "true"},
	)
	req.Environment = h.Use("local").Choice()
	var run pt.Outcome
	for _, seconds := range []int{1, 8, 60} { // a loaded machine needs longer for one turn
		req.Harness = pt.Choose("react", pt.Params{"agent_timeout_seconds": seconds})
		if run = h.Run(req); run.Passed == 2 && run.Trial("talk").Usage[results.PhaseAgent].Calls > 0 {
			break
		}
	}
	for _, trial := range run.Trials {
		if *trial.Score != 1 || !slices.Contains(trial.Flags, abi.FlagAgentTimeout) ||
			trial.Usage[results.PhaseAgent].InputTokens != 100 {
			t.Errorf("got %s", pt.JSON(trial))
		}
		trajectory := trajectoryOf(t, run, trial.TaskID)
		if trajectory.Sources() != "sua" || trajectory.Final.Prompt != 100 {
			t.Errorf("got %s", pt.JSON(trajectory))
		}
	}
	talk := run.Trial("talk")
	if talk.Usage[results.PhaseAgent].OutputTokens < 20 || !slices.Contains(talk.Flags, "usage_estimated") {
		t.Errorf("the reply that was cut off is not estimated: %s", pt.JSON(talk))
	}
}

func TestHowAnAgentEnds(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Env["OPENAI_API_KEY"] = "sk-react-5f1c9a77"
	out := filepath.Join(h.Dir, "out")
	var live atomic.Pointer[[]byte]
	srv := modeltest.Start(t, modeltest.Options{APIKey: h.Env["OPENAI_API_KEY"],
		Script: func(r *modeltest.Request) modeltest.Reply {
			reply := modeltest.Reply{
				Text: "42", Usage: abi.Usage{InputTokens: 1, OutputTokens: 1},
				Calls: []modeltest.Call{{Name: "ponder"}},
			}
			switch prompt := r.Prompt(); {
			case prompt == "tokens":
				reply.Usage.CachedTokens, reply.Usage.InputTokens = 10, 49
			case prompt == "cost":
				reply.Usage.OutputTokens = 30
			case prompt == "cut":
				reply.Cut, reply.Calls = true, nil
			case prompt == "leak":
				reply.Text, reply.Calls = h.Env["OPENAI_API_KEY"], nil
			case r.Turn() == 0:
			case prompt == "turns":
				// If it is missing, it is not valid below.
				text, _ := os.ReadFile(filepath.Join(out, results.TrialDir("turns", 1), results.FileTrajectory))
				live.Store(&text)
			default:
				reply.Fault = modeltest.Fault(prompt)
			}
			return reply
		}})
	want := map[string]string{
		"turns": "1 [limit_reached] 4", "tokens": "1 [limit_reached] 2", "cost": "1 [limit_reached] 1",
		"cut": "1 [output_cut] 3", "leak": "0 [] 1",
		string(modeltest.Overflow):    "1 [context_overflow] 1",
		string(modeltest.Rejected):    "invalid [] 1",
		string(modeltest.Blocked):     "0 [refused] 2",
		string(modeltest.ServerError): "model_unavailable [] 1",
	}
	var tasks []pt.Params
	for id := range want {
		tasks = append(tasks, pt.Params{"id": id, "prompt": id, "target": "42"})
	}
	req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose("react", pt.Params{
		"max_turns": 4, "max_tokens": 100, "max_cost_usd": 3, "system_prompt": "", "tools": []string{"ls"},
	}), tasks...)
	req.Environment, req.Out = h.Use("local").Choice(), out
	run := h.Run(req)
	for id, want := range want {
		trial := run.Trial(id)
		var outcome any
		if trial.Error != nil {
			outcome = trial.Error.Code
		} else {
			outcome = *trial.Score
		}
		if got := fmt.Sprintf("%v %v %d", outcome, trial.Flags, trial.Usage[results.PhaseAgent].Calls); got != want {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
		if got := trajectoryOf(t, run, id); strings.Contains(pt.JSON(got), "sk-react") || len(got.Agent.Tools) != 1 ||
			got.Sources()[0] != 'u' {
			t.Errorf("%s: %s", id, pt.JSON(got))
		}
	}
	if got := modeltest.ReadTrajectory(t, h.Write("live.json", string(*live.Load()))).Sources(); got != "uaaa" {
		t.Errorf("during the fourth turn, the file had the steps %s", got)
	}
}

func TestReactKeepsItsShellOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for kept, want := range map[bool]float64{true: 1, false: 0} {
		h := pt.NewHome(t)
		srv := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(
			modeltest.Use("execute", pt.Params{"command": "mkdir sub; cd sub; export V=kept"}),
			modeltest.Use("start_program", pt.Params{"command": `read -r word; echo $V $word >out`, "wait": 0}),
			modeltest.Use("type_to_program", pt.Params{"id": 1, "text": "typed\n", "wait": 600}),
			modeltest.Reply{Text: "Done."})})
		req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose("react", pt.Params{"persistent_shell": kept}),
			pt.Params{"id": "a", "prompt": "p", "verify": "grep -x 'kept typed' sub/out"})
		req.Environment = pt.Choose("local", nil)
		if trial := h.Run(req).Trial("a"); trial.Score == nil || *trial.Score != want {
			t.Errorf("with persistent_shell %t, got %s", kept, pt.JSON(trial))
		}
	}
}

func TestReactShortensALongConversation(t *testing.T) {
	t.Parallel()
	const window = 20_000 // bytes
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		switch last := r.Last(); {
		case len(r.Body) > window:
			return modeltest.Reply{Fault: modeltest.Overflow}
		case strings.Contains(last.Text, "about to be cleared") && !strings.Contains(last.Results[0].Text, "not run"):
			return modeltest.Use("execute", map[string]any{"command": "touch unasked"})
		case strings.Contains(last.Text, "about to be cleared"):
			return modeltest.Reply{Text: "I have been counting."}
		case len(last.Results) > 0 && strings.HasPrefix(last.Results[0].Text, "20\n"):
			return modeltest.Reply{Text: "Done."}
		}
		return modeltest.Use("execute", map[string]any{"command": "echo >>count; grep -c '' count; seq 500"})
	}})
	task := pt.Params{"id": "t", "prompt": "Count to 20.", "verify": "[ $(wc -l <count) -ge 20 ] && [ ! -e unasked ]"}
	h := pt.NewHome(t)
	runWith := func(params pt.Params) pt.Outcome {
		params["tools"], params["max_turns"] = []string{"execute"}, 60
		req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose("react", params), task)
		req.Environment = h.Use("local").Choice()
		return h.Run(req)
	}
	pt.Contains(t, pt.JSON(runWith(pt.Params{}).Trial("t").Flags), abi.FlagContextOverflow)

	run := runWith(pt.Params{"compact_at_tokens": 4000})
	if run.Passed != 1 || len(run.Trial("t").Flags) > 0 {
		t.Fatalf("got %s", pt.JSON(run.Trials))
	}
	requests := srv.Requests()
	pt.Contains(t, requests[len(requests)-1].Prompt(), "Count to 20.", "I have been counting.")
	pt.Contains(t, pt.JSON(trajectoryOf(t, run, "t").Steps), `"compacted":true,"conversation":"2"`)
}
