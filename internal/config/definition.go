package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Definition is a benchmark that is known by name: a plugin, its parameters, and where its data is published.
type Definition struct {
	Name        string `json:"name"`
	Plugin      string `json:"plugin"`
	Description string `json:"description,omitempty"`
	Tasks       int    `json:"tasks,omitempty"`
	License     string `json:"license,omitempty"`
	Needs       string `json:"needs,omitempty"`
	// Sources gives, by the name of a parameter, what is fetched for it.
	Sources map[string]Source `json:"sources,omitempty"`

	layer Layer
}

// Source is a published file or directory. The schema of [Definitions] says which fields go together.
type Source struct {
	URL         string `json:"url,omitempty"`
	Git         string `json:"git,omitempty"`
	HuggingFace string `json:"huggingface,omitempty"`
	Registry    string `json:"registry,omitempty"`

	Name     string `json:"name,omitempty"`
	Commit   string `json:"commit,omitempty"`
	Revision string `json:"revision,omitempty"`
	Path     string `json:"path,omitempty"`
	SHA256   string `json:"sha256,omitempty"`
}

// IsLocalRegistry reports whether the source is in a registry that is a file on this machine.
func (s Source) IsLocalRegistry() bool {
	return s.Registry != "" && !strings.Contains(s.Registry, "://")
}

func (s Source) check() string {
	kinds := []string{s.URL, s.Git, s.HuggingFace, s.Registry}
	kinds = slices.DeleteFunc(kinds, func(given string) bool { return given == "" })
	for _, rule := range []struct {
		isBroken bool
		message  string
	}{
		{len(kinds) != 1, "needs exactly one of url, git, huggingface and registry"},
		{s.HuggingFace != "" && s.Path == "", "needs the path of a file in the data set"},
		{(s.Registry != "") != (s.Name != ""), "has registry and name only together"},
		{s.Commit != "" && s.Git == "", "has commit only with git"},
		{s.Revision != "" && s.HuggingFace == "", "has revision only with huggingface"},
		{s.Path != "" && s.Git+s.HuggingFace == "", "has path only with git or huggingface"},
		{s.SHA256 != "" && s.Git != "", "has no sha256 with git, which its commit pins"},
	} {
		if rule.isBroken {
			return rule.message
		}
	}
	return ""
}

// Builtin reads the definitions that are part of Paddock, from a text in the form of a config file.
func Builtin(text []byte) (Layer, error) {
	root, err := document.ParseMap(text, ".yaml")
	return Layer{Node: root.Get(Definitions.Name), Source: "its definition", Literal: true}, err
}

// DefinitionNames returns in order those of the config files and the built-in ones.
func (c *Config) DefinitionNames(builtin Layer) []string {
	names := c.Names(Definitions.Name)
	if builtin.Node != nil {
		names = append(names, builtin.Node.Keys...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Definition returns nil if there is none of that name. The last config file to have one gives all of it.
func (c *Config) Definition(name string, builtin Layer) (*Definition, error) {
	d := &Definition{Name: name, layer: builtin.Under(name)}
	if own := c.Layers(Definitions.Name, name); len(own) > 0 {
		l := own[len(own)-1]
		if !d.layer.Node.IsNull() { // its scores would pass for that one's
			return nil, abi.Errorf(abi.BadSettings, "%s: %s is built in; give this definition another name",
				l.Where(l.Node), name)
		}
		d.layer = l
	}
	if d.layer.Node.IsNull() {
		return nil, nil
	}
	// The plugin's own schema says how to read its parameters.
	outline := d.layer
	outline.found = false // it is approved as a whole, when it is used
	if outline.Node.Kind == document.Map {
		outline.Node = outline.Node.Without("params")
	}
	settings, err := c.Resolve(Subject{Name: "definition " + name, Schema: Definitions.Schema()}, outline)
	if err != nil {
		return nil, err
	}
	if err := settings.Decode(d); err != nil {
		return nil, err
	}
	var problems []abi.Problem
	for param, s := range d.Sources {
		if message := s.check(); message != "" {
			problems = append(problems, abi.Problem{Field: "sources/" + param, Message: message})
		}
		if s.IsLocalRegistry() {
			s.Registry = d.layer.locate(s.Registry, c.getenv("HOME"))
		}
		if s.Git != "" && !strings.Contains(s.Git, ":") {
			s.Git = d.layer.locate(s.Git, c.getenv("HOME"))
		}
		d.Sources[param] = s
	}
	return d, settings.Explain(problems)
}

// IsBuiltin reports whether the definition is part of Paddock.
func (d *Definition) IsBuiltin() bool { return !d.layer.IsFile }

// Apply turns a choice of the definition's name into one of its plugin. The config files' settings for that name lie
// between the definition's and the choice's. It also returns the parameters that are left to be fetched.
func (c *Config) Apply(d *Definition, choice Choice) (applied Choice, unset []string, err error) {
	if d.layer.found {
		err = c.approve("defines a benchmark, and where it is fetched from",
			[]string{describeSetting(d.layer, d.layer.Node, d.Name)})
	}
	applied = Choice{Ref: d.Plugin, Name: d.Name}
	if IsPath(d.Plugin) {
		applied.Ref = d.layer.locate(d.Plugin, c.getenv("HOME"))
	}
	section := KindOf(abi.Benchmark).Section
	applied.Layers = slices.Concat([]Layer{d.layer.Under("params")}, c.Layers(section, d.Name), choice.Layers)
	for _, param := range slices.Sorted(maps.Keys(d.Sources)) {
		if !slices.ContainsFunc(applied.Layers, func(l Layer) bool { return !l.Node.Get(param).IsNull() }) {
			unset = append(unset, param)
		}
	}
	return applied, unset, err
}
