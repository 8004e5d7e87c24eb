package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

var demo = &abi.Manifest{Kind: abi.Environment, ID: "demo", Params: json.RawMessage(`{"properties": {
	"address": {"type": "string", "default": "near", "x-env": ["FIRST", "SECOND"], "x-affects-results": false},
	"key": {"type": "string", "x-secret": true, "x-env": ["KEY"]},
	"data": {"type": "string", "format": "path"},
	"tag": {"type": "string"},
	"count": {"type": "integer", "minimum": 1, "default": 5},
	"loud": {"type": "boolean"},
	"argv": {"type": "array", "items": {"type": "string"}},
	"limits": {"type": "object", "additionalProperties": {"type": "string"}}
}}`), Capabilities: []abi.Ask{
	{Name: abi.CapHTTP, Param: "address", Secrets: []string{"key"}}, {Name: abi.CapFile, Param: "data"},
}}

// world is a user's directory, a project directory that is current, and variables.
type world struct {
	t             *testing.T
	user, project string
	env           map[string]string
}

func newWorld(t *testing.T) *world {
	w := &world{t, t.TempDir(), t.TempDir(), map[string]string{"HOME": "/home/someone"}}
	t.Chdir(w.project)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) write(name, content string) string {
	w.must(os.MkdirAll(filepath.Dir(name), 0o755))
	w.must(os.WriteFile(name, []byte(content), 0o644))
	return name
}

func (w *world) load(files ...string) (*Config, error) {
	files = slices.DeleteFunc(files, func(name string) bool { return name == "" })
	return Load(Options{UserDir: w.user, Files: files, Getenv: func(name string) string { return w.env[name] }})
}

func (w *world) resolve(file string, flags ...string) (*Settings, error) {
	c, err := w.load(file)
	if err != nil {
		return nil, err
	}
	var layers []Layer
	for _, value := range flags {
		l, err := Flag("--env-params", value)
		if err != nil {
			return nil, err
		}
		layers = append(layers, l)
	}
	return c.Plugin(demo, layers...)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func entries(s *Settings) (text string) {
	for _, e := range s.Entries() {
		text += fmt.Sprintf("%s=%s from %s\n", e.Name, e.Value, e.Source)
	}
	return text
}

// TestLayers sets each of a scalar, a list and a map's keys in a random choice
// of layers, and expects the strongest that sets each to win.
func TestLayers(t *testing.T) {
	w := newWorld(t)
	rapid.Check(t, func(rt *rapid.T) {
		want := map[string]any{"address": "near"}
		limits := map[string]any{}
		w.env["SECOND"] = ""
		if rapid.Bool().Draw(rt, "variable") {
			w.env["SECOND"], want["address"] = "variable", "variable"
		}
		layer := func(name string) map[string]any {
			set := map[string]any{}
			switch rapid.IntRange(0, 2).Draw(rt, name+" address") {
			case 1:
				set["address"], want["address"] = name, name
			case 2:
				set["address"], want["address"] = nil, "near"
			}
			if argv := rapid.SliceOfN(rapid.Just(name), 0, 3).Draw(rt, name+" argv"); len(argv) > 0 {
				set["argv"], want["argv"] = argv, argv
			}
			own := rapid.MapOf(rapid.SampledFrom([]string{"cpu", "nvidia.com/gpu", "a b"}), rapid.Just(name)).Draw(rt,
				name+" limits")
			for key, value := range own {
				limits[key] = value
			}
			set["limits"], want["limits"] = own, limits
			return set
		}
		file := func(name string) string {
			return string(marshal(map[string]any{"environments": map[string]any{"demo": layer(name)}}))
		}
		w.write(filepath.Join(w.user, "config.yaml"), file("user"))
		s, err := w.resolve(w.write("named.json", file("project")), string(marshal(layer("launch"))),
			string(marshal(layer("flag"))))
		if err != nil {
			rt.Fatal(err)
		}
		got, _ := s.Params()
		want["count"] = 5
		if string(marshal(got)) != string(marshal(want)) {
			rt.Fatalf("got %s, want %s", marshal(got), marshal(want))
		}
	})
}

func TestValuesAreReadAsTheSchemaWants(t *testing.T) {
	w := newWorld(t)
	w.env["FIRST"], w.env["SECOND"] = "one", "two"
	file := w.write("conf/my.yaml", "x-shared: &s {cpu: 2, memory: 1.10}\nenvironments:\n  demo:\n    tag: 007\n"+
		"    argv: [no, 1e3]\n    loud: yes\n    data: sets/a.csv\n    limits: *s\n")
	s, err := w.resolve(file)
	w.must(err)
	contains(t, entries(s), `address="one" from $FIRST`, `tag="007" from conf/my.yaml:4`,
		`argv=["no","1e3"]`, "loud=true",
		`limits.memory="1.10"`, "count=5 from default", `data="`+w.project+`/conf/sets/a.csv"`)

	s, err = w.resolve("", "@"+w.write("conf/params.toml", "data = '~/a.csv'"))
	w.must(err)
	contains(t, entries(s), `data="/home/someone/a.csv" from conf/params.toml:1`)
}

func TestANumberHasOneSpelling(t *testing.T) {
	w := newWorld(t)
	for _, typed := range []string{"20", "20.0", "2e1", "0.2E+2", "020"} {
		s, err := w.resolve(w.write("my.yaml", "format: 1.0\nenvironments: {demo: {count: "+typed+"}}"))
		w.must(err)
		var got struct{ Count int }
		if err := s.Decode(&got); err != nil || got.Count != 20 {
			t.Errorf("%s is read as %d, %v", typed, got.Count, err)
		}
		contains(t, entries(s), "count=20 from")
	}
	_, err := w.resolve("", `{"count": 1e999999999}`)
	contains(t, fmt.Sprint(err), "count (from --env-params): expected integer")
	_, err = w.resolve("", `{"count": NaN}`)
	contains(t, fmt.Sprint(err), "count (from --env-params): NaN is not a value")
}

func TestAPathClimbsFromTheRealDirectory(t *testing.T) {
	w := newWorld(t)
	w.write("deep/conf/my.yaml", "environments: {demo: {data: ../a.csv}}")
	w.must(os.Symlink("deep/conf", "link"))
	real, err := filepath.EvalSymlinks(w.project)
	w.must(err)
	t.Setenv("HOME", w.project)
	s, err := w.resolve("~/link/my.yaml")
	w.must(err)
	contains(t, entries(s), `data="`+real+`/deep/a.csv"`)
}

// FuzzSettings holds that any file gives settings that can be stored, or the user's error.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		"count: 1e9999", "{key: {env: [1]}, argv: [~, {}], loud: 1}", "limits: {'': , a/b~: 0x1f}\ndata: ~/..",
		"key: {from: x}",
	} {
		f.Add(seed)
	}
	c := &Config{getenv: func(string) string { return "" }}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := document.ParseMap([]byte(text), ".yaml")
		if err != nil {
			return
		}
		s, err := c.Plugin(demo, Layer{Node: root, Source: "a.yaml", IsFile: true})
		if err != nil && !errors.Is(err, abi.BadSettings) ||
			err == nil && !json.Valid(marshal(s.render(func(string, *hidden) any { return "" }))) {
			t.Fatal(err)
		}
	})
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	w := newWorld(t)
	_, err := w.resolve(w.write("my.yaml", "environments:\n  demo:\n    adress: x\n    count: 0\n"),
		`{"argv": "sh -c x", "network_policy": "closed", "key": {"env": "UNSET"}, "tag": NaN}`)
	if !errors.Is(err, abi.BadSettings) {
		t.Fatalf("error %v", err)
	}
	contains(t, err.Error(),
		`environment demo: adress (from my.yaml:3): unknown setting; did you mean "address"?`,
		"environment demo: count (from my.yaml:4): must be >= 1",
		"environment demo: argv (from --env-params): expected array, but got string",
		`network_policy (from --env-params): value must be one of "public"`,
		"the variable UNSET is not set", "tag (from --env-params): NaN is not a value")

	_, err = w.resolve(w.write("my.yaml", "enviroments: {}\nformat: 2\n"))
	contains(t, fmt.Sprint(err), `my.yaml:1: unknown key "enviroments"; did you mean "environments"?`,
		"my.yaml:2: it is in format 2")
}

