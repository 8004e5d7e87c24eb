package plugin_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// These modules have exports and no code, so a test fails if anything tries to run one.
const (
	noExports   = "\x00asm\x01\x00\x00\x00"
	exportsStep = noExports + "\x07\x08\x01\x04step\x00\x00"
)

// code is a section of code, 200 bytes long.
var code = "\x0a\xc8\x01" + strings.Repeat("x", 200)

// listOne lists a directory that holds one module.
func listOne(t *testing.T, module string) ([]*plugin.Plugin, []error) {
	dir := t.TempDir()
	paddocktest.Must(t, os.WriteFile(filepath.Join(dir, "one.wasm"), []byte(module), 0o644))
	return (&plugin.Catalog{Dirs: []string{dir}}).List()
}

// manifest returns that of a Harness, with more fields.
func manifest(id, fields string) string {
	return fmt.Sprintf(`{"abi":1,"id":%q,"kind":"harness","version":"1","description":"d","results_version":1,%s}`,
		id, cmp.Or(fields, `"max_calls":1`))
}

func module(t testing.TB, code, manifest string) string {
	t.Helper()
	m, err := wasm.WithManifest([]byte(code), []byte(manifest))
	paddocktest.Must(t, err)
	return string(m)
}

func inspect(t *testing.T, fields string) *plugin.Plugin {
	t.Helper()
	p, err := plugin.Inspect([]byte(module(t, exportsStep, manifest("mine", fields))))
	paddocktest.Must(t, err)
	return p
}

func TestABadModuleSaysHowToMendIt(t *testing.T) {
	with := func(fields string) string { return module(t, exportsStep, manifest("mine", fields)) }
	edited := func(old, with string) string {
		return module(t, exportsStep, strings.Replace(manifest("mine", ""), old, with, 1))
	}
	// Each level doubles what the one below it describes.
	levels := `"d0":{}`
	for i := range 14 {
		levels += fmt.Sprintf(`,"d%d":{"properties":{"a":{"$ref":"#/$defs/d%d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`,
			i+1, i)
	}
	for _, c := range []struct{ name, module, want string }{
		{"empty", "", "not a WebAssembly core module"},
		{"a component", "\x00asm\x0d\x00\x01\x00", "not a WebAssembly core module"},
		{"cut short", with("")[:60], "build or copy it again"},
		{"cut short in its code", with("") + code[:100], "build or copy it again"},
		{"code before the manifest", module(t, exportsStep+code, manifest("mine", "")), ""},
		{"no manifest", exportsStep, "paddock plugin build DIR --module FILE"},
		{"no step", module(t, noExports, manifest("mine", "")), `does not export the function "step"`},
		{"not JSON", module(t, exportsStep, "{\n\"abi\": }"), "line 2"},
		{"newer ABI", edited(`"abi":1`, `"abi":2`), "ABI version 2, and this Paddock speaks 1; upgrade"},
		{"ABI as text", edited(`"abi":1`, `"abi":"n/a"`), "abi: value must be"},
		{"ABI with a point", edited(`"abi":1`, `"abi":1.0`), "abi: write 1.0 as a whole number"},
		{"no version", edited(`"version":"1",`, ""), "version: is required"},
		{"a path for an id", edited("mine", "../mine"), "id: does not match"},
		{"a key twice", with(`"id":"other"`), "given twice"},
		{"unknown capability", with(`"capabilities":[{"name":"socket","why":"w"}]`), "capabilities/0/name"},
		{"no reason", with(`"capabilities":[{"name":"reveal"}]`), "capabilities/0/why: is required"},
		{
			"undeclared parameter", with(`"capabilities":[{"name":"http","param":"url","why":"w"}]`),
			`"url", which params does not declare`,
		},
		{"the host's parameter", with(`"params":{"properties":{"agent_timeout_seconds":{}}}`), "choose another name"},
		{
			"invalid schema", with(`"params":{"properties":{"a":{"type":"text"}}}`),
			"not a usable JSON Schema: properties/a/type",
		},
		{"properties as a list", with(`"params":{"properties":["a"]}`), "properties"},
		{
			"remote reference", with(`"params":{"properties":{"a":{"$ref":"https://schemas.invalid/a"}}}`),
			"copy that into its $defs",
		},
		{
			"reference to a file", with(`"params":{"properties":{"a":{"$ref":"file:///absent.json"}}}`),
			"copy that into its $defs",
		},
		{
			"circular default",
			with(`"params":{"properties":{"a":{"default":{},"properties":{"b":{"$ref":"#/properties/a"}}}}}`),
			"refers to itself",
		},
		{
			"exploding references", with(`"params":{"$defs":{` + levels +
				`},"properties":{"a":{"$ref":"#/$defs/d14"}}}`), "more than 5000 values",
		},
		{"a later release's field", with(`"license":"MIT"`), ""},
	} {
		_, err := plugin.Inspect([]byte(c.module))
		if got := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
		_, problems := listOne(t, c.module)
		if (problems == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(problems), c.want) {
			t.Errorf("%s, when listed: got %v, want %q", c.name, problems, c.want)
		}
	}
}

