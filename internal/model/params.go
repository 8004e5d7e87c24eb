package model

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// object is a JSON object whose values are still as they were written.
type object map[string]json.RawMessage

// objectOf, stringOf and integerOf return the zero value for JSON of any other type.
func objectOf(value json.RawMessage) object { return valueOf[object](value) }
func stringOf(value json.RawMessage) string { return valueOf[string](value) }
func integerOf(value json.RawMessage) int64 { return valueOf[int64](value) }

func valueOf[T any](text json.RawMessage) (value T) {
	_ = json.Unmarshal(text, &value)
	return value
}

func badParam(name, message string) abi.Problem {
	return abi.Problem{Field: "params/" + name, Message: message}
}

// unfold reads params as OpenAI's and Anthropic's Python SDKs read their arguments: the
// fields of extra_body join the others. One level only, for Gemini has a field of that name.
//
// Its siblings are refused. They say where a key goes or hold one, and params are
// stored with the results and need no approval.
func unfold(params object) (unfolded object, problems []abi.Problem) {
	if isSet(params["extra_headers"]) {
		problems = append(problems,
			badParam("extra_headers", "would be stored with the results; set the model's headers instead"))
	}
	if isSet(params["extra_query"]) {
		problems = append(problems,
			badParam("extra_query", "would be stored with the results; add the query to base_url instead"))
	}
	extra := objectOf(params["extra_body"])
	if extra == nil && isSet(params["extra_body"]) {
		problems = append(problems, badParam("extra_body", "must be an object"))
	}
	unfolded = object{}
	for name, value := range params {
		if name != "extra_body" && name != "extra_headers" && name != "extra_query" {
			unfolded[name] = value
		}
	}
	for name, value := range extra {
		// Either may be the one that was meant to override.
		if other := unfolded[name]; other != nil && !reflect.DeepEqual(valueOf[any](other), valueOf[any](value)) {
			problems = append(problems, badParam(name, "has another value in extra_body; keep one of them"))
		}
		unfolded[name] = value
	}
	return unfolded, problems
}

// open chooses how requests are spelled, and encodes the fields that every one has.
func (c *Client) open() (problems []abi.Problem) {
	reserved := []string{"model", "messages", "system", "tools"}
	fields := object{"stream": []byte("true")}
	switch c.Protocol {
	case abi.ProtocolAnthropic:
		fields["max_tokens"] = []byte("16384") // the protocol has no default
		maps.Copy(fields, c.Params)
		c.protocol = anthropic{}
	case abi.ProtocolResponses:
		// With the last two, trials would share a history at the server.
		reserved = append(reserved, "input", "conversation", "previous_response_id")
		maps.Copy(fields, responsesFields(c.Params))
		c.protocol = responses{maxOutput: integerOf(fields["max_output_tokens"])}
	default:
		if string(c.Params["stream"]) != "false" {
			fields["stream_options"] = []byte(`{"include_usage":true}`)
		}
		maps.Copy(fields, c.Params)
		c.protocol = openAI{}
	}
	for _, name := range reserved {
		if c.Params[name] != nil {
			problems = append(problems, badParam(name, "is Paddock's or the Harness's to set"))
		}
	}
	if c.Protocol == abi.ProtocolResponses && string(fields["background"]) == "true" {
		problems = append(problems, badParam("background", "is not supported: Paddock waits for each reply"))
	}
	fields["model"] = []byte(encode(c.Model))
	c.opening = strings.TrimSuffix(encode(fields), "}")
	return problems
}
