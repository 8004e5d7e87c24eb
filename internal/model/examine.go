package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// Health is what a few short requests show of a model.
type Health struct {
	// Name is the model that was asked for, and AnsweredBy the server's name for what answered.
	Name       string `json:"name"`
	AnsweredBy string `json:"answered_by,omitempty"`
	Address    string `json:"address"`
	Protocol   string `json:"protocol"`
	Works      bool   `json:"works"`
	// Detail is the start of its reply, or says why there was none.
	Detail string `json:"detail"`
	// Window is its context window in tokens, or zero if the server does not say.
	Window int64 `json:"window,omitempty"`
	// Tools is nil if the model does not work.
	Tools *ToolHealth `json:"tools,omitempty"`
	Usage abi.Usage   `json:"usage"`
}

// ToolHealth says whether a model called a tool, and then took its result.
type ToolHealth struct {
	Works  bool   `json:"works"`
	Detail string `json:"detail"`
}

// The requests have the params of a run's, so that they fail as those would. So it
// is not a cap on tokens that keeps a reply short, but hanging up on it.
const (
	maxProbePieces = 1000
	maxProbeTime   = 3 * time.Minute // a server may have to load the model
)

var errRambles = fmt.Errorf("its reply had not ended after %d pieces", maxProbePieces)

// Examine asks the model for a word, and then for a call of one of the tools, which
// must include one that runs a command. Nothing is run.
func (c *Client) Examine(ctx context.Context, tools []abi.Tool) Health {
	c.maxPieces = maxProbePieces
	address := *c.url
	address.RawQuery = "" // it may hold a key
	h := Health{Name: c.Model, Address: address.String(), Protocol: c.Protocol}

	reply, err := h.probe(ctx, c.Converse(nil), abi.Say(abi.FromUser, abi.Text("Say OK, and nothing else.")))
	if err != nil && !errors.Is(err, errRambles) {
		h.Detail = err.Error()
		return h
	}
	h.Works, h.AnsweredBy, h.Detail = true, reply.Model, describeReply(reply)
	if err != nil {
		h.Detail += "; " + err.Error()
	}
	h.Window = c.window(ctx, reply.Model) // only now, for Ollama knows it once the model is loaded

	h.Tools = &ToolHealth{Works: true, Detail: "it made a call, and took the result"}
	if err := h.tryTools(ctx, c.Converse(tools)); err != nil {
		h.Tools = &ToolHealth{Detail: err.Error()}
	}
	return h
}

func (h *Health) tryTools(ctx context.Context, v *Conversation) error {
	reply, err := h.probe(ctx, v, abi.Say(abi.FromUser, abi.Text("Run: touch done.txt")))
	if err != nil {
		return err
	}
	results := abi.Message{From: abi.FromUser}
	for _, call := range reply.Message.Parts {
		if call.Type != abi.PartToolCall {
			continue
		}
		arguments, _ := blob.String(call.Data) // it is in memory
		if _, valid := Arguments(arguments); !valid || call.IsError {
			return fmt.Errorf("its call is malformed: %.100q%s", brief(arguments), cutNote(reply))
		}
		results.Parts = append(results.Parts, abi.Part{Type: abi.PartToolResult, ID: call.ID, Data: abi.Text("ok")})
	}
	switch {
	case results.Parts == nil && reply.CallAsText:
		return errors.New("it wrote its call as text: start the server with a tool parser for this model")
	case results.Parts == nil:
		return errors.New("it was asked to run a command, and made no call: " + describeReply(reply))
	}
	if _, err := h.probe(ctx, v, results); err != nil && !errors.Is(err, errRambles) {
		return fmt.Errorf("it made a call, but the result failed: %w", err)
	}
	return nil
}

// probe takes one turn of a conversation, and counts its tokens.
func (h *Health) probe(ctx context.Context, v *Conversation, m abi.Message) (Reply, error) {
	if err := v.Add([]abi.Message{m}); err != nil {
		return Reply{}, err
	}
	ctx, stop := context.WithTimeoutCause(ctx, maxProbeTime, fmt.Errorf("no whole reply came in %v", maxProbeTime))
	defer stop()
	reply, err := v.Ask(ctx, nil)
	h.Usage = Add(h.Usage, reply.Usage)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return reply, err
}

func describeReply(reply Reply) string {
	text, _ := blob.String(reply.Message.Text()) // it is in memory
	said := fmt.Sprintf("it said %.60q", brief(text))
	if slices.ContainsFunc(reply.Message.Parts, func(p abi.Part) bool { return p.Type == abi.PartReasoning }) {
		said += ", after reasoning"
	}
	if reply.Refused {
		said += ", as a refusal"
	}
	return said + cutNote(reply)
}

func cutNote(reply Reply) string {
	if reply.Cut {
		return ", and ran out of output tokens"
	}
	return ""
}
