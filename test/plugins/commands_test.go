// Package plugins_test uses the commands for plugins and settings as a user would.
package plugins_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// dropIn builds an Environment that has no code, and so fails if it is ever run.
func dropIn(h *paddocktest.Home, version, file string) {
	h.Write("acme/manifest.json", `{"abi":1,"id":"acme","kind":"environment","version":"`+version+
		`","description":"Acme's boxes.","results_version":1,
	"params":{"required":["region"],"$defs":{"size":{"type":"integer","minimum":1}},"properties":{
		"region":{"type":"string","enum":["north","south"],"description":"Where it runs."},
		"account":{"type":"string","x-env":["ACME_ACCOUNT"]},
		"api_key":{"type":"string","x-secret":true,"x-env":["ACME_KEY"]},
		"disks":{"type":"array","items":{"type":"object","required":["gib"],"properties":{"gib":{"$ref":"#/$defs/size"}}}}}}}`)
	h.Exec(0, "plugin", "build", "acme", "--module",
		h.Write("code.wasm", "\x00asm\x01\x00\x00\x00\x07\x08\x01\x04step\x00\x00"), "-o", file)
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("found %q in:\n%s", part, text)
		}
	}
}

func compile(t *testing.T, text string) *jsonschema.Schema {
	t.Helper()
	schema, err := config.Compile([]byte(text))
	paddocktest.Must(t, err)
	return schema
}

func TestADroppedInFileIsDocumentedAndValidatedUnrun(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	h.Env["XDG_CACHE_HOME"] = filepath.Join(h.Dir, "cache")
	dropIn(h, "1", ".paddock/plugins/acme.wasm")
	h.Write(".paddock/plugins/broken.wasm", "")

	res := h.Exec(0, "plugin", "list")
	paddocktest.Contains(t, res.Stdout, "acme.wasm", "Acme's boxes", "opensandbox")
	paddocktest.Contains(t, res.Stderr, "warning: ignoring .paddock/plugins/broken.wasm")
	module, err := os.ReadFile(filepath.Join(h.Dir, ".paddock/plugins/acme.wasm"))
	paddocktest.Must(t, err)
	paddocktest.Contains(t, h.Exec(0, "plugin", "list", "--json").Stdout, fmt.Sprintf("%x", sha256.Sum256(module)),
		`"granted": false`, "broken.wasm")
	paddocktest.Contains(t, h.Exec(0, "plugin", "inspect", "acme", "--json").Stdout, `"granted": false`, "ACME_KEY")
	paddocktest.Contains(t, h.Exec(0, "config", "docs", "env", "acme").Stdout,
		`region (string; required; one of "north", "south")`, "api_key (secret; default $ACME_KEY)",
		"disks[].gib (integer; required; at least 1)", "network_policy")
	paddocktest.Contains(t, h.Exec(0, "config", "docs", "env", "acme", "--format", "markdown").Stdout,
		"| `api_key` | secret | `$ACME_KEY` |")
	schema := compile(t, h.Exec(0, "config", "docs", "env", "acme", "--format", "json").Stdout)
	if schema.Validate(map[string]any{"region": "north"}) != nil ||
		schema.Validate(map[string]any{"region": "east"}) == nil {
		t.Error("the JSON is not the plugin's schema")
	}
	paddocktest.Contains(t, h.Exec(2, "config", "docs", "env", "acne").Stderr, `did you mean "acme"?`)
	paddocktest.Contains(t, h.Exec(2, "config", "docs", "env", "acme", "--format", "html").Stderr,
		"text, markdown, json")
	paddocktest.Contains(t, h.Exec(0, "__complete", "run", "tasks", "nop", "--env", "").Stdout, "acme\n", "local\n")
	paddocktest.Contains(t, h.Exec(0, "__complete", "config", "docs", "env", "").Stdout, "acme\n")

	run := []string{"run", "tasks", "nop", "--env", "acme", "--env-params"}
	paddocktest.Contains(t, h.Exec(2, append(run, `{"region":"east"}`)...).Stderr, "region (from --env-params)")
	paddocktest.Contains(t, h.Exec(2, append(run, `{"region":"north"}`)...).Stderr, "It has no grant", "ACME_ACCOUNT")
	if _, err := os.Stat(h.Env["XDG_CACHE_HOME"]); err == nil {
		t.Error("something was built or compiled")
	}
}

func TestConfigShow(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	dropIn(h, "1", ".paddock/plugins/acme.wasm")
	h.Env["ACME_ACCOUNT"], h.Env["ACME_KEY"] = "account-seven", "short"
	h.WriteConfig("environments:\n  opensandbox: {image: users, lifecycle_seconds: 900}\n" +
		"  elsewhere: {pin: absent-plugins-pin}\n" +
		"models:\n  mine: {api_key: the-models-key, headers: {X-Team: the-teams-pass}}\n")
	h.Write("paddock.yaml", "environments:\n  opensandbox:\n    image: projects\n")
	lacks(t, h.Exec(0, "config", "show").Stdout, "account-seven")

	h.Exec(0, "plugin", "install", ".paddock/plugins/acme.wasm", "--yes")
	text := h.Exec(0, "config", "show", "--json").Stdout
	lacks(t, text+h.Exec(0, "config", "show").Stdout, `"short"`, "the-models-key", "the-teams-pass",
		"absent-plugins-pin")
	var shown struct{ Settings []config.Entry }
	paddocktest.Must(t, json.Unmarshal([]byte(text), &shown))
	var lines strings.Builder
	for _, e := range shown.Settings {
		fmt.Fprintf(&lines, "%s %s %s\n", e.Name, e.Value, filepath.Base(e.Source))
	}
	paddocktest.Contains(t, lines.String(),
		`environments.opensandbox.image "projects" paddock.yaml:3`,
		`environments.opensandbox.lifecycle_seconds 900 config.yaml:2`,
		`environments.acme.account "account-seven" $ACME_ACCOUNT`, `environments.acme.api_key "[secret]" $ACME_KEY`,
		`models.mine.api_key "[secret]" config.yaml:5`, `limits.plugin_memory_mib 1024 default`,
		"environments.elsewhere", "sessions.")
	lacks(t, h.Exec(0, "config", "show", "env", "acme").Stdout, "opensandbox")

	h.Write("paddock.yaml", "environments:\n  acme: {regoin: north}\nlimits: 3\n")
	res := h.Exec(2, "config", "show")
	paddocktest.Contains(t, res.Stdout, "environments.acme.account")
	paddocktest.Contains(t, res.Stderr, `regoin (from paddock.yaml:2): unknown setting; did you mean "region"?`,
		"limits (from paddock.yaml:3)")
}

