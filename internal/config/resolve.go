package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/knadh/koanf/v2"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Subject is something that has settings.
type Subject struct {
	// Name is for messages, such as "environment docker".
	Name   string
	Schema Schema
	// asks make some parameters ones that a found file needs approval to set.
	asks []abi.Ask
}

type resolver struct {
	config *Config
	// These are by path. The references are as they were typed, and unset holds a
	// message for each that is to no variable's value.
	origins, references, unset map[string]string
	problems                   []abi.Problem
	unapproved                 []string
}

func (r *resolver) refuse(path, message string) {
	r.problems = append(r.problems, abi.Problem{Field: path, Message: message})
}

// provider is a layer as koanf loads it. Koanf's own parsers would lose lines and spellings.
type provider struct {
	resolver *resolver
	subject  Subject
	layer    Layer
}

// Read leaves mistakes with the resolver, so that all are told at once.
func (p provider) Read() (map[string]any, error) {
	if p.layer.Node.IsNull() {
		return nil, nil
	}
	values, ok := p.resolver.convert(p.layer, p.layer.Node, p.subject.Schema, "").(map[string]any)
	if !ok {
		p.resolver.refuse("", "expected a map of settings")
	} else if p.layer.found {
		p.resolver.checkAsks(p.layer, p.subject.asks, values)
	}
	return values, nil
}

func (provider) ReadBytes() ([]byte, error) { return nil, errors.ErrUnsupported }

// Resolve merges a schema's defaults, its variables and then layers, weakest
// first, and validates the result. A null in a layer restores the default.
//
// The error lists every mistake, and matches [abi.BadSettings]. With it come
// the settings as far as they could be read.
func (c *Config) Resolve(subject Subject, layers ...Layer) (*Settings, error) {
	r := &resolver{config: c, origins: map[string]string{}, references: map[string]string{}, unset: map[string]string{}}
	schema := subject.Schema
	merged := koanf.New("\x00") // no key holds this, so "nvidia.com/gpu" stays whole
	for _, l := range slices.Concat(c.builtinLayers(schema), layers) {
		if err := merged.Load(provider{r, subject, l.unaliased(schema)}, nil); err != nil {
			return nil, err
		}
	}
	values := merged.Raw()
	r.complete(values, schema, "")
	s := &Settings{Subject: subject, values: values, origins: r.origins, references: r.references}

	compiled, err := schema.compile()
	if err != nil {
		return s, abi.Errorf(abi.BadSettings, "%s: its schema is not valid: %v", subject.Name, err)
	}
	for _, p := range Violations(compiled.Validate(s.render(func(string, *hidden) any { return "hidden" }))) {
		if r.unset[p.Field] == "" {
			r.problems = append(r.problems, p)
		}
	}
	for path, message := range r.unset {
		r.refuse(path, message)
	}
	return s, errors.Join(c.approve("sets what plugins can reach on this machine", r.unapproved), s.Explain(r.problems))
}

// builtinLayers returns a schema's defaults, and then the variables that it names.
func (c *Config) builtinLayers(schema Schema) []Layer {
	single := func(source, name string, value *document.Node) Layer {
		return Layer{Source: source, Literal: true, Node: under(name, value)}
	}
	var layers []Layer
	for _, name := range schema.Properties() {
		property := schema.Property(name)
		if value := property.Keyword("default"); value != nil {
			layers = append(layers, single(sourceDefault, name, value))
		}
		variables := property.Texts("x-env")
		if i := slices.IndexFunc(variables, func(v string) bool { return c.getenv(v) != "" }); i >= 0 {
			value := &document.Node{Kind: document.String, Plain: true, Text: c.getenv(variables[i])}
			if property.IsSecret() {
				value = under("env", &document.Node{Kind: document.String, Text: variables[i]})
			}
			layers = append(layers, single("$"+variables[i], name, value))
		}
	}
	return layers
}

const sourceDefault = "default"

// complete drops nulls and empty secrets, and fills in defaults at every depth.
func (r *resolver) complete(value any, s Schema, path string) {
	if s.node == nil {
		return
	}
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			r.complete(item, s.Items(), join(path, strconv.Itoa(i)))
		}
	case map[string]any:
		maps.DeleteFunc(v, func(_ string, item any) bool {
			h, isHidden := item.(*hidden)
			return item == nil || isHidden && h.Value == ""
		})
		for _, name := range s.Properties() {
			if fallback := s.Property(name).Keyword("default"); v[name] == nil && !fallback.IsNull() {
				v[name] = r.convert(Layer{Source: sourceDefault, Literal: true}, fallback, s.Property(name),
					join(path, name))
			}
		}
		for name, item := range v {
			r.complete(item, s.Property(name), join(path, name))
		}
	}
}
