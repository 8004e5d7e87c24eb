package config

import (
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// Kind is a kind of plugin, with all that the host says of it.
type Kind struct {
	abi.Kind
	// Word names it on the command line, Section in a config file and Title in prose.
	Word, Section, Title string
	// Sees is what a plugin of this kind gets with the job, whatever it asks for.
	Sees string
}

// Kinds are all the kinds of plugin.
var Kinds = []Kind{
	{abi.Environment, "env", "environments", "Environment",
		"see every command and file of its sandboxes, and any key that a Harness or a Benchmark puts in one"},
	{abi.Benchmark, "benchmark", "benchmarks", "Benchmark",
		"write the agent's prompts, choose its sandbox's image and variables, and see its answers"},
	{abi.Harness, "harness", "harnesses", "Harness", "see the tasks' prompts"},
	{abi.Analyzer, "analyzer", "analyzers", "Analyzer", "see the trajectories and scores of the runs that it reads"},
}

// KindOf returns an entry of [Kinds].
func KindOf(kind abi.Kind) Kind {
	return Kinds[slices.IndexFunc(Kinds, func(k Kind) bool { return k.Kind == kind })]
}

// HostSection is a section of a config file that belongs to no plugin.
type HostSection struct {
	Name string
	// Named says that the section maps names to what the Schema describes.
	Named     bool
	file, def string
}

// The sections.
var (
	Models   = HostSection{"models", true, "model", "model"}
	Sessions = HostSection{"sessions", false, "sessions", "sessions"}
	HTTP     = HostSection{"http", false, "settings", "http"}
	Limits   = HostSection{"limits", false, "settings", "limits"}

	Definitions = HostSection{"definitions", true, "settings", "definition"}

	HostSections = []HostSection{Models, Definitions, Sessions, HTTP, Limits}
)

// Schema describes the section, or one of its entries.
func (h HostSection) Schema() Schema { return hostSchema(h.file, h.def) }

// Decode resolves a section that is not Named, and then layers, into a struct of the host's.
func (c *Config) Decode(section HostSection, v any, layers ...Layer) error {
	subject := Subject{Name: section.Name, Schema: section.Schema()}
	settings, err := c.Resolve(subject, append(c.Layers(section.Name), layers...)...)
	if err != nil {
		return err
	}
	return settings.Decode(v)
}

// Model resolves a model's settings from the config files and then the choice's layers.
func (c *Config) Model(choice Choice) (*Settings, error) {
	subject := Subject{Name: "model " + choice.Ref, Schema: Models.Schema()}
	return c.Resolve(subject, append(c.Layers(Models.Name, choice.Ref), choice.Layers...)...)
}

// topLevel returns the keys that a config file may have.
func topLevel() []string {
	keys := []string{"format"}
	for _, kind := range Kinds {
		keys = append(keys, kind.Section)
	}
	for _, section := range HostSections {
		keys = append(keys, section.Name)
	}
	return append(keys, "$schema")
}