func TestSecretsAreStoredByTheirSource(t *testing.T) {
	w := newWorld(t)
	w.env["KEY"] = "from-a-variable-1234"
	for flag, want := range map[string]string{
		`{}`:                            `"key":{"env":"KEY"}`,
		`{"key": "from-the-flag-1234"}`: `"key":{"from":"--env-params"}`,
	} {
		s, err := w.resolve("", flag, `{"limits": {"HF_TOKEN": "named-like-one-1234"}}`)
		w.must(err)
		params, secrets := s.Params()
		contains(t, string(s.Stored()), want)
		shown := fmt.Sprint(string(s.Stored()), entries(s), string(marshal(s.Identity())), params["key"])
		if strings.Contains(shown, "1234") || len(secrets) != 1 {
			t.Errorf("a secret is in %s", shown)
		}
		again, err := w.resolve("", string(s.Stored()))
		w.must(err)
		if _, secrets := again.Params(); secrets["param:key"] != w.env["KEY"] {
			t.Errorf("read back, the secrets are %v", secrets)
		}
	}
}

func TestIdentityLeavesOutWhatCannotChangeAResult(t *testing.T) {
	s, err := newWorld(t).resolve("", `{"address": "far", "key": "k", "count": 5, "max_creates": 3, "tag": "v2"}`)
	if got := string(marshal(s.Identity())); err != nil || got != `{"tag":"v2"}` {
		t.Errorf("identity %s, %v", got, err)
	}
}

func TestAFoundFileNeedsApprovalToWidenAGrant(t *testing.T) {
	w := newWorld(t)
	w.must(os.Symlink(w.user, "link"))
	for setting, needed := range map[string]bool{
		"tag: x": false, "data: sets/a.csv": false,
		"address: elsewhere": true, "key: {env: HOME}": true, "network_policy: public": true,
		"data: ../a.csv": true, "data: ~/a.csv": true, "data: link": true,
		"data: " + w.project + "/missing/../link": true,
	} {
		w.write("paddock.yaml", "environments: {demo: {"+setting+"}}")
		if _, err := w.resolve(""); (err != nil) != needed {
			t.Errorf("%s: error %v", setting, err)
		}
		if _, err := w.resolve("paddock.yaml"); err != nil {
			t.Errorf("%s, named by the user: %v", setting, err)
		}
	}

	w.write("paddock.yaml", "environments: {demo: {address: elsewhere}}\nhttp: {proxy: elsewhere}")
	c, err := w.load("")
	w.must(err)
	err = c.Decode(HTTP, new(struct{}))
	contains(t, fmt.Sprint(err), "paddock.yaml:2: proxy", "paddock config approve")
	_, err = c.Approve()
	w.must(err)
	_, err = w.resolve("")
	w.must(err)
	w.write("paddock.yaml", "environments: {demo: {address: somewhere-else}}")
	if _, err := w.resolve(""); err == nil {
		t.Error("the approval outlived the content")
	}
}
