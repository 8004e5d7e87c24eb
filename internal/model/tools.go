package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// Arguments returns a tool call's arguments as a JSON object that any parser will
// read. If they are not one, it is empty: servers refuse a history that repeats the mistake.
func Arguments(text string) (object json.RawMessage, valid bool) {
	const maxDepth = 100
	object = []byte(strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD"))
	if !json.Valid(object) || object[0] != '{' || depth(object) > maxDepth {
		return []byte("{}"), false
	}
	// Go reads half a surrogate pair as U+FFFD, where others refuse it.
	if bytes.Contains(object, []byte(`\ud`)) || bytes.Contains(object, []byte(`\uD`)) {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(object))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // it is valid
		object = []byte(encode(value))
	}
	return object, true
}

// depth returns how deeply valid JSON is nested.
func depth(text []byte) (deepest int) {
	quoted, open := false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			open++
			deepest = max(deepest, open)
		case c == '}' || c == ']':
			open--
		}
	}
	return deepest
}

// legalName returns a tool's name as a history may repeat it, whatever the model made up.
func legalName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	return cmp.Or(name[:min(len(name), 64)], "_")
}

// CheckTools refuses tools that no server would accept.
func CheckTools(tools []abi.Tool) error {
	taken := map[string]bool{}
	for _, tool := range tools {
		if legalName(tool.Name) != tool.Name || taken[tool.Name] {
			return abi.Errorf(abi.Invalid,
				"the tool %.80q needs a name of its own, of at most 64 letters, digits, _ and -", tool.Name)
		}
		if _, valid := Arguments(string(schemaOf(tool))); !valid {
			return abi.Errorf(abi.Invalid, "the parameters of the tool %q must be a JSON Schema", tool.Name)
		}
		taken[tool.Name] = true
	}
	return nil
}

func schemaOf(tool abi.Tool) json.RawMessage {
	if len(tool.Parameters) == 0 {
		return []byte(`{"type":"object","properties":{}}`)
	}
	return tool.Parameters
}
