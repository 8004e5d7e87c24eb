package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// These clients have no transport, so they can reach nothing.
func TestWhereKeysGo(t *testing.T) {
	both := map[string]string{"OPENAI_API_KEY": "oa", "ANTHROPIC_API_KEY": "an"}
	for _, c := range []struct {
		settings Settings
		env      map[string]string
		want     string // the URL, Authorization and X-Api-Key, or the problem
	}{
		{Settings{}, both, "https://api.openai.com/v1/responses|Bearer oa|"},
		{Settings{Protocol: abi.ProtocolOpenAI}, both, "https://api.openai.com/v1/chat/completions|Bearer oa|"},
		{Settings{BaseURL: "https://other.test/v1/responses/?v=1"}, both, "https://other.test/v1/responses?v=1||"},
		{Settings{Model: "claude-x"}, both, "https://api.anthropic.com/v1/messages||an"},
		{Settings{BaseURL: "https://API.anthropic.com:443/v1/"}, both, "https://API.anthropic.com:443/v1/messages||an"},
		{Settings{Model: "claude-x", BaseURL: "http://localhost:1/v1/chat/completions"}, both, "http://localhost:1/v1/chat/completions|Bearer oa|"},
		{Settings{BaseURL: "http://[::1]:1", Protocol: abi.ProtocolAnthropic}, both, "http://[::1]:1/v1/messages|Bearer an|an"},
		{Settings{BaseURL: "https://other.test/v1?api-version=1"}, both, "https://other.test/v1/chat/completions?api-version=1||"},
		{Settings{BaseURL: "http://api.openai.com/v1"}, both, "http://api.openai.com/v1/chat/completions||"},
		{Settings{BaseURL: "https://api.openai.com.other.test"}, both, "https://api.openai.com.other.test/chat/completions||"},
		{Settings{BaseURL: "https://other.test", APIKey: "own"}, both, "https://other.test/chat/completions|Bearer own|"},
		{Settings{}, map[string]string{"OPENAI_API_KEY": "oa\n", "OPENAI_BASE_URL": "https://other.test/v1/"}, "https://other.test/v1/chat/completions|Bearer oa|"},
		{Settings{Model: "claude-x"}, map[string]string{"ANTHROPIC_AUTH_TOKEN": "t"}, "https://api.anthropic.com/v1/messages|Bearer t|"},
		{Settings{}, nil, "api_key none is set for api.openai.com; set OPENAI_API_KEY"},
		{Settings{}, map[string]string{"OPENAI_BASE_URL": "localhost:8000"}, "base_url $OPENAI_BASE_URL must be a URL"},
		{Settings{BaseURL: "https://me:word@other.test"}, nil, "base_url it must not hold a user"},
		{Settings{APIKey: "a\r\nb"}, nil, "api_key has a character"},
		{Settings{Headers: map[string]string{"a b": "c"}}, both, "headers/a b is not a valid header"},
		{Settings{Params: map[string]json.RawMessage{"messages": []byte("[]")}}, both, "params/messages is Paddock's"},
	} {
		c.settings.Model = cmp.Or(c.settings.Model, "m")
		client, problems := new(Service).Client(c.settings, Options{Getenv: func(name string) string { return c.env[name] }})
		if problems != nil {
			if got := problems[0].Field + " " + problems[0].Message; !strings.HasPrefix(got, c.want) {
				t.Errorf("%+v: got %s, want %s", c.settings, got, c.want)
			}
		} else if got := fmt.Sprint(client.url, "|", client.header.Get("Authorization"), "|", client.header.Get("X-Api-Key")); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.settings, got, c.want)
		}
	}
}

func TestCost(t *testing.T) {
	usage := abi.Usage{InputTokens: 7e6, CachedTokens: 4e6, CacheWriteTokens: 2e6, OutputTokens: 1e6}
	for want, prices := range map[float64]*Prices{
		21 + 15:        {Input: 3, Output: 15},
		3 + 0 + 8 + 15: {Input: 3, Output: 15, CachedInput: new(0.0), CacheWrite: new(4.0)},
	} {
		if got := *prices.Cost(usage); got != want {
			t.Errorf("got $%g, want $%g", got, want)
		}
	}
}

