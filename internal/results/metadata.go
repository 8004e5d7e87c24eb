package results

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// maxMetadata bounds a task's fields, and the values of each.
const maxMetadata = 64

// Metadata is a task's, by field. The keys of a map in it are joined by dots.
type Metadata map[string]Values

// Values are a field's: one, or a list's. One alone is stored as a text.
type Values []string

// MarshalJSON implements [json.Marshaler].
func (v Values) MarshalJSON() ([]byte, error) {
	if len(v) == 1 {
		return json.Marshal(v[0])
	}
	return json.Marshal([]string(v))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Values) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]string)(v))
	}
	*v = Values{""}
	return json.Unmarshal(data, &(*v)[0])
}

// ParseMetadata takes a Benchmark's, in which a list or a map is JSON.
func ParseMetadata(fields map[string]string) (m Metadata) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if m == nil {
			m = Metadata{}
		}
		var value any = fields[name]
		if text := fields[name]; strings.IndexAny(text, "[{") == 0 && json.Valid([]byte(text)) {
			decoder := json.NewDecoder(strings.NewReader(text))
			decoder.UseNumber()
			_ = decoder.Decode(&value) // it is valid
		}
		m.add(name, value)
	}
	return m
}

func (m Metadata) add(name string, value any) {
	switch v := value.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			m.add(name+"."+key, v[key])
		}
	case []any:
		for _, item := range v {
			m.add(name, item)
		}
	default:
		text, isText := v.(string)
		if !isText {
			encoded, _ := json.Marshal(v) // it came from JSON
			text = string(encoded)
		}
		text = norm.NFC.String(strings.TrimSpace(text)) // or two groups would look the same
		hasRoom := len(m[name]) < maxMetadata && (m[name] != nil || len(m) < maxMetadata)
		if hasRoom && text != "" && !slices.Contains(m[name], text) {
			m[name] = append(m[name], text)
		}
	}
}

// Matches reports whether each field that is wanted has one of the values that are.
func (m Metadata) Matches(wanted map[string][]string) bool {
	for name, values := range wanted {
		if !slices.ContainsFunc(m[name], func(value string) bool { return isAmong(value, values) }) {
			return false
		}
	}
	return true
}

func isAmong(value string, typed []string) bool {
	return slices.ContainsFunc(typed, func(one string) bool { return norm.NFC.String(one) == value })
}

// Fields returns in order those that any of the run's tasks has.
func (r *Records) Fields() []string {
	names := map[string]bool{}
	for _, task := range r.Tasks {
		for name := range task.Metadata {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
