package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// responseDecoder reads a response. Its last event repeats the whole, so the
// pieces before that matter only if it breaks off, or has no output.
type responseDecoder struct {
	tally
	maxOutput int64
	items     []*outputItem
	// end has all of the draft that the items do not give.
	end  draft
	done bool
}

// outputItem is one item of a response, whole or still arriving.
type outputItem struct {
	part
	itemID, phase string
	// added is the text of an item that is not whole yet.
	added          strings.Builder
	whole, refused bool
	// stored marks reasoning that is only a reference to what the server may have kept.
	stored   bool
	logprobs []float64
}

func (d *responseDecoder) whole(body []byte) error { return d.take(body, "") }

func (d *responseDecoder) event(data []byte) (last bool, err error) {
	if string(data) == "[DONE]" { // some gateways add it
		return true, nil
	}
	var e struct {
		Type                         string
		ItemID                       string `json:"item_id"`
		Error, Response, Item, Delta json.RawMessage
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return false, fmt.Errorf("the reply is not a response: %w", err)
	}
	if e.Type == "error" || isSet(e.Error) {
		return false, parseRefusal(data)
	}
	switch name := strings.TrimPrefix(e.Type, "response."); name {
	case "created":
		d.end.model = stringOf(objectOf(e.Response)["model"])
	case "output_item.added", "output_item.done":
		err = d.add(e.Item, name == "output_item.done")
	case "output_text.delta", "refusal.delta", "function_call_arguments.delta",
		"reasoning_text.delta", "reasoning_summary_text.delta", "custom_tool_call_input.delta":
		if item := d.unfinished(e.ItemID); item != nil {
			d.write(&item.added, stringOf(e.Delta))
		}
	case "completed", "incomplete", "failed":
		return true, d.take(e.Response, name)
	}
	return false, cmp.Or(err, d.check(len(d.items)))
}

// unfinished returns the item of that id which is still arriving, or else the last that is.
// Items are not found by their index, which llama.cpp leaves out.
func (d *responseDecoder) unfinished(id string) (last *outputItem) {
	for _, item := range d.items {
		if item.whole {
			continue
		}
		if item.itemID == id {
			return item
		}
		last = item
	}
	return last
}

// add takes an item as it begins or ends.
func (d *responseDecoder) add(text json.RawMessage, whole bool) error {
	item, err := parseItem(text, whole)
	if err != nil {
		return err
	}
	d.bytes += len(item.echo)
	if begun := d.unfinished(item.itemID); whole && begun != nil {
		d.bytes += max(0, len(item.text)-begun.added.Len())
		d.items[slices.Index(d.items, begun)] = item
		return nil
	}
	d.bytes += len(item.text)
	d.items = append(d.items, item)
	return nil
}

// take reads a whole response. The status is for one that gives none.
func (d *responseDecoder) take(body []byte, status string) error {
	var r struct {
		Object, Status, Model string
		Error                 json.RawMessage
		Output                []json.RawMessage
		Incomplete            struct{ Reason string } `json:"incomplete_details"`
		Usage                 struct {
			Input   int64 `json:"input_tokens"`
			Output  int64 `json:"output_tokens"`
			Total   int64 `json:"total_tokens"`
			Details struct {
				Cached  int64 `json:"cached_tokens"`
				Written int64 `json:"cache_write_tokens"`
			} `json:"input_tokens_details"`
		}
	}
	if err := json.Unmarshal(body, &r); err != nil {
		return fmt.Errorf("the reply is not a response: %w", err)
	}
	d.end.model = cmp.Or(r.Model, d.end.model)
	d.end.usage = abi.Usage{
		InputTokens:      r.Usage.Input,
		CachedTokens:     r.Usage.Details.Cached,
		CacheWriteTokens: r.Usage.Details.Written,
		OutputTokens:     max(r.Usage.Output, r.Usage.Total-r.Usage.Input),
	}
	if err := d.replace(r.Output); err != nil {
		return err
	}
	switch status = cmp.Or(r.Status, status); {
	case isSet(r.Error), r.Object == "error":
		return parseRefusal(body)
	case status == "completed":
		// llama.cpp says so too of a reply that it cut.
		d.end.cut = d.maxOutput > 0 && d.end.usage.OutputTokens >= d.maxOutput
	case status == "incomplete" && r.Incomplete.Reason == "content_filter":
		d.end.refused = true
	case status == "incomplete":
		d.end.cut = true
	case status == "":
		return errCutShort
	default:
		return fmt.Errorf("the server left the reply %.40q", status)
	}
	d.done = true
	return nil
}

