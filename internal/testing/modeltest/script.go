package modeltest

import (
	"net/http"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// Request is a valid request, in terms that all the protocols share.
type Request struct {
	Protocol string
	Model    string
	Stream   bool
	// System joins every system or developer message.
	System string
	// Messages are the others. A run of the user's, tool results included, is one message.
	Messages []Message
	// Tools are the names of those offered.
	Tools  []string
	Header http.Header
	Body   []byte

	wantsUsage bool
}

// Message is the user's or the assistant's side of one turn.
type Message struct {
	From      string // abi.FromUser or abi.FromAssistant
	Text      string
	Reasoning string
	Images    int
	Calls     []Call
	Results   []Result
}

// Call asks for a tool. In a [Reply], the server fills in an ID that is empty.
type Call struct {
	ID, Name string
	// Arguments need not be valid JSON.
	Arguments string
}

// Result answers a Call.
type Result struct {
	ID, Text string
	IsError  bool // only Anthropic's protocol can say
}

// Turn counts the model's earlier turns in this conversation.
func (r *Request) Turn() (turn int) {
	for _, m := range r.Messages {
		if m.From == abi.FromAssistant {
			turn++
		}
	}
	return turn
}

// Prompt is what the user said first.
func (r *Request) Prompt() string { return r.Messages[0].Text }

// Last is the newest message, which holds the results of the last turn's calls.
func (r *Request) Last() Message { return r.Messages[len(r.Messages)-1] }

func (r *Request) add(m Message) {
	if n := len(r.Messages) - 1; n >= 0 && r.Messages[n].From == m.From {
		last := &r.Messages[n]
		last.Text, last.Reasoning = join(last.Text, m.Text), join(last.Reasoning, m.Reasoning)
		last.Calls, last.Results = append(last.Calls, m.Calls...), append(last.Results, m.Results...)
		last.Images += m.Images
		return
	}
	r.Messages = append(r.Messages, m)
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n" + b
}

// Reply is what the model does.
type Reply struct {
	Text      string
	Reasoning string
	Calls     []Call
	// Cut says that the model ran out of output tokens.
	Cut bool
	// Refused makes Text a refusal, and Filtered has the vendor's filter end the reply.
	Refused, Filtered bool
	// Model is the name that the reply gives, by default the one asked for.
	Model string
	// Usage is by default a token for every four bytes.
	Usage abi.Usage
	// Delay passes before the first byte, after that of the [Options].
	Delay time.Duration
	// Fault, if set, spoils the reply.
	Fault Fault
	// RetryAfter is sent with a Fault that is a status.
	RetryAfter time.Duration
}

// Script decides a reply. It is called from many goroutines, and again for a
// request that is retried, so it is best a function of the request alone.
type Script func(*Request) Reply

// Turns gives each conversation these replies in order, and then the last one again.
func Turns(replies ...Reply) Script {
	return func(r *Request) Reply { return replies[min(r.Turn(), len(replies)-1)] }
}

// Use returns a reply that calls one tool. The arguments are encoded as JSON.
func Use(tool string, arguments map[string]any) Reply {
	return Reply{Calls: []Call{{Name: tool, Arguments: encode(arguments)}}}
}
