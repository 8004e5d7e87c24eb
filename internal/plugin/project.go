package plugin

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
)

// The templates are packages of this module, so that they are tested and linted with it.
//
//go:embed template
var templates embed.FS

// kitDir is where a plugin's project has its copy of [Kit].
const kitDir = "kit"

const kitReplacement = "replace " + ModulePath + " => ./" + kitDir + "\n"

// CheckName refuses a word that cannot be a plugin's id.
func CheckName(id string) error {
	if !regexp.MustCompile(`^[a-z][a-z0-9_-]{0,39}$`).MatchString(id) {
		return abi.Errorf(abi.BadSettings, "%q cannot be an id: use up to 40 lower-case letters, digits, hyphens and "+
			"underscores, and start with a letter", id)
	}
	return nil
}

// New makes a working plugin in dir, which must be empty if it exists. The
// plugin needs nothing but Go to be built and tested.
func New(kind abi.Kind, id, dir string) error {
	if err := CheckName(id); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return abi.Errorf(abi.BadSettings, "%s already exists; choose another name", dir)
	}
	files := Sources{
		"go.mod": fmt.Appendf(nil, "module example.com/%s-plugin\n\ngo 1.26.0\n\nrequire %s v0.0.0\n\n%s",
			id, ModulePath, kitReplacement),
		".gitignore": []byte("*.wasm\n"),
	}
	names, err := fs.Glob(templates, path.Join("template", string(kind), "*"))
	if err != nil {
		return err
	}
	for _, name := range names {
		text, err := templates.ReadFile(name)
		if err != nil {
			return err
		}
		files[path.Base(name)] = bytes.ReplaceAll(text, []byte("PLUGIN_ID"), []byte(id))
	}
	if err := files.Write(dir); err != nil {
		return err
	}
	return writeKit(dir)
}

// writeKit gives a project that expects a copy of the kit this release's, unless it has one.
func writeKit(dir string) error {
	goMod, _ := os.ReadFile(filepath.Join(dir, "go.mod")) // without one, the module is further up
	if _, err := os.Stat(filepath.Join(dir, kitDir)); err == nil ||
		!bytes.Contains(goMod, bytes.TrimSpace([]byte(kitReplacement))) {
		return nil
	}
	kit, err := Kit()
	if err != nil {
		return err
	}
	return kit.Write(filepath.Join(dir, kitDir))
}

// Build returns the plugin whose manifest.json is in dir. Its code is the module
// in the file prebuilt or, if that is empty, the Go package in dir.
func Build(ctx context.Context, dir, prebuilt string) (*Plugin, []byte, error) {
	name := filepath.Join(dir, "manifest.json")
	root, manifest, err := document.ReadMap(name)
	if err != nil {
		return nil, nil, abi.Errorf(abi.BadSettings, "%v", err)
	}
	if _, err := parseManifest(manifest); err != nil {
		return nil, nil, abi.Errorf(abi.BadSettings, "%s: %v", name, err)
	}
	if err := checkSpelling(name, root); err != nil {
		return nil, nil, err
	}
	var module []byte
	if prebuilt != "" {
		module, err = readModule(prebuilt)
	} else if module, err = compileProject(ctx, dir); err != nil {
		return nil, nil, err
	}
	if err == nil {
		module, err = wasm.WithManifest(module, manifest)
	}
	var p *Plugin
	if err == nil {
		p, err = Inspect(module)
	}
	if err != nil {
		return nil, nil, abi.Errorf(abi.BadSettings, "%s: %v", cmp.Or(prebuilt, dir), err)
	}
	return p, module, nil
}

// checkSpelling refuses the unknown keys that a host would ignore as a later release's.
func checkSpelling(name string, root *document.Node) error {
	schema, err := manifestSchema()
	if err != nil {
		return err
	}
	known := append(slices.Sorted(maps.Keys(schema.Properties)), "$schema")
	return config.Layer{Node: root, Source: name, IsFile: true}.CheckKeys(known...)
}

func compileProject(ctx context.Context, dir string) ([]byte, error) {
	if sources, _ := fs.Glob(os.DirFS(dir), "*.go"); sources == nil {
		return nil, abi.Errorf(abi.BadSettings,
			"%s has no Go files; for another language, build the module yourself and name it with --module", dir)
	}
	if err := writeKit(dir); err != nil {
		return nil, err
	}
	return Compile(ctx, dir, ".")
}
