package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/plugin"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// productFiles parses the Go files under some directories, but not tests or what only they use.
func productFiles(t *testing.T, dirs ...string) map[string]*ast.File {
	files := map[string]*ast.File{}
	for _, dir := range dirs {
		pt.Must(t, fs.WalkDir(os.DirFS(pt.Root()), dir, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.IsDir() && (name == "internal/cmd" || entry.Name() == "testdata" || name == "internal/testing"):
				return fs.SkipDir
			case path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go"):
				files[name], err = parser.ParseFile(token.NewFileSet(), filepath.Join(pt.Root(), name), nil, parser.SkipObjectResolution)
			}
			return err
		}))
	}
	return files
}

func TestImportsPointOneWay(t *testing.T) {
	// What each part may import of the others, and "*" for other modules.
	allowed := map[string][]string{
		"abi":      {"abi"},
		"plugins":  {"abi", "plugins"},
		"internal": {"abi", "internal", "schemas", "*"},
		"host":     {"abi", "internal", "host", "plugins", "*"},
		"cmd":      {"abi", "internal", "host", "plugins", "*"},
	}
	for name, file := range productFiles(t, "abi", "plugins", "internal", "host", "cmd") {
		part, _, _ := strings.Cut(name, "/")
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			within, ours := strings.CutPrefix(imported, plugin.ModulePath+"/")
			top, _, _ := strings.Cut(within, "/")
			switch {
			case !ours && !strings.Contains(top, "."): // the standard library
			case ours && !slices.Contains(allowed[part], top), !ours && !slices.Contains(allowed[part], "*"),
				(strings.Contains(imported, "wazero") || strings.Contains(imported, "extism")) && path.Dir(name) != "internal/plugin/wasm":
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestTheHostKnowsNoPluginByName(t *testing.T) {
	plugins, _ := pt.NewHome(t).App().Catalog.List()
	// These ids are also plain words, which the host uses as such.
	plugins = slices.DeleteFunc(slices.Clone(plugins), func(p *plugin.Plugin) bool { return p.ID == "tasks" || p.ID == "command" })
	if len(plugins) == 0 {
		t.Fatal("there are no plugins")
	}
	for name, file := range productFiles(t, "internal", "host") {
		ast.Inspect(file, func(n ast.Node) bool {
			if literal, ok := n.(*ast.BasicLit); ok && slices.ContainsFunc(plugins, func(p *plugin.Plugin) bool { return literal.Value == strconv.Quote(p.ID) }) {
				t.Errorf("%s names the plugin %s", name, literal.Value)
			}
			return true
		})
	}
}
