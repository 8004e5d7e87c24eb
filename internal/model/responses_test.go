package model

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

func responseEvent(name, fields string) string {
	return `{"type":"response.` + name + `",` + fields + `}`
}

func response(status string, items ...string) string {
	return `{"object":"response","status":"` + status + `","output":[` + strings.Join(items, ",") + `]}`
}

func incomplete(reason string, items ...string) string {
	return `{"incomplete_details":{"reason":"` + reason + `"},` + response("incomplete", items...)[1:]
}

const (
	sealedItem  = `{"encrypted_content":"e","id":"rs","summary":[],"type":"reasoning"}`
	bareItem    = `{"id":"rs","summary":[{"text":"one"},{"text":"two"}],"type":"reasoning"}`
	openItem    = `{"content":[{"text":"r","type":"reasoning_text"}],"id":"rs","summary":[],"type":"reasoning"}`
	callItem    = `{"arguments":"{}","call_id":"c","id":"fc","name":"f","new":1,"type":"function_call"}`
	unknownItem = `{"content":"of another type","type":"compaction"}`
)

func messageItem(phase, text string) string {
	return `{"content":[{"annotations":[],"text":"` + text + `","type":"output_text"}],` +
		`"id":"m","phase":"` + phase + `","role":"assistant","type":"message"}`
}

// responseCases are shapes that servers send and the scripted one does not.
var responseCases = []struct{ body, want string }{
	{response("completed", messageItem("commentary", "So"), messageItem("final_answer", "7")), "reasoning:So text:7"},
	{response("completed", messageItem("commentary", "So"), callItem), "text:So tool_call:cf{}"},
	{response("completed", bareItem, unknownItem), "reasoning:one\n\ntwo opaque:"},
	{response("completed", `{"type":"function_call","name":"f","arguments":{"x":1}}`), `tool_call:f{"x":1}`},
	{response("completed", `{"type":"message","content":[{"type":"refusal","refusal":"No."}]}`), "text:No. refused"},
	{
		response("completed", `{"type":"message","content":[{"text":"a","logprobs":[{"logprob":-0.5}]}]}`),
		"text:a [-0.5]",
	},
	{incomplete("content_filter", messageItem("", "Hal")), "text:Hal refused"},
	{incomplete("reasoning_deadline_exceeded", sealedItem), "reasoning: cut"},
	{
		`{"status":"completed","model":"real","usage":{"input_tokens":9,"output_tokens":1,"total_tokens":14}}`,
		"real {9 0 0 5}",
	},
	{response("cancelled", messageItem("", "Hal")), `text:Hal error: the server left the reply "cancelled"`},
	{response("completed", "7"), `error: the reply is not a response: it has the item "7"`},
	{`{}`, "error: the reply was cut short"},
	{`{"error":{"message":"slow down","code":429}}`, "error: HTTP 429: slow down"},
	{stream(`{"error":{"message":"full","code":500}}`), "error: HTTP 500: full"},
	{stream(`{"type":"error","code":"server_error","message":"oops"}`), "error: oops"},
	{
		stream(responseEvent("failed",
			`"response":{"error":{"message":"oops"},"usage":{"input_tokens":3,"output_tokens":2}}`)),
		"{3 0 0 2} error: oops",
	},
	{ // two calls at once, in a stream that breaks off
		stream(
			responseEvent("created", `"response":{"model":"real"}`),
			responseEvent("output_item.added", `"item":{"type":"function_call","id":"1","call_id":"a","name":"f"}`),
			responseEvent("output_item.added", `"item":{"type":"function_call","id":"2","call_id":"b","name":"g"}`),
			responseEvent("function_call_arguments.delta", `"item_id":"1","delta":"{"`),
			responseEvent("new_thing.delta", `"item_id":"1","delta":{"of":"another type"}`),
			responseEvent("function_call_arguments.delta", `"item_id":"2","delta":"["`),
			"[DONE]",
		),
		"tool_call:af{ tool_call:bg[ real error: the reply was cut short",
	},
	{ // the last event has no output
		stream(responseEvent("output_item.done", `"item":`+callItem),
			responseEvent("completed", `"response":{"output":[]}`)),
		"tool_call:cf{}",
	},
	{ // only the last event has the call parsed
		stream(
			responseEvent("output_item.done", `"item":`+messageItem("", "<call>")),
			responseEvent("completed", `"response":`+response("completed", callItem)),
		),
		"tool_call:cf{}",
	},
}

