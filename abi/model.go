package abi

import "encoding/json"

// The roles in which a trial has a model. [CapModel] names those that a plugin uses.
const (
	RoleAgent = "agent"
	RoleJudge = "judge"
)

// Requests of [CapModel]. Past a limit of the trial's, send is [LimitReached].
// It may also be [ContextOverflow] or [ModelUnavailable]; the host has already
// retried. A Harness can return any of these as its own error.
const (
	RequestModelSend     = "model.send"     // ModelSend → ModelReply
	RequestModelEndpoint = "model.endpoint" // ModelRole → ModelEndpoint
	RequestModelReport   = "model.report"   // ModelReport → Empty
	RequestModelRelayed  = "model.relayed"  // Empty → Relayed
)

// ModelSend adds messages to a conversation and asks the model for the next.
// The host holds the conversation, replies included, until the call ends.
type ModelSend struct {
	Role string `json:"role,omitempty"` // RoleAgent by default
	// Conversation tells one of a call's conversations from another.
	Conversation string    `json:"conversation,omitempty"`
	Messages     []Message `json:"messages,omitempty"`
	// Tools are read from a conversation's first send only.
	Tools []Tool `json:"tools,omitempty"`
	// Replaces, in a first send, names a conversation of which this one is the shortened form. The host drops
	// that one, and the trajectory says so.
	Replaces *string `json:"replaces,omitempty"`
}

// Tool is something that a model may ask for. One with only a Name is one of the
// host's agent tools, which [RequestSandboxTool] carries out.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"` // a JSON Schema
}

// Who a [Message] is from. Tool results are the user's.
const (
	FromSystem    = "system"
	FromUser      = "user"
	FromAssistant = "assistant"
)

// Message is one turn of a conversation.
type Message struct {
	From  string `json:"from"`
	Parts []Part `json:"parts,omitempty"`
}

// The types of [Part].
const (
	PartText       = "text"
	PartReasoning  = "reasoning"
	PartToolCall   = "tool_call"   // Data is the arguments as the model wrote them, valid JSON or not
	PartToolResult = "tool_result" // answers the call with the same ID
	PartImage      = "image"       // Data is the file, of MediaType
)

// Part is a piece of a Message. IsError marks a tool's failure, and a call that cannot
// be carried out: the output tokens ran out in it, or the server could not parse it.
type Part struct {
	Type      string `json:"type"`
	Data      Data   `json:"data,omitzero"`
	ID        string `json:"id,omitempty"`
	Name      string `json:"name,omitempty"`
	IsError   bool   `json:"is_error,omitempty"`
	MediaType string `json:"media_type,omitempty"`
}

// Say returns a message of plain text.
func Say(from string, text Data) Message {
	return Message{From: from, Parts: []Part{{Type: PartText, Data: text}}}
}

// Text joins the message's text parts.
func (m Message) Text() Data {
	var parts []Data
	for _, part := range m.Parts {
		if part.Type == PartText {
			parts = append(parts, part.Data)
		}
	}
	return Join(parts...)
}

// ModelReply is the model's turn. Its reasoning is in parts of its own, even if the server left it in the text.
type ModelReply struct {
	Message Message `json:"message"`
	// Cut says that the model ran out of output tokens.
	Cut bool `json:"cut,omitempty"`
	// Refused says that the model declined to answer, or that its vendor's filter ended the reply.
	Refused bool `json:"refused,omitempty"`
	// Tokens is the conversation's length with this reply, by the server's count if it gave one.
	Tokens int64 `json:"tokens,omitempty"`
}

// Flags of a trial in which a reply to the agent ended early. It is still graded.
const (
	FlagRefused   = "refused"
	FlagOutputCut = "output_cut"
)

// ModelRole names one of the trial's models.
type ModelRole struct {
	Role string `json:"role,omitempty"`
}

// The protocols that the host speaks to models.
const (
	ProtocolOpenAI    = "openai-chat"
	ProtocolResponses = "openai-responses"
	ProtocolAnthropic = "anthropic-messages"
)

// Program is what a Harness's agent program needs of the relay.
type Program struct {
	// Protocols are those that it speaks, the best first. With none, it is told to speak the model's own.
	Protocols []string `json:"protocols,omitempty"`
	// WebSearch lets its requests have the vendor search or fetch from the web.
	WebSearch bool `json:"web_search,omitempty"`
}

// Relayed is what the relay has carried so far in this call.
type Relayed struct {
	Replies int `json:"replies,omitempty"`
	// Last is the text of the latest reply that has any.
	Last Data `json:"last,omitzero"`
}

// ModelEndpoint is the relay, at which a program in the agent's sandbox can call the model during [CallRun].
// The host records those calls, holds them to the trial's limits, and judges their failures.
type ModelEndpoint struct {
	Model string `json:"model"`
	// Protocol is one of the [Program]'s. With none, it is ProtocolResponses only if the user chose that.
	Protocol string `json:"protocol"`
	// BaseURL ends where the vendor's own clients expect: without "/v1" for
	// ProtocolAnthropic, and with it for the others.
	BaseURL string `json:"base_url"`
	// Key is the trial's token, and never the model's own key. Without [CapReveal] it is unset, and the token is
	// in BaseURL.
	Key Secret `json:"key,omitzero"`
	// What is left of the trial's limits. Zero is none.
	MaxTurns   int     `json:"max_turns,omitempty"`
	MaxCostUSD float64 `json:"max_cost_usd,omitempty"`
}

// ModelReport adds what an agent program did to the trial's trajectory and usage. Of a program that has
// used the relay, only Agent and Version are read.
type ModelReport struct {
	// Agent and Version name the program, if they are given.
	Agent   string `json:"agent,omitempty"`
	Version string `json:"version,omitempty"`
	Turns   []Turn `json:"turns,omitempty"`
	// Usage is what was used besides the Turns' own.
	Usage Usage `json:"usage,omitzero"`
	// Failure is how the program's last request failed, if that ended its work. The host
	// sorts it as it sorts its own, and the request returns that error. A refusal is no
	// error: it flags the trial.
	Failure *ModelFailure `json:"failure,omitempty"`
}

// ModelFailure is a failed request, as an agent program tells of it.
type ModelFailure struct {
	Status  int    `json:"status,omitempty"` // of HTTP, if it is known
	Message string `json:"message"`
}

// Turn is a Message and, if it is the model's, what it cost.
type Turn struct {
	Message Message `json:"message"`
	Usage   Usage   `json:"usage,omitzero"`
	// Model is the server's name for what answered, if it is known.
	Model string `json:"model,omitempty"`
}

// Usage counts tokens. InputTokens includes those read from and written to a cache.
type Usage struct {
	InputTokens      int64 `json:"input_tokens,omitempty"`
	CachedTokens     int64 `json:"cached_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
	OutputTokens     int64 `json:"output_tokens,omitempty"`
}