func TestWhatRefusalsMean(t *testing.T) {
	for _, c := range []struct {
		status       int
		body         string
		fresh, later abi.Code // before and after the server has accepted a request
	}{
		{400, `{"object":"error","message":"This model's maximum context length is 4096 tokens.","type":"BadRequestError","code":400}`, abi.ContextOverflow, abi.ContextOverflow},
		{400, `{"error":{"code":400,"message":"the request exceeds the available context size","type":"exceed_context_size_error"}}`, abi.ContextOverflow, abi.ContextOverflow},
		{400, `{"object":"error","message":"The input (9 tokens) is longer than the model's context length (8 tokens)."}`, abi.ContextOverflow, abi.ContextOverflow},
		{413, `{"error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}`, abi.ContextOverflow, abi.ContextOverflow},
		{413, `<html>413 Request Entity Too Large</html>`, abi.TooLarge, abi.TooLarge},
		{400, `{"message":"'max_tokens' is too large: 2048. This model's maximum context length is 2048 tokens and your request has 9 input tokens"}`, abi.BadSettings, abi.BadSettings},
		{400, `{"message":"Requested token count exceeds the model's maximum context length of 1024 tokens."}`, abi.BadSettings, abi.BadSettings},
		{400, `{"error":{"message":"Unsupported parameter: 'top_k'","param":"top_k"}}`, abi.BadSettings, abi.Invalid},
		{400, `{"error":{"code":"content_filter","message":"no"}}`, abi.Invalid, abi.Invalid},
		{404, `{"error":"model 'x' not found"}`, abi.BadSettings, abi.ModelUnavailable},
		{308, ``, abi.BadSettings, abi.ModelUnavailable},
		{403, `Forbidden`, abi.Unauthorized, abi.Unauthorized},
		{402, `{}`, abi.Unauthorized, abi.Unauthorized},
		{429, `{"error":{"message":"Too many tokens for the context window of one minute"}}`, abi.ModelUnavailable, abi.ModelUnavailable},
		{500, `{"error":{"message":"image input is not supported"}}`, abi.ModelUnavailable, abi.Invalid},
		{408, ``, abi.ModelUnavailable, abi.ModelUnavailable},
	} {
		client := newClient(t, Settings{BaseURL: "http://localhost:1", Params: map[string]json.RawMessage{"max_tokens": []byte("2048")}}, nil)
		for _, want := range []abi.Code{c.fresh, c.later} {
			if got := client.classify(refusalOf(&http.Response{StatusCode: c.status}, []byte(c.body))); got.code != want {
				t.Errorf("%d %s: got %s, want %s", c.status, c.body, got.code, want)
			}
			client.proven.Store(true)
		}
	}
}

func TestReplyThatTheServerEndedIsNoAnswer(t *testing.T) {
	client := newClient(t, Settings{BaseURL: "http://localhost:1"}, nil)
	for reason, want := range map[string]abi.Code{"content_filter": abi.Invalid, "abort": abi.ModelUnavailable, "insufficient_system_resource": abi.ModelUnavailable} {
		_, err := decode(&chatDecoder{}, strings.NewReader(`{"choices":[{"message":{"content":"The answer"},"finish_reason":"`+reason+`"}]}`), false)
		if err == nil || client.classify(err).code != want {
			t.Errorf("%s: got %v, want %s", reason, err, want)
		}
	}
}

func newClient(t testing.TB, s Settings, transport http.RoundTripper) *Client {
	t.Helper()
	s.Model = cmp.Or(s.Model, "m")
	client, problems := new(Service).Client(s, Options{Transport: transport, Getenv: func(string) string { return "" }})
	if problems != nil {
		t.Fatal(problems)
	}
	return client
}
