package hosted_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// install builds and installs the adapter, and points it at a mock.
func install(t *testing.T) (h *paddocktest.Home, trustCA func()) {
	h = paddocktest.NewHome(t)
	m := startMock(t, h.Dir)
	h.Exec(0, "plugin", "build", filepath.Join(paddocktest.Root(), "test", "hosted", "adapter"), "-o", "hosted.wasm")
	h.Exec(0, "plugin", "install", "hosted.wasm", "--yes")
	h.Env["HOSTED_SIGNING_KEY"] = signingKey
	settings := "environments: {hosted: {url: '" + m.URL + "'}}\n"
	h.WriteConfig(settings)
	return h, func() { h.WriteConfig(settings + "http: {ca_files: ['" + h.Write("ca.pem", m.CA) + "']}") }
}

func TestAdapterKeepsTheContract(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h, trustCA := install(t)
	trustCA()
	t.Log(h.Exec(0, "plugin", "check", "env", "hosted").Stdout)
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h, trustCA := install(t)
	run := []string{"run", "tasks", "oracle", "--env", "hosted", "--benchmark-params", `{"limit":2}`, "--json"}
	paddocktest.Contains(t, h.Exec(2, run...).Stderr, "certificate")

	trustCA()
	paddocktest.Contains(t, h.Exec(2, append(run, "--env-params", `{"signing_key":"another key"}`)...).Stderr,
		"bad signature")

	res := h.Exec(0, append(run, "--out", "run", "--trace")...)
	paddocktest.Contains(t, res.Stdout, `"passed": 2`)
	paddocktest.Contains(t, res.Stderr, `\"token\":\"[secret]\"`)
	if strings.Contains(res.Stderr, signingKey) || strings.Contains(res.Stderr, tokenPrefix) {
		t.Error("the trace shows the signing key or a token")
	}
	paddocktest.Must(t,
		filepath.WalkDir(filepath.Join(h.Dir, "run"), func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(name)
			if text := string(content); strings.Contains(text, signingKey) || strings.Contains(text, tokenPrefix) {
				t.Errorf("%s holds a secret", name)
			}
			return err
		}))
}
