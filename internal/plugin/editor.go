package plugin

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/schemas"
)

type object = map[string]any

// EditorSchema returns one JSON Schema for config files and launch files, with
// the parameters of every installed plugin.
func (l *Loader) EditorSchema() (map[string]any, error) {
	text, err := schemas.FS.ReadFile("launch.schema.json")
	if err != nil {
		return nil, err
	}
	launch := rebased(decoded(json.RawMessage(text)), "#/$defs/launch").(object)
	block := func(name string) object { return launch["$defs"].(object)[name].(object) }
	e := editor{"launch": launch}
	sections := object{
		"$schema": object{"type": "string"},
		"format":  object{"const": config.Format, "description": "The version of this file's format."},
	}
	for _, section := range config.HostSections {
		ref := e.define(section.Name, section.Schema())
		sections[section.Name] = ref
		if section.Named {
			sections[section.Name] = object{"type": []string{"object", "null"}, "additionalProperties": ref}
		}
	}
	maps.Copy(block("model"), e.besideID(config.Models.Name))
	l.Catalog.Warn()
	plugins, _ := l.Catalog.List()
	for _, kind := range config.Kinds {
		// Any other id may be of a plugin that another machine has.
		byID, rules := object{}, []any{true}
		for _, p := range plugins {
			if p.Kind != kind.Kind {
				continue
			}
			schema, err := config.Params(&p.Manifest)
			if err != nil {
				return nil, err
			}
			name := string(kind.Kind) + "." + p.ID
			ref := e.define(name, schema)
			ref["description"], byID[p.ID] = p.Description, ref
			rules = append(rules, object{
				"if":   object{"required": []string{"id"}, "properties": object{"id": object{"const": p.ID}}},
				"then": e.besideID(name),
			})
		}
		sections[kind.Section] = object{"type": []string{"object", "null"}, "properties": byID}
		if kind.Kind == abi.Analyzer { // which has no part in a run
			continue
		}
		block(string(kind.Kind))["allOf"] = rules
		block(string(kind.Kind))["properties"].(object)["id"].(object)["examples"] = slices.Sorted(maps.Keys(byID))
	}
	e["config"] = object{
		"type": "object", "properties": sections, "patternProperties": object{"^x-": true},
		"additionalProperties": false,
	}
	return object{
		"$schema": "https://json-schema.org/draft/2020-12/schema",
		"title":   "A Paddock config file or launch file",
		"if": object{
			"anyOf": []any{
				object{"required": []string{"requests"}}, object{"required": []string{"matrix"}},
				object{"required": []string{"defaults"}},
			},
		},
		"then":  object{"$ref": "#/$defs/launch"},
		"else":  object{"$ref": "#/$defs/config"},
		"$defs": e,
	}, nil
}

// editor is the $defs of the schema that is being made.
type editor object

// define adds the schema of some settings, and returns a reference to it.
func (e editor) define(name string, schema config.Schema) object {
	e[name] = asLayer(rebased(decoded(schema), "#/$defs/"+name), true)
	return object{"$ref": "#/$defs/" + name}
}

// besideID returns the keywords for a launch file's block, in which "id" stands
// beside settings that are already defined.
func (e editor) besideID(name string) object {
	properties := maps.Clone(e[name].(object)["properties"].(object))
	properties["id"] = object{"type": "string", "minLength": 1}
	return object{"properties": properties, "additionalProperties": false}
}

func decoded(schema json.Marshaler) (value any) {
	text, _ := schema.MarshalJSON() // it came from JSON
	_ = json.Unmarshal(text, &value)
	return value
}

// asLayer changes the schema of merged settings into that of one file's share of
// them. In a file a secret may name a variable and an unknown key is a mistake;
// where maps merge, nothing is required and null restores a default.
func asLayer(schema any, merges bool) any {
	s, ok := schema.(object)
	if !ok {
		return schema
	}
	if s["x-secret"] == true {
		s["type"], s["required"], s["additionalProperties"] = []any{"string", "object", "null"}, []string{"env"}, false
		s["properties"] = object{"env": object{"type": "string", "description": "The variable that holds it."}}
		return s
	}
	for _, keyword := range []string{"properties", "patternProperties", "$defs"} {
		parts, _ := s[keyword].(object)
		for _, part := range parts {
			asLayer(part, merges)
		}
	}
	asLayer(s["additionalProperties"], merges)
	asLayer(s["items"], false)
	if s["properties"] != nil && s["additionalProperties"] == nil && s["patternProperties"] == nil {
		s["additionalProperties"] = false
	}
	if merges {
		delete(s, "required")
		if name, ok := s["type"].(string); ok && name != "null" {
			s["type"] = []any{name, "null"}
		}
		if choices, ok := s["enum"].([]any); ok && !slices.Contains(choices, nil) {
			s["enum"] = append(choices, nil)
		}
	}
	return s
}

// rebased changes a schema that stood alone into one that lies at base in another.
func rebased(schema any, base string) any {
	switch s := schema.(type) {
	case []any:
		for _, item := range s {
			rebased(item, base)
		}
	case object:
		for keyword, value := range s {
			switch text, isText := value.(string); {
			case isText && (keyword == "$id" || keyword == "$schema"):
				delete(s, keyword)
			case keyword == "$ref" && (text == "#" || strings.HasPrefix(text, "#/")):
				s[keyword] = base + text[1:]
			default:
				rebased(value, base)
			}
		}
	}
	return schema
}
