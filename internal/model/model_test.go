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
		{
			Settings{Model: "claude-x", BaseURL: "http://localhost:1/v1/chat/completions"}, both,
			"http://localhost:1/v1/chat/completions|Bearer oa|",
		},
		{
			Settings{BaseURL: "http://[::1]:1", Protocol: abi.ProtocolAnthropic}, both,
			"http://[::1]:1/v1/messages|Bearer an|an",
		},
		{
			Settings{BaseURL: "https://other.test/v1?api-version=1"}, both,
			"https://other.test/v1/chat/completions?api-version=1||",
		},
		{Settings{BaseURL: "http://api.openai.com/v1"}, both, "http://api.openai.com/v1/chat/completions||"},
		{
			Settings{BaseURL: "https://api.openai.com.other.test"}, both,
			"https://api.openai.com.other.test/chat/completions||",
		},
		{
			Settings{BaseURL: "https://other.test", APIKey: "own"}, both,
			"https://other.test/chat/completions|Bearer own|",
		},
		{
			Settings{}, map[string]string{"OPENAI_API_KEY": "oa\n", "OPENAI_BASE_URL": "https://other.test/v1/"},
			"https://other.test/v1/chat/completions|Bearer oa|",
		},
		{
			Settings{Model: "claude-x"}, map[string]string{"ANTHROPIC_AUTH_TOKEN": "t"},
			"https://api.anthropic.com/v1/messages|Bearer t|",
		},
		{Settings{}, nil, "api_key none is set for api.openai.com; set OPENAI_API_KEY"},
		{Settings{}, map[string]string{"OPENAI_BASE_URL": "localhost:8000"}, "base_url $OPENAI_BASE_URL must be a URL"},
		{Settings{BaseURL: "https://me:word@other.test"}, nil, "base_url it must not hold a user"},
		{Settings{APIKey: "a\r\nb"}, nil, "api_key has a character"},
		{Settings{Headers: map[string]string{"a b": "c"}}, both, "headers/a b is not a valid header"},
		{Settings{Params: map[string]json.RawMessage{"messages": []byte("[]")}}, both, "params/messages is Paddock's"},
	} {
		c.settings.Model = cmp.Or(c.settings.Model, "m")
		client, problems := new(Service).Client(c.settings,
			Options{Getenv: func(name string) string { return c.env[name] }})
		if problems != nil {
			if got := problems[0].Field + " " + problems[0].Message; !strings.HasPrefix(got, c.want) {
				t.Errorf("%+v: got %s, want %s", c.settings, got, c.want)
			}
		} else if got := fmt.Sprint(client.url, "|", client.header.Get("Authorization"), "|",
			client.header.Get("X-Api-Key")); got != c.want {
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

func newClient(t testing.TB, s Settings, transport http.RoundTripper) *Client {
	t.Helper()
	s.Model = cmp.Or(s.Model, "m")
	client, problems := new(Service).Client(s, Options{Transport: transport, Getenv: func(string) string { return "" }})
	if problems != nil {
		t.Fatal(problems)
	}
	return client
}
