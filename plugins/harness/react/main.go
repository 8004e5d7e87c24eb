// React is the Harness that lets the model use the host's agent tools until it
// answers. It installs nothing in the sandbox, and no key goes there.
package main

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type react struct {
	SystemPrompt    string   `json:"system_prompt"`
	Tools           []string `json:"tools"`
	PersistentShell bool     `json:"persistent_shell"`
	CompactAt       int64    `json:"compact_at_tokens"`
}

// A reply that ran out of tokens before any tool call is no answer. The model
// may go on, so many times in a row.
const (
	maxNudges = 2
	nudge     = "Your reply was cut off by the limit on output tokens. Go on, more briefly."
)

// offered leaves the tools for programs out if the model may run no command.
func (r *react) offered() []string {
	if r.PersistentShell && slices.Contains(r.Tools, "execute") {
		return slices.Concat(r.Tools, []string{"start_program", "read_program", "type_to_program", "stop_program"})
	}
	return r.Tools
}

func (r *react) Run(ctx context.Context, task abi.Assignment) (answer abi.Answer, err error) {
	var send abi.ModelSend
	if r.PersistentShell {
		if err := guest.KeepShell(ctx); err != nil {
			return answer, err
		}
	}
	for _, name := range r.offered() {
		send.Tools = append(send.Tools, abi.Tool{Name: name})
	}
	if task.HasMCP {
		more, err := guest.MCPTools(ctx)
		if err != nil {
			return answer, err
		}
		send.Tools = append(send.Tools, more...)
	}
	if r.SystemPrompt != "" {
		send.Messages = append(send.Messages, abi.Say(abi.FromSystem, abi.Text(r.SystemPrompt)))
	}
	send.Messages = append(send.Messages, task.History...)
	send.Messages = append(send.Messages, task.Question())
	opening := send
	for nudges := 0; ; {
		reply, err := guest.Send(ctx, send)
		if err != nil {
			return stopped(answer, err)
		}
		answer.Answer, send = reply.Message.Text(), abi.ModelSend{Conversation: send.Conversation}
		// In order: a later call may count on an earlier one.
		for _, part := range reply.Message.Parts {
			if part.Type != abi.PartToolCall {
				continue
			}
			result, err := carryOut(ctx, part, reply.Cut, opening.Tools)
			if err != nil {
				return stopped(answer, err)
			}
			send.Messages = append(send.Messages, result)
		}
		switch {
		case send.Messages != nil:
			nudges = 0
		case reply.Cut && nudges < maxNudges:
			nudges++
			send.Messages = []abi.Message{abi.Say(abi.FromUser, abi.Text(nudge))}
		default:
			return answer, nil
		}
		if r.isLong(reply, send) {
			if send, err = compact(ctx, opening, send); err != nil {
				return stopped(answer, err)
			}
		}
	}
}

// stopped keeps the model's last words as the answer of an agent that is still graded.
func stopped(answer abi.Answer, err error) (abi.Answer, error) {
	switch abi.AsError(err).Code {
	case abi.LimitReached:
		answer.Flags = []string{abi.FlagLimitReached}
	case abi.ContextOverflow:
		answer.Flags = []string{abi.FlagContextOverflow}
	default:
		return answer, err
	}
	return answer, nil
}

// carryOut makes a call, or tells the model why it cannot be made.
func carryOut(ctx context.Context, call abi.Part, cut bool, tools []abi.Tool) (abi.Message, error) {
	var why string
	switch {
	case call.IsError && cut:
		why = "the call was cut off by the limit on output tokens, and was not run. " +
			"Make a shorter one, or do the work in several."
	case call.IsError:
		why = "the tool call could not be parsed, and was not run. Its arguments must be one valid JSON object."
	case !slices.ContainsFunc(tools, func(t abi.Tool) bool { return t.Name == call.Name }):
		names := make([]string, len(tools))
		for i, t := range tools {
			names[i] = t.Name
		}
		why = "there is no such tool. The tools are " + strings.Join(names, ", ") + "."
	default:
		return guest.CallTool(ctx, call)
	}
	return refuse(call, why), nil
}

func refuse(call abi.Part, why string) abi.Message {
	return abi.Message{
		From:  abi.FromUser,
		Parts: []abi.Part{{Type: abi.PartToolResult, ID: call.ID, Data: abi.Text("Error: " + why), IsError: true}},
	}
}

func init() { guest.RegisterHarness(&react{}) }
func main() {}
