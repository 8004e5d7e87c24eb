package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Exporter writes settings for another machine, which has none of this one's
// config files, variables or paths. It never writes a secret.
type Exporter struct {
	// Move returns where the other machine has one of this one's paths.
	Move func(path string) string
	// Required are the variables that secrets refer to. Used are others that
	// supplied a setting here, and would have to there.
	Required, Used []string
}

// Plugin validates a plugin's settings, and returns those that files gave.
func (e *Exporter) Plugin(c *Config, m *abi.Manifest, layers []Layer) (map[string]any, error) {
	return e.export(c.pretending(layers).Plugin(m, layers...))
}

// Model is like Plugin.
func (e *Exporter) Model(c *Config, choice Choice) (map[string]any, error) {
	return e.export(c.pretending(choice.Layers).Model(choice))
}

// pretending returns a Config in which each variable that a secret refers to is
// set, since only the other machine needs it.
func (c *Config) pretending(layers []Layer) *Config {
	referred, visited := map[string]bool{}, map[*document.Node]bool{}
	var visit func(n *document.Node)
	visit = func(n *document.Node) {
		if n == nil || visited[n] {
			return
		}
		visited[n] = true
		if variable := n.Get("env"); variable != nil {
			referred[variable.Text] = true
		}
		if ref, ok := parseReference(n.Text); ok && !ref.hasFallback {
			referred[ref.variable] = true
		}
		for _, item := range n.Items {
			visit(item)
		}
	}
	for _, l := range slices.Concat(c.files, layers) {
		visit(l.Node)
	}
	pretender := *c
	pretender.getenv = func(name string) string {
		if value := c.getenv(name); value != "" || !referred[name] {
			return value
		}
		return "1" // too short to be masked, and a value of any type
	}
	return &pretender
}

func (e *Exporter) export(s *Settings, err error) (map[string]any, error) {
	if err != nil {
		return nil, err
	}
	var problems []abi.Problem
	var visit func(value any, schema Schema, path string) any
	visit = func(value any, schema Schema, path string) any {
		if ref, ok := parseReference(s.references[path]); ok {
			if ref.hasFallback {
				e.Used = append(e.Used, ref.variable)
			} else {
				e.Required = append(e.Required, ref.variable)
			}
			if secret.Mask(ref.fallback) == ref.fallback {
				return s.references[path]
			}
		}
		switch v := value.(type) {
		case *hidden:
			if v.Variable == "" {
				problems = append(problems, abi.Problem{
					Field: path,
					Message: `a secret cannot go in a manifest; write {env: VARIABLE}, and put that variable in ` +
						`the Secret`,
				})
			}
			e.Required = append(e.Required, v.Variable)
			return map[string]string{"env": v.Variable}
		case credential:
			problems = append(problems, abi.Problem{Field: path, Message: holdsSecret})
		case string:
			if secret.Mask(v) != v {
				problems = append(problems, abi.Problem{Field: path, Message: holdsSecret})
			}
			if schema.Text("format") == "path" && v != "" {
				return e.Move(v)
			}
			return quoteReference(v)
		case []any:
			for i, item := range v {
				v[i] = visit(item, schema.Items(), join(path, strconv.Itoa(i)))
			}
		case map[string]any:
			for key, item := range v {
				origin := s.origins[join(path, key)]
				variable, isVariable := strings.CutPrefix(origin, "$")
				if isVariable && slices.Contains(schema.Property(key).Texts("x-env"), variable) {
					e.Used = append(e.Used, variable)
					delete(v, key)
				} else if origin == sourceDefault && path == "" {
					delete(v, key)
				} else {
					v[key] = visit(item, schema.Property(key), join(path, key))
				}
			}
		}
		return value
	}
	values := s.transform(func(_ string, value any) any { return value })
	visit(values, s.Schema, "")
	return values, s.Explain(problems)
}

const holdsSecret = "it holds a secret, which cannot go in a manifest; " +
	"write ${VARIABLE}, and put that variable in the Secret"
