package model

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// outcomeOf names what a failure comes to.
func outcomeOf(f failure) string {
	var d draft
	switch {
	case f.limited:
		return "overload"
	case f.amend == nil:
		return string(f.code)
	}
	f.amend(&d, f.refusal)
	if d.refused {
		return "refused"
	}
	return "unparsed " + d.parts[0].text
}

func TestWhatErrorsMean(t *testing.T) {
	const tooLong = "too_large too_large context_overflow"
	for _, c := range []struct {
		server string
		status int
		body   string
		// want has the outcomes of a run's first request, of a later trial's first and
		// of a later turn; or one for all three. says is in the last one's message.
		want, says string
	}{
		{"llama.cpp", 400, recorded(t, "first-prompt-too-long.400.json"), tooLong, "request (337 tokens) exceeds"},
		{
			"llama.cpp", 500,
			`{"error":{"code":500,"message":"Context size has been exceeded.","type":"server_error"}}`, "overload", "",
		},
		{
			"llama.cpp", 500, `{"error":{"code":500,"message":"tools param requires --jinja flag"}}`,
			"bad_settings model_unavailable model_unavailable", "",
		},
		{
			"llama.cpp", 500, `{"error":{"message":"image input is not supported"}}`,
			"model_unavailable invalid invalid", "",
		},
		{
			"vLLM", 400, `{"object":"error","message":"This model's maximum context length is 131072 ` +
				`tokens.","type":"BadRequestError","code":400}`, tooLong, "",
		},
		{
			"vLLM", 400, `{"error":{"message":"This model's maximum context length is 32768 tokens. ` +
				`However, you requested 32000 output tokens and your prompt contains 1500 input tokens"}}`,
			"too_large", "lower it",
		},
		{
			"vLLM", 400, `{"message":"'max_tokens' is too large: 32000. This model's maximum context length is 2048 ` +
				`tokens and your request has 9 input tokens"}`, "bad_settings", "no prompt can fit",
		},
		{
			"SGLang", 400, `{"message":"Requested token count exceeds the model's maximum context length of 32768 ` +
				`tokens. You requested a total of 33500 tokens"}`, "too_large", "33500",
		},
		{
			"SGLang", 400, `{"object":"error","message":"Input length (60000 tokens) exceeds the maximum allowed ` +
				`length (57094 tokens)."}`, tooLong, "",
		},
		{
			"SGLang", 400, `{"object":"error","message":"The input (90000 tokens) is longer than the model's context ` +
				`length (65536 tokens)."}`, tooLong, "",
		},
		{
			"Ollama", 500, `{"error":{"message":"error parsing tool call: raw='{\"a\":\"context length', ` +
				`err=unexpected end of JSON input"}}`, `unparsed {"a":"context length`, "",
		},
		{
			"Ollama", 404, `{"error":"model 'x' not found"}`, "bad_settings model_unavailable model_unavailable",
			"HTTP 404: model 'x' not found",
		},
		{
			"Groq", 400, `{"error":{"message":"Failed to call a function.","code":"tool_use_failed",` +
				`"failed_generation":"<function=f{"}}`, "unparsed <function=f{", "",
		},
		{
			"Groq", 413, `{"error":{"message":"Request too large for model m on tokens per minute (TPM): Limit 6000, ` +
				`Requested 9000","code":"rate_limit_exceeded"}}`, "too_large", "no wait",
		},
		{
			"OpenRouter", 400, `{"error":{"message":"Provider returned error","code":400,` +
				`"metadata":{"raw":"{\"type\":\"error\",\"error\":{\"message\":\"prompt is too long: 210000 ` +
				`tokens\"}}"}}}`, tooLong, "Provider returned error: prompt is too long",
		},
		{
			"OpenRouter", 400, `{"error":{"message":"Provider returned error",` +
				`"metadata":{"raw":{"error":{"message":"No.","code":"content_filter"}}}}}`, "refused", "",
		},
		{
			"OpenRouter", 502, `{"error":{"message":"Provider returned error","metadata":{"raw":"upstream hung up"}}}`,
			"model_unavailable", "upstream hung up",
		},
		{
			"OpenRouter", 403,
			`{"error":{"code":403,"message":"m requires moderation. Your input was flagged for \"violence\"."}}`,
			"refused", "",
		},
		{
			"OpenAI", 429, `{"error":{"message":"Request too large for m in organization o on tokens per min (TPM): ` +
				`Limit 30000, Requested 45000.","code":"rate_limit_exceeded"}}`, "too_large", "no wait",
		},
		{
			"OpenAI", 429, `{"error":{"message":"Rate limit reached for m on tokens per min (TPM): Limit 30000, Used ` +
				`29000, Requested 2000."}}`, "overload", "",
		},
		{
			"OpenAI", 400, `{"error":{"message":"Function tools with reasoning_effort are not supported for m in ` +
				`/v1/chat/completions. Please use /v1/responses instead."}}`, "bad_settings invalid invalid", "",
		},
		{
			"OpenAI", 400, `{"error":{"message":"Unsupported parameter: 'top_k'","param":"top_k"}}`,
			"bad_settings invalid invalid", "",
		},
		{"Azure", 400, `{"error":{"code":"content_filter","message":"no"}}`, "refused", ""},
		{
			"Anthropic", 400, `{"type":"error","error":{"type":"invalid_request_error","message":"You have reached ` +
				`your specified API usage limits. You will regain access on 2027-01-01."}}`, "unauthorized",
			"regain access",
		},
		{
			"Anthropic", 400, `{"type":"error","error":{"type":"invalid_request_error","message":"You have reached ` +
				`your specified workspace API usage limits."}}`, "unauthorized", "",
		},
		{
			"Anthropic", 413, `{"error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}`,
			tooLong, "",
		},
		{
			"Gemini", 400, `[{"error":{"code":400,"message":"The input token count (9) exceeds the maximum number of ` +
				`tokens allowed (8).","status":"INVALID_ARGUMENT"}}]`, tooLong, "HTTP 400: The input",
		},
		{"DeepSeek", 400, `{"error":{"message":"Content Exists Risk"}}`, "refused", ""},
		{
			"any", 400, `{"detail":"9000 tokens exceed our capacity"}`, "bad_settings invalid context_overflow",
			"HTTP 400: 9000",
		},
		{"any", 429, `{"error":{"message":"Too many tokens for the context window of one minute"}}`, "overload", ""},
		{"any", 413, `<html>413 Request Entity Too Large</html>`, "too_large", "proxy"},
		{"any", 308, ``, "bad_settings model_unavailable model_unavailable", ""},
		{"any", 403, `Forbidden`, "unauthorized", ""},
		{"any", 402, `{}`, "unauthorized", ""},
		{"any", 408, ``, "model_unavailable", ""},
	} {
		client := newClient(t, Settings{
			BaseURL: "http://localhost:1", Params: map[string]json.RawMessage{"max_tokens": []byte("32000")},
		}, nil)
		var got []string
		var f failure
		for _, now := range []circumstances{first, first, later} {
			f = client.classify(refusalOf(&http.Response{StatusCode: c.status}, []byte(c.body)), now)
			got = append(got, outcomeOf(f))
			client.proven.Store(true)
		}
		if got[0] == got[1] && got[1] == got[2] {
			got = got[:1]
		}
		message := client.explain(f, 1).Error()
		if strings.Join(got, " ") != c.want || !strings.Contains(message, c.says) {
			t.Errorf("%s, %d %s:\ngot %s and %q, want %s and %q",
				c.server, c.status, c.body, got, message, c.want, c.says)
		}
	}
}

