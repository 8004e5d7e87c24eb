package main

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// Whole runs are tested in test/command.

func TestStatusIn(t *testing.T) {
	for message, want := range map[string]int{
		"Reconnecting... 1/5 (unexpected status 401 Unauthorized: no, url: http://h:503/v1)": 401,
		"exceeded retry limit, last status: 429 Too Many Requests":                           429,
		`429: {"code":"insufficient_quota"}`:                                                 429,
		"API error (503): busy":                                                              503,
		"4096 tokens are too many for http://h:503/v1":                                       0,
	} {
		if got := statusIn(message); got != want {
			t.Errorf("%q: got %d, want %d", message, got, want)
		}
	}
}

func TestSilenceOfHalfTheTimeIsAnOutage(t *testing.T) {
	for preset, e := range map[string]struct{ call, result, fragment string }{
		"claude-code": {
			`{"type":"assistant","message":{"id":"a","content":[{"type":"tool_use"}]}}`,
			`{"type":"user","message":{"content":[{"type":"tool_result"}]},"timestamp":"1970-01-01T00:16:40.000Z",` +
				`"tool_use_result":{}}`,
			`{"type":"stream_event","event":{"index":0,"type":"content_block_start"}}`,
		},
		"codex": {
			`{"type":"response_item","payload":{"type":"function_call"}}`,
			`{"timestamp":"1970-01-01T00:16:40.000Z","type":"response_item","payload":{"type":"function_call_output"}}`,
			`{"type":"response_item","payload":{"type":"reasoning"}}`,
		},
		"pi": {
			`{"type":"message_end","message":{"role":"assistant","content":[{"type":"toolCall"}]}}`,
			`{"type":"message_end","message":{"role":"toolResult","timestamp":1000000}}`,
			`{"type":"message_update","assistantMessageEvent":{"type":"thinking_start"}}`,
		},
	} {
		for name, c := range map[string]struct {
			events  []string
			stopped int64 // the result is at 1000
			outage  bool
		}{
			"never replied":      {nil, 1000, true},
			"still on its first": {[]string{e.fragment}, 1090, false},
			"fell silent":        {[]string{e.call, e.result}, 1050, true},
			"was just asked":     {[]string{e.call, e.result}, 1049, false},
			"is replying":        {[]string{e.call, e.result, e.fragment}, 1090, false},
			"a tool is running":  {[]string{e.call, e.call, e.result}, 1090, false},
		} {
			logs := []string{strings.Join(c.events, "\n") + "\n"}
			if p := presets[preset]; p.session == "" { // a long log is filtered first
				sed := exec.Command("sed", "-n", p.filter)
				sed.Stdin = strings.NewReader(logs[0])
				filtered, err := sed.Output()
				logs = append(logs, string(filtered))
				if err != nil {
					t.Fatal(err)
				}
			}
			for _, log := range logs {
				r := &record{}
				if err := r.convert(t.Context(), abi.Text(log), presets[preset].reader(r)); err != nil {
					t.Fatal(err)
				}
				if err := r.wait.outage(preset, step{
					limit: 100 * time.Second, stopped: time.Unix(c.stopped, 0),
				}); errors.Is(err, abi.ModelUnavailable) != c.outage {
					t.Errorf("%s, %s: got %v from %s", preset, name, err, log)
				}
			}
		}
	}
}

func TestUsageBesidesTheTurnsIsCountedOnce(t *testing.T) {
	const (
		claudeTurn  = `{"type":"assistant","message":{"id":"a","usage":{"input_tokens":10}}}` + "\n"
		claudeChild = `{"type":"assistant","parent_tool_use_id":"c","message":{"id":"b","usage":{"input_tokens":5}}}` +
			"\n"
		codexTurn = `{"type":"response_item","payload":{"type":"reasoning"}}` + "\n" +
			`{"type":"token_usage_record","payload":{"thread_id":"a","session_id":"a","response_id":"1",` +
			`"usage":{"input_tokens":10}}}` + "\n"
		codexChild = `{"type":"token_usage_record","payload":{"thread_id":"b","session_id":"a","response_id":"2",` +
			`"usage":{"input_tokens":5}}}` + "\n"
	)
	for _, c := range []struct {
		preset, events string
		want           int64
	}{
		{"claude-code", claudeTurn + claudeChild + claudeChild, 5},
		{
			"claude-code", claudeTurn + claudeChild +
				`{"type":"result","modelUsage":{"x":{"inputTokens":15},"y":{"inputTokens":2}}}`, 7,
		},
		{"codex", codexTurn + codexChild + codexChild + `{"type":"turn.completed","usage":{"input_tokens":10}}`, 5},
		{"pi", `{"type":"compaction_end","result":{"usage":{"input":3,"cacheRead":1}}}`, 4},
	} {
		r := &record{}
		if err := r.convert(t.Context(), abi.Text(c.events), presets[c.preset].reader(r)); err != nil {
			t.Fatal(err)
		}
		r.take(len(r.turns))
		if r.rest().InputTokens != c.want {
			t.Errorf("%s: got %d more tokens, want %d", c.events, r.rest().InputTokens, c.want)
		}
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(`{"type":"stream_event","event":{"type":"message_delta"}}` + "\n" +
		`{"type":"assistant","message":{"content":[{"type":"tool_use","input":{}}]}}`)
	f.Add(`{"type":"token_usage_record","payload":{}}` + "\n" +
		`{"payload":{"type":"function_call_output","output":[{"type":"input_image"}]}}`)
	f.Add(`{"type":"message_end","message":{"role":"assistant","stopReason":"error","errorMessage":"status: ` +
		`5","content":"x"}}`)
	f.Fuzz(func(t *testing.T, events string) {
		for name, p := range presets {
			r := &record{}
			if err := r.convert(context.Background(), abi.Text(events).Slice(0, window/128), p.reader(r)); err != nil {
				t.Fatal(err)
			}
			if r.replies > 0 && r.reply().Message.From != abi.FromAssistant {
				t.Errorf("%s lost its place: %+v", name, r)
			}
		}
	})
}
