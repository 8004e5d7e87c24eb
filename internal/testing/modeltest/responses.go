package modeltest

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
)

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}, "logprobs": []object{}}
}

func summaryText(text string) object { return object{"type": "summary_text", "text": text} }

// said returns the content of the reply's message, had it this text, and the name of that content's events.
func (t *turn) said(text string) (part object, name string) {
	if t.Refused {
		return object{"type": "refusal", "refusal": text}, "refusal"
	}
	return outputText(text), "output_text"
}

func (t *turn) items() []object {
	items := []object{}
	add := func(prefix string, item object) {
		id := fmt.Sprintf("%s_%d_%d", prefix, t.serial, len(items))
		if len(items) == 1 && t.Reasoning != "" {
			id += afterReasoning
		}
		items = append(items, merge(item, object{"id": id}))
	}
	if t.Reasoning != "" {
		encrypted := base64.StdEncoding.EncodeToString([]byte(t.Reasoning))
		add("rs",
			object{"type": "reasoning", "summary": []object{summaryText(t.Reasoning)}, "encrypted_content": encrypted})
	}
	if t.Text != "" {
		part, _ := t.said(t.Text)
		add("msg", object{"type": "message", "role": "assistant", "status": "completed", "content": []object{part}})
	}
	for _, call := range t.Calls {
		add("fc", object{
			"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Arguments,
			"status": "completed",
		})
	}
	return items
}

func wholeResponse(t *turn) object {
	response := object{
		"id": fmt.Sprint("resp_", t.serial), "object": "response", "created_at": 1, "model": t.Model,
		"status": "completed", "error": nil, "incomplete_details": nil, "output": t.items(),
		"parallel_tool_calls": true, "tool_choice": "auto", "tools": []object{},
		"usage": object{
			"input_tokens": t.Usage.InputTokens, "output_tokens": t.Usage.OutputTokens,
			"total_tokens": t.Usage.InputTokens + t.Usage.OutputTokens,
			"input_tokens_details": object{
				"cached_tokens": t.Usage.CachedTokens, "cache_write_tokens": t.Usage.CacheWriteTokens,
			},
			"output_tokens_details": object{"reasoning_tokens": 0},
		},
	}
	switch {
	case t.Filtered:
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "content_filter"}
	case t.Cut:
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	return response
}

func streamResponse(t *turn) (events []event) {
	add := func(name string, data ...object) {
		name = "response." + name
		events = append(events,
			event{name, merge(append(data, object{"type": name, "sequence_number": len(events)})...)})
	}
	whole := wholeResponse(t)
	add("created", object{
		"response": merge(whole,
			object{"status": "in_progress", "output": []object{}, "usage": nil, "incomplete_details": nil}),
	})
	for i, item := range t.items() {
		at := object{"output_index": i, "item_id": item["id"]}
		begin := func(blank object) {
			add("output_item.added", object{"output_index": i, "item": merge(item, blank)})
		}
		spell := func(name, field, text string) {
			common := maps.Clone(at)
			if name == "output_text" {
				common["logprobs"] = []object{}
			}
			for _, piece := range pieces(text) {
				add(name+".delta", common, object{"delta": piece})
			}
			add(name+".done", common, object{field: text})
		}
		switch item["type"] {
		case "reasoning":
			begin(object{"summary": []object{}, "encrypted_content": nil})
			at["summary_index"] = 0
			add("reasoning_summary_part.added", at, object{"part": summaryText("")})
			spell("reasoning_summary_text", "text", t.Reasoning)
			add("reasoning_summary_part.done", at, object{"part": summaryText(t.Reasoning)})
		case "message":
			begin(object{"content": []object{}, "status": "in_progress"})
			at["content_index"] = 0
			blank, name := t.said("")
			part, _ := t.said(t.Text)
			add("content_part.added", at, object{"part": blank})
			spell(name, strings.TrimPrefix(name, "output_"), t.Text)
			add("content_part.done", at, object{"part": part})
		default:
			begin(object{"arguments": "", "status": "in_progress"})
			spell("function_call_arguments", "arguments", fmt.Sprint(item["arguments"]))
		}
		add("output_item.done", object{"output_index": i, "item": item})
	}
	add(fmt.Sprint(whole["status"]), object{"response": whole})
	return events
}

func merge(objects ...object) object {
	all := object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}
