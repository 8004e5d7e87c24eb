package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const (
	askForNotes = "This conversation is about to be cleared to save room. You will keep only the task and your " +
		"next reply. Call no tool now. Write down all that you need to go on: what you have done and found, the " +
		"files and values that matter, what has failed, and what is left."
	giveNotes = "You have already worked on this task, and that conversation was cleared to save room. Go on " +
		"from your own notes:\n\n"
)

// isLong reports whether the next request would reach the length at which a conversation is shortened.
func (r *react) isLong(last abi.ModelReply, next abi.ModelSend) bool {
	const bytesInToken = 3 // of code and logs
	tokens := last.Tokens
	for _, m := range next.Messages {
		for _, part := range m.Parts {
			if part.Type != abi.PartImage {
				tokens += part.Data.Len() / bytesInToken
			}
		}
	}
	return r.CompactAt > 0 && tokens >= r.CompactAt
}

// compact has the model write notes, and returns the start of a conversation that has those in place of its work.
// If it writes none, the old conversation goes on.
func compact(ctx context.Context, opening, next abi.ModelSend) (abi.ModelSend, error) {
	ask := abi.Say(abi.FromUser, abi.Text(askForNotes))
	for range 1 + maxNudges {
		next.Messages = append(next.Messages, ask)
		reply, err := guest.Send(ctx, next)
		if err != nil {
			return next, err
		}
		next.Messages = nil
		for _, part := range reply.Message.Parts {
			if part.Type == abi.PartToolCall {
				next.Messages = append(next.Messages, refuse(part, "it was not run, since you were asked for notes."))
			}
		}
		if notes := reply.Message.Text(); notes.Len() > 0 && next.Messages == nil {
			times, _ := strconv.Atoi(next.Conversation) // the first has no name
			opening.Conversation, opening.Replaces = strconv.Itoa(times+1), &next.Conversation
			opening.Messages = append(slices.Clip(opening.Messages),
				abi.Say(abi.FromUser, abi.Join(abi.Text(giveNotes), notes)))
			return opening, nil
		}
	}
	next.Messages = append(next.Messages, abi.Say(abi.FromUser, abi.Text("Go on with the task instead.")))
	return next, nil
}
