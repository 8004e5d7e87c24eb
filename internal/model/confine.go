package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
)

// readFields reads a request of about size bytes. Of a field that comes twice it keeps one, so the server cannot
// be shown another than was checked.
func readFields(r io.Reader, size int64) (fields object, err error) {
	text := bytes.NewBuffer(make([]byte, 0, min(size, 1<<20)+bytes.MinRead))
	if _, err := text.ReadFrom(io.LimitReader(r, maxConversation+1)); err != nil {
		return nil, err
	}
	if text.Len() > maxConversation {
		return nil, fmt.Errorf("the prompt is too long: a request can have at most %d MiB", maxConversation>>20)
	}
	if json.Unmarshal(text.Bytes(), &fields) != nil || fields == nil {
		return nil, errors.New("its body is not a JSON object")
	}
	return fields, nil
}

// These fields are taken out of a program's requests.
var (
	// With these, gateways call another model or server, or hand the key on.
	routingFields = []string{
		"model", "models", "fallbacks", "context_window_fallbacks", "preset", "api_base", "base_url", "api_key",
		"custom_llm_provider", "extra_body", "extra_headers", "user_config",
	}
	// With these, vendors reach the web.
	webFields = []string{
		"web_search_options", "search_parameters", "enable_search", "plugins", "mcp_servers", "container",
	}
)

// ownTools are the types of the tools that a program carries out itself, less any date. The vendor runs all others.
var ownTools = []string{
	"", "function", "custom", "namespace", "local_shell", "apply_patch", "tool_search", "bash", "text_editor",
	"computer", "computer_use_preview", "memory", "tool_search_tool_regex", "tool_search_tool_bm",
}

// isOwn reports whether a tool is one that the program carries out, however a server reads its fields' names.
func isOwn(tool object) bool {
	for name, value := range tool {
		if strings.EqualFold(name, "type") &&
			!slices.Contains(ownTools, strings.TrimRight(stringOf(value), "_0123456789")) {
			return false
		}
	}
	// Some vendors name their own by a field alone.
	return tool["type"] != nil || tool["name"] != nil || tool["function"] != nil
}

// describeTools reads them in the shape of any protocol.
func describeTools(offered []object) (tools []abi.Tool) {
	for _, tool := range offered {
		if tool["function"] != nil {
			tool = objectOf(tool["function"])
		}
		schema := tool["parameters"]
		if schema == nil {
			schema = tool["input_schema"]
		}
		tools = append(tools, abi.Tool{
			Name: stringOf(tool["name"]), Description: stringOf(tool["description"]), Parameters: schema,
		})
	}
	return tools
}

// confine leaves a request no way to another model, and without webSearch none to the web.
func (c *Call) confine(webSearch bool) error {
	maps.DeleteFunc(c.fields, func(name string, _ json.RawMessage) bool {
		folded := strings.ToLower(strings.ToUpper(name)) // as servers in Go read a name
		return slices.Contains(routingFields, folded) || !webSearch && slices.Contains(webFields, folded) ||
			folded != name && slices.Contains([]string{"tools", "messages", "input"}, folded)
	})
	c.fields["model"] = []byte(encode(c.Client.Model))
	if string(c.fields["background"]) == "true" {
		return errors.New("a reply in the background could not be counted")
	}
	var tools []object
	if isSet(c.fields["tools"]) && json.Unmarshal(c.fields["tools"], &tools) != nil {
		return errors.New("its tools are not a list of tools")
	}
	c.Tools = sync.OnceValue(func() []abi.Tool { return describeTools(tools) })
	if webSearch {
		return nil
	}
	offered := len(tools)
	if tools = slices.DeleteFunc(tools, func(tool object) bool { return !isOwn(tool) }); len(tools) < offered {
		c.setTools(tools)
	}
	for _, name := range []string{"messages", "input", "system", "prompt"} {
		if mayLink(c.fields[name]) && hasLink(valueOf[any](c.fields[name])) {
			return errors.New("it has the model's service fetch an address; send the content itself, or set web_search")
		}
	}
	return nil
}

func (c *Call) setTools(tools []object) {
	c.fields["tools"] = []byte(encode(tools))
	if len(tools) == 0 {
		delete(c.fields, "tools")
		delete(c.fields, "tool_choice")
		delete(c.fields, "parallel_tool_calls")
	}
}

// mayLink saves decoding messages in which no name ends in "url", however that is spelled.
func mayLink(text []byte) bool {
	return bytes.Contains(text, []byte(`url"`)) || bytes.Contains(text, []byte(`\u006`)) ||
		bytes.Contains(text, []byte(`\u007`))
}

// hasLink reports whether messages give an image, a file or the like by its address.
func hasLink(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, hasLink)
	case map[string]any:
		for name, field := range value {
			address, _ := field.(string)
			switch {
			// These hold what the model wrote, which no server follows.
			case slices.Contains([]string{"input", "arguments", "action", "annotations", "citations"}, name):
			case strings.HasSuffix(name, "url") && address != "" &&
				!strings.HasPrefix(address, "data:"), hasLink(field):
				return true
			}
		}
	}
	return false
}

// applyParams puts the operator's parameters over the program's, and asks for usage. It reports whether
// the program had not.
func (c *Call) applyParams() (addedUsage bool) {
	via := c.Client
	params := object(maps.Clone(via.Params))
	if via.Protocol == abi.ProtocolResponses {
		if params = responsesFields(params); via.Params["store"] == nil {
			delete(params, "store") // the program may count on it
		}
	}
	if via.Protocol == abi.ProtocolAnthropic {
		params.move("max_completion_tokens", "max_tokens")
	}
	if params["max_tokens"] != nil || params["max_completion_tokens"] != nil {
		delete(c.fields, "max_tokens")
		delete(c.fields, "max_completion_tokens")
	}
	for name, value := range params {
		switch name {
		case "stream", "stream_options": // the program reads the reply
		case "include":
			for _, what := range valueOf[[]string](value) {
				c.fields.include(what)
			}
		case "reasoning", "text", "chat_template_kwargs", "output_config":
			c.fields.merge(name, value)
		default:
			c.fields[name] = value
		}
	}
	if via.Protocol == abi.ProtocolOpenAI && string(c.fields["stream"]) == "true" {
		addedUsage = string(objectOf(c.fields["stream_options"])["include_usage"]) != "true"
		c.fields.merge("stream_options", []byte(`{"include_usage":true}`))
	}
	// The rules for errors look at the cap on the output.
	name := via.capName(c.fields)
	via.opening = fmt.Sprintf(`{%q:%d`, name, integerOf(c.fields[name]))
	if via.Protocol == abi.ProtocolResponses {
		via.protocol = responses{maxOutput: integerOf(c.fields[name])}
	}
	return addedUsage
}

// merge sets a field, and keeps what else it had if both are objects.
func (o object) merge(name string, value json.RawMessage) {
	if had, more := objectOf(o[name]), objectOf(value); had != nil && more != nil {
		maps.Copy(had, more)
		value = []byte(encode(had))
	}
	o[name] = value
}
