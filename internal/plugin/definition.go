package plugin

import (
	"errors"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// Names returns all by which a plugin of a kind can be chosen: ids and, for a Benchmark, the names of definitions.
func (c *Catalog) Names(kind abi.Kind, files *config.Config) []string {
	names := c.IDs(kind)
	if kind == abi.Benchmark && files != nil {
		names = append(names, files.DefinitionNames(c.Definitions())...)
	}
	return names
}

// Definition returns the one that names a Benchmark, or nil if that is a plugin's id or path.
func (l *Loader) Definition(ref string) (*config.Definition, error) {
	c, err := l.Config()
	if err != nil || config.IsPath(ref) {
		return nil, err
	}
	if slices.Contains(l.Catalog.IDs(abi.Benchmark), ref) {
		if slices.Contains(c.Names(config.Definitions.Name), ref) {
			err = abi.Errorf(abi.BadSettings, "the definition %s has the id of a plugin; give it another name", ref)
		}
		return nil, err
	}
	d, err := c.Definition(ref, l.Catalog.Definitions())
	if d == nil && err == nil {
		l.Catalog.Warn()
		err = abi.Errorf(abi.BadSettings, "there is no benchmark %q%s",
			ref, text.Suggest(ref, l.Catalog.Names(abi.Benchmark, c)))
	}
	return d, err
}

// Definitions returns them all, but any that has a mistake.
func (l *Loader) Definitions() (all []*config.Definition, err error) {
	c, err := l.Config()
	if err != nil {
		return nil, err
	}
	for _, name := range c.DefinitionNames(l.Catalog.Definitions()) {
		d, mistake := c.Definition(name, l.Catalog.Definitions())
		if err = errors.Join(err, mistake); d != nil && mistake == nil {
			all = append(all, d)
		}
	}
	return all, err
}

// Under returns the manifest of a definition's plugin as the user sees it: by that name, and needing nothing more.
func (p *Plugin) Under(d *config.Definition) *abi.Manifest {
	m := withoutRequired(p.Manifest)
	m.ID = d.Name
	return m
}
