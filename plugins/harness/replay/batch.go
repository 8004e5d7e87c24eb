package main

import (
	"context"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// The fields of a row that OpenAI's or Anthropic's batch API returns.
const (
	batchID     = "custom_id"
	batchError  = "error"
	batchStatus = "response.status_code"
	batchResult = "result.type"

	chatRefusal    = "response.body.choices.0.message.refusal"
	chatFinish     = "response.body.choices.0.finish_reason"
	responsesCause = "response.body.incomplete_details.reason"
	messagesStop   = "result.message.stop_reason"
)

var (
	statusFields = []string{batchError, batchStatus, batchResult}
	// contentFields hold a reply's text, or a list of its blocks.
	contentFields = []string{
		"response.body.choices.0.message.content", "response.body.choices.0.text", "response.body.output",
		"result.message.content",
	}
	replyFields = append([]string{chatRefusal, chatFinish, responsesCause, messagesStop}, contentFields...)
)

// batchOutcome says how a row's request ended, given its statusFields. Neither is true of a row of another kind.
func batchOutcome(row *abi.Record) (succeeded, failed bool) {
	if !slices.Contains(row.Keys, batchID) {
		return false, false
	}
	status, result := short(row, batchStatus), short(row, batchResult)
	if status == "200" || result == "succeeded" {
		return true, false
	}
	return false, status != "" || result != "" || row.Texts[batchError].Len() > 0
}

// batchAnswer returns the reply in a row's replyFields, if there is one.
func batchAnswer(ctx context.Context, row *abi.Record) (abi.Answer, error) {
	reply := reply{refused: row.Texts[chatRefusal].Len() > 0 || short(row, messagesStop) == "refusal" ||
		short(row, chatFinish) == "content_filter" || short(row, responsesCause) == "content_filter"}
	for _, field := range contentFields {
		if !slices.Contains(row.Nested, field) {
			reply.texts = append(reply.texts, row.Texts[field])
			continue
		}
		var blocks any
		if err := guest.ReadJSON(ctx, row.Texts[field], &blocks); err != nil {
			return abi.Answer{}, err
		}
		reply.add(blocks)
	}
	answer := abi.Answer{Answer: abi.Join(reply.texts...)}
	if reply.refused {
		answer.Flags = []string{abi.FlagRefused}
	}
	return answer, nil
}

type reply struct {
	texts   []abi.Data
	refused bool
}

// add takes what a list of blocks says to the user, and so not its reasoning or its tool calls.
func (r *reply) add(blocks any) {
	list, _ := blocks.([]any)
	for _, item := range list {
		switch block, _ := item.(map[string]any); block["type"] {
		case "text", "output_text":
			text, _ := block["text"].(string)
			r.texts = append(r.texts, abi.Text(text))
		case "message":
			r.add(block["content"])
		case "refusal":
			r.refused = true
		}
	}
}
