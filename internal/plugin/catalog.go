// Package plugin finds plugins, builds the built-in ones, grants them and starts them. It knows
// nothing of what they are for. Of the other layers, it may import config and base.
package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/home"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// Plugin is one that has been found. None of its code has been run.
type Plugin struct {
	abi.Manifest
	// Path is empty for a built-in.
	Path string
	// Digest is the SHA-256 of the bytes that the manifest was read from. It is
	// empty for a built-in, and for a plugin that has only been listed.
	Digest string

	builtin bool
}

// IsBuiltin reports whether the plugin is part of Paddock.
func (p *Plugin) IsBuiltin() bool { return p.builtin }

// Ref is what finds the plugin again.
func (p *Plugin) Ref() string { return cmp.Or(p.Path, p.ID) }

func (p *Plugin) String() string { return string(p.Kind) + " " + p.ID }

// Catalog is the plugins that a user has.
type Catalog struct {
	// Builtins holds KIND/ID/manifest.json and the Go sources beside each.
	Builtins fs.FS
	// Dirs are searched for .wasm files. Of two with one id, the earlier is used.
	Dirs []string
	Home *home.Home
	Log  zerolog.Logger
	// Confirm asks the user a question. If it is nil, the answer is no.
	Confirm func(question string) bool

	once      sync.Once
	plugins   []*Plugin
	problems  []error
	warned    sync.Once
	announced sync.Once

	defined     sync.Once
	definitions config.Layer
}

// List returns every usable plugin, by kind and id, and what is wrong with the
// files that are left out. It reads only their manifests, so none can be granted
// or started until [Plugin.Whole] has read the rest.
func (c *Catalog) List() ([]*Plugin, []error) {
	c.once.Do(c.discover)
	return c.plugins, c.problems
}

// Warn logs what is wrong with the files that are left out, once.
func (c *Catalog) Warn() {
	c.warned.Do(func() {
		_, problems := c.List()
		for _, problem := range problems {
			c.Log.Warn().Msgf("ignoring %s", text.Line(problem.Error()))
		}
	})
}

// Definitions returns the benchmarks that Paddock knows by name.
func (c *Catalog) Definitions() config.Layer {
	c.defined.Do(func() {
		if c.Builtins != nil {
			text, _ := fs.ReadFile(c.Builtins, "benchmark/definitions.yaml") // a host may have none
			c.definitions, _ = config.Builtin(text)                          // a test reads them all
		}
	})
	return c.definitions
}

// Dir is where the user's plugins are installed.
func (c *Catalog) Dir() string { return filepath.Join(c.Home.Data, "plugins") }

// IDs returns the ids of one kind.
func (c *Catalog) IDs(kind abi.Kind) (ids []string) {
	plugins, _ := c.List()
	for _, p := range plugins {
		if p.Kind == kind {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

func (c *Catalog) discover() {
	if c.Builtins != nil {
		manifests, _ := fs.Glob(c.Builtins, "*/*/manifest.json") // the pattern is well formed
		for _, name := range manifests {
			p := &Plugin{builtin: true}
			text, err := fs.ReadFile(c.Builtins, name)
			if err == nil {
				err = json.Unmarshal(text, &p.Manifest)
			}
			c.add(p, path.Dir(name), err)
		}
	}
	for _, dir := range c.Dirs {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			c.problems = append(c.problems, err)
		}
		for _, entry := range entries {
			if name := filepath.Join(dir, entry.Name()); isModule(entry) {
				p, err := skim(name)
				c.add(p, name, err)
			}
		}
	}
	slices.SortFunc(c.plugins, func(a, b *Plugin) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
	})
}

func (c *Catalog) add(p *Plugin, name string, err error) {
	if err != nil {
		c.problems = append(c.problems, fmt.Errorf("%s: %w", name, err))
		return
	}
	switch first := c.lookup(p.Kind, p.ID); {
	case first == nil:
		c.plugins = append(c.plugins, p)
	case first.IsBuiltin():
		c.problems = append(c.problems, fmt.Errorf("%s: %w", name, errBuiltinID(first)))
	case !sameBytes(first, p):
		c.problems = append(c.problems, fmt.Errorf(
			"%s: the %s in %s comes first; remove one, or name this one by its path", name, first, first.Path))
	}
}

func sameBytes(a, b *Plugin) bool {
	a, errA := a.Whole()
	b, errB := b.Whole()
	return errA == nil && errB == nil && a.Digest == b.Digest
}

// A file with a built-in's id would be given that one's settings and keys, and
// its scores would pass for that one's.
func errBuiltinID(p *Plugin) error {
	return fmt.Errorf("the %s is built in; give this plugin another id in its manifest", p)
}

// CheckID refuses the id of a built-in.
func (c *Catalog) CheckID(kind abi.Kind, id string) error {
	c.once.Do(c.discover)
	if first := c.lookup(kind, id); first != nil && first.IsBuiltin() {
		return errBuiltinID(first)
	}
	return nil
}

func (c *Catalog) lookup(kind abi.Kind, id string) *Plugin {
	if i := slices.IndexFunc(c.plugins, func(p *Plugin) bool { return p.Kind == kind && p.ID == id }); i >= 0 {
		return c.plugins[i]
	}
	return nil
}

// Find returns the plugin with an id, or the one in a .wasm file, whole.
func (c *Catalog) Find(kind abi.Kind, ref string) (*Plugin, error) {
	if config.IsPath(ref) {
		p, _, err := Open(ref)
		if err == nil && p.Kind != kind {
			err = fmt.Errorf("it is the %s, and the %s goes here", p, kind)
		}
		if err == nil {
			err = c.CheckID(p.Kind, p.ID)
		}
		if err != nil {
			return nil, abi.Errorf(abi.BadSettings, "%s: %v", ref, err)
		}
		return p, nil
	}
	c.Warn()
	if p := c.lookup(kind, ref); p != nil {
		return p.Whole()
	}
	return nil, abi.Errorf(abi.BadSettings, "there is no %s %q%s", kind, ref, text.Suggest(ref, c.IDs(kind)))
}
