// Package paddocktest gives each test a Paddock of its own: fresh config and
// state, with one cache of built plugins that all tests share.
package paddocktest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/plugins"
)

// Params are a plugin's parameters.
type Params = map[string]any

// Root returns the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns the path of a file of public data, or skips the test.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs the public data in ../shared/%s", name)
	}
	return path
}

// Long skips a test that takes minutes, unless PADDOCK_TEST_LONG is set.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("PADDOCK_TEST_LONG") == "" {
		t.Skip("takes long; set PADDOCK_TEST_LONG=1")
	}
}

// Slow skips a test that CI has no time for, unless PADDOCK_TEST_SLOW is set.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("PADDOCK_TEST_SLOW") == "" {
		t.Skip("is too slow for CI; set PADDOCK_TEST_SLOW=1")
	}
}

// Must fails the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var cacheDir = sync.OnceValue(func() string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("paddock-test-cache-%d", os.Getuid()))
})

// Home is a user's directories and variables.
type Home struct {
	// Dir is the directory that commands run in.
	Dir string
	// Env overrides the test's own variables.
	Env map[string]string
	// Defaults are the Environments to try when none is named.
	Defaults []string
	t        testing.TB
}

// NewHome returns an empty home. No key or address of the real user's is in it.
func NewHome(t testing.TB) *Home {
	t.Helper()
	// Not t.TempDir: sandboxes leave directories that it cannot remove.
	base, err := os.MkdirTemp("", "paddock-test-")
	Must(t, err)
	t.Cleanup(func() { Must(t, disk.RemoveAll(base)) })
	base, err = filepath.EvalSymlinks(base)
	Must(t, err)
	h := &Home{Dir: filepath.Join(base, "work"), t: t, Env: directoriesIn(base)}
	Must(t, os.Mkdir(h.Dir, 0o755))
	return h
}

func directoriesIn(base string) map[string]string {
	variables := map[string]string{"XDG_CACHE_HOME": cacheDir(), "KUBECONFIG": os.DevNull}
	if os.Getenv("DOCKER_HOST") == "" && os.Getenv("PADDOCK_TEST_IMAGE") == "" { // or it would try the machine's own
		variables["DOCKER_HOST"] = "unix://" + filepath.Join(base, "no-docker.sock")
	}
	for _, name := range []string{"CONFIG", "DATA", "STATE"} {
		variables["XDG_"+name+"_HOME"] = filepath.Join(base, strings.ToLower(name))
	}
	return variables
}

