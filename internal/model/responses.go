package model

import (
	"encoding/json"

	"github.com/paddock-run/paddock/abi"
)

// responses is OpenAI's Responses API. The server stores nothing, so every request
// repeats the items of the replies before it, with their encrypted reasoning.
type responses struct {
	// maxOutput is the cap that each request puts on its output, or zero.
	maxOutput int64
}

// The types of the items that a conversation is made of.
const (
	itemMessage   = "message"
	itemReasoning = "reasoning"
	itemCall      = "function_call"
	itemResult    = "function_call_output"
	// itemFreeCall is a call whose input is any text. Only agent programs offer such tools.
	itemFreeCall = "custom_tool_call"
)

func freeArguments(input json.RawMessage) string {
	return encode(map[string]string{"input": stringOf(input)})
}

func (responses) preamble(_ string, tools []abi.Tool) (fields string, tookSystem bool) {
	type functionTool struct {
		Type string `json:"type"`
		abi.Tool
		// Strict is on unless it is sent, and then makes every optional argument a required one.
		Strict bool `json:"strict"`
	}
	var list []functionTool
	for _, tool := range tools {
		tool.Parameters = schemaOf(tool)
		list = append(list, functionTool{Type: "function", Tool: tool})
	}
	if list != nil {
		fields = `,"tools":` + encode(list)
	}
	return fields + `,"input":[`, false
}

func (responses) encode(m message) []any {
	if m.from == abi.FromAssistant {
		return outputItems(m.parts)
	}
	return inputItems(m)
}

// inputItems spells the results of calls, and then what was said or shown. OpenAI
// would take a tool's image within its result, but other servers do not.
func inputItems(m message) (items []any) {
	var blocks []map[string]string
	hasImage := false
	for _, p := range m.parts {
		switch p.kind {
		case abi.PartText:
			blocks = append(blocks, map[string]string{"type": "input_text", "text": p.text})
		case abi.PartImage:
			hasImage = true
			address := "data:" + p.mediaType + ";base64," + p.text
			blocks = append(blocks, map[string]string{"type": "input_image", "image_url": address, "detail": "auto"})
		case abi.PartToolResult:
			items = append(items, map[string]string{"type": itemResult, "call_id": p.id, "output": p.text})
		}
	}
	if items != nil && blocks == nil {
		return items
	}
	var content any = blocks
	if !hasImage {
		content = m.joined(abi.PartText, "\n\n")
	}
	return append(items, map[string]any{"type": itemMessage, "role": m.from, "content": content})
}

// outputItems spells the model's turn. It leaves out reasoning that led to nothing,
// as when the output tokens ran out: OpenAI refuses a history that has any.
func outputItems(parts []part) (items []any) {
	whole := 0
	for _, p := range parts {
		item := echoed(p.echo)
		switch {
		case p.kind == abi.PartToolCall:
			arguments, _ := Arguments(p.text)
			item["type"], item["call_id"] = itemCall, p.id
			item["name"], item["arguments"] = legalName(p.name), string(arguments)
		case item["type"] == itemMessage:
			item["content"] = []map[string]any{{"type": "output_text", "text": p.text, "annotations": []any{}}}
		case p.kind == abi.PartText:
			item["type"], item["role"], item["content"] = itemMessage, abi.FromAssistant, p.text
		case p.echo == "":
			continue
		}
		items = append(items, item)
		if item["type"] != itemReasoning {
			whole = len(items)
		}
	}
	return items[:whole]
}

// echoed returns the fields of an item that a server sent. Without one there are none.
func echoed(echo string) map[string]any {
	item := map[string]any{}
	for name, value := range objectOf([]byte(echo)) {
		item[name] = value
	}
	if kind, ok := item["type"].(json.RawMessage); ok {
		item["type"] = stringOf(kind)
	}
	return item
}

func (r responses) newDecoder() decoder { return &responseDecoder{maxOutput: r.maxOutput} }
