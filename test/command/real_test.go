package command

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// shellCall is a reply that runs a command with whichever tool the program offers for it.
func shellCall(r *modeltest.Request, line string) modeltest.Reply {
	switch {
	case slices.Contains(r.Tools, "exec_command"):
		return modeltest.Use("exec_command", map[string]any{"cmd": line, "yield_time_ms": 30_000})
	case slices.Contains(r.Tools, "Bash"):
		return modeltest.Use("Bash", map[string]any{"command": line})
	}
	return modeltest.Use("bash", map[string]any{"command": line})
}

// scripted plays the model. A word in the prompt says how.
func scripted(r *modeltest.Request) (reply modeltest.Reply) {
	switch asked := func(word string) bool { return strings.Contains(r.Prompt(), "case:"+word) }; {
	case asked("overflow"): // at once, which is not the agent's doing
		return modeltest.Reply{Fault: modeltest.Overflow}
	case r.Turn() == 0:
		// Codex ends what a command leaves in its process group.
		reply = shellCall(r, `setsid sh -c 'echo $$ >service; exec sleep 600' >/dev/null 2>&1 & until [ -s service `+
			`]; do sleep 0.1; done; echo hay >feed; echo "wrote in $PWD"`)
		reply.Reasoning = "It needs a file."
	case asked("down"):
		return modeltest.Reply{Fault: modeltest.Overloaded}
	case asked("hung"):
		return modeltest.Reply{Delay: time.Hour}
	case asked("slow") && r.Turn() == 1:
		reply = shellCall(r, `echo $$ >busy; exec sleep 600`)
		reply.Text = "READY"
	case asked("slow"): // Codex waits only so long for a command
		reply = shellCall(r, `exec sleep 600`)
	default:
		reply.Text = "The feed is written."
	}
	reply.Usage = usage(1)
	return reply
}

// TestRealPrograms runs the programs that .ci/agent-programs installs, against a scripted model.
func TestRealPrograms(t *testing.T) {
	t.Parallel()
	installed := os.Getenv("PADDOCK_TEST_AGENT_PROGRAMS")
	if installed == "" {
		t.Skip("PADDOCK_TEST_AGENT_PROGRAMS is not set; see .ci/agent-programs")
	}
	const model, instructions = "stable/colt:8b", "Always \"muck out\" first.\nThen 'feed' $them."
	const alive = `set +e; alive() { kill -0 $1 2>/dev/null && ! grep -q '^State:.Z' /proc/$1/status; }; ` +
		`alive $(cat service) && `
	for _, c := range []struct{ preset, protocol, pinned string }{
		{"claude-code", abi.ProtocolAnthropic, "claude.go"}, {"codex", abi.ProtocolOpenAI, "codex.go"},
		{"pi", abi.ProtocolOpenAI, "pi.go"}, {"pi", abi.ProtocolAnthropic, "pi.go"},
	} {
		t.Run(c.preset+"/"+c.protocol, func(t *testing.T) {
			srv := modeltest.Start(t, modeltest.Options{Script: scripted, APIKey: modelKey, Models: []string{model}})
			r := run{protocol: c.protocol, model: model, baseURL: srv.BaseURL(c.protocol), harness: pt.Params{
				"preset": c.preset, "instructions": instructions,
				"install": "echo 'it is not in PADDOCK_TEST_AGENT_PROGRAMS'; exit 1",
				"env_variables": pt.Params{
					"PATH":                    installed + "/bin:" + installed + "/node_modules/.bin:/usr/bin:/bin",
					"CLAUDE_CODE_MAX_RETRIES": "1",
				},
			}, tasks: []task{
				{
					"id": "solve", "prompt": "Write the feed. case:solve",
					"verify": alive + `[ "$(cat feed; ls -A)" = "$(printf 'hay\nfeed\n` +
						`service')" ] && grep -qx 'The feed is written.'`,
				},
				{"id": "down", "prompt": "case:down", "verify": "true"},
				{"id": "overflow", "prompt": "case:overflow", "verify": "true"},
			}}
			if c.preset == "codex" {
				r.harness["args"] = []string{
					"-c", "model_providers.paddock.request_max_retries=0", "-c",
					"model_providers.paddock.stream_max_retries=1",
				}
			}
			o := r.do(t)
			o.ended("solve", "1")
			o.used("solve", 2, usage(2))
			contains(t, "the trajectory", o.story("solve"), "(It needs a file.)", "wrote in /",
				"\n() The feed is written.")
			o.ended("down", "model_unavailable")
			o.ended("overflow", "too_large")

			source, err := os.ReadFile(pt.Root() + "/plugins/harness/command/" + c.pinned)
			pt.Must(t, err)
			contains(t, "the preset", string(source), `version: "`+strings.Fields(o.story("solve"))[1]+`"`)
			first := srv.Requests()[0]
			contains(t, "the system prompt", first.System, instructions)
			if strings.Contains(string(first.Body), `"web_search"`) ||
				strings.Contains(string(first.Body), "WebSearch") {
				t.Error("the model was offered a web search")
			}

			r.tasks = []task{
				{"id": "slow", "prompt": "case:slow", "verify": alive + `[ -s busy ] && ! alive $(cat busy)`},
			}
			o = r.untilReady(t, 12)
			o.ended("slow", "1 agent_timeout")
			if used := o.Trial("slow").Usage[results.PhaseAgent]; used.Calls <= 2 {
				o.used("slow", 2, usage(2))
			} else if used.InputTokens < usage(2).InputTokens {
				t.Errorf("slow used %+v", used)
			}

			// So that two turns take a third of it at most.
			r.harness["agent_timeout_seconds"] = 3 * r.harness["agent_timeout_seconds"].(int)
			r.tasks = []task{{"id": "hung", "prompt": "case:hung", "verify": "true"}}
			o = r.do(t)
			o.ended("hung", "model_unavailable")
			o.used("hung", 1, usage(1))

			delete(r.harness, "agent_timeout_seconds")
			if c.preset == "claude-code" {
				r.harness["max_turns"], r.tasks = 1, []task{{"id": "limited", "prompt": "case:solve", "verify": "true"}}
				r.do(t).ended("limited", "1 limit_reached")
			}
			r.key = "sk-not-the-key"
			if _, err := r.try(t); !errors.Is(err, abi.Unauthorized) {
				t.Errorf("a wrong key gave %v", err)
			}
			r.key, r.model = "", "no-such-model"
			if _, err := r.try(t); !errors.Is(err, abi.BadSettings) {
				t.Errorf("an unknown model gave %v", err)
			}
		})
	}
}
