package modeltest

import (
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/abi"
)

func parseChat(r *Request) error {
	var body struct {
		Model         string
		Stream        bool
		StreamOptions *struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		Temperature float64
		Tools       []struct {
			Type     string
			Function struct{ Name string }
		}
		Messages []struct {
			Role             string
			Content          content
			ReasoningContent string `json:"reasoning_content"`
			ToolCallID       string `json:"tool_call_id"`
			ToolCalls        []struct {
				ID, Type string
				Function struct{ Name, Arguments string }
			} `json:"tool_calls"`
		}
	}
	if err := decode(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.Stream, r.wantsUsage = body.Model, body.Stream, body.StreamOptions != nil &&
		body.StreamOptions.IncludeUsage
	switch {
	case body.StreamOptions != nil && !body.Stream:
		return errors.New("the 'stream_options' parameter is only allowed when 'stream' is enabled")
	case body.Tools != nil && len(body.Tools) == 0:
		return errors.New("invalid 'tools': empty array")
	case body.Temperature < 0 || body.Temperature > 2:
		return errors.New("invalid 'temperature': expected a value between 0 and 2")
	}
	for i, tool := range body.Tools {
		if tool.Type != "function" {
			return fmt.Errorf("tools[%d].type must be 'function'", i)
		}
		r.Tools = append(r.Tools, tool.Function.Name)
	}
	previous := ""
	for i, m := range body.Messages {
		if m.Content == nil && len(m.ToolCalls) == 0 || m.ToolCalls != nil && len(m.ToolCalls) == 0 {
			return fmt.Errorf("messages[%d] needs content, or tool_calls that are not empty", i)
		}
		if m.Role != "user" && m.Content.images() > 0 {
			return fmt.Errorf("messages[%d]: images are only allowed for the role 'user'", i)
		}
		switch m.Role {
		case "system", "developer":
			r.System = join(r.System, m.Content.text())
		case "user":
			r.add(Message{From: abi.FromUser, Text: m.Content.text(), Images: m.Content.images()})
		case "tool":
			if previous != "tool" && previous != "assistant" {
				return fmt.Errorf("messages[%d]: the role 'tool' must follow a message with 'tool_calls'", i)
			}
			r.add(Message{From: abi.FromUser, Results: []Result{{ID: m.ToolCallID, Text: m.Content.text()}}})
		case "assistant":
			said := Message{From: abi.FromAssistant, Text: m.Content.text(), Reasoning: m.ReasoningContent}
			for j, call := range m.ToolCalls {
				// OpenAI takes any string as arguments, but vLLM and SGLang parse them.
				if call.ID == "" || call.Type != "function" || !isName(call.Function.Name) ||
					!isObject([]byte(call.Function.Arguments)) {
					return fmt.Errorf("messages[%d].tool_calls[%d] needs an id, the type 'function', a name and a "+
						"JSON object of arguments", i, j)
				}
				said.Calls = append(said.Calls, Call{call.ID, call.Function.Name, call.Function.Arguments})
			}
			r.add(said)
		default:
			return fmt.Errorf("messages[%d].role: invalid value %q", i, m.Role)
		}
		previous = m.Role
	}
	return nil
}

func (t *turn) stopReason(end, calls, cut, filtered string) string {
	switch {
	case t.Filtered, t.Refused && t.request.Protocol == abi.ProtocolAnthropic:
		return filtered
	case t.Cut:
		return cut
	case len(t.Calls) > 0:
		return calls
	}
	return end
}

func (t *turn) completion(kind string, choices ...object) object {
	return object{
		"id": fmt.Sprint("chatcmpl-", t.serial), "object": kind, "created": 1, "model": t.Model,
		"choices": append([]object{}, choices...),
	}
}

func (t *turn) withChatUsage(completion object) object {
	completion["usage"] = object{
		"prompt_tokens": t.Usage.InputTokens, "completion_tokens": t.Usage.OutputTokens,
		"total_tokens": t.Usage.InputTokens + t.Usage.OutputTokens,
		"prompt_tokens_details": object{
			"cached_tokens": t.Usage.CachedTokens, "cache_write_tokens": t.Usage.CacheWriteTokens,
		},
	}
	return completion
}

func chatCall(call Call, arguments string) object {
	return object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": arguments}}
}

func (t *turn) textField() string {
	if t.Refused {
		return "refusal"
	}
	return "content"
}

func wholeChat(t *turn) object {
	message := object{"role": "assistant", "content": nil, "refusal": nil}
	if t.Text != "" {
		message[t.textField()] = t.Text
	}
	if t.Reasoning != "" {
		message["reasoning_content"] = t.Reasoning
	}
	var calls []object
	for _, call := range t.Calls {
		calls = append(calls, chatCall(call, call.Arguments))
		message["tool_calls"] = calls
	}
	return t.withChatUsage(t.completion("chat.completion", object{
		"index": 0, "message": message, "finish_reason": t.stopReason("stop", "tool_calls", "length", "content_filter"),
	}))
}

func streamChat(t *turn) (events []event) {
	const kind = "chat.completion.chunk"
	add := func(delta object, finish any) {
		events = append(events,
			event{data: t.completion(kind, object{"index": 0, "delta": delta, "finish_reason": finish})})
	}
	add(object{"role": "assistant", "content": ""}, nil)
	for _, piece := range pieces(t.Reasoning) {
		add(object{"reasoning_content": piece}, nil)
	}
	for _, piece := range pieces(t.Text) {
		add(object{t.textField(): piece}, nil)
	}
	for i, call := range t.Calls {
		start := chatCall(call, "")
		start["index"] = i
		add(object{"tool_calls": []object{start}}, nil)
		for _, piece := range pieces(call.Arguments) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
	}
	add(object{}, t.stopReason("stop", "tool_calls", "length", "content_filter"))
	if t.request.wantsUsage {
		events = append(events, event{data: t.withChatUsage(t.completion(kind))})
	}
	return append(events, event{data: "[DONE]"})
}
