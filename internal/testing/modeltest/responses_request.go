package modeltest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// notInResponses are fields of chat completions that the Responses API refuses.
var notInResponses = []string{
	"messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "verbosity",
	"logprobs", "seed", "stop", "n", "extra_body",
}

func parseResponses(r *Request) error {
	var fields map[string]json.RawMessage
	var body struct {
		Model, Instructions string
		Stream              bool
		Temperature         float64
		MaxOutput           *int `json:"max_output_tokens"`
		Tools               []struct{ Type, Name string }
		Input               json.RawMessage
	}
	if err := cmp.Or(decode(r.Body, &fields), decode(r.Body, &body)); err != nil {
		return err
	}
	for _, name := range notInResponses {
		if fields[name] != nil {
			return fmt.Errorf("unknown parameter: '%s'", name)
		}
	}
	switch {
	case body.Temperature < 0 || body.Temperature > 2:
		return errors.New("invalid 'temperature': expected a value between 0 and 2")
	case body.MaxOutput != nil && *body.MaxOutput < 16:
		return errors.New("invalid 'max_output_tokens': expected a value >= 16")
	}
	r.Model, r.Stream, r.System = body.Model, body.Stream, body.Instructions
	for i, tool := range body.Tools {
		if tool.Type == "function" && tool.Name == "" {
			return fmt.Errorf("missing required parameter: 'tools[%d].name'", i)
		}
		r.Tools = append(r.Tools, cmp.Or(tool.Name, tool.Type))
	}
	if strings.HasPrefix(string(body.Input), `"`) {
		body.Input = fmt.Appendf(nil, `[{"role":"user","content":%s}]`, body.Input)
	}
	var items []inputItem
	if err := json.Unmarshal(body.Input, &items); err != nil {
		return fmt.Errorf("input: %w", err)
	}
	for i, item := range items {
		if err := cmp.Or(item.addTo(r), item.checkPlace(items[:i], items[i+1:])); err != nil {
			return fmt.Errorf("input[%d]: %w", i, err)
		}
	}
	return nil
}

// inputItem has the fields of every type of item.
type inputItem struct {
	Type, ID, Role, Name, Arguments, Input string
	CallID                                 string `json:"call_id"`
	Encrypted                              string `json:"encrypted_content"`
	Content, Output                        content
}

func (item inputItem) addTo(r *Request) error {
	switch cmp.Or(item.Type, "message") {
	case "message":
		return item.addMessageTo(r)
	case "reasoning":
		// Nothing is stored here, so reasoning is known only by what comes back.
		text, err := base64.StdEncoding.DecodeString(item.Encrypted)
		if err != nil || len(text) == 0 {
			return fmt.Errorf("the item %q was not stored, and has no encrypted content that could be verified",
				item.ID)
		}
		r.add(Message{From: abi.FromAssistant, Reasoning: string(text)})
	case "function_call", "custom_tool_call":
		if item.CallID == "" || !isName(item.Name) {
			return errors.New("a call needs a call_id and a name")
		}
		r.add(Message{From: abi.FromAssistant, Calls: []Call{{item.CallID, item.Name, item.Arguments + item.Input}}})
	case "function_call_output", "custom_tool_call_output":
		r.add(Message{
			From: abi.FromUser, Results: []Result{{ID: item.CallID, Text: item.Output.text()}},
			Images: item.Output.images(),
		})
	}
	return nil
}

func (item inputItem) addMessageTo(r *Request) error {
	for _, b := range item.Content {
		isOutput := b.Type == "output_text" || b.Type == "refusal"
		if b.Type != "text" && isOutput != (item.Role == abi.FromAssistant) { // a string is read as "text"
			return fmt.Errorf("the role %q cannot have content of type %q", item.Role, b.Type)
		}
	}
	switch item.Role {
	case "system", "developer":
		r.System = join(r.System, item.Content.text())
	case "user", "assistant":
		r.add(Message{From: item.Role, Text: item.Content.text(), Images: item.Content.images()})
	default:
		return fmt.Errorf("invalid role %q", item.Role)
	}
	return nil
}

// afterReasoning ends the id of an item that came straight after reasoning.
const afterReasoning = "_r"

// checkPlace refuses reasoning without the item that it led to, and that item without its reasoning.
func (item inputItem) checkPlace(before, after []inputItem) error {
	switch {
	case item.Type == "reasoning" &&
		(len(after) == 0 || after[0].Role != abi.FromAssistant && !strings.HasSuffix(after[0].Type, "_call")):
		return fmt.Errorf("the item %q of type 'reasoning' was provided without its required following item", item.ID)
	case strings.HasSuffix(item.ID, afterReasoning) && (len(before) == 0 || before[len(before)-1].Type != "reasoning"):
		return fmt.Errorf("the item %q was provided without its required 'reasoning' item", item.ID)
	}
	return nil
}
