package model

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// item is one entry of a program's history, in the shape of any protocol. Most are never read further.
type item struct {
	Role, Type, Name                           string
	Content, Summary, Arguments, Input, Output json.RawMessage
	CallID                                     string `json:"call_id"`
	ToolCallID                                 string `json:"tool_call_id"`
	Reasoning                                  string `json:"reasoning_content"`
	ToolCalls                                  []struct {
		ID       string
		Function struct {
			Name      string
			Arguments json.RawMessage
		}
	} `json:"tool_calls"`
}

func (c *Call) listName() string {
	if c.Client.Protocol == abi.ProtocolResponses {
		return "input"
	}
	return "messages"
}

// items returns a request's history, with its system prompt first. What cannot be read is left empty.
func (c *Call) items() (items []item) {
	for _, name := range []string{"system", "instructions"} {
		if isSet(c.fields[name]) {
			items = append(items, item{Role: abi.FromSystem, Content: c.fields[name]})
		}
	}
	list := c.fields[c.listName()]
	if isSet(list) && list[0] == '"' {
		return append(items, item{Content: list})
	}
	return append(items, valueOf[[]item](list)...)
}

func (it *item) from() string {
	switch {
	case it.Role == abi.FromAssistant, it.Type == itemReasoning, strings.HasSuffix(it.Type, "_call"):
		return abi.FromAssistant
	case it.Role == abi.FromSystem, it.Role == "developer":
		return abi.FromSystem
	}
	return abi.FromUser
}

// size is about that of its text, as a [meter] counts it. Most items need no decoding for that.
func (it *item) size() (size int64) {
	for _, call := range it.ToolCalls {
		size += int64(len(call.Function.Arguments))
	}
	for _, raw := range []json.RawMessage{it.Content, it.Output, it.Arguments, it.Input} {
		size += int64(len(raw))
		if it.Type != itemReasoning && !bytes.Contains(raw, []byte("base64")) &&
			!bytes.Contains(raw, []byte(`thinking"`)) {
			continue
		}
		size = 0
		for _, p := range it.parts() {
			if p.Type != abi.PartReasoning && p.Type != abi.PartImage {
				size += p.Data.Len()
			}
		}
		break
	}
	return size
}

func (it *item) parts() []abi.Part {
	call := func(id, name, arguments string) abi.Part {
		return abi.Part{Type: abi.PartToolCall, ID: id, Name: name, Data: blob.FromString(arguments)}
	}
	switch {
	case it.Type == itemReasoning:
		thought := abi.Message{Parts: append(contentParts(it.Summary), contentParts(it.Content)...)}
		return []abi.Part{{Type: abi.PartReasoning, Data: thought.Text()}}
	case it.Type == itemFreeCall:
		return []abi.Part{call(it.CallID, it.Name, freeArguments(it.Input))}
	case strings.HasSuffix(it.Type, "_call"):
		return []abi.Part{
			call(it.CallID, cmp.Or(it.Name, it.Type), cmp.Or(stringOf(it.Arguments), string(it.Arguments))),
		}
	case strings.HasSuffix(it.Type, "_output"):
		return resultParts(it.CallID, it.Output, false)
	case it.Role == "tool":
		return resultParts(it.ToolCallID, it.Content, false)
	}
	var parts []abi.Part
	if it.Reasoning != "" {
		parts = append(parts, abi.Part{Type: abi.PartReasoning, Data: blob.FromString(it.Reasoning)})
	}
	parts = append(parts, contentParts(it.Content)...)
	for _, c := range it.ToolCalls {
		parts = append(parts,
			call(c.ID, c.Function.Name, cmp.Or(stringOf(c.Function.Arguments), string(c.Function.Arguments))))
	}
	return parts
}

// contentParts reads a string, or a list of blocks.
func contentParts(content json.RawMessage) (parts []abi.Part) {
	if text := stringOf(content); text != "" {
		return []abi.Part{{Type: abi.PartText, Data: blob.FromString(text)}}
	}
	type block struct {
		Type, Text, Thinking, ID, Name string
		Input, Content                 json.RawMessage
		ToolUseID                      string          `json:"tool_use_id"`
		IsError                        bool            `json:"is_error"`
		ImageURL                       json.RawMessage `json:"image_url"`
		Source                         struct {
			MediaType string `json:"media_type"`
			Data      string
		}
	}
	for _, b := range valueOf[[]block](content) {
		switch {
		case b.Text != "":
			parts = append(parts, abi.Part{Type: abi.PartText, Data: blob.FromString(b.Text)})
		case b.Thinking != "":
			parts = append(parts, abi.Part{Type: abi.PartReasoning, Data: blob.FromString(b.Thinking)})
		case b.Type == "tool_use":
			parts = append(parts, abi.Part{
				Type: abi.PartToolCall, ID: b.ID, Name: b.Name, Data: blob.FromBytes(b.Input),
			})
		case b.Type == "tool_result":
			parts = append(parts, resultParts(b.ToolUseID, b.Content, b.IsError)...)
		case b.Type == "image":
			parts = append(parts, imagePart(b.Source.MediaType, b.Source.Data))
		case isSet(b.ImageURL):
			address := cmp.Or(stringOf(b.ImageURL), stringOf(objectOf(b.ImageURL)["url"]))
			mediaType, data, _ := strings.Cut(strings.TrimPrefix(address, "data:"), ";base64,")
			parts = append(parts, imagePart(mediaType, data))
		}
	}
	return parts
}

// imagePart has no media type if the image cannot be read.
func imagePart(mediaType, encoded string) abi.Part {
	image, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(image) == 0 {
		return abi.Part{Type: abi.PartImage}
	}
	return abi.Part{Type: abi.PartImage, MediaType: mediaType, Data: blob.FromBytes(image)}
}

// resultParts returns a tool's result, and then its images.
func resultParts(id string, content json.RawMessage, isError bool) []abi.Part {
	parts := []abi.Part{{Type: abi.PartToolResult, ID: id, IsError: isError}}
	var texts []abi.Data
	for _, p := range contentParts(content) {
		if p.Type == abi.PartImage {
			parts = append(parts, p)
			continue
		}
		if texts != nil {
			texts = append(texts, abi.Text("\n"))
		}
		texts = append(texts, p.Data)
	}
	parts[0].Data = abi.Join(texts...)
	return parts
}

// joinItems joins the items of one reply, which the Responses API keeps apart.
func joinItems(items []item) (messages []abi.Message) {
	for i := range items {
		from := items[i].from()
		if i == 0 || from != abi.FromAssistant || items[i-1].from() != from {
			messages = append(messages, abi.Message{From: from})
		}
		last := &messages[len(messages)-1]
		last.Parts = append(last.Parts, items[i].parts()...)
	}
	return messages
}
