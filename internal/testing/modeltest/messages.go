package modeltest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

func parseMessages(r *Request) error {
	var body struct {
		Model       string
		Stream      bool
		MaxTokens   int `json:"max_tokens"`
		Temperature float64
		System      content
		Tools       []struct {
			Name, Type  string
			InputSchema struct{ Type string } `json:"input_schema"`
		}
		Messages []struct {
			Role    string
			Content content
		}
	}
	if err := decode(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.Stream, r.System = body.Model, body.Stream, body.System.text()
	switch {
	case r.Header.Get("Anthropic-Version") == "":
		return errors.New("anthropic-version: header is required")
	case body.MaxTokens < 1:
		return errors.New("max_tokens: Field required")
	case body.Temperature < 0 || body.Temperature > 1:
		return errors.New("temperature: range: 0..1")
	}
	for i, tool := range body.Tools {
		if (tool.Type == "" || tool.Type == "custom") && tool.InputSchema.Type != "object" {
			return fmt.Errorf("tools.%d.custom.input_schema.type: Input should be 'object'", i)
		}
		r.Tools = append(r.Tools, tool.Name)
	}
	if _, err := readBlocks(abi.FromSystem, body.System); err != nil {
		return fmt.Errorf("system.%w", err)
	}
	ids, breakpoints := map[string]bool{}, 0
	for i, m := range body.Messages {
		said, err := readBlocks(m.Role, m.Content)
		switch {
		case err != nil:
			return fmt.Errorf("messages.%d.content.%w", i, err)
		case len(m.Content) == 0:
			return fmt.Errorf("messages.%d: all messages must have non-empty content", i)
		case m.Role == "system" && i > 0:
			r.System = join(r.System, said.Text)
		case m.Role != "user" && m.Role != "assistant":
			return fmt.Errorf("messages.%d: unexpected role %q", i, m.Role)
		case len(said.Results) > 0 && len(r.Messages) > 0 && r.Last().From == abi.FromUser && r.Last().Text != "":
			return fmt.Errorf("messages.%d: tool_result blocks must come before any text", i)
		default:
			r.add(said)
		}
		for _, call := range said.Calls {
			if ids[call.ID] {
				return fmt.Errorf("messages.%d: tool_use ids must be unique", i)
			}
			ids[call.ID] = true
		}
		for _, b := range m.Content {
			if b.CacheControl != nil {
				breakpoints++
			}
		}
	}
	if breakpoints > 4 {
		return errors.New("a maximum of 4 blocks with cache_control may be provided")
	}
	return nil
}

func readBlocks(role string, blocks content) (Message, error) {
	m := Message{From: role, Images: blocks.images()}
	for i, b := range blocks {
		problem := ""
		switch b.Type {
		case "text":
			m.Text = join(m.Text, b.Text)
			if strings.TrimSpace(b.Text) == "" {
				problem = "text content blocks must contain non-whitespace text"
			}
		case "thinking":
			m.Reasoning = join(m.Reasoning, b.Thinking)
			if b.Signature != sign(b.Thinking) {
				problem = "Invalid `signature` in `thinking` block"
			}
		case "tool_use":
			m.Calls = append(m.Calls, Call{b.ID, b.Name, string(b.Input)})
			if !isName(b.ID) || b.Name == "" || !isObject(b.Input) {
				problem = "tool_use needs an id of letters, digits, _ and -, a name, and an object as input"
			}
		case "tool_result":
			m.Results, m.Images = append(m.Results, Result{b.ToolUseID, b.Content.text(), b.IsError}), m.Images+
				b.Content.images()
			if m.Text != "" {
				problem = "tool_result blocks must come before any text"
			} else if b.IsError && b.Content.text() == "" {
				problem = "content cannot be empty if `is_error` is true"
			}
		case "":
			problem = "type: Field required"
		}
		if problem != "" {
			return m, fmt.Errorf("%d: %s", i, problem)
		}
	}
	return m, nil
}

func sign(thinking string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(thinking))) }

func (t *turn) message(blocks []object, stop any, output int64) object {
	u := t.Usage
	return object{
		"id": fmt.Sprint("msg_", t.serial), "type": "message", "role": "assistant", "model": t.Model,
		"content": blocks, "stop_reason": stop, "stop_sequence": nil,
		"usage": object{
			"input_tokens": u.InputTokens - u.CachedTokens - u.CacheWriteTokens, "output_tokens": output,
			"cache_read_input_tokens": u.CachedTokens, "cache_creation_input_tokens": u.CacheWriteTokens,
		},
	}
}

func wholeMessage(t *turn) object {
	blocks := []object{}
	if t.Reasoning != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": t.Reasoning, "signature": sign(t.Reasoning)})
	}
	if t.Text != "" {
		blocks = append(blocks, object{"type": "text", "text": t.Text})
	}
	for _, call := range t.Calls {
		input := json.RawMessage(call.Arguments)
		if !isObject(input) {
			input = json.RawMessage("{}")
		}
		blocks = append(blocks, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input})
	}
	return t.message(blocks, t.stopReason("end_turn", "tool_use", "max_tokens", "refusal"), t.Usage.OutputTokens)
}

func streamMessage(t *turn) (events []event) {
	add := func(name string, data object) {
		data["type"] = name
		events = append(events, event{name, data})
	}
	index := 0
	addBlock := func(start object, deltaType, field, text string) {
		add("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range pieces(text) {
			add("content_block_delta", object{"index": index, "delta": object{"type": deltaType, field: piece}})
		}
		if field == "thinking" {
			add("content_block_delta",
				object{"index": index, "delta": object{"type": "signature_delta", "signature": sign(text)}})
		}
		add("content_block_stop", object{"index": index})
		index++
	}
	add("message_start", object{"message": t.message([]object{}, nil, 1)})
	add("ping", object{})
	if t.Reasoning != "" {
		addBlock(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", t.Reasoning)
	}
	if t.Text != "" {
		addBlock(object{"type": "text", "text": ""}, "text_delta", "text", t.Text)
	}
	for _, call := range t.Calls {
		addBlock(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, "input_json_delta",
			"partial_json", call.Arguments)
	}
	add("message_delta", object{
		"delta": object{
			"stop_reason": t.stopReason("end_turn", "tool_use", "max_tokens", "refusal"), "stop_sequence": nil,
		},
		"usage": object{"output_tokens": t.Usage.OutputTokens},
	})
	add("message_stop", object{})
	return events
}
