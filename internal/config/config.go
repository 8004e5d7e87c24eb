// Package config merges settings from their layers, and validates them against JSON Schemas
// before anything starts. It reads files and variables, and runs nothing. Of the other layers,
// it may import only base.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Format is the version of config and launch files. One that gives none is in the first.
const Format = 1

const projectName = "paddock"

// maxMistakes bounds those that are told of one map, or of one subject's settings.
const maxMistakes = 100

// Options say where settings come from.
type Options struct {
	// UserDir holds the user's config file and approvals.
	UserDir string
	// Files are read, weakest first, instead of a project file found in the current directory.
	Files  []string
	Getenv func(string) string
	// Confirm asks the user a question. If it is nil, the answer is no.
	Confirm func(question string) bool
}

// Config is the config files.
type Config struct {
	files   []Layer
	project *project // nil unless one was found
	getenv  func(string) string
	confirm func(string) bool
}

// Load reads the user's config file and then those that are named, or else the project's.
func Load(o Options) (*Config, error) {
	c := &Config{getenv: o.Getenv, confirm: o.Confirm}
	user, userErr := find(filepath.Join(o.UserDir, "config"))
	names, errs := append([]string{user}, o.Files...), []error{userErr}
	if len(o.Files) == 0 {
		project, err := find(projectName)
		names, errs = append(names, project), append(errs, err)
	}
	for i, name := range names {
		if name == "" {
			continue
		}
		l, text, err := readLayer(name)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if l.found = i == 1 && len(o.Files) == 0; l.found {
			c.project = newProject(o.UserDir, l, text)
		}
		c.files, errs = append(c.files, l), append(errs, l.CheckKeys(topLevel()...))
	}
	return c, errors.Join(errs...)
}

// find returns the one file that has this name and a known extension, if any.
func find(base string) (found string, err error) {
	for _, extension := range []string{".yaml", ".yml", ".json", ".toml"} {
		if info, err := os.Stat(base + extension); err != nil || info.IsDir() {
			continue
		}
		if found != "" {
			return "", abi.Errorf(abi.BadSettings, "both %s and %s exist; keep one", found, base+extension)
		}
		found = base + extension
	}
	return found, nil
}

// CheckKeys refuses any key of a layer but these, and those that start with
// "x-", which are a place for YAML anchors. It also checks a "format".
func (l Layer) CheckKeys(known ...string) error {
	var errs []error
	for i, key := range l.Node.Keys {
		var problem error
		switch item := l.Node.Items[i]; {
		case strings.HasPrefix(key, "x-"):
		case !slices.Contains(known, key):
			problem = fmt.Errorf("unknown key %q%s", key, cmp.Or(Advise(key), text.Suggest(key, known)))
		case key == "format":
			problem = checkFormat(item.Text)
		}
		if problem != nil && len(errs) < maxMistakes {
			errs = append(errs, abi.Errorf(abi.BadSettings, "%s: %v", l.Where(l.Node.Items[i]), problem))
		}
	}
	return errors.Join(errs...)
}

func checkFormat(text string) error {
	format, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if err != nil || format < 1 {
		return fmt.Errorf("format is the version of this file's layout; write %d, or leave it out", Format)
	}
	return disk.CheckFormat(format, Format)
}

// Layers returns what each config file has under a path of keys, weakest first.
func (c *Config) Layers(path ...string) []Layer {
	layers := slices.Clone(c.files)
	for i := range layers {
		for _, key := range path {
			layers[i] = layers[i].Under(key)
		}
	}
	return slices.DeleteFunc(layers, func(l Layer) bool { return l.Node.IsNull() })
}

// Names returns the keys that the config files have in a section.
func (c *Config) Names(section string) (names []string) {
	for _, l := range c.Layers(section) {
		names = append(names, l.Node.Keys...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckNames refuses a section for a plugin whose id looks like a slip for one
// that is installed. Any other may be for a plugin that another machine has.
func (c *Config) CheckNames(kind abi.Kind, installed []string) error {
	var errs []error
	for _, l := range c.Layers(KindOf(kind).Section) {
		if l.Node.Kind != document.Map {
			errs = append(errs, abi.Errorf(abi.BadSettings, "%s: %s must be a map from ids to settings",
				l.Where(l.Node), KindOf(kind).Section))
		}
		for i, id := range l.Node.Keys {
			if near, ok := text.Nearest(id, installed); ok && !slices.Contains(installed, id) {
				errs = append(errs, abi.Errorf(abi.BadSettings, "%s: there is no %s %q; did you mean %q?",
					l.Where(l.Node.Items[i]), kind, id, near))
			}
		}
	}
	return errors.Join(errs...)
}

// Plugin resolves a plugin's settings from the config files and then layers.
func (c *Config) Plugin(m *abi.Manifest, layers ...Layer) (*Settings, error) {
	return c.Chosen(m, Choice{Layers: layers})
}

// Chosen is like Plugin, for a choice that may have been made from a definition.
func (c *Config) Chosen(m *abi.Manifest, choice Choice) (*Settings, error) {
	schema, err := Params(m)
	if err != nil {
		return nil, abi.Errorf(abi.BadSettings, "%s %s: %v", m.Kind, m.ID, err)
	}
	subject := Subject{Name: string(m.Kind) + " " + cmp.Or(choice.Name, m.ID), Schema: schema, asks: m.Capabilities}
	layers := choice.Layers
	if choice.Name == "" {
		layers = append(c.Layers(KindOf(m.Kind).Section, m.ID), layers...)
	}
	s, err := c.Resolve(subject, layers...)
	if s != nil {
		s.hostOwned = hostParams(m)
	}
	return s, err
}
