package modeltest

import (
	"net/http/httptest"
	"strings"
	"testing"
)

// Other tests count on these refusals to catch the host's mistakes.
func TestRefusesWhatVendorsRefuse(t *testing.T) {
	const (
		chat, messages, responses = "/v1/chat/completions", "/v1/messages", "/v1/responses"

		user     = `{"role":"user","content":"hi"}`
		chatCall = `{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f",` +
			`"arguments":"{}"}}]}`
		toolUse = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]}`
		result  = `{"type":"tool_result","tool_use_id":"a","content":"x"}`
	)
	for _, c := range []struct{ path, messages, want string }{
		{chat, user + "," + chatCall + `,{"role":"tool","tool_call_id":"a","content":""}`, "chat.completion"},
		{chat, ``, "at least one"},
		{chat, user + "," + chatCall, "has no result"},
		{chat, user + "," + chatCall + `,{"role":"tool","tool_call_id":"b","content":""}`, "answers no call"},
		{chat, user + "," + strings.Replace(chatCall, "{}", "{", 1), "JSON object"},
		{chat, `{"role":"assistant","content":null}`, "needs content"},
		{chat, "{\"role\":\"user\",\"content\":\"\xff\"}", "UTF-8"},
		{messages, user + "," + toolUse + `,{"role":"user","content":[` + result + `]}`, "end_turn"},
		{
			messages, user + "," + toolUse + `,{"role":"user","content":[{"type":"text","text":"x"},` + result + `]}`,
			"before any text",
		},
		{messages, `{"role":"user","content":" "}`, "non-whitespace"},
		{messages, `{"role":"system","content":"x"},` + user, "unexpected role"},
		{
			messages, user + `,{"role":"assistant","content":[{"type":"thinking","thinking":"x","signature":"y"}]}`,
			"signature",
		},
		{responses, user, "output_text"},
		{responses, user + `,{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}`, "has no result"},
	} {
		body := `{"model":"m","max_tokens":1,"messages":[` + c.messages + `]}`
		if c.path == responses {
			body = `{"model":"m","input":[` + c.messages + `]}`
		}
		req, res := httptest.NewRequest("POST", c.path, strings.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Anthropic-Version", "2023-06-01")
		New(Options{}).ServeHTTP(res, req)
		if !strings.Contains(res.Body.String(), c.want) {
			t.Errorf("%s %s: got %s, want %q in it", c.path, c.messages, res.Body, c.want)
		}
	}
}

func TestRefusesWhatHarborRefuses(t *testing.T) {
	const good = `{"schema_version":"ATIF-v1.7","agent":{"name":"a","version":"1"},"steps":[{"step_id":1,"source":"agent","message":"","llm_call_count":1,
		"timestamp":"2026-01-02T03:04:05Z","metrics":{},"tool_calls":[{"tool_call_id":"c","function_name":"f","arguments":{}}],
		"observation":{"results":[{"source_call_id":"c","content":[{"type":"text","text":"x"}]}]}}]}`
	if _, err := parseTrajectory([]byte(good), "."); err != nil {
		t.Fatal(err)
	}
	for from, to := range map[string]string{
		`"metrics":{}`: `"metrics":{"reward":1}`, `"step_id":1`: `"step_id":2`,
		`"source_call_id":"c"`: `"source_call_id":"d"`, `"source":"agent"`: `"source":"user"`,
		`T03:04:05Z`: ` at three`, `"llm_call_count":1`: `"llm_call_count":0`, `"arguments":{}`: `"arguments":"{}"`,
		`"message":"",`: ``, `,"version":"1"`: ``,
		`"type":"text","text":"x"`: `"type":"image","source":{"media_type":"image/png","path":"missing.png"}`,
	} {
		if _, err := parseTrajectory([]byte(strings.Replace(good, from, to, 1)), "."); err == nil {
			t.Errorf("%s was accepted in place of %s", to, from)
		}
	}
}
