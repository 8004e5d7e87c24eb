package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// maxArguments leaves room for a file of maxFile bytes and its escapes.
const maxArguments = 2 * maxFile

// kind is a parameter's JSON type, or one of the narrower kinds of string.
type kind int

const (
	text     kind = iota
	word          // a string that can be a command's argument
	filePath      // a word that names a file
	integer
	boolean
)

// maxWord is Linux's limit on a path.
const maxWord = 4096

func (k kind) String() string {
	switch k {
	case integer:
		return "integer"
	case boolean:
		return "boolean"
	}
	return "string"
}

// param is one of a tool's parameters. It is required unless it has a fallback.
type param struct {
	name        string
	kind        kind
	fallback    any
	description string
	choices     []string
}

// arguments has a value of the right type for every parameter.
type arguments map[string]any

func (a arguments) text(name string) string { return a[name].(string) }
func (a arguments) number(name string) int  { return a[name].(int) }
func (a arguments) flag(name string) bool   { return a[name].(bool) }

// schema returns a JSON Schema with the properties in the order given, since
// models tend to write them so, and a path is best chosen before its content.
func schema(params []param) json.RawMessage {
	var properties, required []string
	for _, p := range params {
		property := map[string]any{"type": p.kind.String(), "description": p.description}
		if p.fallback == nil {
			required = append(required, strconv.Quote(p.name))
		} else if p.fallback != "" {
			property["default"] = p.fallback
		}
		if p.choices != nil {
			property["enum"] = p.choices
		}
		encoded, _ := json.Marshal(property) // strings, numbers and booleans always encode
		properties = append(properties, fmt.Sprintf("%q:%s", p.name, encoded))
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%s]}`,
		strings.Join(properties, ","), strings.Join(required, ","))
}

// parseArguments is as lenient as deepagents: it ignores unknown names, takes
// null for absent, and reads a number or a boolean from a string.
func parseArguments(params []param, data abi.Data) (arguments, error) {
	if data.Len() > maxArguments {
		return nil, mistakef("the arguments are larger than %d MiB", maxArguments>>20)
	}
	raw, err := blob.Bytes(data)
	if err != nil {
		return nil, err
	}
	var given map[string]any
	if raw = bytes.TrimSpace(raw); len(raw) > 0 {
		if err := json.Unmarshal(raw, &given); err != nil && raw[0] != '{' {
			return nil, mistake("the arguments must be a JSON object")
		} else if err != nil {
			return nil, mistakef("the arguments are not valid JSON: %.200v", err)
		}
	}
	args := make(arguments, len(params))
	for _, p := range params {
		if args[p.name], err = p.read(given[p.name]); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (p *param) read(value any) (any, error) {
	if value == nil {
		if p.fallback == nil {
			return nil, mistakef("the argument %s is required", p.name)
		}
		return p.fallback, nil
	}
	switch p.kind {
	case integer:
		if n, err := strconv.ParseFloat(fmt.Sprint(value), 64); err == nil && n == math.Trunc(n) {
			return int(max(-1e9, min(n, 1e9))), nil
		}
	case boolean:
		if b, err := strconv.ParseBool(fmt.Sprint(value)); err == nil {
			return b, nil
		}
	default:
		if s, ok := value.(string); ok {
			return s, p.check(s)
		}
	}
	return nil, mistakef("the argument %s must be of type %s", p.name, p.kind)
}

func (p *param) check(s string) error {
	switch {
	case p.choices != nil && !slices.Contains(p.choices, s):
		return mistakef("the argument %s must be one of %s", p.name, strings.Join(p.choices, ", "))
	case p.kind == text:
	case len(s) > maxWord:
		return mistakef("the argument %s is longer than %d bytes", p.name, maxWord)
	case strings.ContainsRune(s, 0):
		return mistakef("the argument %s has a NUL character", p.name)
	case p.kind == filePath && (s == "~" || strings.HasPrefix(s, "~/")):
		return mistakef("~ is not expanded in %s; give an absolute path, or one relative to the workspace", p.name)
	}
	return nil
}