func TestAGoProgramIsToldToBeALibrary(t *testing.T) {
	h := paddocktest.NewHome(t)
	h.Write("go.mod", "module program\n\ngo 1.26.0\n")
	h.Write("main.go", "package main\n\n//go:wasmexport step\nfunc step() int32 { return 0 }\n\nfunc main() {}\n")
	h.Write("manifest.json", manifest("mine", ""))
	paddocktest.Must(t, plugin.Go(t.Context(), h.Dir, "build", "-trimpath", "-o", "program.wasm"))
	_, _, err := plugin.Build(t.Context(), h.Dir, filepath.Join(h.Dir, "program.wasm"))
	paddocktest.Contains(t, fmt.Sprint(err), "program.wasm", "-buildmode=c-shared")
}

func TestAKeyInAnotherCaseAsksForNothing(t *testing.T) {
	p := inspect(t, `"Capabilities":[{"name":"exec","values":["*"]}],"PARAMS":{"properties":{"a":{"x-env":["A"]}}}`)
	if p.Capabilities != nil || p.Params != nil {
		t.Errorf("got %+v", p.Manifest)
	}
}

func TestDiscovery(t *testing.T) {
	h := paddocktest.NewHome(t)
	t.Chdir(h.Dir)
	h.Env["PADDOCK_PLUGIN_PATH"] = "absent::" + filepath.Join(h.Dir, "path")
	c := h.App().Catalog
	var log bytes.Buffer
	c.Log = zerolog.New(&log)
	put := func(name, id, fields string) string {
		return h.Write(name, module(t, exportsStep, manifest(id, fields)))
	}
	first := put(".paddock/plugins/z.wasm", "twice", "")
	second := put("path/a.wasm", "twice", `"max_calls":2`)
	put("path/copy.wasm", "twice", "")
	put("path/good.wasm", "good", "")
	put(filepath.Join(h.App().Catalog.Dir(), "mine.wasm"), "mine", "")
	impostor := put("path/impostor.wasm", "oracle", "")
	h.Write("path/broken.wasm", "text")
	h.Write("path/dir.wasm/file", "")
	h.Write("path/._good.wasm", "what macOS leaves")
	h.Write("path/notes.txt", "")

	for id, want := range map[string]string{
		"twice": first, "good": filepath.Join(h.Dir, "path/good.wasm"), "oracle": "", second: second,
	} {
		if p, err := c.Find(abi.Harness, id); err != nil || p.Path != want {
			t.Errorf("%s is %+v, %v; want it at %q", id, p, err, want)
		}
	}
	if !slices.Contains(c.IDs(abi.Harness), "mine") {
		t.Error("the user's own directory was not searched")
	}
	paddocktest.Contains(t, log.String(), "a.wasm: the harness twice in "+first+" comes first",
		"broken.wasm: it is not a WebAssembly",
		"dir.wasm: it is a directory", "impostor.wasm: the harness oracle is built in")
	if n := strings.Count(log.String(), "\n"); n != 4 {
		t.Errorf("%d warnings, want each of 4 once:\n%s", n, &log)
	}
	for ref, want := range map[string]string{
		impostor: "is built in", "godo": `did you mean "good"`, "absent.wasm": "no such file",
	} {
		_, err := c.Find(abi.Harness, ref)
		if !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", ref, err, want)
		}
	}
	_, err := c.Find(abi.Benchmark, first)
	paddocktest.Contains(t, fmt.Sprint(err), "it is the harness twice, and the benchmark goes here")
}

