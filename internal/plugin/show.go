package plugin

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
)

// Show lists every setting that has a value, or only one plugin's, by its path in
// a config file. It runs no plugin. With the error come the settings as far as
// they could be read.
func (l *Loader) Show(only *Plugin) ([]config.Entry, error) {
	c, err := l.Config()
	if err != nil {
		return nil, err
	}
	c = c.Unasked()
	var entries []config.Entry
	var errs []error
	add := func(prefix string) func(*config.Settings, error) {
		return func(s *config.Settings, err error) {
			errs = append(errs, err)
			if s == nil {
				return
			}
			for _, e := range s.Entries() {
				e.Name = prefix + "." + e.Name
				entries = append(entries, e)
			}
		}
	}
	addPlugin := func(p *Plugin) {
		files := c.WithoutVariables()
		// A file that was merely dropped in must not get the user's variables printed.
		if whole, err := p.Whole(); err == nil && l.Catalog.IsGranted(whole) {
			p, files = whole, c
		}
		add(config.KindOf(p.Kind).Section + "." + p.ID)(files.Plugin(withoutRequired(p.Manifest)))
	}
	if only != nil {
		addPlugin(only)
		return entries, errors.Join(errs...)
	}

	l.Catalog.Warn()
	plugins, _ := l.Catalog.List()
	for _, kind := range config.Kinds {
		for _, p := range plugins {
			if p.Kind == kind.Kind {
				addPlugin(p)
			}
		}
		entries = append(entries, c.Unknown(kind.Section, l.Catalog.Names(kind.Kind, c))...)
	}
	definitions, _ := l.Definitions() // a mistake in one shows below
	for _, d := range definitions {
		section := config.KindOf(abi.Benchmark).Section
		if p, err := l.Catalog.Find(abi.Benchmark, d.Plugin); err == nil && c.Layers(section, d.Name) != nil {
			files := c.WithoutVariables()
			add(section + "." + d.Name)(files.Plugin(p.Under(d)))
		}
	}
	for _, section := range config.HostSections {
		paths := [][]string{{section.Name}}
		if section.Named {
			paths = nil
			for _, name := range c.Names(section.Name) {
				paths = append(paths, []string{section.Name, name})
			}
		}
		for _, path := range paths {
			name := strings.Join(path, ".")
			add(name)(c.Resolve(config.Subject{Name: name, Schema: section.Schema()}, c.Layers(path...)...))
		}
	}
	return entries, errors.Join(errs...)
}

// withoutRequired lets a parameter be missing, since a flag may yet give it.
func withoutRequired(m abi.Manifest) *abi.Manifest {
	var keywords map[string]json.RawMessage
	if json.Unmarshal(m.Params, &keywords) == nil {
		delete(keywords, "required")
		m.Params, _ = json.Marshal(keywords) // it came from JSON
	}
	return &m
}