func describeDraft(d draft, err error) string {
	var words []string
	for _, p := range d.parts {
		words = append(words, p.kind+":"+p.id+p.name+p.text)
	}
	add := func(when bool, word any) {
		if when {
			words = append(words, fmt.Sprint(word))
		}
	}
	add(d.cut, "cut")
	add(d.refused, "refused")
	add(d.model != "", d.model)
	add(d.usage != abi.Usage{}, d.usage)
	add(d.tokens.Logprobs != nil, d.tokens.Logprobs)
	add(err != nil, fmt.Sprint("error: ", err))
	return strings.Join(words, " ")
}

func TestDecodeResponses(t *testing.T) {
	for _, c := range responseCases {
		if got := describeDraft(decode(responses{}.newDecoder(), strings.NewReader(c.body), false)); got != c.want {
			t.Errorf("%s\ngot %q, want %q", c.body, got, c.want)
		}
	}
}

// llama.cpp numbers no item, gives a call no id but its call_id, and says that a cut reply is completed.
func TestResponsesOfLlamaCpp(t *testing.T) {
	for _, c := range []struct {
		file      string
		maxOutput int64
		want      string
	}{
		{"responses-cut.sse", 5, "text:Once upon a time, cut model.gguf"},
		{"responses-cut.sse", 6, "text:Once upon a time, model.gguf"},
		{"responses-call.sse", 0, `execute{"command": "touch a"} model.gguf`},
	} {
		text, err := os.ReadFile("testdata/llama.cpp/" + c.file)
		if err != nil {
			t.Fatal(err)
		}
		d, err := decode(responses{c.maxOutput}.newDecoder(), strings.NewReader(string(text)), true)
		if got := describeDraft(d, err); err != nil || len(d.parts) != 1 || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.file, got, c.want)
		}
	}
}

func TestWhatGoesBackInResponses(t *testing.T) {
	aside, final := messageItem("commentary", "So"), messageItem("final_answer", "7")
	list := func(items ...string) string { return "[" + strings.Join(items, ",") + "]" }
	for body, want := range map[string]string{
		response("completed", sealedItem, aside, unknownItem, callItem): list(sealedItem, aside, unknownItem, callItem),
		response("completed", openItem, aside, final):                   list(openItem, aside, final),
		incomplete("max_output_tokens", sealedItem, aside, sealedItem):  list(sealedItem, aside),
		incomplete("max_output_tokens", sealedItem):                     list(),

		response("completed", bareItem, aside, callItem): list(
			`{"content":"So","role":"assistant","type":"message"}`,
			`{"arguments":"{}","call_id":"c","name":"f","type":"function_call"}`,
		),
		stream(
			responseEvent("output_item.done", `"item":`+sealedItem),
			responseEvent("completed", `"response":`+response("completed", bareItem, callItem)),
		): list(sealedItem, callItem),
	} {
		d, err := decode(responses{}.newDecoder(), strings.NewReader(body), false)
		if got := encode(responses{}.encode(message{abi.FromAssistant, d.parts})); err != nil || got != want {
			t.Errorf("%s\n got %s, %v\nwant %s", body, got, err, want)
		}
	}
}

// FuzzDecodeResponses also sees that whatever a server says can be sent back to it.
func FuzzDecodeResponses(f *testing.F) {
	for _, c := range responseCases {
		f.Add(c.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		d, _ := decode(responses{}.newDecoder(), strings.NewReader(body), false)
		if text := encode(responses{}.encode(message{abi.FromAssistant, d.parts})); !json.Valid([]byte(text)) {
			t.Errorf("the reply became %s", text)
		}
	})
}