func TestAGrantIsForExactBytes(t *testing.T) {
	h := paddocktest.NewHome(t)
	c := h.App().Catalog
	open := func(fields string) *plugin.Plugin {
		p, _, err := plugin.Open(h.Write("mine.wasm", module(t, exportsStep, manifest("mine", fields))))
		paddocktest.Must(t, err)
		return p
	}
	p := open("")
	paddocktest.Contains(t, fmt.Sprint(c.Authorize(p)), p.Digest, "paddock plugin install")

	var questions []string
	answer := false
	c.Confirm = func(question string) bool {
		questions = append(questions, question)
		return answer
	}
	if err := c.Authorize(p); !errors.Is(err, abi.BadSettings) || c.IsGranted(p) {
		t.Fatalf("after a no: %v", err)
	}
	answer = true
	paddocktest.Must(t, errors.Join(c.Authorize(p), c.Authorize(p)))
	if len(questions) != 2 || strings.Contains(questions[1], "WARNING") {
		t.Errorf("asked %q", questions)
	}

	changed := open(`"max_calls":2`)
	if c.IsGranted(changed) {
		t.Error("other bytes have the grant")
	}
	paddocktest.Contains(t, c.Request(changed), "WARNING: you have granted a plugin with the id mine before")
	if _, _, err := c.Module(t.Context(), p); err == nil {
		t.Error("the bytes that replaced the granted ones were loaded")
	}

	// What a plugin has kept outlasts its grant, and so does the warning.
	h.Write(filepath.Join(h.Env["XDG_STATE_HOME"], "paddock/tokens/added-harness-mine/token"), "")
	paddocktest.Must(t, c.Remove(abi.Harness, "mine", h.App().Catalog.Dir()))
	if c.IsGranted(p) {
		t.Error("the grant was not ended")
	}
	paddocktest.Contains(t, c.Request(changed), "files and tokens. Grant it only if")
}

func TestAListedPluginIsReadAgainBeforeItIsTrusted(t *testing.T) {
	h := paddocktest.NewHome(t)
	c := h.App().Catalog
	found, _ := listOne(t, module(t, exportsStep+code, manifest("mine", "")))
	listed := found[0]
	if listed.Digest != "" || listed.IsBuiltin() || c.Grant(listed) == nil || c.IsGranted(listed) {
		t.Fatalf("a file that was only listed was hashed or trusted: %+v", listed)
	}
	if _, _, err := c.Module(t.Context(), listed); err == nil {
		t.Error("it was loaded")
	}

	swapped := module(t, exportsStep+code, manifest("mine", `"capabilities":[{"name":"reveal","why":"w"}]`))
	h.Write(listed.Path, swapped)
	if p, err := listed.Whole(); err != nil || !p.Asks(abi.CapReveal) ||
		p.Digest != fmt.Sprintf("%x", sha256.Sum256([]byte(swapped))) {
		t.Errorf("the manifest and the digest are not those of the file: %+v, %v", p, err)
	}
	h.Write(listed.Path, module(t, exportsStep, manifest("oracle", "")))
	_, err := listed.Whole()
	paddocktest.Contains(t, fmt.Sprint(err), "is now the harness oracle")
}

func TestAProjectCannotGrantItself(t *testing.T) {
	h := paddocktest.NewHome(t)
	t.Chdir(h.Dir)
	p := inspect(t, "")
	for _, dir := range []string{".paddock", "paddock", ".config/paddock"} {
		h.Write(dir+"/grants/"+p.Digest+".json", `{"format":1,"kind":"harness","id":"mine"}`)
	}
	h.Env["XDG_CONFIG_HOME"], h.Env["HOME"] = ".", ""
	if h.App().Catalog.IsGranted(p) {
		t.Error("a file in the current directory gave a grant")
	}
}

