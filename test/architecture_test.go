package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/plugin"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// filesIn lists the Go files under some directories.
func filesIn(t *testing.T, dirs ...string) (names []string) {
	for _, dir := range dirs {
		pt.Must(t, fs.WalkDir(os.DirFS(pt.Root()), dir, func(name string, _ fs.DirEntry, err error) error {
			if path.Ext(name) == ".go" {
				names = append(names, name)
			}
			return err
		}))
	}
	return names
}

// productFiles parses the Go files under some directories, but not tests or tools.
func productFiles(t *testing.T, dirs ...string) map[string]*ast.File {
	notProduct := regexp.MustCompile(`^internal/(cmd|testing)/|/testdata/|_test\.go$`)
	files := map[string]*ast.File{}
	for _, name := range slices.DeleteFunc(filesIn(t, dirs...), notProduct.MatchString) {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pt.Root(), name), nil,
			parser.SkipObjectResolution)
		pt.Must(t, err)
		files[name] = file
	}
	return files
}

// layers are in order. A part may import itself, and the parts of later layers.
var layers = [][]string{
	{"cmd"},
	{"host"},
	{"internal/app", "internal/serve"},
	{"internal/eval", "internal/session"},
	{"internal/sandbox", "internal/model", "internal/results"},
	{"internal/plugin"},
	{"internal/config"},
	{"internal/base"},
	{"abi", "schemas"},
}

// placeOf returns the part that a path is in and its layer, which is -1 if there is none.
func placeOf(name string) (part string, layer int) {
	for layer, parts := range layers {
		for _, part := range parts {
			if strings.HasPrefix(name+"/", part+"/") {
				return part, layer
			}
		}
	}
	return "", -1
}

// mayImport is the whole rule for the file name and the package imported.
func mayImport(name, imported string) bool {
	in := func(name string, dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") })
	}
	within, ours := strings.CutPrefix(imported, plugin.ModulePath+"/")
	top, _, _ := strings.Cut(within, "/")
	switch {
	case !ours && !strings.Contains(top, "."): // the standard library
		return true
	case in(name, "abi", "internal/plugin/template"):
		return in(within, "abi")
	case in(name, "plugins"):
		return in(within, "abi", "plugins")
	case strings.Contains(imported, "wazero"), strings.Contains(imported, "extism"):
		return in(name, "internal/plugin/wasm")
	case !ours:
		return true
	case within == "plugins":
		return in(name, "cmd", "host")
	case in(within, "abi/guest"):
		return false
	case onlyHost.MatchString(name):
		return within == "host" || within == "abi" || within == "internal/base/text"
	}
	part, layer := placeOf(name)
	other, otherLayer := placeOf(within)
	return layer >= 0 && (part == other || layer < otherLayer)
}

// onlyHost matches the commands that are built on the public API.
var onlyHost = regexp.MustCompile(`^cmd/paddock/(run|launch|progress|session.*)\.go$`)

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	for name, file := range productFiles(t, "abi", "plugins", "internal", "host", "cmd") {
		for _, spec := range file.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); !mayImport(name, imported) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
	for name, imported := range map[string]string{
		"internal/base/blob/a.go": "internal/config", "internal/eval/a.go": "internal/session",
		"internal/sandbox/a.go": "abi/guest/shell", "internal/app/a.go": "internal/testing/modeltest",
		"internal/new/a.go": "abi", "cmd/paddock/run.go": "internal/eval", "plugins/a.go": "internal/base/text",
	} {
		if mayImport(name, plugin.ModulePath+"/"+imported) {
			t.Errorf("%s would be allowed to import %s", name, imported)
		}
	}
}

func TestNoConditionHidesAnUnrelatedCall(t *testing.T) {
	t.Parallel()
	for name, file := range productFiles(t, "abi", "plugins", "internal", "host", "cmd") {
		for n := range ast.Preorder(file) {
			var first ast.Stmt
			switch statement := n.(type) {
			case *ast.IfStmt:
				first = statement.Init
			case *ast.SwitchStmt:
				first = statement.Init
			}
			if call, ok := first.(*ast.ExprStmt); ok {
				t.Errorf("%s: give %s a line of its own", name, types.ExprString(call.X))
			}
		}
	}
}

func TestTheHostKnowsNoPluginByName(t *testing.T) {
	t.Parallel()
	plugins, _ := pt.NewHome(t).App().Catalog.List()
	// These ids are also plain words, which the host uses as such.
	plugins = slices.DeleteFunc(slices.Clone(plugins), func(p *plugin.Plugin) bool {
		return p.ID == "tasks" || p.ID == "command" || p.ID == "judge"
	})
	if len(plugins) == 0 {
		t.Fatal("there are no plugins")
	}
	for name, file := range productFiles(t, "internal", "host") {
		ast.Inspect(file, func(n ast.Node) bool {
			literal, ok := n.(*ast.BasicLit)
			if ok && slices.ContainsFunc(plugins, func(p *plugin.Plugin) bool {
				return literal.Value == strconv.Quote(p.ID)
			}) {
				t.Errorf("%s names the plugin %s", name, literal.Value)
			}
			return true
		})
	}
}

// A tab is four columns. The lines of a raw string are data, and an address cannot be broken.
func TestLinesAreShort(t *testing.T) {
	t.Parallel()
	const limit = 120
	names := filesIn(t, "abi", "bench", "cmd", "host", "internal", "plugins", "test")
	for _, name := range names {
		source, err := os.ReadFile(filepath.Join(pt.Root(), name))
		pt.Must(t, err)
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
		pt.Must(t, err)
		lines := strings.Split(strings.ReplaceAll(string(source), "\t", "    "), "\n")
		for n := range ast.Preorder(file) {
			if literal, ok := n.(*ast.BasicLit); ok && strings.Contains(literal.Value, "\n") {
				clear(lines[files.Position(n.Pos()).Line-1 : files.Position(n.End()).Line])
			}
		}
		for i, line := range lines {
			if utf8.RuneCountInString(line) > limit && !strings.Contains(line, `"https://`) {
				t.Errorf("%s:%d is over %d columns", name, i+1, limit)
			}
		}
	}
}