func TestServerThatFailsMidReplyIsOverloadedInAnyWords(t *testing.T) {
	client := newClient(t, Settings{BaseURL: "http://localhost:1"}, nil)
	err := parseRefusal([]byte(`{"error":{"code":500,"message":"ran out of context window"}}`))
	if f := client.judge(&draft{parts: []part{{text: "So far"}}}, err, later); !f.limited {
		t.Errorf("got %s", outcomeOf(*f))
	}
}

func TestFailuresOfPrograms(t *testing.T) {
	for _, client := range []*Client{nil, newClient(t, Settings{BaseURL: "http://localhost:1"}, nil)} {
		for _, c := range []struct {
			told    abi.ModelFailure
			isFirst bool
			want    string
		}{
			{abi.ModelFailure{Message: "Prompt is too long"}, true, "too_large"},
			{abi.ModelFailure{Message: "Prompt is too long"}, false, "context_overflow"},
			{abi.ModelFailure{Status: 400, Message: "Output blocked by content filtering policy"}, false, "refused"},
			{abi.ModelFailure{Status: 401, Message: "no"}, true, "unauthorized"},
			{abi.ModelFailure{Message: "connection reset"}, false, "model_unavailable"},
			{abi.ModelFailure{Status: 400, Message: "Credit balance is too low"}, true, "unauthorized"},
			{abi.ModelFailure{Status: 429, Message: `429: {"code":"insufficient_quota"}`}, true, "unauthorized"},
			{
				abi.ModelFailure{Status: 429, Message: "429 too many tokens for your context length tier"}, false,
				"model_unavailable",
			},
			{abi.ModelFailure{Status: 529, Message: "Overloaded"}, true, "model_unavailable"},
			{
				abi.ModelFailure{Message: "stream disconnected before completion: error sending request"}, true,
				"model_unavailable",
			},
			{
				abi.ModelFailure{Message: "The model `x` does not exist or you do not have access to it."}, true,
				"bad_settings",
			},
			{
				abi.ModelFailure{Status: 404, Message: "unexpected status 404 Not Found, url: http://h/v1/responses"},
				true, "bad_settings",
			},
			{
				abi.ModelFailure{Status: 400, Message: "400: This model's maximum context length is 4096 tokens."},
				false, "context_overflow",
			},
		} {
			refused, err := client.Failed(c.told, c.isFirst)
			if refused != (c.want == "refused") || (err == nil) != refused ||
				err != nil && fmt.Sprint(abi.AsError(err).Code) != c.want {
				t.Errorf("%+v: got %v and %v, want %s", c.told, refused, err, c.want)
			}
		}
	}
}