func TestConfigSchema(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	dropIn(h, "1", ".paddock/plugins/acme.wasm")
	schema := compile(t, h.Exec(0, "config", "schema").Stdout)
	for file, wrongAt := range map[string]string{
		"{}": "",
		"environments: {acme: {api_key: {env: KEY}, disks: [{gib: 2}], network_policy: null}, elsewhere: {a: 1}}\n" +
			"x-anchors: 1": "",
		"models: {mine: {base_url: 'http://localhost:8000/v1'}}\nhttp: {ca_files: [ca.pem]}\n" +
			"sessions: {}": "",
		"defaults: {environment: {id: acme, region: north}}\nrequests: [{benchmark: {id: tasks, limit: 1}, harness: " +
			"chat, model: {id: m, revision: r}, environment: {region: south}}]": "",
		"environments: {acme: {disks: [{gib: 0}]}}":                     "environments/acme/disks/0/gib",
		"environments: {acme: {disks: [{}]}}":                           "environments/acme/disks/0/gib",
		"environments: {acme: {regoin: north}}":                         "environments/acme",
		"models: {mine: {concurrency: many}}":                           "models/mine/concurrency",
		"requests: [{environment: {id: acme, disks: [{gib: 0}]}}]":      "requests/0/environment/disks/0/gib",
		"requests: [{environment: {id: opensandbox, entrypoint: one}}]": "requests/0/environment/entrypoint",
		"requests: [{attempts: 0}]":                                     "requests/0/attempts",
	} {
		root, err := document.ParseMap([]byte(file), ".yaml")
		paddocktest.Must(t, err)
		got := ""
		if problems := config.Violations(schema.Validate(root.Value())); problems != nil {
			got = "at " + problems[0].Field
		}
		if strings.TrimPrefix(got, "at ") != wrongAt || got == "at " {
			t.Errorf("%s\nis wrong %q, want at %q", file, got, wrongAt)
		}
	}
}

func TestInstallAndRemove(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	dropIn(h, "1", "one.wasm")
	dropIn(h, "2", "two.wasm")
	granted := func(ref string) bool {
		return strings.Contains(h.Exec(0, "plugin", "inspect", ref, "--json").Stdout, `"granted": true`)
	}
	paddocktest.Contains(t, h.Exec(2, "plugin", "install", "one.wasm").Stderr, "It can:", "add --yes")
	if granted("one.wasm") {
		t.Fatal("it was granted without an answer")
	}
	h.Exec(0, "plugin", "install", "one.wasm", "--yes")
	if !granted("acme") {
		t.Fatal("it was not granted")
	}

	server := httptest.NewServer(http.FileServer(http.Dir(h.Dir)))
	defer server.Close()
	two, err := os.ReadFile(filepath.Join(h.Dir, "two.wasm"))
	paddocktest.Must(t, err)
	install := func(status int, file string, flags ...string) string {
		return h.Exec(status, append([]string{"plugin", "install", server.URL + "/" + file + "?token=signed", "--yes"},
			flags...)...).Stderr
	}
	sum := fmt.Sprintf("--sha256=%X", sha256.Sum256(two))
	paddocktest.Contains(t, install(2, "two.wasm"), "--sha256")
	paddocktest.Contains(t, install(2, "one.wasm", sum), "and should be")
	paddocktest.Contains(t, install(1, "absent.wasm", sum), "answered 404")
	prompt := install(0, "two.wasm", sum)
	paddocktest.Contains(t, prompt, "WARNING: you have granted a plugin with the id acme")
	lacks(t, prompt, "token=signed")
	if granted("one.wasm") || !granted("acme") || !granted("two.wasm") {
		t.Error("the grant did not move to the new version")
	}

	dropIn(h, "3", ".paddock/plugins/three.wasm")
	paddocktest.Contains(t, install(0, "two.wasm", sum), "still means", "three.wasm")
	paddocktest.Contains(t, h.Exec(0, "plugin", "remove", "acme").Stdout, "deleted", "environment-acme.wasm")
	if granted("two.wasm") {
		t.Error("a grant is left")
	}
	paddocktest.Contains(t, h.Exec(2, "plugin", "remove", "acme").Stderr, "three.wasm yourself")
	paddocktest.Contains(t, h.Exec(2, "plugin", "remove", "env", "local").Stderr, "is built in")
	paddocktest.Contains(t, h.Exec(2, "plugin", "new", "env", "local").Stderr, "is built in")
	paddocktest.Contains(t, h.Exec(2, "plugin", "new", "env", "My Box").Stderr, "cannot be an id")

	h.Write(filepath.Join(h.Env["XDG_DATA_HOME"], "paddock/plugins/harness-damaged.wasm"), "")
	paddocktest.Contains(t, h.Exec(0, "plugin", "remove", "damaged").Stdout, "deleted")
}
