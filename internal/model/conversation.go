package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"unique"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
)

// maxConversation is the most that Anthropic accepts, and past any context window.
const maxConversation = 32 << 20

// Conversation is a dialogue with a model. It keeps each message as it will be
// sent, so that a turn costs no more than copying its request. It is not safe
// for concurrent use.
type Conversation struct {
	// Derived says that even its first request may hold what the agent has made.
	Derived bool

	client    *Client
	tools     []abi.Tool // until they are in the preamble
	toolNames []string
	// preamble is the same for all of a run's conversations, so they share it.
	preamble       unique.Handle[string]
	begun, toCache bool
	// messages each start with a comma.
	messages []string
	size     int64
	lastFrom string
	turns    int
	// head is the index of the first message after the system's.
	head  int
	meter meter
	// unparsed is the id of the last reply's call that the server could not parse, if it had one.
	unparsed string
	// imageless holds, by index, another form of each message that shows a tool's
	// image and that the server has yet to accept.
	imageless map[int]string
}

// Converse starts a conversation.
func (c *Client) Converse(tools []abi.Tool) *Conversation {
	v := &Conversation{
		client: c, tools: tools, toCache: c.PromptCaching && c.Protocol == abi.ProtocolAnthropic && len(tools) > 0,
	}
	v.noteTools(tools)
	return v
}

// noteTools keeps what it takes to look for the tools in a reply, and in the server's count.
func (v *Conversation) noteTools(tools []abi.Tool) {
	for _, tool := range tools {
		v.toolNames = append(v.toolNames, tool.Name)
		v.meter.tools += int64(len(tool.Name) + len(tool.Description) + len(tool.Parameters))
	}
}

// Size returns the bytes that the conversation holds.
func (v *Conversation) Size() int64 { return v.size }

// isFirst reports whether nothing in the conversation can be the agent's doing.
func (v *Conversation) isFirst() bool { return v.turns == 0 && !v.Derived }

// Add appends messages. If it fails, it has added none.
func (v *Conversation) Add(messages []abi.Message) error {
	loaded, err := load(messages, maxConversation-v.size)
	if errors.Is(err, abi.ContextOverflow) && v.isFirst() {
		return abi.Errorf(abi.TooLarge, "%v", err)
	}
	if err != nil {
		return err
	}
	if !v.begun {
		system := ""
		if len(loaded) > 0 && loaded[0].from == abi.FromSystem {
			system = loaded[0].joined(abi.PartText, "\n\n")
		}
		fields, tookSystem := v.client.protocol.preamble(system, v.tools)
		if tookSystem {
			v.meter.add(loaded[0])
			loaded = loaded[1:]
		} else if system != "" {
			v.head = 1
		}
		v.preamble, v.begun, v.tools = unique.Make(fields), true, nil
		v.size += int64(len(fields))
	}
	for _, m := range loaded {
		v.add(m)
		v.prepareForRefusal(m)
	}
	return nil
}

// prepareForRefusal keeps a model that cannot see from ending its trial by reading a picture.
func (v *Conversation) prepareForRefusal(m message) {
	has := func(kind string) bool {
		return slices.ContainsFunc(m.parts, func(p part) bool { return p.kind == kind })
	}
	if !has(abi.PartImage) || !has(abi.PartToolResult) {
		return
	}
	for i, p := range m.parts {
		if p.kind == abi.PartImage {
			m.parts[i] = part{kind: abi.PartText, text: "[An image is left out here: the model did not accept it.]"}
		}
	}
	if v.imageless == nil {
		v.imageless = map[int]string{}
	}
	spelled := v.client.protocol.encode(m) // the images were in the last
	v.imageless[len(v.messages)-1] = "," + encode(spelled[len(spelled)-1])
}

// load reads messages, and joins those in a row that are from the same side: the
// results of parallel calls must come together.
func load(messages []abi.Message, room int64) (loaded []message, err error) {
	for _, m := range messages {
		if m.From != abi.FromSystem && m.From != abi.FromUser && m.From != abi.FromAssistant {
			return nil, abi.Errorf(abi.Invalid, "a message cannot be from %.40q", m.From)
		}
		if len(loaded) == 0 || loaded[len(loaded)-1].from != m.From {
			loaded = append(loaded, message{from: m.From})
		}
		last := &loaded[len(loaded)-1]
		for _, p := range m.Parts {
			room -= p.Data.Len()
			if room < 0 {
				return nil, abi.Errorf(abi.ContextOverflow, "the conversation is longer than %d MiB",
					maxConversation>>20)
			}
			switch p.Type {
			case abi.PartImage:
				p.Data = abi.Base64(p.Data)
			case abi.PartText, abi.PartReasoning, abi.PartToolCall, abi.PartToolResult:
			default:
				return nil, abi.Errorf(abi.Invalid, "a message cannot have a part of type %.40q", p.Type)
			}
			text, err := blob.String(p.Data)
			if err != nil {
				return nil, err
			}
			last.parts = append(last.parts,
				part{kind: p.Type, text: text, id: p.ID, name: p.Name, mediaType: p.MediaType, isError: p.IsError})
		}
	}
	return loaded, nil
}

