package model

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// chatOnly are the fields of chat completions that the Responses API has nothing for.
var chatOnly = []string{
	"audio", "frequency_penalty", "function_call", "functions", "logit_bias", "modalities", "n", "prediction",
	"presence_penalty", "seed", "stop", "web_search_options",
}

// minOutputTokens is the lowest cap that OpenAI's Responses API accepts.
const minOutputTokens = 16

// needsChat reports whether OpenAI serves this model, with these params, only as chat completions.
func needsChat(model string, params object) bool {
	if strings.Contains(model, "-search") || strings.Contains(model, "-audio") {
		return true
	}
	if limit := integerOf(responsesFields(params)["max_output_tokens"]); limit > 0 && limit < minOutputTokens {
		return true
	}
	return slices.ContainsFunc(chatOnly, func(name string) bool { return isSet(params[name]) })
}

// responsesFields returns the fields of a request to the Responses API, for params that
// may have been written for chat completions. A field in the API's own spelling wins.
func responsesFields(params object) object {
	fields := object{"store": []byte("false")}
	for name, value := range params {
		if isSet(value) {
			fields[name] = value
		}
	}
	fields.move("max_completion_tokens", "max_output_tokens")
	fields.move("max_tokens", "max_output_tokens")
	fields.nest("reasoning_effort", "reasoning", "effort")
	fields.nest("verbosity", "text", "verbosity")

	if format := objectOf(flatten(fields["response_format"])); format != nil {
		if stringOf(format["type"]) == "json_schema" && !isSet(format["strict"]) {
			format["strict"] = []byte("false") // as in chat completions
		}
		fields["response_format"] = []byte(encode(format))
	}
	fields.nest("response_format", "text", "format")
	if choice := fields["tool_choice"]; choice != nil {
		fields["tool_choice"] = flatten(choice)
	}
	if options := objectOf(fields["stream_options"]); options != nil {
		delete(options, "include_usage") // it always is
		fields["stream_options"] = []byte(encode(options))
		if len(options) == 0 {
			delete(fields, "stream_options")
		}
	}

	if string(fields["logprobs"]) == "true" {
		fields.include("message.output_text.logprobs")
	}
	delete(fields, "logprobs")
	// OpenAI sends it unasked, and refuses to be asked by a model that does not
	// reason. Other servers wait to be asked.
	if fields["reasoning"] != nil {
		fields.include("reasoning.encrypted_content")
	}
	return fields
}

// move renames a field, unless there is one of the new name.
func (o object) move(from, to string) {
	if o[from] != nil && o[to] == nil {
		o[to] = o[from]
	}
	delete(o, from)
}

// nest moves a field into the object outer, unless that has one of the name inner.
func (o object) nest(from, outer, inner string) {
	if o[from] == nil {
		return
	}
	within := object{inner: o[from]}
	maps.Copy(within, objectOf(o[outer]))
	o[outer] = []byte(encode(within))
	delete(o, from)
}

// include adds to the list of what a response is to hold.
func (o object) include(what string) {
	var list []string
	if o["include"] != nil && json.Unmarshal(o["include"], &list) != nil {
		return // the server will say what is wrong with it
	}
	if !slices.Contains(list, what) {
		o["include"] = []byte(encode(append(list, what)))
	}
}

// flatten turns {"type": "x", "x": {...}}, as chat completions spell a format or a
// choice of tools, into {"type": "x", ...}. It leaves any other value as it is.
func flatten(value json.RawMessage) json.RawMessage {
	outer := objectOf(value)
	kind := stringOf(outer["type"])
	inner := objectOf(outer[kind])
	if inner == nil {
		return value
	}
	delete(outer, kind)
	maps.Copy(outer, inner)
	var tools []json.RawMessage
	if json.Unmarshal(outer["tools"], &tools) == nil {
		for i, tool := range tools {
			tools[i] = flatten(tool)
		}
		outer["tools"] = []byte(encode(tools))
	}
	return []byte(encode(outer))
}
