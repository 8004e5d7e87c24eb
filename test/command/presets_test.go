package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// events are shell lines that do what a program does at each point of a task.
// Each reply uses 100 tokens in, of which 30 are cached, and 7 out. # is the turn's number.
type events struct {
	preset, protocol string
	// work is a reply that calls a tool, and its result. Noise is to be passed over.
	work, noise, finish string
	// down and overflow are the last words after a failed request.
	down, overflow string
}

func say(lines ...string) string { return `printf '%s\n' ` + abi.Quote(lines...) }

func inSession(lines ...string) string {
	return `mkdir -p "$CODEX_HOME/sessions/y/m/d"; ` + say(lines...) + ` >>"$CODEX_HOME/sessions/y/m/d/rollout.jsonl"`
}

const (
	claudeUsage = `"usage":{"input_tokens":70,"cache_read_input_tokens":30,"output_tokens":1}`
	claudeDelta = `{"type":"stream_event","event":{"type":"message_delta","usage":{"output_tokens":7}}}`
	codexUsage  = `{"type":"token_usage_record","payload":{"thread_id":"a","session_id":"a","response_id":"r#",` +
		`"usage":{"input_tokens":100,"cached_input_tokens":30,"output_tokens":7}}}`
	piUsage = `"usage":{"input":70,"cacheRead":30,"output":7}`
)

var programs = []events{{
	preset: "claude-code", protocol: abi.ProtocolAnthropic,
	work: say(`{"type":"assistant","message":{"id":"m#","content":[{"type":"thinking","thinking":"Hm."}],`+claudeUsage+
		`},"parent_tool_use_id":null}`,
		`{"type":"assistant","message":{"id":"m#","content":[{"type":"tool_use","id":"c#","name":"sh",`+
			`"input":{"line":"git reflog"}}],`+claudeUsage+`}}`,
		`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c#","content":"fine"}]},`+
			`"tool_use_result":{"stdout":"fine"}}`, claudeDelta),
	noise: `{"type":"stream_event","event":{"type":"content_block_delta"}}`,
	finish: say(`{"type":"assistant","message":{"id":"last","content":[{"type":"text","text":"42"}],`+claudeUsage+`}}`,
		claudeDelta,
		`{"is_error":false,"subtype":"success","result":"42","type":"result"}`),
	down: say(`{"type":"result","subtype":"success","is_error":true,"api_error_status":529,"result":"API `+
		`Error: 529"}`) + "; exit 1",
	overflow: say(`{"type":"result","is_error":true,"api_error_status":400,"result":"Prompt is too long"}`) +
		"; exit 1",
}, {
	preset: "codex", protocol: abi.ProtocolOpenAI,
	work: inSession(`{"type":"response_item","payload":{"type":"reasoning","summary":[{"type":"summary_text",`+
		`"text":"Hm."}],"content":null}}`,
		`{"type":"response_item","payload":{"type":"function_call","call_id":"c#","name":"sh",`+
			`"arguments":"{\"line\":\"git reflog\"}"}}`, codexUsage,
		`{"type":"response_item","payload":{"type":"function_call_output","call_id":"c#","output":"fine"}}`) + "; " +
		say(`{"type":"item.completed","item":{"type":"command_execution","aggregated_output":"fine"}}`),
	noise: `{"type":"item.updated","item":{"type":"todo_list"}}`,
	finish: inSession(`{"type":"response_item","payload":{"type":"message","role":"assistant",`+
		`"content":[{"type":"output_text","text":"42"}]}}`, codexUsage) + "; " +
		say(`{"type":"turn.completed","usage":{}}`),
	down: say(`{"type":"turn.failed","error":{"message":"unexpected status 503 Service Unavailable"}}`) +
		"; exit 1",
	overflow: say(`{"type":"turn.failed","error":{"message":"out of room in the context window"}}`) + "; exit 1",
}, {
	preset: "pi", protocol: abi.ProtocolOpenAI,
	work: say(`{"type":"message_end","message":{"role":"assistant","content":[{"type":"thinking","thinking":"Hm."},`+
		`{"type":"toolCall","id":"c#","name":"sh","arguments":{"line":"git reflog"}}],`+piUsage+
		`,"stopReason":"toolUse"}}`,
		`{"type":"message_end","message":{"role":"toolResult","toolCallId":"c#","content":[{"type":"text",`+
			`"text":"fine"}]}}`),
	noise: `{"type":"message_update","assistantMessageEvent":{"type":"text_delta"}}`,
	finish: say(`{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"42"}],` +
		piUsage + `,"stopReason":"stop"}}`),
	down: say(`{"type":"message_end","message":{"role":"assistant","content":[],"stopReason":"error",` +
		`"errorMessage":"Connection error."}}`),
	overflow: say(`{"type":"message_end","message":{"role":"assistant","content":[],"stopReason":"error",` +
		`"errorMessage":"400: context_length_exceeded"}}`),
}}

