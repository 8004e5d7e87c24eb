package model

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// clientWith returns a client that can reach nothing, or else its first problem.
func clientWith(s Settings, params string, env map[string]string) (*Client, string) {
	s.Model, s.APIKey, s.Params = cmp.Or(s.Model, "m"), "k", objectOf([]byte(params))
	client, problems := new(Service).Client(s, Options{Getenv: func(name string) string { return env[name] }})
	if problems != nil {
		return nil, problems[0].Field + " " + problems[0].Message
	}
	return client, ""
}

func TestDefaultProtocol(t *testing.T) {
	const chat, both = "openai-chat openai-chat", "openai-responses openai-chat"
	for _, c := range []struct {
		settings         Settings
		params, variable string
		want             string // the host's, and an agent program's
	}{
		{want: both},
		{params: `{"reasoning_effort":"high","max_tokens":16,"stop":null}`, want: both},
		{settings: Settings{BaseURL: "https://API.openai.com:443/v1/"}, variable: "http://localhost:1", want: both},
		{settings: Settings{Model: "o3-deep-research"}, variable: "https://api.openai.com/v1", want: both},
		{
			settings: Settings{Protocol: abi.ProtocolResponses}, params: `{"seed":1}`,
			want: "openai-responses openai-responses",
		},
		{variable: "http://localhost:1/v1", want: chat},
		{settings: Settings{BaseURL: "https://api.openai.com/v1/chat/completions"}, want: chat},
		{settings: Settings{Model: "gpt-4o-search-preview"}, want: chat},
		{params: `{"seed":1}`, want: chat},
		{params: `{"extra_body":{"stop":["\n"]}}`, want: chat},
		{params: `{"max_completion_tokens":1}`, want: chat},
	} {
		client, problem := clientWith(c.settings, c.params, map[string]string{"OPENAI_BASE_URL": c.variable})
		if problem != "" {
			t.Fatal(problem)
		}
		if got := client.Protocol + " " + client.ProgramProtocol; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// translations are params for chat completions, and what the Responses API is sent for them.
var translations = map[string]string{
	`{"temperature":0.5,"top_p":null}`:             `{"temperature":0.5}`,
	`{"store":true}`:                               `{"store":true}`,
	`{"max_tokens":99}`:                            `{"max_output_tokens":99}`,
	`{"max_tokens":99,"max_completion_tokens":88}`: `{"max_output_tokens":88}`,
	`{"max_tokens":99,"max_output_tokens":77}`:     `{"max_output_tokens":77}`,
	`{"stream_options":{"include_usage":true}}`:    `{}`,
	`{"logprobs":false,"tool_choice":"required"}`:  `{"tool_choice":"required"}`,
	`{"logprobs":true,"top_logprobs":2}`:           `{"include":["message.output_text.logprobs"],"top_logprobs":2}`,

	`{"reasoning_effort":"high"}`: `{"reasoning":{"effort":"high"},"include":["reasoning.encrypted_content"]}`,

	`{"reasoning_effort":"low","reasoning":{"summary":"auto"},"include":["reasoning.encrypted_content"]}`: `{
		"reasoning":{"effort":"low","summary":"auto"},"include":["reasoning.encrypted_content"]}`,
	`{"verbosity":"low","response_format":{"type":"json_object"}}`: `{
		"text":{"verbosity":"low","format":{"type":"json_object"}}}`,
	`{"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{"type":"object"}}}}`: `{
		"text":{"format":{"type":"json_schema","name":"n","schema":{"type":"object"},"strict":false}}}`,
	`{"tool_choice":{"type":"function","function":{"name":"f"}}}`: `{
		"tool_choice":{"type":"function","name":"f"}}`,
	`{"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"type":"function",` +
		`"function":{"name":"f"}}]}}}`: `{
		"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"type":"function","name":"f"}]}}`,
}

func TestChatParamsAreTranslated(t *testing.T) {
	for params, fields := range translations {
		client, problem := clientWith(Settings{}, params, nil)
		if problem != "" {
			t.Fatal(problem)
		}
		want := map[string]any{"model": "m", "stream": true, "store": false}
		for name, value := range objectOf([]byte(fields)) {
			want[name] = valueOf[any](value)
		}
		if got := valueOf[map[string]any]([]byte(client.opening + "}")); !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s}", params, client.opening)
		}
	}
}

func TestExtraBodyIsUnfolded(t *testing.T) {
	for params, want := range map[string]string{
		`{"top_p":1,"extra_body":{"top_k":20,"top_p":1.0}}`:  `"top_k":20,"top_p":1.0`,
		`{"extra_body":{"extra_body":{"google":{}}}}`:        `{"extra_body":{"google":{}},"model"`,
		`{"extra_body":{"stream":false}}`:                    `{"model":"m","stream":false`,
		`{"extra_body":null,"extra_headers":null}`:           `{"model":"m","stream":true`,
		`{"top_k":40,"extra_body":{"top_k":20}}`:             "params/top_k has another value in extra_body",
		`{"extra_body":"top_k=20"}`:                          "params/extra_body must be an object",
		`{"extra_body":{"model":"dearer"}}`:                  "params/model is Paddock's",
		`{"extra_headers":{"X-Key":"secret"}}`:               "set the model's headers",
		`{"extra_query":{"api-version":"1"}}`:                "add the query to base_url",
		`{"extra_body":{"extra_headers":{"for":"a proxy"}}}`: `{"extra_headers":{"for":"a proxy"},"model"`,
	} {
		client, got := clientWith(Settings{Protocol: abi.ProtocolOpenAI}, params, nil)
		if client != nil {
			got = client.opening
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", params, got, want)
		}
	}
}

func TestResponsesShareNoHistory(t *testing.T) {
	for _, params := range []string{
		`{"input":"x"}`, `{"conversation":"c"}`, `{"previous_response_id":"r"}`, `{"background":true}`,
	} {
		if _, problem := clientWith(Settings{}, params, nil); !strings.HasPrefix(problem, "params/") {
			t.Errorf("%s: got the problem %q", params, problem)
		}
	}
}