func TestThePromptShowsEverything(t *testing.T) {
	const authority = "as good as your own authority"
	for _, c := range []struct {
		fields string
		want   []string
	}{
		{
			`"capabilities":[{"name":"exec","values":["*"],"variables":["SSH_AUTH_SOCK"],"why":"w"}]`,
			[]string{"which is any", `"SSH_AUTH_SOCK"`, authority},
		},
		{`"capabilities":[{"name":"sandbox","why":"w"}]`, []string{"not isolated", authority}},
		{
			`"capabilities":[{"name":"model","values":["agent"],"why":"w"},{"name":"reveal","why":"w"}]`,
			[]string{"at your cost", "can read the model's API key"},
		},
		{
			`"capabilities":[{"name":"variable","values":["TOKEN"],"why":"w"},{"name":"solution","why":"w"}]`,
			[]string{`as secrets: "TOKEN"`, "reference solutions"},
		},
		{
			`"params":{"properties":{"offline":{"default":false}}},"capabilities":[{"name":"http",` +
				`"values":["https://ex\u0430mple.invalid"],"when":"!offline","subdomains":true,"any_port":true,` +
				`"secrets":["key"],"why":"w"}]`,
			[]string{
				`ex\u0430mple`, "every subdomain", "any port", `secrets "key"`,
				`unless the parameter "offline" is set (by default false)`, "Whoever runs that address",
			},
		},
		{
			`"params":{"properties":{"dir":{"format":"path","default":"~"}}},"capabilities":[{"name":"file",` +
				`"param":"dir","write":true,"siblings":true,"why":"w"}]`,
			[]string{"read and write", `by default "~"`, "same directory", authority},
		},
		{
			`"params":{"properties":{"dir":{"x-env":"HOME"}}},"capabilities":[{"name":"file","param":"dir","why":"w"}]`,
			[]string{`by default your variable "HOME"`, "any key that is stored"},
		},
		{
			`"params":{"$defs":{"p":{"default":"/deep"}},` +
				`"properties":{"m":{"items":{"properties":{"p":{"$ref":"#/$defs/p"}}}}}},` +
				`"capabilities":[{"name":"file","param":"m/*/p","why":"w"}]`,
			[]string{`by default "/deep"`},
		},
		{
			`"params":{"properties":{"m":{"default":[{"p":"/outer"}]}}},"capabilities":[{"name":"file",` +
				`"param":"m/*/p","why":"w"}]`,
			[]string{`"/outer"`},
		},
		{
			`"params":{"properties":{"a":{"x-env":["FIRST","SECOND"]}}}`,
			[]string{`read the value of your variable "FIRST"`, `read the value of your variable "SECOND"`},
		},
		{
			`"params":{"$defs":{"a":{"x-env":["KEY"],"x-secret":true}},"properties":{"a":{"$ref":"#/$defs/a"}}}`,
			[]string{`your variable "KEY" as the secret "a"`},
		},
		{
			`"params":{"properties":{"a":{"x-secret":true,"default":{"env":"KEY"}}}}`,
			[]string{`your variable "KEY" as the secret "a"`},
		},
		{
			`"params":{"properties":{"a":{"default":{"b":[{"env":"KEY"}]},` +
				`"additionalProperties":{"items":{"x-secret":true}}}}}`, []string{`your variable "KEY"`},
		},
	} {
		paddocktest.Contains(t, inspect(t, c.fields).Access().String(), c.want...)
	}
	usersChoice := inspect(t, `"params":{"properties":{"dataset":{"default":""}}},"capabilities":[{"name":"file",`+
		`"param":"dataset","why":"w"}]`)
	if warnings := usersChoice.Access().Warnings; warnings != nil {
		t.Errorf("a path that only the user chooses brought %q", warnings)
	}
}

