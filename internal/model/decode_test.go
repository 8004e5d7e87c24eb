package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/paddock-run/paddock/abi"
)

func stream(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

func callPiece(name, arguments string) string {
	return delta(fmt.Sprintf(`"tool_calls":[{"index":0,"function":{"name":%q,"arguments":%q}}]`, name, arguments))
}

// replies are shapes that servers send and the scripted one does not.
var replies = []struct {
	protocol   protocol
	body, want string
}{
	{
		openAI{}, ": keep-alive\r\n\r\ndata:{\"choices\":\r\ndata:[{\"delta\":{\"content\":\"a\"}," +
			"\"finish_reason\":\"length\"}]}", "text:a cut",
	},
	{
		openAI{}, stream(`{"choices":[],"prompt_filter_results":[]}`,
			delta(`"reasoning":"r","reasoning_content":"r","content":null`), delta(`"refusal":"no"`), "[DONE]",
			"junk"), "reasoning:r text:no refused",
	},
	{
		openAI{}, stream(delta(`"content":[{"type":"text","text":"a"}]`),
			`{"choices":[{"index":1,"delta":{"content":"b"}}]}`, "[DONE]"), "text:a",
	},
	{openAI{}, stream(
		delta(`"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{"}},{"index":1,"id":"b",`+
			`"function":{"name":"g","arguments":null}}]`),
		delta(`"tool_calls":[{"index":1,"function":{"arguments":"[]"}},{"index":0,"id":"a","function":{"name":"f",`+
			`"arguments":"}"}}]`), "[DONE]",
	), "tool_call:af{} tool_call:bg[]"},
	{openAI{}, stream(
		delta(`"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"x":1}}}]`),
		delta(`"tool_calls":[{"id":"b","function":{"name":"f","arguments":"{}"}}]`), "[DONE]",
	), `tool_call:af{"x":1} tool_call:bf{}`},
	{
		openAI{}, `{"choices":[{"message":{"tool_calls":[{"function":{"name":"f"}},{"function":{"name":"g"}}]}}],` +
			`"usage":{"prompt_tokens":9,"completion_tokens":-4,"prompt_cache_hit_tokens":5,` +
			`"prompt_tokens_details":null}}`, "tool_call:f tool_call:g {9 5 0 0}",
	},
	// One index and no ids: whole calls, calls in pieces, and a name that comes with every piece.
	{
		openAI{}, stream(callPiece("f", `{"x":1}`), callPiece("f", `{"x":2}`), callPiece("g", ``),
			callPiece("f", `{}`), "[DONE]"), `tool_call:f{"x":1} tool_call:f{"x":2} tool_call:g tool_call:f{}`,
	},
	{
		openAI{}, stream(callPiece("f", ``), callPiece("", `{"x":`), callPiece("", `{}}`), callPiece("f", ``),
			callPiece("", `{"x":`), callPiece("", `2}`), "[DONE]"), `tool_call:f{"x":{}} tool_call:f{"x":2}`,
	},
	{
		openAI{}, stream(callPiece("f", `{"x":"}`), callPiece("f", `{"`), callPiece("f", `}`), callPiece("f", ``),
			"[DONE]"), `tool_call:f{"x":"}{"}`,
	},
	{
		openAI{}, `{"choices":[{"message":{"content":"a"}}],"usage":{"prompt_tokens":10,"completion_tokens":100,` +
			`"total_tokens":20110}}`, "text:a {10 0 0 20100}",
	},
	{
		openAI{}, stream(delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"r"}]}]`),
			delta(`"content":"a"`), "[DONE]"), "reasoning:r text:a",
	},
	{
		openAI{}, stream(delta(`"content":"It was"`), `{"choices":[{"finish_reason":"content_filter: RECITATION"}]}`,
			"[DONE]"), "text:It was refused",
	},
	{openAI{}, `{"choices":[{"finish_reason":"SAFETY"}]}`, "refused"},
	{
		openAI{}, `{"choices":[{"finish_reason":"function_call_filter: MALFORMED_FUNCTION_CALL"}]}`,
		"tool_call:(unparsed)",
	},
	{
		openAI{}, `{"choices":[{"finish_reason":"error","native_finish_reason":"MALFORMED_FUNCTION_CALL"}]}`,
		"tool_call:(unparsed)",
	},
	{openAI{}, `{"choices":[{"finish_reason":"error","error":{"code":502,"message":"gone"}}]}`, "HTTP 502: gone"},
	{
		openAI{}, `{"choices":[{"message":{"content":"a"},"finish_reason":"insufficient_system_resource"}]}`,
		"ended the reply",
	},
	{
		openAI{}, "data: " + delta(`"content":"a"`) + "\n\nerror: {\"code\":500,\"message\":\"full\"}\n\n",
		"HTTP 500: full",
	},
	{anthropic{}, `{"type":"message","content":[],"stop_reason":"refusal"}`, "refused"},
	{anthropic{}, `{"error":{"code":500,"message":"full"}}`, "HTTP 500: full"},
	{openAI{}, stream("[DONE]"), "cut short"},
	{openAI{}, `{}`, "cut short"},
	{openAI{}, `<!doctype html>`, "web page"},
	{openAI{}, stream(`{"choices":[{"delta":{},"finish_reason":"abort"}]}`, "[DONE]"), `"abort"`},
	{openAI{}, `{"error":{"message":"slow down","code":429}}`, "HTTP 429: slow down"},
	{
		openAI{},
		stream(
			delta(`"tool_calls":[` +
				strings.Repeat(`{"id":"a","function":{"name":"f"}},{"id":"b","function":{"name":"f"}},`, maxParts) +
				`{}]`)), "more than 16 MiB or 1024 parts",
	},
	{anthropic{}, stream(
		`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_read_input_tokens":2,`+
			`"cache_creation_input_tokens":4,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"redacted_thinking","data":"xx"}}`,
		`{"type":"new_event"}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"new_block"}}`,
		`{"type":"content_block_delta","index":1,"delta":{"text":"lost"}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"a","name":"f","input":{}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"input_tokens":null,`+
			`"output_tokens":8}}`, `{"type":"message_stop"}`,
	), "redacted_thinking: tool_call:af{} cut {7 2 4 8}"},
	{anthropic{}, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`, "Overloaded"},
	{anthropic{}, stream(`{"type":"message_start","message":{}}`), "cut short"},
}

func TestDecode(t *testing.T) {
	for _, c := range replies {
		for _, isStream := range []bool{c.body[0] == 'd' || c.body[0] == ':', c.body[0] == ':'} {
			d, err := decode(c.protocol.newDecoder(), iotest.OneByteReader(strings.NewReader(c.body)), isStream)
			var words []string
			for _, p := range d.parts {
				if p.kind != partOpaque {
					words = append(words, p.kind+":"+p.id+p.name+p.text)
				}
			}
			if d.refused {
				words = append(words, "refused")
			}
			if d.cut {
				words = append(words, "cut")
			}
			if d.usage != (abi.Usage{}) {
				words = append(words, fmt.Sprint(d.usage))
			}
			got := strings.Join(words, " ")
			if err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%.300s\ngot %.200q and %v, want %q", c.body, got, err, c.want)
			}
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestEndlessReply(t *testing.T) {
	for _, isStream := range []bool{true, false} {
		_, err := decode(&chatDecoder{}, io.MultiReader(strings.NewReader("data: "), endless('x')), isStream)
		if !errors.Is(err, errTooLarge) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzDecode also sees that whatever a server says can be sent back to it.
func FuzzDecode(f *testing.F) {
	for _, c := range replies {
		f.Add(c.body[:min(len(c.body), 2000)])
	}
	f.Fuzz(func(t *testing.T, body string) {
		_ = refusalOf(&http.Response{Header: http.Header{"Retry-After": {body}}}, []byte(body)).Error()
		if object, _ := Arguments(body); !json.Valid(object) {
			t.Errorf("the arguments became %s", object)
		}
		for _, p := range []protocol{openAI{}, anthropic{}} {
			for _, isStream := range []bool{true, false} {
				d, _ := decode(p.newDecoder(), strings.NewReader(body), isStream)
				if text := encode(p.encode(message{abi.FromAssistant, d.parts})); !json.Valid([]byte(text)) {
					t.Errorf("the reply became %s", text)
				}
			}
		}
	})
}