// MainInHome runs a package's tests in an empty home, for examples, which cannot make one.
func MainInHome(m *testing.M) {
	base, err := os.MkdirTemp("", "paddock-test-")
	err = errors.Join(err, os.Chdir(base), os.Setenv("GOCACHE", goCache()))
	for name, value := range directoriesIn(base) {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err == nil {
		m.Run()
		err = disk.RemoveAll(base)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// LookupEnv returns a variable as Paddock sees it in this home.
func (h *Home) LookupEnv(name string) (string, bool) {
	if value, ok := h.Env[name]; ok {
		return value, true
	}
	hidden := []string{"OPENAI_", "ANTHROPIC_", "OPEN_SANDBOX_", "OPENSANDBOX_", "E2B_", "KUBERNETES_", "PADDOCK_"}
	for _, prefix := range hidden {
		if strings.HasPrefix(name, prefix) {
			return "", false
		}
	}
	return os.LookupEnv(name)
}

// Write writes a file under Dir, and returns its path.
func (h *Home) Write(name, content string) string {
	h.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(h.Dir, name)
	}
	Must(h.t, os.MkdirAll(filepath.Dir(name), 0o755))
	Must(h.t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

// WriteConfig writes the user's config file.
func (h *Home) WriteConfig(yaml string) {
	h.t.Helper()
	h.Write(filepath.Join(h.Env["XDG_CONFIG_HOME"], "paddock", "config.yaml"), yaml)
}

// code spares each test the loading of plugins that another has loaded.
var code wasm.Code

// App returns a host in this process, which is closed when the test ends.
func (h *Home) App() *app.App {
	log := zerolog.New(secret.Writer(h.t.Output())).Level(zerolog.WarnLevel)
	defaults := func(string) []string { return h.Defaults }
	a := app.New(app.Options{
		Builtins: plugins.Builtin, LookupEnv: h.LookupEnv, Log: log, Defaults: defaults, Code: &code,
	})
	h.t.Cleanup(func() { Must(h.t, a.Close()) })
	return a
}

// Choose names a plugin with parameters, which may be nil.
func Choose(ref string, params Params) config.Choice {
	layer, err := config.Values("the test", params)
	if err != nil {
		panic(err)
	}
	return config.Choice{Ref: ref, Layers: []config.Layer{layer}}
}

// JSON encodes a value for a flag or a file.
func JSON(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Provider starts an Environment.
func (h *Home) Provider(env config.Choice) *sandbox.Provider {
	h.t.Helper()
	p, err := h.App().Providers.Open(h.t.Context(), env)
	Must(h.t, err)
	return p
}

// Box creates a sandbox that is destroyed when the test ends.
func Box(t testing.TB, p *sandbox.Provider) *sandbox.Box {
	t.Helper()
	box, err := p.Create(t.Context(), p.DefaultSpec())
	Must(t, err)
	t.Cleanup(func() { Must(t, box.Destroy(context.Background())) })
	return box
}

// Outcome is a run that has ended.
type Outcome struct {
	*stats.Summary
	// Trials are the records that stand, by task and then attempt.
	Trials []*results.Trial
}

// Trial returns the first attempt at a task, or nil.
func (o Outcome) Trial(taskID string) *results.Trial {
	for _, t := range o.Trials {
		if t.TaskID == taskID {
			return t
		}
	}
	return nil
}

// TryRun runs a request in this process. It fills in Out and Concurrency.
func (h *Home) TryRun(ctx context.Context, req eval.Request) (Outcome, error) {
	h.t.Helper()
	req.Concurrency = cmp.Or(req.Concurrency, 4)
	if req.Out == "" {
		req.Out = filepath.Join(h.Dir, "run-"+rand.Text())
	}
	a := h.App()
	defer func() { Must(h.t, a.Close()) }()
	prepared, err := a.Eval.Prepare(ctx, req)
	if err != nil {
		return Outcome{}, err
	}
	summary, err := prepared.Run(ctx)
	if summary == nil {
		return Outcome{}, err
	}
	return Outcome{summary, Trials(h.t, req.Out)}, err
}

// Run is TryRun for a run that must not be refused or stopped.
func (h *Home) Run(req eval.Request) Outcome {
	h.t.Helper()
	outcome, err := h.TryRun(h.t.Context(), req)
	Must(h.t, err)
	return outcome
}

// Trials returns the records that stand in a run directory, by task and then attempt.
func Trials(t testing.TB, dir string) (trials []*results.Trial) {
	t.Helper()
	records, err := results.Read(dir)
	Must(t, err)
	Must(t, records.Each(func(trial *results.Trial, stands bool) error {
		if stands {
			trials = append(trials, trial)
		}
		return nil
	}))
	slices.SortFunc(trials, func(a, b *results.Trial) int {
		return cmp.Or(cmp.Compare(a.TaskID, b.TaskID), a.Attempt-b.Attempt)
	})
	return trials
}

var compiled sync.Map // package to func() ([]byte, error)

// Plugin builds a main package of this module, such as "./test/testdata/probe",
// as a plugin with a manifest, grants it, and returns the path of its file.
func (h *Home) Plugin(pkg string, m abi.Manifest) string {
	h.t.Helper()
	build, _ := compiled.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) {
		return plugin.Compile(context.Background(), Root(), pkg)
	}))
	module, err := build.(func() ([]byte, error))()
	Must(h.t, err)
	m.ABI, m.Version, m.Description, m.ResultsVersion = abi.Version, "0", "for a test", max(m.ResultsVersion, 1)
	module, err = wasm.WithManifest(module, []byte(JSON(m)))
	Must(h.t, err)
	path := h.Write(string(m.Kind)+"-"+m.ID+".wasm", string(module))
	p, _, err := plugin.Open(path)
	Must(h.t, err)
	Must(h.t, h.App().Catalog.Grant(p))
	return path
}
