package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// openAI is chat completions, also as vLLM, SGLang, Ollama and llama.cpp serve it.
type openAI struct{}

// FunctionTools returns tools as the JSON list that OpenAI's protocol and ATIF share.
func FunctionTools(tools []abi.Tool) string {
	type functionTool struct {
		Type     string   `json:"type"`
		Function abi.Tool `json:"function"`
	}
	list := make([]functionTool, len(tools))
	for i, tool := range tools {
		tool.Parameters = schemaOf(tool)
		list[i] = functionTool{"function", tool}
	}
	return encode(list)
}

func (openAI) preamble(_ string, tools []abi.Tool) (string, bool) {
	if len(tools) == 0 {
		return `,"messages":[`, false
	}
	return `,"tools":` + FunctionTools(tools) + `,"messages":[`, false
}

type chatMessage struct {
	Role             string     `json:"role"`
	ToolCallID       string     `json:"tool_call_id,omitempty"`
	Content          any        `json:"content"`
	Reasoning        string     `json:"reasoning,omitempty"`
	ReasoningContent string     `json:"reasoning_content,omitempty"`
	ToolCalls        []chatCall `json:"tool_calls,omitempty"`
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	// ExtraContent holds Gemini's signature of its thoughts.
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

func (openAI) encode(m message) (encoded []any) {
	said := chatMessage{Role: m.from, Content: m.joined(abi.PartText, "\n\n")}
	var blocks []map[string]any
	hasImage := false
	for _, p := range m.parts {
		switch p.kind {
		case abi.PartText:
			blocks = append(blocks, map[string]any{"type": "text", "text": p.text})
		case abi.PartImage:
			// Only the user may show one, so a tool's follows the results.
			hasImage = true
			blocks = append(blocks, map[string]any{"type": "image_url", "image_url": map[string]string{"url": "data:" + p.mediaType + ";base64," + p.text}})
		case abi.PartReasoning:
			if p.echo == "reasoning" {
				said.Reasoning += p.text
			} else {
				said.ReasoningContent += p.text
			}
		case abi.PartToolCall:
			arguments, _ := Arguments(p.text)
			call := chatCall{ID: p.id, Type: "function", ExtraContent: []byte(p.echo)}
			call.Function.Name, call.Function.Arguments = legalName(p.name), string(arguments)
			said.ToolCalls = append(said.ToolCalls, call)
		case abi.PartToolResult:
			encoded = append(encoded, chatMessage{Role: "tool", ToolCallID: p.id, Content: p.text})
		}
	}
	if hasImage {
		said.Content = blocks
	}
	if encoded == nil || blocks != nil {
		encoded = append(encoded, said)
	}
	return encoded
}

func (openAI) newDecoder() decoder { return &chatDecoder{} }

// chatDelta is a piece of a message, or the whole.
type chatDelta struct {
	Content            chatText
	Refusal, Reasoning string
	ReasoningContent   string `json:"reasoning_content"`
	ToolCalls          []struct {
		Index    int
		ID       string
		Function struct {
			Name      string
			Arguments chatArguments
		}
		ExtraContent json.RawMessage `json:"extra_content"`
	} `json:"tool_calls"`
}

// chatText is a string, or a list of blocks.
type chatText string

func (t *chatText) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, (*string)(t))
	}
	var blocks []struct{ Text string }
	err := json.Unmarshal(text, &blocks)
	var all strings.Builder
	for _, b := range blocks {
		all.WriteString(b.Text)
	}
	*t = chatText(all.String())
	return err
}

// chatArguments is a string of JSON, or from some servers the object itself.
type chatArguments string

func (a *chatArguments) UnmarshalJSON(text []byte) error {
	if text[0] == '"' || text[0] == 'n' {
		return json.Unmarshal(text, (*string)(a))
	}
	*a = chatArguments(text)
	return nil
}

