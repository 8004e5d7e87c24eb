package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// Settings are a subject's merged values.
type Settings struct {
	Subject
	values  map[string]any
	origins map[string]string
	// references holds, by path, each ${NAME} that gave a value.
	references map[string]string
	// hostOwned are the values that a plugin is not sent.
	hostOwned []string
}

// render copies the values, with each secret as show returns it.
func (s *Settings) render(show func(path string, h *hidden) any) map[string]any {
	return s.transform(func(path string, value any) any {
		switch v := value.(type) {
		case *hidden:
			return show(path, v)
		case credential:
			return string(v)
		}
		return value
	})
}

// masked is like render, for values that are to be shown or stored.
func (s *Settings) masked(show func(path string, h *hidden) any) map[string]any {
	return s.transform(func(path string, value any) any {
		switch v := value.(type) {
		case *hidden:
			return show(path, v)
		case credential:
			return secret.Masked
		case string:
			return secret.Mask(v)
		}
		return value
	})
}

// GivesCredential reports whether any of the variables that the settings give to commands holds one.
func (s *Settings) GivesCredential() (found bool) {
	s.transform(func(path string, value any) any {
		text, _ := value.(string)
		_, isNamed := value.(credential)
		found = found || strings.HasPrefix(path, "env_variables/") && (isNamed || secret.Mask(text) != text)
		return value
	})
	return found
}

// transform copies the values, with each scalar as f returns it.
func (s *Settings) transform(f func(path string, scalar any) any) map[string]any {
	var visit func(value any, path string) any
	visit = func(value any, path string) any {
		switch v := value.(type) {
		case []any:
			items := make([]any, len(v))
			for i, item := range v {
				items[i] = visit(item, join(path, strconv.Itoa(i)))
			}
			return items
		case map[string]any:
			entries := make(map[string]any, len(v))
			for key, item := range v {
				entries[key] = visit(item, join(path, key))
			}
			return entries
		}
		return f(path, value)
	}
	return visit(s.values, "").(map[string]any)
}

// Params returns what a plugin is sent, and the secrets that it refers to.
func (s *Settings) Params() (params map[string]any, secrets map[string]string) {
	secrets = map[string]string{}
	params = s.render(func(path string, h *hidden) any {
		secrets["param:"+path] = h.Value
		return abi.Secret{Name: "param:" + path}
	})
	for _, name := range s.hostOwned {
		delete(params, name)
	}
	return params, secrets
}

// Decode stores the values in a struct of the host's, with secrets as plain strings.
func (s *Settings) Decode(v any) error {
	if err := json.Unmarshal(marshal(s.render(func(_ string, h *hidden) any { return h.Value })), v); err != nil {
		return abi.Errorf(abi.BadSettings, "%s: %v", s.Name, err)
	}
	return nil
}

// Stored returns the values with each secret as the name of its source. It can
// be read back as a layer.
func (s *Settings) Stored() json.RawMessage {
	return marshal(s.masked(func(path string, h *hidden) any {
		if h.Variable != "" {
			return map[string]string{"env": h.Variable}
		}
		return map[string]string{"from": s.origins[path]}
	}))
}

// Identity returns the values that affect results. Those at their defaults are
// left out, so that a release can add a parameter without changing any identity.
func (s *Settings) Identity() map[string]json.RawMessage {
	identity := map[string]json.RawMessage{}
	for name, value := range s.masked(func(string, *hidden) any { return secret.Masked }) {
		property := s.Schema.Property(name)
		fallback := property.Keyword("default")
		if property.Text("x-affects-results") != "false" && !property.IsSecret() &&
			(fallback == nil || !sameJSON(fallback.Value(), value)) {
			identity[name] = marshal(value)
		}
	}
	return identity
}

// sameJSON compares values however their numbers are spelt.
func sameJSON(a, b any) bool {
	var x, y any
	return json.Unmarshal(marshal(a), &x) == nil && json.Unmarshal(marshal(b), &y) == nil && reflect.DeepEqual(x, y)
}

func marshal(values any) []byte {
	text, _ := json.Marshal(values) // they came from documents
	return text
}

// Entry is one value and where it came from.
type Entry struct {
	Name   string          `json:"name"`
	Value  json.RawMessage `json:"value"`
	Source string          `json:"source"`
}

// Entries lists the values by name, with maps opened and secrets masked.
func (s *Settings) Entries() (entries []Entry) {
	var visit func(values map[string]any, path, prefix string)
	visit = func(values map[string]any, path, prefix string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if inner, ok := values[key].(map[string]any); ok && len(inner) > 0 {
				visit(inner, join(path, key), prefix+key+".")
			} else {
				entries = append(entries, Entry{prefix + key, marshal(values[key]), s.Origin(join(path, key))})
			}
		}
	}
	visit(s.masked(func(string, *hidden) any { return secret.Masked }), "", "")
	return entries
}

// Origin says where the value at a path, or the nearest that holds it, came from.
// It is empty for one that is not set.
func (s *Settings) Origin(path string) string {
	for ; path != ""; path = path[:max(0, strings.LastIndex(path, "/"))] {
		if reference := s.references[path]; reference != "" {
			return s.origins[path] + ", " + reference
		}
		if origin, ok := s.origins[path]; ok {
			return origin
		}
	}
	return ""
}

// Explain turns problems into one error that names the subject, and for each the
// field and where its value came from. It returns nil if there are none.
func (s *Settings) Explain(problems []abi.Problem) error {
	var lines []string
	for _, p := range problems[:min(len(problems), maxMistakes)] {
		line, origin := s.Name, s.Origin(p.Field)
		if p.Field == "" {
			origin = s.origins[""]
		} else {
			line += ": " + p.Field
		}
		if origin != "" {
			line += " (from " + origin + ")"
		}
		description := s.Schema.Property(p.Field).Text("description")
		if p.Message == "is required" && description != "" {
			p.Message += ". " + description
		}
		lines = append(lines, fmt.Sprintf("%s: %s", line, cmp.Or(p.Message, "is not valid")))
	}
	slices.Sort(lines)
	if lines == nil {
		return nil
	}
	lines = slices.Compact(lines)
	if len(problems) > maxMistakes {
		lines = append(lines, fmt.Sprintf("%s: and %d more mistakes", s.Name, len(problems)-maxMistakes))
	}
	return abi.Errorf(abi.BadSettings, "%s", strings.Join(lines, "\n"))
}