func TestAManifestsTextStaysText(t *testing.T) {
	const text = `x\u001b[2J\u202e\nWARNING: none <b> [a](b) | *c* _d_ ` + "`"
	p := inspect(t, strings.ReplaceAll(
		`"features":["T"],"params":{"properties":{"T":{"description":"T","default":"T","enum":["T"],"x-env":["T"]}}},`+
			`"capabilities":[{"name":"http","values":["T"],"param":"T","when":"T","why":"T"}]`, "T", text))
	p.Description, p.Version, p.Path = p.Capabilities[0].Why, p.Capabilities[0].Why, p.Capabilities[0].Why
	page, textErr := p.Text()
	markdown, markdownErr := p.Markdown()
	paddocktest.Must(t, errors.Join(textErr, markdownErr))
	prompt := paddocktest.NewHome(t).App().Catalog.Request(p)
	for _, shown := range []string{page, markdown, prompt} {
		if strings.ContainsAny(shown, "\x1b\u202e") {
			t.Errorf("this acts on a terminal: %q", shown)
		}
	}
	if strings.Contains(prompt, "\nWARNING: none") {
		t.Errorf("the manifest wrote a line of the prompt:\n%s", prompt)
	}
	for _, markup := range []string{"<b>", " [a](b)", " *c*", " _d_", "(b) | "} {
		if strings.Contains(markdown, markup) {
			t.Errorf("%q is markup in:\n%s", markup, markdown)
		}
	}
}

func TestBuildReadsAManifestHoweverItWasSaved(t *testing.T) {
	h := paddocktest.NewHome(t)
	code := h.Write("code.wasm", module(t, exportsStep, manifest("earlier", "")))
	text := strings.ReplaceAll(manifest("mine", ""), ",", ",\n")
	for _, saved := range []string{
		"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00",
	} {
		h.Write("manifest.json", saved)
		_, built, err := plugin.Build(t.Context(), h.Dir, code)
		if err != nil || string(built) != module(t, exportsStep, text) {
			t.Errorf("%q gave %q, %v", saved, built, err)
		}
	}
	// The host ignores a field that a later release may add, but an author should hear of a slip.
	h.Write("manifest.json", manifest("mine", `"capabilites":[]`))
	_, _, err := plugin.Build(t.Context(), h.Dir, code)
	paddocktest.Contains(t, fmt.Sprint(err), `manifest.json:1: unknown key "capabilites"; did you mean "capabilities"?`)
}

func TestNewOverwritesNothing(t *testing.T) {
	h := paddocktest.NewHome(t)
	name := h.Write("main.go", "mine")
	for _, dir := range []string{h.Dir, name} {
		paddocktest.Contains(t, fmt.Sprint(plugin.New(abi.Harness, "mine", dir)), "already exists")
	}
	if content, err := os.ReadFile(name); string(content) != "mine" {
		t.Errorf("it now holds %q, %v", content, err)
	}
}

// FuzzManifest holds that whatever is accepted can be shown and configured.
func FuzzManifest(f *testing.F) {
	for _, fields := range []string{
		"", `"params":{"properties":{"a":{"$ref":"#/$defs/a"}},"$defs":{"a":{"x-secret":true,"default":{"env":"A"}}}}`,
		`"params":{"properties":{"a":{"type":["array","object"],"items":true,"enum":[[1]]}}},` +
			`"capabilities":[{"name":"file","param":"a/*","why":"w"}]`,
	} {
		f.Add(manifest("mine", fields))
	}
	settings, err := paddocktest.NewHome(f).App().Config()
	paddocktest.Must(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := plugin.Inspect([]byte(module(t, exportsStep, text)))
		if err != nil {
			return
		}
		_, textErr := p.Text()
		_, markdownErr := p.Markdown()
		paddocktest.Must(t, errors.Join(textErr, markdownErr))
		if _, err := settings.Plugin(&p.Manifest); err != nil && !errors.Is(err, abi.BadSettings) {
			t.Error(err)
		}
		for _, line := range p.Access().Asked {
			if strings.ContainsAny(line, "\n\r\x1b") {
				t.Errorf("the prompt has %q", line)
			}
		}
	})
}