func (v *Conversation) add(m message) {
	v.meter.add(m)
	// A call that the server could not parse has no name or signature that it would take
	// back. So the call, and what the Harness makes of it, are said in plain text.
	for i, p := range m.parts {
		if p.kind == abi.PartToolCall && p.name == unparsedName {
			v.unparsed = p.id
		}
		if p.id != "" && p.id == v.unparsed {
			m.parts[i] = part{kind: abi.PartText, text: cmp.Or(p.text, "(a tool call)")}
		}
	}
	for _, spelled := range v.client.protocol.encode(m) {
		text := "," + encode(spelled)
		v.messages, v.size, v.lastFrom = append(v.messages, text), v.size+int64(len(text)), m.from
	}
}

// Ask sends the conversation, again if need be, and appends the reply. Even with
// an error, the Reply has the usage so far, and if ctx ended it, the text too.
// The clock, which may be nil, does not count waiting for a turn, or a request that fails.
func (v *Conversation) Ask(ctx context.Context, clock *stopwatch.Watch) (Reply, error) {
	if len(v.messages) == 0 {
		return Reply{}, abi.Errorf(abi.Invalid, "the conversation has no message for the model to answer")
	}
	done := clock.Await(v.client.silent)
	defer done()
	now := turn(v.isFirst())
	d, err := v.client.exchange(ctx, v.request(), now, clock)
	blind := errors.Is(err, abi.Invalid) && len(v.imageless) > 0
	if blind {
		for i, text := range v.imageless {
			v.messages[i], v.size = text, v.size+int64(len(text)-len(v.messages[i]))
		}
		spent := d.usage
		d, err = v.client.exchange(ctx, v.request(), now, clock)
		d.usage = Add(d.usage, spent)
	}
	v.turns, v.imageless, v.unparsed = v.turns+1, nil, ""
	v.tidy(&d)
	reply := v.publish(d)
	reply.ImagesRefused = blind
	if err != nil {
		return reply, err
	}
	if d.timed {
		v.client.adviseOnSampling()
	}
	if err := v.inspect(ctx, clock, d, &reply, v.padded); err != nil {
		return reply, err
	}
	v.add(message{abi.FromAssistant, d.parts})
	return reply, nil
}

// request returns the body, in pieces.
func (v *Conversation) request() body {
	pieces := append(make([]string, 0, len(v.messages)+4), v.client.opening, v.preamble.Value(), v.messages[0][1:])
	pieces = append(pieces, v.messages[1:]...)
	if last := &pieces[len(pieces)-1]; v.toCache && v.lastFrom == abi.FromUser {
		const endOfBlock = "}]}"
		*last = strings.TrimSuffix(*last, endOfBlock)
		pieces = append(pieces, `,"cache_control":{"type":"ephemeral"}`+endOfBlock)
	}
	return body{pieces: append(pieces, "]}")}
}

// body reads pieces end to end. A copy of one reads them afresh.
type body struct {
	pieces []string
	offset int
}

func (b *body) Read(p []byte) (n int, err error) {
	for n < len(p) && len(b.pieces) > 0 {
		copied := copy(p[n:], b.pieces[0][b.offset:])
		if n, b.offset = n+copied, b.offset+copied; b.offset == len(b.pieces[0]) {
			b.pieces, b.offset = b.pieces[1:], 0
		}
	}
	if len(b.pieces) == 0 {
		err = io.EOF
	}
	return n, err
}

func (b body) open() (io.ReadCloser, error) { return io.NopCloser(&b), nil }

func (b body) size() (size int64) {
	for _, piece := range b.pieces {
		size += int64(len(piece))
	}
	return size
}

// encode returns JSON for a value that is sure to have some. Bytes that are not
// UTF-8 become U+FFFD.
func encode(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
