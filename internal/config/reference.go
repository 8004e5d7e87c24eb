package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Limits on a schema with its references followed. They keep a manifest from
// sending whatever walks it round in circles.
const (
	maxSchemaDepth = 16
	maxSchemaParts = 5000
)

// Walk visits every part of s that describes a value, parents first. In a path,
// "[]" stands for a list's items and "*" for a map's undeclared keys.
func (s Schema) Walk(visit func(path []string, part, parent Schema)) error {
	left := maxSchemaParts
	var walk func(parent Schema, path []string) error
	walk = func(parent Schema, path []string) error {
		keys := slices.Clone(parent.Properties())
		parts := make([]Schema, 0, len(keys)+2)
		left -= len(keys)
		if left < 0 {
			return fmt.Errorf("it describes more than %d values", maxSchemaParts)
		}
		for _, key := range keys {
			parts = append(parts, parent.Property(key))
		}
		for _, other := range [][2]string{{"[]", "items"}, {"*", "additionalProperties"}} {
			if n := parent.Keyword(other[1]); n != nil && n.Kind == document.Map {
				keys, parts, left = append(keys, other[0]), append(parts, parent.at(n)), left-1
			}
		}
		for i, part := range parts {
			if len(path) == maxSchemaDepth {
				return errors.New("it refers to itself, or nests more than 16 deep, at " + path[0])
			}
			path := append(slices.Clip(path), keys[i])
			visit(path, part, parent)
			if err := walk(part, path); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(s, nil)
}

// Parameter is one entry of a reference page.
type Parameter struct {
	// Name is a path such as "shared_storage[].host_path".
	Name, Type, Description string
	// Default is JSON, or empty if there is none.
	Default   string
	Variables []string
	// Notes are short facts, such as "required" or "at least 1".
	Notes []string
}

// Parameters describes everything that can be set, in the schema's order.
func (s Schema) Parameters() (list []Parameter, err error) {
	err = s.Walk(func(path []string, part, parent Schema) {
		key := path[len(path)-1]
		p := Parameter{
			Name: strings.ReplaceAll(strings.Join(path, "."), ".[]", "[]"), Type: part.typeName(),
			Description: part.Text("description"), Notes: part.notes(),
		}
		if (key == "[]" || key == "*") && p.Description == "" && p.Notes == nil {
			return // its parent's type says it all
		}
		if slices.Contains(parent.Texts("required"), key) {
			p.Notes = append([]string{"required"}, p.Notes...)
		}
		if fallback := part.Keyword("default"); !fallback.IsNull() {
			p.Default = show(fallback)
		}
		if len(path) == 1 {
			p.Variables = part.Texts("x-env")
		}
		list = append(list, p)
	})
	return list, err
}

// show returns a value as JSON that is fit to read.
func show(n *document.Node) string {
	return strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`,
		"&").Replace(string(marshal(n.Value())))
}

func (s Schema) typeName() string {
	switch {
	case s.IsSecret():
		return "secret"
	case s.Text("format") == "path":
		return "path"
	}
	names := s.Texts("type")
	for i, name := range names {
		// One level of nesting is named, and the rest have entries of their own.
		switch items, values := s.Items(), s.at(s.Keyword("additionalProperties")); {
		case name == "array":
			names[i] = "list" + items.plural()
		case name == "object" && s.Properties() == nil:
			names[i] = "map" + values.plural()
		}
	}
	return cmp.Or(strings.Join(names, " or "), "any")
}

func (s Schema) plural() string {
	switch names := s.Texts("type"); {
	case s.IsSecret():
		return " of secrets"
	case s.Text("format") == "path":
		return " of paths"
	case len(names) == 1:
		return " of " + names[0] + "s"
	}
	return ""
}

func (s Schema) notes() (notes []string) {
	if choices := s.Keyword("enum"); choices != nil {
		var texts []string
		for _, choice := range choices.Items {
			texts = append(texts, show(choice))
		}
		notes = append(notes, "one of "+strings.Join(texts, ", "))
	}
	for _, bound := range [][2]string{
		{"minimum", "at least "}, {"exclusiveMinimum", "more than "}, {"maximum", "at most "},
		{"exclusiveMaximum", "less than "}, {"pattern", "matches "},
	} {
		if text := s.Text(bound[0]); text != "" {
			notes = append(notes, bound[1]+text)
		}
	}
	if s.Text("x-affects-results") == "false" {
		notes = append(notes, "may change on resume")
	} else if s.IsContent() {
		notes = append(notes, "may move on resume, if its content is the same")
	}
	return notes
}

// IsHostParam reports whether the host, and not the plugin, reads a parameter.
func IsHostParam(m *abi.Manifest, name string) bool { return slices.Contains(hostParams(m), name) }

// Preset is a value that a schema gives a parameter, or a part of one, when the
// user gives none.
type Preset struct {
	// Path is as for [Schema.Walk].
	Path []string
	// Default is JSON. If it is empty, the value is that of Variable.
	Default, Variable string
	// Secret says that the variable's value is kept from the plugin.
	Secret bool
}

// Presets lists every value that a schema supplies by itself, and so every
// variable that it has the host read.
func (s Schema) Presets() (presets []Preset, err error) {
	var secrets func(path []string, value *document.Node, part Schema)
	secrets = func(path []string, value *document.Node, part Schema) {
		if variable := value.Get("env"); variable != nil && part.IsSecret() {
			presets = append(presets, Preset{Path: path, Variable: variable.Text, Secret: true})
		}
		for i, item := range value.Items {
			if value.Kind == document.List {
				secrets(append(slices.Clip(path), "[]"), item, part.Items())
			} else {
				secrets(append(slices.Clip(path), value.Keys[i]), item, part.Property(value.Keys[i]))
			}
		}
	}
	err = s.Walk(func(path []string, part, _ Schema) {
		if len(path) == 1 {
			for _, variable := range part.Texts("x-env") {
				presets = append(presets, Preset{Path: path, Variable: variable, Secret: part.IsSecret()})
			}
		}
		if fallback := part.Keyword("default"); !fallback.IsNull() {
			presets = append(presets, Preset{Path: path, Default: show(fallback)})
			secrets(path, fallback, part)
		}
	})
	return presets, err
}