// steps joins shell lines, and gives each its own ids.
func steps(lines ...string) (script string) {
	for i, line := range lines {
		script += strings.ReplaceAll(line, "#", fmt.Sprint(i)) + "\n"
	}
	return script
}

func usage(calls int64) abi.Usage {
	return abi.Usage{InputTokens: 100 * calls, CachedTokens: 30 * calls, OutputTokens: 7 * calls}
}

func TestPresetsConvertEvents(t *testing.T) {
	t.Parallel()
	for _, p := range programs {
		t.Run(p.preset, func(t *testing.T) {
			t.Parallel()
			h := pt.NewHome(t)
			r := run{home: h, protocol: p.protocol, harness: pt.Params{
				"preset": p.preset, "program": "fake", "bundle": h.Write("fake",
					`[ "$1" = --version ] && echo "fake 9.8.7" || . "$AGENT_STATE/prompt.md"`),
			}}
			const work, flagged = "\n(Hm.)  sh{\"line\":\"git reflog\"} -> fine", " searched_git_history"
			long := strings.ReplaceAll(p.work, "fine", strings.Repeat("é", 80_000))
			cases := map[string]struct {
				prompt, ended string
				calls         int
			}{
				"solved":    {steps("echo not JSON", p.work, say(p.noise), p.finish), "1" + flagged, 2},
				"recovered": {steps(strings.TrimSuffix(p.down, "; exit 1"), p.work, p.finish), "1" + flagged, 2},
				"long": {
					steps(long, long, "yes "+abi.Quote(p.noise)+" | head -n 20000", long, long, p.finish),
					"1" + flagged, 5,
				},
				"huge": {
					steps(p.work, `printf '{"type":"message_end"'; head -c 1100000 /dev/zero | tr '\0' ' '; echo }`,
						p.finish), "1" + flagged + " trajectory_incomplete", 2,
				},
				"crashed":   {steps(p.work, `printf '{"type":"assis'; exit 3`), "0 agent_failed" + flagged, 1},
				"overflow":  {steps(p.work, p.overflow), "0 context_overflow" + flagged, 1},
				"down":      {steps(p.work, p.down), "model_unavailable", 1},
				"stillborn": {"echo unknown option >&2; exit 2", "setup_failed", 0},
			}
			for id, c := range cases {
				r.tasks = append(r.tasks, task{"id": id, "prompt": c.prompt, "target": "42"})
			}
			o := r.do(t)
			for id, c := range cases {
				o.ended(id, c.ended)
				o.used(id, c.calls, usage(int64(c.calls)))
			}
			if got, want := o.story("solved"), p.preset+" 9.8.7"+work+"\n() 42"; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			n := strings.Count(o.story("long"), "é")
			if n != 4*80_000 || strings.Count(o.file("long", "agent/stdout.log"), p.noise) != 20000 {
				t.Errorf("the long trajectory has %d characters of results, or its log is not whole", n)
			}

			t.Run("timeout", func(t *testing.T) {
				if p.preset != "codex" { // whose events are the hardest to come by
					pt.Long(t)
				}
				retrying := strings.TrimSuffix(p.down, "; exit 1")
				r.tasks = []task{
					{"id": "slow", "prompt": steps(p.work, p.work, "echo READY; sleep 600"), "verify": "true"},
					{
						"id": "waiting", "prompt": steps(p.work, retrying, retrying, "echo READY; sleep 600"),
						"verify": "true",
					},
				}
				o := r.untilReady(t, 2)
				o.ended("slow", "1 agent_timeout"+flagged)
				o.used("slow", 2, usage(2))
				contains(t, "the trajectory", o.story("slow"), work+work)
				o.ended("waiting", "model_unavailable")
			})
		})
	}
}