type chatDecoder struct {
	tally
	text, reasoning strings.Builder
	reasoningField  string
	calls           []*growing
	usage           abi.Usage
	finish          string
	begun, done     bool
}

// growing is a part whose text is still arriving.
type growing struct {
	part
	index int
	added strings.Builder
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
		Object  string
		Error   json.RawMessage
		Choices []struct {
			Index          int
			Delta, Message *chatDelta
			FinishReason   string `json:"finish_reason"`
		}
		Usage *struct {
			Prompt     int64 `json:"prompt_tokens"`
			Completion int64 `json:"completion_tokens"`
			CacheHits  int64 `json:"prompt_cache_hit_tokens"` // DeepSeek's name
			Details    struct {
				Cached  int64 `json:"cached_tokens"`
				Written int64 `json:"cache_write_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	if err := json.Unmarshal(data, &chunk); err != nil {
		return fmt.Errorf("the reply is not a chat completion: %w", err)
	}
	if isSet(chunk.Error) || chunk.Object == "error" {
		return parseRefusal(data)
	}
	if u := chunk.Usage; u != nil {
		d.usage = abi.Usage{InputTokens: u.Prompt, CachedTokens: max(u.Details.Cached, u.CacheHits), CacheWriteTokens: u.Details.Written, OutputTokens: u.Completion}
	}
	for _, choice := range chunk.Choices {
		if choice.Index != 0 {
			continue
		}
		if delta := cmp.Or(choice.Delta, choice.Message); delta != nil {
			if err := d.take(delta, choice.Delta == nil); err != nil {
				return err
			}
		}
		switch d.finish = cmp.Or(choice.FinishReason, d.finish); d.finish {
		case "error", "abort", "insufficient_system_resource", "content_filter": // the model had not finished
			return &refusal{message: fmt.Sprintf("the server ended the reply with %q", d.finish)}
		}
	}
	return nil
}

func (d *chatDecoder) take(delta *chatDelta, isWhole bool) error {
	d.begun = true
	d.write(&d.text, string(delta.Content)+delta.Refusal)
	// Some servers send both. It goes back under the name that it came by.
	if d.write(&d.reasoning, cmp.Or(delta.ReasoningContent, delta.Reasoning)); delta.Reasoning != "" {
		d.reasoningField = "reasoning"
	}
	for _, piece := range delta.ToolCalls {
		var call *growing
		for _, earlier := range slices.Backward(d.calls) {
			if earlier.index == piece.Index {
				call = earlier
				break
			}
		}
		// Some servers number every call 0, and tell them apart by id.
		if call == nil || isWhole || piece.ID != "" && call.id != "" && piece.ID != call.id && piece.Function.Name != "" {
			call = &growing{index: piece.Index}
			d.calls = append(d.calls, call)
		}
		call.id, call.name = cmp.Or(call.id, piece.ID), cmp.Or(call.name, piece.Function.Name)
		if isSet(piece.ExtraContent) {
			call.echo = strings.ToValidUTF8(string(piece.ExtraContent), "\uFFFD")
		}
		d.bytes += len(piece.ID) + len(piece.Function.Name) + len(piece.ExtraContent)
		d.write(&call.added, string(piece.Function.Arguments))
		if len(d.calls) > maxParts {
			break
		}
	}
	return d.check(len(d.calls))
}

func (d *chatDecoder) result() (draft, bool) {
	var parts []part
	if d.reasoning.Len() > 0 {
		parts = append(parts, part{kind: abi.PartReasoning, text: d.reasoning.String(), echo: d.reasoningField})
	}
	if d.text.Len() > 0 {
		parts = append(parts, part{kind: abi.PartText, text: d.text.String()})
	}
	for _, call := range d.calls {
		call.kind, call.text = abi.PartToolCall, call.added.String()
		parts = append(parts, call.part)
	}
	return draft{parts: parts, cut: d.finish == "length", usage: d.usage}, d.finish != "" || d.done && d.begun
}
