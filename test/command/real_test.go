package command

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// withPrograms returns a home whose cache is where .ci/agent-programs packs the real programs.
func withPrograms(t *testing.T) *pt.Home {
	t.Helper()
	cache := os.Getenv("PADDOCK_TEST_AGENT_PROGRAMS")
	if cache == "" {
		t.Skip("PADDOCK_TEST_AGENT_PROGRAMS is not set; see .ci/agent-programs")
	}
	h := pt.NewHome(t)
	h.Env["XDG_CACHE_HOME"] = cache
	return h
}

// TestPresetsCanBePacked needs the network, unless they have been.
func TestPresetsCanBePacked(t *testing.T) {
	for _, name := range []string{
		"command/claude-code", "command/codex", "command/mini-swe-agent", "command/opencode", "command/pi",
		"command/qwen-code", "acp/opencode", "acp/qwen-code",
	} {
		t.Run(name, func(t *testing.T) {
			harness, preset, _ := strings.Cut(name, "/")
			var pinned struct{ Version string }
			text, err := os.ReadFile(pt.Root() + "/plugins/internal/agent/presets/" + preset + ".json")
			pt.Must(t, err)
			pt.Must(t, json.Unmarshal(text, &pinned))
			h := withPrograms(t)
			env := h.Use("bwrap")
			env.Params["network_policy"] = "no-network"
			o := run{
				home: h, env: env, protocol: abi.ProtocolOpenAI,
				tasks:   []task{{"id": "t", "prompt": "-", "verify": "true"}},
				harness: pt.Params{"preset": preset, "version": pinned.Version, "args": []string{"--help"}},
			}.under(harness).do(t)
			o.ended("t", "setup_failed") // since it only prints its help
			contains(t, "the trajectory", o.story("t"), preset+" "+pinned.Version)
		})
	}
}

// shellCall is a reply that runs a command with whichever tool the program offers for it.
func shellCall(r *modeltest.Request, line string) modeltest.Reply {
	if slices.Contains(r.Tools, "exec_command") {
		return modeltest.Use("exec_command", map[string]any{"cmd": line, "yield_time_ms": 30_000})
	}
	at := slices.IndexFunc(r.Tools, func(name string) bool {
		return slices.Contains([]string{"run_shell_command", "bash", "execute"}, strings.ToLower(name))
	})
	if at < 0 {
		return modeltest.Reply{Text: "There is no shell."}
	}
	return modeltest.Use(r.Tools[at], map[string]any{"command": line})
}

// scripted plays the model. A word in the prompt says how.
func scripted(r *modeltest.Request) (reply modeltest.Reply) {
	const submit = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" // with which mini-swe-agent is told to end
	switch asked := func(word string) bool { return strings.Contains(r.Prompt(), word) }; {
	case r.Turn() == 0:
		reply = shellCall(r, `echo hay >feed; echo "wrote in $PWD"`)
		reply.Reasoning = "It needs a file."
	case asked("case:down"):
		return modeltest.Reply{Fault: modeltest.Overloaded}
	case asked("case:endless"):
		reply = shellCall(r, "echo "+strings.Repeat("a", r.Turn()))
	case asked(submit):
		reply = shellCall(r, "echo "+submit)
		fallthrough
	default:
		reply.Text = "The feed is written."
	}
	reply.Usage = usage(1)
	return reply
}

// TestRealPrograms runs each in a container with no network, against a scripted model on this machine's loopback.
func TestRealPrograms(t *testing.T) {
	t.Parallel()
	const model, instructions = "stable/colt:8b", "Always \"muck out\" first.\nThen 'feed' $them."
	for _, c := range []struct{ harness, preset, protocol string }{
		{"command", "claude-code", abi.ProtocolOpenAI}, {"command", "codex", abi.ProtocolOpenAI},
		{"command", "pi", abi.ProtocolOpenAI}, {"command", "mini-swe-agent", abi.ProtocolOpenAI},
		{"command", "opencode", abi.ProtocolOpenAI}, {"command", "qwen-code", abi.ProtocolOpenAI},
		{"acp", "opencode", abi.ProtocolAnthropic}, {"acp", "qwen-code", abi.ProtocolAnthropic},
		{"command", "pi", abi.ProtocolResponses}, {"command", "pi", abi.ProtocolAnthropic},
		{"command", "opencode", abi.ProtocolResponses}, {"command", "qwen-code", abi.ProtocolResponses},
		{"command", "mini-swe-agent", abi.ProtocolAnthropic},
	} {
		t.Run(c.harness+"/"+c.preset+"/"+c.protocol, func(t *testing.T) {
			if c.protocol != abi.ProtocolOpenAI && c.harness != "acp" {
				pt.Slow(t)
			}
			h := withPrograms(t)
			srv := modeltest.Start(t, modeltest.Options{Script: scripted, APIKey: modelKey, Models: []string{model}})
			r := run{
				home: h, env: h.Use("docker"), protocol: c.protocol, model: model, baseURL: srv.BaseURL(c.protocol),
				harness:  pt.Params{"preset": c.preset, "instructions": instructions},
				settings: pt.Params{"max_retries": 0},
				tasks: []task{{
					"id": "solve", "prompt": "Write the feed.",
					// The image has Python, which the program must do without.
					"setup":  "rm /usr/bin/python*",
					"verify": `[ "$(cat feed; ls -A)" = "$(printf 'hay\nfeed')" ] && grep -qx 'The feed is written.'`,
				}},
			}
			r.env.Params["network_policy"] = "no-network"
			r = r.under(c.harness)
			o := r.do(t)
			o.ended("solve", "1")
			o.used("solve", 2, srv.Stats().Usage)
			contains(t, "the trajectory", o.story("solve"), "(It needs a file.)", "wrote in /",
				"\n() The feed is written.")
			if sources := o.trajectory("solve", results.FileTrajectory).Sources(); strings.Count(sources, "a") != 2 {
				t.Errorf("its steps are %q", sources)
			}
			// All that a real program leaves in its sandbox can be rebuilt.
			again := h.Run(eval.Request{Regrade: o.dir, Environment: r.env.Choice()})
			outcome{again, t, again.Dir}.ended("solve", "1")
			first := srv.Requests()[0]
			contains(t, "the prompts", first.System+first.Prompt(), instructions)
			if slices.Contains(first.Tools, "WebSearch") || strings.Contains(string(first.Body), `"type":"web_search`) {
				t.Error("the model was offered a web search")
			}
			if c.preset != "claude-code" && c.preset != "pi" && os.Getenv("PADDOCK_TEST_SLOW") == "" {
				return
			}

			r.harness["max_turns"] = 3
			r.tasks = []task{{"id": "down", "prompt": "case:down", "verify": "true"},
				{"id": "endless", "prompt": "case:endless", "verify": "true"}}
			o = r.do(t)
			o.ended("down", "model_unavailable")
			o.ended("endless", "1 limit_reached")
			o.used("endless", 3, usage(3))

			delete(r.harness, "max_turns")
			r.tasks, r.change = r.tasks[1:], func(req *eval.Request) {
				req.Harness, req.MaxTokens = pt.Choose(c.harness, r.harness), 200
			}
			before := srv.Stats().Requests
			if _, err := r.try(t); !errors.Is(err, abi.LimitReached) || srv.Stats().Requests-before != 2 {
				t.Errorf("a budget for two calls gave %v after %d", err, srv.Stats().Requests-before)
			}
		})
	}
}
