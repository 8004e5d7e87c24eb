package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/blob"
)

// maxConversation is the most that Anthropic accepts, and past any context window.
const maxConversation = 32 << 20

// Conversation is a dialogue with a model. It keeps each message as it will be
// sent, so that a turn costs no more than copying its request. It is not safe
// for concurrent use.
type Conversation struct {
	client *Client
	tools  []abi.Tool // until they are in the preamble
	// preamble is the same for all of a run's conversations, so they share it.
	preamble       unique.Handle[string]
	begun, toCache bool
	// messages each start with a comma.
	messages []string
	size     int64
	lastFrom string
	turns    int
	// imageless holds, by index, another form of each message that shows a tool's
	// image and that the server has yet to accept.
	imageless map[int]string
}

// Converse starts a conversation.
func (c *Client) Converse(tools []abi.Tool) *Conversation {
	return &Conversation{client: c, tools: tools, toCache: c.PromptCaching && c.Protocol == abi.ProtocolAnthropic && len(tools) > 0}
}

// Size returns the bytes that the conversation holds.
func (v *Conversation) Size() int64 { return v.size }

// Reply is the model's turn.
type Reply struct {
	abi.ModelReply
	// Usage includes what the server reported of requests that failed.
	Usage abi.Usage
	// Estimated says that Usage is partly a guess, because the server gave none.
	Estimated bool
	// ImagesRefused says that the model was sent a note in place of a tool's image.
	ImagesRefused bool
}

// Clock keeps the time of whoever asks a model.
type Clock interface {
	// Excuse stops the time while a request waits its turn or waits to be sent
	// again, and gives back what a failed request lost.
	Excuse(lost time.Duration) (resume func())
	// Hear notes that the model has produced something. A keep-alive does not count.
	Hear()
}

type noClock struct{}

func (noClock) Excuse(time.Duration) func() { return func() {} }
func (noClock) Hear()                       {}

// Add appends messages. If it fails, it has added none.
func (v *Conversation) Add(messages []abi.Message) error {
	loaded, err := load(messages, maxConversation-v.size)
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
			loaded = loaded[1:]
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
			if room -= p.Data.Len(); room < 0 {
				return nil, abi.Errorf(abi.ContextOverflow, "the conversation is longer than %d MiB", maxConversation>>20)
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
			last.parts = append(last.parts, part{kind: p.Type, text: text, id: p.ID, name: p.Name, mediaType: p.MediaType, isError: p.IsError})
		}
	}
	return loaded, nil
}

func (v *Conversation) add(m message) {
	for _, spelled := range v.client.protocol.encode(m) {
		text := "," + encode(spelled)
		v.messages, v.size, v.lastFrom = append(v.messages, text), v.size+int64(len(text)), m.from
	}
}

// Ask sends the conversation, again if need be, and appends the reply. Even with
// an error, the Reply has the usage so far, and if ctx ended it, the text too.
// The clock may be nil.
func (v *Conversation) Ask(ctx context.Context, clock Clock) (Reply, error) {
	if len(v.messages) == 0 {
		return Reply{}, abi.Errorf(abi.Invalid, "the conversation has no message for the model to answer")
	}
	if clock == nil {
		clock = noClock{}
	}
	d, estimated, err := v.client.exchange(ctx, v.request(), clock)
	refused := errors.Is(err, abi.Invalid) && len(v.imageless) > 0
	if refused {
		for i, text := range v.imageless {
			v.messages[i], v.size = text, v.size+int64(len(text)-len(v.messages[i]))
		}
		wasted := d.usage
		d, estimated, err = v.client.exchange(ctx, v.request(), clock)
		d.usage = Add(d.usage, wasted)
	}
	v.turns, v.imageless = v.turns+1, nil
	reply := Reply{abi.ModelReply{Message: abi.Message{From: abi.FromAssistant}, Cut: d.cut}, d.usage, estimated, refused}
	taken := map[string]bool{"": true}
	for i := range d.parts {
		p := &d.parts[i]
		if p.kind == abi.PartToolCall {
			// Some servers give no ids, or the same one to every call.
			if taken[p.id] {
				p.id = fmt.Sprintf("call_%d_%d", v.turns, i)
			}
			taken[p.id] = true
			if strings.TrimSpace(p.text) == "" && !d.cut {
				p.text = "{}"
			}
		}
		if p.text != "" || p.kind == abi.PartToolCall {
			reply.Message.Parts = append(reply.Message.Parts, abi.Part{Type: p.kind, Data: blob.FromString(p.text), ID: p.id, Name: p.name})
		}
	}
	if err == nil {
		v.add(message{abi.FromAssistant, d.parts})
	}
	return reply, err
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
