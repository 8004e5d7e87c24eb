package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// anthropic is the messages protocol.
type anthropic struct{}

func (anthropic) preamble(system string, tools []abi.Tool) (fields string, tookSystem bool) {
	type tool struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		InputSchema json.RawMessage `json:"input_schema"`
	}
	var list []tool
	for _, t := range tools {
		list = append(list, tool{t.Name, t.Description, schemaOf(t)})
	}
	if list != nil {
		fields = `,"tools":` + encode(list)
	}
	if isBlank(system) {
		return fields + `,"messages":[`, false
	}
	return fields + `,"system":` + encode(system) + `,"messages":[`, true
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// block is any kind of content, in a request or a reply.
type block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	Thinking  *string         `json:"thinking,omitempty"`
	Signature string          `json:"signature,omitempty"`
	Data      string          `json:"data,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
	Content   any             `json:"content,omitempty"`
	Source    any             `json:"source,omitempty"`
}

// partRedacted is reasoning that only the server can read. It has no text, so no plugin sees it.
const partRedacted = "redacted_thinking"

// encode leaves out what the protocol refuses: blank text, reasoning from elsewhere and empty messages.
func (anthropic) encode(m message) []any {
	var results, blocks []block
	for _, p := range m.parts {
		switch {
		case p.kind == abi.PartText && !isBlank(p.text):
			blocks = append(blocks, block{Type: "text", Text: p.text})
		case p.kind == abi.PartImage:
			blocks = append(blocks, block{
				Type: "image", Source: map[string]string{"type": "base64", "media_type": p.mediaType, "data": p.text},
			})
		case p.kind == abi.PartReasoning && p.isOwn:
			blocks = append(blocks, block{Type: "thinking", Thinking: &p.text, Signature: p.echo})
		case p.kind == partRedacted:
			blocks = append(blocks, block{Type: partRedacted, Data: p.echo})
		case p.kind == abi.PartToolCall:
			input, _ := Arguments(p.text)
			blocks = append(blocks, block{Type: "tool_use", ID: p.id, Name: legalName(p.name), Input: input})
		case p.kind == abi.PartToolResult:
			if isBlank(p.text) {
				p.text = "(no output)"
			}
			results = append(results, block{Type: "tool_result", ToolUseID: p.id, IsError: p.isError, Content: p.text})
		}
	}
	role := "user" // which stands in for the system once a conversation has begun
	if m.from == abi.FromAssistant {
		role = "assistant"
	}
	if blocks = append(results, blocks...); len(blocks) == 0 {
		return nil
	}
	// Content comes last, for [Conversation.request] adds to its last block.
	return []any{struct {
		Role    string  `json:"role"`
		Content []block `json:"content"`
	}{role, blocks}}
}

func (anthropic) newDecoder() decoder { return &messageDecoder{} }

type messageDecoder struct {
	tally
	blocks      []*growing
	usage       messageUsage
	model, stop string
	done        bool
}

// messageUsage is cumulative. Its Input leaves out the cache's tokens.
type messageUsage struct {
	Input   int64 `json:"input_tokens"`
	Output  int64 `json:"output_tokens"`
	Cached  int64 `json:"cache_read_input_tokens"`
	Written int64 `json:"cache_creation_input_tokens"`
}

func (u *messageUsage) update(next messageUsage) {
	*u = messageUsage{
		cmp.Or(next.Input, u.Input), cmp.Or(next.Output, u.Output), cmp.Or(next.Cached, u.Cached),
		cmp.Or(next.Written, u.Written),
	}
}

type wholeMessage struct {
	Type, Model string
	Error       json.RawMessage
	Content     []block
	StopReason  string `json:"stop_reason"`
	Usage       messageUsage
}

func (d *messageDecoder) whole(body []byte) error {
	var m wholeMessage
	if err := json.Unmarshal(body, &m); err != nil {
		return fmt.Errorf("the reply is not a message: %w", err)
	}
	if m.Type == "error" || isSet(m.Error) {
		return parseRefusal(body)
	}
	d.done = m.Type == "message"
	return d.take(m)
}

func (d *messageDecoder) take(m wholeMessage) error {
	d.usage.update(m.Usage)
	d.model, d.stop = m.Model, m.StopReason
	for i, b := range m.Content {
		d.start(i, b)
	}
	return d.check(len(d.blocks))
}

func (d *messageDecoder) start(index int, b block) {
	g := &growing{index: index}
	switch b.Type {
	case "text":
		g.kind = abi.PartText
		d.write(&g.added, b.Text)
	case "thinking":
		g.kind, g.echo, g.isOwn = abi.PartReasoning, b.Signature, true
		d.write(&g.added, *cmp.Or(b.Thinking, new("")))
	case partRedacted:
		g.kind, g.echo = partRedacted, b.Data
	case "tool_use":
		g.kind, g.id, g.name, g.text = abi.PartToolCall, b.ID, b.Name, string(b.Input)
	default:
		return
	}
	d.bytes += len(g.echo) + len(g.id) + len(g.name) + len(g.text)
	d.blocks = append(d.blocks, g)
}

func (d *messageDecoder) event(data []byte) (last bool, err error) {
	var e struct {
		Type         string
		Index        int
		Error        json.RawMessage
		Message      *wholeMessage
		ContentBlock *block `json:"content_block"`
		Delta        struct {
			Text, Thinking, Signature string
			PartialJSON               string `json:"partial_json"`
			StopReason                string `json:"stop_reason"`
		}
		Usage messageUsage
	}
	if string(data) == "[DONE]" { // some gateways add it
		return true, nil
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return false, fmt.Errorf("the reply is not a message: %w", err)
	}
	switch {
	case e.Type == "error", isSet(e.Error):
		return false, parseRefusal(data)
	case e.Type == "message_start" && e.Message != nil:
		return false, d.take(*e.Message)
	case e.Type == "content_block_start" && e.ContentBlock != nil:
		d.start(e.Index, *e.ContentBlock)
	case e.Type == "content_block_delta":
		for _, g := range slices.Backward(d.blocks) {
			if g.index == e.Index {
				d.write(&g.added, e.Delta.Text+e.Delta.Thinking+e.Delta.PartialJSON)
				g.echo, d.bytes = cmp.Or(e.Delta.Signature, g.echo), d.bytes+len(e.Delta.Signature)
				break
			}
		}
	case e.Type == "message_delta":
		d.usage.update(e.Usage)
		d.stop = cmp.Or(e.Delta.StopReason, d.stop)
	case e.Type == "message_stop":
		d.done = true
	}
	return d.done, d.check(len(d.blocks))
}

func (d *messageDecoder) result() (draft, bool) {
	parts := make([]part, len(d.blocks))
	for i, g := range d.blocks {
		parts[i] = g.part
		parts[i].text = cmp.Or(g.added.String(), g.text)
	}
	u := d.usage
	usage := abi.Usage{
		InputTokens: u.Input + u.Cached + u.Written, CachedTokens: u.Cached, CacheWriteTokens: u.Written,
		OutputTokens: u.Output,
	}
	reply := draft{parts: parts, usage: usage, model: d.model}
	reply.end(endingOf(d.stop))
	return reply, endingOf(d.stop) != broken && (d.done || d.stop != "")
}
