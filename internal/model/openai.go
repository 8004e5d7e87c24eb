package model

import "github.com/paddock-run/paddock/abi"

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

func (openAI) encode(m message) (encoded []any) {
	said := map[string]any{}
	var blocks, calls []map[string]any
	hasImage := false
	for _, p := range m.parts {
		switch p.kind {
		case abi.PartText:
			blocks = append(blocks, map[string]any{"type": "text", "text": p.text})
		case abi.PartImage:
			// Only the user may show one, so a tool's follows the results.
			hasImage = true
			blocks = append(blocks, map[string]any{
				"type": "image_url", "image_url": map[string]string{"url": "data:" + p.mediaType + ";base64," + p.text},
			})
		case partOpaque:
			said = echoed(p.echo)
		case abi.PartReasoning:
			if !p.isOwn { // the server's own is in its echo
				said["reasoning_content"] = m.joined(abi.PartReasoning, "")
			}
		case abi.PartToolCall:
			arguments, _ := Arguments(p.text)
			call := echoed(p.echo)
			call["id"], call["type"] = p.id, "function"
			call["function"] = map[string]string{"name": legalName(p.name), "arguments": string(arguments)}
			calls = append(calls, call)
		case abi.PartToolResult:
			encoded = append(encoded, map[string]string{"role": "tool", "tool_call_id": p.id, "content": p.text})
		}
	}
	said["role"], said["content"] = m.from, m.joined(abi.PartText, "\n\n")
	if hasImage {
		said["content"] = blocks
	}
	if calls != nil {
		said["tool_calls"] = calls
	}
	if encoded == nil || blocks != nil {
		encoded = append(encoded, said)
	}
	return encoded
}

func (openAI) newDecoder() decoder { return &chatDecoder{} }
