package model

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/model/reasoning"
)

// Reply is the model's turn.
type Reply struct {
	abi.ModelReply
	// Model is the server's name for what answered, if it gave one.
	Model string
	// Usage includes the requests that failed.
	Usage abi.Usage
	// Estimated says that Usage is partly a guess, because the server gave none.
	Estimated bool
	Tokens    Tokens
	// ImagesRefused says that the model was sent a note in place of a tool's image.
	ImagesRefused bool
	// CallAsText says that the model wrote a tool call, and the server left it in the text.
	CallAsText bool
}

// FlagCallAsText marks a trial in which a reply to the agent had [Reply.CallAsText].
const FlagCallAsText = "call_as_text"

// unparsedName names a call that the server could not parse.
const unparsedName = "(unparsed)"

func unparsedCall(written string) part {
	return part{kind: abi.PartToolCall, name: unparsedName, text: written, isError: true}
}

// tidy gives each of a draft's calls an id and arguments, and marks one that was cut.
// A refused reply keeps none.
func (v *Conversation) tidy(d *draft) {
	if d.refused {
		d.parts = slices.DeleteFunc(d.parts, func(p part) bool { return p.kind == abi.PartToolCall })
	}
	taken := map[string]bool{"": true}
	for i := range d.parts {
		p := &d.parts[i]
		if p.kind != abi.PartToolCall {
			continue
		}
		// Some servers give no ids, or the same one to every call.
		if taken[p.id] {
			p.id = fmt.Sprintf("call_%d_%d", v.turns, i)
		}
		taken[p.id] = true
		if d.cut && i == len(d.parts)-1 {
			arguments, _ := Arguments(p.text)
			p.isError = p.isError || string(arguments) == "{}"
		}
		if isBlank(p.text) && !p.isError {
			p.text = "{}"
		}
	}
}

// publish returns a draft as plugins see it.
func (v *Conversation) publish(d draft) Reply {
	said := abi.Message{From: abi.FromAssistant}
	for _, p := range d.parts {
		if p.text != "" || p.kind == abi.PartToolCall {
			said.Parts = append(said.Parts,
				abi.Part{Type: p.kind, Data: blob.FromString(p.text), ID: p.id, Name: p.name, IsError: p.isError})
		}
	}
	reply := Reply{
		ModelReply: abi.ModelReply{Message: Separate(said), Cut: d.cut, Refused: d.refused, Tokens: d.length},
		Model:      d.model, Usage: d.usage, Estimated: d.estimated, Tokens: d.tokens,
	}
	hasCall := slices.ContainsFunc(d.parts, func(p part) bool { return p.kind == abi.PartToolCall })
	if len(v.toolNames) > 0 && !hasCall && !d.cut && !d.refused {
		text, _ := blob.String(reply.Message.Text()) // it is in memory
		if isBlank(text) {
			text = message{parts: d.parts}.joined(abi.PartText, "")
		}
		reply.CallAsText = looksLikeCall(text, v.toolNames)
	}
	return reply
}

// Separate makes parts of their own of the reasoning that is left in a message's text.
// It is for a text as the model wrote it: an answer may go on to mention the tags.
func Separate(m abi.Message) abi.Message {
	var parts []abi.Part
	for _, p := range m.Parts {
		if p.Type != abi.PartText || p.Data.Len() > maxReply {
			parts = append(parts, p)
			continue
		}
		text, err := blob.String(p.Data)
		thought, answer := reasoning.Split(text)
		if err != nil || answer == text { // whoever reads it next has the error
			parts = append(parts, p)
			continue
		}
		if thought != "" {
			parts = append(parts, abi.Part{Type: abi.PartReasoning, Data: blob.FromString(thought)})
		}
		if answer != "" {
			parts = append(parts, abi.Part{Type: abi.PartText, Data: blob.FromString(answer)})
		}
	}
	return abi.Message{From: m.From, Parts: parts}
}

// callOpening matches the ways in which chat templates have a model begin a call, up to the tool's name.
var callOpening = regexp.MustCompile(`(?:` + strings.Join([]string{
	// Hermes, Qwen, Llama.
	`\{\s*"(?:name|tool_name)"\s*:\s*"`, `"(?:arguments|parameters)"\s*:\s*\{.*\},\s*"name"\s*:\s*"`,
	`<function=`, `<invoke name="`, `<tool_call>\s*`, `\[TOOL_CALLS\]\s*`, // Qwen Coder, MiniMax, GLM, Mistral
	`to=functions\.`, `call_begin\|>\s*functions\.`, `tool_call>call:`, // gpt-oss, Kimi, Gemma
	`tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?`, `DSML｜invoke name="`, // DeepSeek
	`(?:^\s*|_start\|>|<\|python_tag\|>)\[`, // a list of Python's calls
}, "|") + `)([\w-]+)`)

// looksLikeCall reports whether text holds a call of one of the named tools.
func looksLikeCall(text string, names []string) bool {
	const enough = 64 << 10 // a call comes last
	calls := callOpening.FindAllStringSubmatch(text[max(0, len(text)-enough):], -1)
	return slices.ContainsFunc(calls, func(call []string) bool { return slices.Contains(names, call[1]) })
}
