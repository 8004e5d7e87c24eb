// Package envtest runs Paddock's conformance suite on an Environment plugin, from
// that plugin's own tests. It makes the checks of "paddock plugin check env".
package envtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
)

// Run reports each check as a subtest of t. The plugin is the path of a .wasm
// file, and params are its parameters.
//
// The plugin is granted what its manifest asks for. The user's config files,
// plugins and grants are neither read nor changed.
func Run(t *testing.T, plugin string, params map[string]any) {
	t.Helper()
	report, err := check(t, plugin, params)
	if err != nil {
		t.Error(secret.Mask(err.Error()))
	}
	if report == nil {
		t.FailNow()
	}
	for _, result := range report.Checks {
		t.Run(result.Name, func(t *testing.T) {
			switch result.Status {
			case conformance.Failed:
				t.Error(secret.Mask(result.Detail))
			case conformance.Skipped:
				t.Skip(secret.Mask(result.Detail))
			}
		})
	}
}

func check(t *testing.T, plugin string, params map[string]any) (*conformance.Report, error) {
	dir := t.TempDir()
	settings := filepath.Join(dir, "paddock.yaml")
	if err := os.WriteFile(settings, []byte("{}\n"), 0o600); err != nil {
		return nil, err
	}
	a := app.New(app.Options{
		ConfigFiles: []string{settings}, Confirm: func(string) bool { return true },
		Log: zerolog.New(secret.Writer(t.Output())).Level(zerolog.WarnLevel),
		LookupEnv: func(name string) (string, bool) {
			switch name {
			case "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME":
				return filepath.Join(dir, strings.ToLower(name)), true
			case "PADDOCK_PLUGIN_PATH":
				return "", false
			}
			return os.LookupEnv(name)
		},
	})
	t.Cleanup(func() {
		if err := a.Close(); err != nil {
			t.Error(err)
		}
	})
	layer, err := config.Values("the test", params)
	if err != nil {
		return nil, err
	}
	return conformance.Check(t.Context(), a.Providers, config.Choice{Ref: plugin, Layers: []config.Layer{layer}},
		conformance.Options{})
}