// replace puts a response's own list of items, if it has any, in place of those that were streamed.
func (d *responseDecoder) replace(output []json.RawMessage) error {
	if len(output) == 0 {
		return nil
	}
	if err := d.check(len(output)); err != nil {
		return err
	}
	items := make([]*outputItem, len(output))
	for i, text := range output {
		item, err := parseItem(text, true)
		if err != nil {
			return err
		}
		// Encrypted reasoning is promised only where its item ends.
		for _, streamed := range d.items {
			if item.stored && streamed.whole && streamed.itemID == item.itemID {
				item = streamed
			}
		}
		items[i] = item
	}
	d.items = items
	return nil
}

type itemContent []struct {
	Type, Text, Refusal string
	Logprobs            []struct{ Logprob float64 }
}

func (c itemContent) joined(separator string) string {
	texts := make([]string, len(c))
	for i, block := range c {
		texts[i] = block.Text + block.Refusal
	}
	return strings.Join(texts, separator)
}

// parseItem reads an item. Its echo has every field that came, but for those that its part holds.
func parseItem(text json.RawMessage, whole bool) (*outputItem, error) {
	fields := objectOf(text)
	if fields == nil {
		return nil, fmt.Errorf("the reply is not a response: it has the item %.40q", text)
	}
	item := &outputItem{whole: whole, itemID: cmp.Or(stringOf(fields["id"]), stringOf(fields["call_id"]))}
	var body struct{ Content, Summary itemContent }
	var err error
	switch stringOf(fields["type"]) {
	case itemMessage:
		err = json.Unmarshal(text, &body)
		item.kind, item.text, item.phase = abi.PartText, body.Content.joined(""), stringOf(fields["phase"])
		for _, block := range body.Content {
			item.refused = item.refused || block.Type == "refusal"
			for _, token := range block.Logprobs {
				item.logprobs = append(item.logprobs, token.Logprob)
			}
		}
		delete(fields, "content")
	case itemReasoning:
		err = json.Unmarshal(text, &body)
		item.kind, item.isOwn = abi.PartReasoning, true
		item.text = cmp.Or(body.Content.joined("\n\n"), body.Summary.joined("\n\n"))
		item.stored = !whole || len(body.Content) == 0 && stringOf(fields["encrypted_content"]) == ""
	case itemCall:
		item.kind, item.id, item.name = abi.PartToolCall, stringOf(fields["call_id"]), stringOf(fields["name"])
		item.text = stringOf(fields["arguments"])
		if objectOf(fields["arguments"]) != nil { // some servers do not make a string of it
			item.text = string(fields["arguments"])
		}
		delete(fields, "arguments")
	case itemFreeCall:
		item.kind, item.id, item.name = abi.PartToolCall, stringOf(fields["call_id"]), stringOf(fields["name"])
		item.text = freeArguments(fields["input"])
	default:
		item.kind = partOpaque
	}
	if err != nil {
		return nil, fmt.Errorf("the reply is not a response: %w", err)
	}
	item.echo = strings.ToValidUTF8(encode(fields), "\uFFFD")
	return item, nil
}

func (d *responseDecoder) result() (draft, bool) {
	// An item that refers to stored reasoning is refused, and so is one that comes by
	// its id without the reasoning that led to it. Such a turn goes back as plain words and calls.
	plain := slices.ContainsFunc(d.items, func(item *outputItem) bool { return item.stored })
	hasAnswer := slices.ContainsFunc(d.items, func(item *outputItem) bool { return item.phase == "final_answer" })
	reply := d.end
	for _, item := range d.items {
		p := item.part
		p.text = cmp.Or(item.added.String(), p.text)
		if plain {
			p.echo = ""
		}
		// What the model says on its way to an answer is not to be graded with it.
		if hasAnswer && item.phase == "commentary" {
			p.kind = abi.PartReasoning
		}
		reply.parts = append(reply.parts, p)
		reply.refused = reply.refused || item.refused
		reply.tokens.Logprobs = append(reply.tokens.Logprobs, item.logprobs...)
	}
	return reply, d.done
}
