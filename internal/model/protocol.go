package model

import (
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// protocol is how one kind of server spells things. What a reply or an error
// means is decided elsewhere, once for all of them.
type protocol interface {
	// preamble returns the fields that come before the messages, each after a comma.
	// The last is the list of messages, up to its opening bracket.
	preamble(system string, tools []abi.Tool) (fields string, tookSystem bool)
	// encode returns a message as none, one or several of the protocol's.
	encode(message) []any
	newDecoder() decoder
}

// decoder puts a reply together. It returns the server's own errors through [parseRefusal].
type decoder interface {
	// event takes the data of one server-sent event, and whole a reply that was not streamed.
	event(data []byte) (last bool, err error)
	whole(body []byte) error
	// produced counts the bytes of the model's that have arrived.
	produced() int
	// result returns what has arrived, even after an error, and whether that is all.
	result() (d draft, complete bool)
}

// draft is a reply as a decoder leaves it.
type draft struct {
	parts []part
	// cut says that the output tokens ran out, and refused that the vendor declined
	// to answer or filtered the answer. Either reply is complete.
	cut, refused bool
	// usage is what the server reported. Its output includes the reasoning.
	usage abi.Usage
	// model is the server's name for what answered.
	model  string
	tokens Tokens
	// timed says that the reply has llama.cpp's timings.
	timed bool

	// These are the exchange's to set. counted is the server's count of this request's
	// input, and estimated says that usage is partly a guess.
	counted int64
	// length is that of the conversation with this reply.
	length    int64
	estimated bool
}

// end notes how the reply stopped.
func (d *draft) end(how ending) {
	d.cut, d.refused = how == ranOut, d.refused || how == declined
	if how == garbled {
		d.parts = append(d.parts, unparsedCall(""))
	}
}

// isVoid reports whether a reply shows no sign that the model ran.
func (d *draft) isVoid() bool {
	said := slices.ContainsFunc(d.parts, func(p part) bool { return p.text != "" || p.kind == abi.PartToolCall })
	uncounted := d.cut && d.usage.InputTokens == 0 // its reasoning may be hidden
	return !said && !d.refused && !uncounted && d.usage.OutputTokens == 0
}

// Tokens are the details that a server gives of a reply if it is asked to.
type Tokens struct {
	// Logprobs has the log probability of each token of the output.
	Logprobs            []float64
	InputIDs, OutputIDs []int64
}

// message is an [abi.Message] with its bytes at hand.
type message struct {
	from  string
	parts []part
}

// partOpaque is a part that only the server can read. It has an echo and no text, so no plugin sees it.
const partOpaque = "opaque"

type part struct {
	kind, text, id, name, mediaType string
	isError                         bool
	// echo is what the server wants back with this part, such as a signature. It is
	// the protocol's to fill and to read, and comes back to encode as it was decoded.
	echo string
	// isOwn marks reasoning that this server wrote.
	isOwn bool
}

func (m message) joined(kind, separator string) string {
	var texts []string
	for _, p := range m.parts {
		if p.kind == kind {
			texts = append(texts, p.text)
		}
	}
	return strings.Join(texts, separator)
}
