package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

type chatDecoder struct {
	tally
	// thinking is reasoning that came among the content's blocks.
	text, thinking strings.Builder
	calls          []*chatCall
	extras         extras
	// end has all of the draft but its parts.
	end                   draft
	ending                ending
	begun, finished, done bool
}

// growing is a part whose text is still arriving.
type growing struct {
	part
	index int
	added strings.Builder
}

type chatCall struct {
	growing
	extras extras
	// renamed says that the call's name has come again since the last piece of its arguments.
	renamed bool
}

type chatChoice struct {
	Index          int
	Delta, Message object
	Error          json.RawMessage
	FinishReason   string `json:"finish_reason"`
	// These are read leniently, for a reply is good without them.
	NativeReason json.RawMessage `json:"native_finish_reason"` // OpenRouter
	Logprobs     json.RawMessage
	TokenIDs     json.RawMessage `json:"token_ids"`        // vLLM
	PromptIDs    json.RawMessage `json:"prompt_token_ids"` // SGLang
}

type chatUsage struct {
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Total      int64 `json:"total_tokens"`            // Gemini counts its thinking here alone
	CacheHits  int64 `json:"prompt_cache_hit_tokens"` // DeepSeek's name
	Details    struct {
		Cached  int64 `json:"cached_tokens"`
		Written int64 `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
}

func (d *chatDecoder) event(data []byte) (last bool, err error) {
	if d.done = string(data) == "[DONE]"; d.done {
		return true, nil
	}
	return false, d.read(data)
}

func (d *chatDecoder) whole(body []byte) error {
	d.done = true
	return d.read(body)
}

func (d *chatDecoder) read(data []byte) error {
	var chunk struct {
		Object, Model  string
		Error, Timings json.RawMessage
		Choices        []chatChoice
		Usage          *chatUsage
		PromptIDs      json.RawMessage `json:"prompt_token_ids"` // vLLM
	}
	if data[0] == '[' { // Gemini's errors
		return parseRefusal(data)
	}
	if err := json.Unmarshal(data, &chunk); err != nil {
		return fmt.Errorf("the reply is not a chat completion: %w", err)
	}
	d.end.model, d.end.timed = cmp.Or(chunk.Model, d.end.model), d.end.timed || isSet(chunk.Timings)
	if u := chunk.Usage; u != nil {
		d.end.usage = abi.Usage{
			InputTokens: u.Prompt, CachedTokens: max(u.Details.Cached, u.CacheHits),
			CacheWriteTokens: u.Details.Written, OutputTokens: u.Completion,
		}
		if u.Prompt > 0 {
			d.end.usage.OutputTokens = max(u.Completion, u.Total-u.Prompt)
		}
	}
	if isSet(chunk.Error) || chunk.Object == "error" {
		return parseRefusal(data)
	}
	for _, choice := range chunk.Choices {
		if choice.Index != 0 {
			continue
		}
		if isSet(chunk.PromptIDs) {
			choice.PromptIDs = chunk.PromptIDs
		}
		if err := d.choose(choice); err != nil {
			return err
		}
	}
	return nil
}

func (d *chatDecoder) choose(choice chatChoice) error {
	d.takeTokens(choice)
	message, isWhole := choice.Delta, choice.Delta == nil
	if isWhole {
		message = choice.Message
	}
	if err := d.take(message, isWhole); err != nil {
		return fmt.Errorf("the reply is not a chat completion: %w", err)
	}
	if choice.FinishReason != "" {
		d.finished = true
		d.ending = cmp.Or(endingOf(stringOf(choice.NativeReason)), endingOf(choice.FinishReason), d.ending)
	}
	switch {
	case isSet(choice.Error):
		return parseRefusal(choice.Error)
	case d.ending == broken:
		return &refusal{message: fmt.Sprintf("the server ended the reply with %.40q", choice.FinishReason)}
	}
	return d.check(len(d.calls))
}

func (d *chatDecoder) takeTokens(choice chatChoice) {
	t := &d.end.tokens
	if isSet(choice.PromptIDs) {
		t.InputIDs = valueOf[[]int64](choice.PromptIDs)
	}
	before := len(t.Logprobs) + len(t.OutputIDs)
	if isSet(choice.TokenIDs) {
		t.OutputIDs = append(t.OutputIDs, valueOf[[]int64](choice.TokenIDs)...)
	}
	type token struct {
		Logprob float64
		ID      *int64 // llama.cpp
	}
	if isSet(choice.Logprobs) {
		for _, token := range valueOf[struct{ Content []token }](choice.Logprobs).Content {
			t.Logprobs = append(t.Logprobs, token.Logprob)
			if token.ID != nil && !isSet(choice.TokenIDs) {
				t.OutputIDs = append(t.OutputIDs, *token.ID)
			}
		}
	}
	d.bytes += 8 * (len(t.Logprobs) + len(t.OutputIDs) - before)
}

// take reads a message, or a piece of one.
func (d *chatDecoder) take(message object, isWhole bool) error {
	d.begun = d.begun || message != nil
	if err := d.takeContent(message["content"]); err != nil {
		return err
	}
	if words := message["refusal"]; isSet(words) && stringOf(words) != "" {
		d.write(&d.text, stringOf(words))
		d.end.refused = true
	}
	var pieces []object
	if isSet(message["tool_calls"]) {
		if err := json.Unmarshal(message["tool_calls"], &pieces); err != nil {
			return err
		}
	}
	for _, piece := range pieces[:min(len(pieces), maxParts+1)] {
		d.takeCall(piece, isWhole)
	}
	// The last five are no part of a request's message, or come again with each piece.
	for _, name := range []string{
		"role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", "channel", "name",
	} {
		delete(message, name)
	}
	d.bytes += d.extras.take(message)
	return nil
}

// takeContent reads a string, or a list of blocks.
func (d *chatDecoder) takeContent(content json.RawMessage) error {
	if !isSet(content) {
		return nil
	}
	if content[0] != '[' {
		var text string
		err := json.Unmarshal(content, &text)
		d.write(&d.text, text)
		return err
	}
	var blocks []struct {
		Text     string
		Thinking json.RawMessage // Mistral
	}
	err := json.Unmarshal(content, &blocks)
	for _, b := range blocks {
		d.write(&d.text, b.Text)
		for _, thought := range valueOf[[]struct{ Text string }](b.Thinking) {
			d.write(&d.thinking, thought.Text)
		}
	}
	return err
}

func (d *chatDecoder) takeCall(piece object, isWhole bool) {
	index, id, function := int(integerOf(piece["index"])), stringOf(piece["id"]), objectOf(piece["function"])
	name, arguments := stringOf(function["name"]), stringOf(function["arguments"])
	if given := function["arguments"]; isSet(given) && given[0] != '"' { // some servers do not make a string of it
		arguments = string(given)
	}
	var call *chatCall
	for _, earlier := range slices.Backward(d.calls) {
		if earlier.index == index {
			call = earlier
			break
		}
	}
	if call == nil || isWhole || call.endsBefore(id, name, arguments) {
		if call != nil {
			name = cmp.Or(name, call.name)
		}
		call = &chatCall{growing: growing{index: index}}
		d.calls = append(d.calls, call)
	}
	call.renamed = arguments == "" && (call.renamed || name != "" && call.name != "")
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, name)
	d.write(&call.added, arguments)
	for _, known := range []string{"index", "id", "type", "function"} {
		delete(piece, known)
	}
	d.bytes += len(id) + len(name) + call.extras.take(piece)
}

// endsBefore reports whether a piece with the call's index begins another. Some
// servers number every call 0, and some of those give no ids. Others repeat the
// name with every piece.
func (c *chatCall) endsBefore(id, name, arguments string) bool {
	switch {
	case name == "" && !c.renamed, c.name == "":
		return false
	case name != "" && (name != c.name || id != "" && c.id != "" && id != c.id):
		return true
	}
	written := strings.TrimSpace(c.added.String())
	return strings.HasPrefix(strings.TrimSpace(arguments), "{") && strings.HasSuffix(written, "}") &&
		json.Valid([]byte(written))
}

func (d *chatDecoder) result() (draft, bool) {
	reply := d.end
	if echo := d.extras.echo(); echo != "" {
		reply.parts = append(reply.parts, part{kind: partOpaque, echo: echo})
	}
	// Some servers send it under more than one name.
	thought := cmp.Or(d.extras.text("reasoning_content"), d.extras.text("reasoning"),
		d.extras.text("reasoning_details"), d.thinking.String())
	if thought != "" {
		reply.parts = append(reply.parts, part{kind: abi.PartReasoning, text: thought, isOwn: true})
	}
	if d.text.Len() > 0 {
		reply.parts = append(reply.parts, part{kind: abi.PartText, text: d.text.String()})
	}
	for _, call := range d.calls {
		call.kind, call.text, call.echo = abi.PartToolCall, call.added.String(), call.extras.echo()
		reply.parts = append(reply.parts, call.part)
	}
	reply.end(d.ending)
	return reply, d.finished || d.done && d.begun
}
