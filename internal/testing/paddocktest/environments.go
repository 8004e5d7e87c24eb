package paddocktest

import (
	"os"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/testing/e2btest"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
)

// Environment is one that tests can be run on.
type Environment struct {
	ID     string
	Params Params
}

// Choice returns it for an [eval.Request].
func (e Environment) Choice() config.Choice { return Choose(e.ID, e.Params) }

// Flags returns it for a command line.
func (e Environment) Flags() []string { return []string{"--env", e.ID, "--env-params", JSON(e.Params)} }

// Environments names those that every test of the contract runs on.
var Environments = []string{"local", "bwrap", "docker", "opensandbox"}

// Image returns a Debian image with python3 that Docker has, or skips the test.
func Image(t testing.TB) string { return needVariable(t, "PADDOCK_TEST_IMAGE") }

// BusyboxImage returns an image with nothing but busybox, or skips the test.
func BusyboxImage(t testing.TB) string { return needVariable(t, "PADDOCK_TEST_BUSYBOX_IMAGE") }

func needVariable(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Skipf("%s is not set", name)
	}
	return value
}

// Use returns an Environment that works here, or skips the test and says why.
// "opensandbox" is the test server, and "opensandbox-real" the server that
// PADDOCK_TEST_OPENSANDBOX names. An id may end in "-busybox", for an image with no bash.
func (h *Home) Use(id string) Environment {
	h.t.Helper()
	id, busybox := strings.CutSuffix(id, "-busybox")
	env := Environment{id, Params{}}
	switch id {
	case "opensandbox":
		const key = "test-server-key-6c1f"
		env.Params = Params{
			"domain":  opensandboxtest.Start(h.t, opensandboxtest.Options{APIKey: key, NoBash: busybox}).URL,
			"api_key": key,
			"image":   "any:1",
		}
	case "opensandbox-real":
		h.Env["OPEN_SANDBOX_API_KEY"] = os.Getenv("OPEN_SANDBOX_API_KEY")
		env = Environment{
			"opensandbox", Params{"domain": needVariable(h.t, "PADDOCK_TEST_OPENSANDBOX"), "image": Image(h.t)},
		}
	case "docker":
		env.Params["image"] = Image(h.t)
	case "podman":
		needVariable(h.t, "PADDOCK_TEST_PODMAN")
		env = Environment{"docker", Params{"image": Image(h.t), "program": "podman", "pull": false}}
	case "kubernetes":
		h.Env["KUBECONFIG"] = needVariable(h.t, "PADDOCK_TEST_KUBECONFIG")
		env.Params = Params{"image": Image(h.t), "request_cpus": 0.01, "request_memory_mb": 16}
	case "apptainer":
		env.Params["image"] = needVariable(h.t, "PADDOCK_TEST_APPTAINER_IMAGE")
	case "e2b":
		Image(h.t) // the checks of users need root
		return E2BAt(h.E2B(e2btest.Options{}))
	case "bwrap":
		if _, err := h.Provider(env.Choice()).Probe(h.t.Context()); err != nil {
			h.t.Skipf("bwrap does not work here: %v", err)
		}
	}
	if busybox && id != "opensandbox" {
		env.Params["image"] = BusyboxImage(h.t)
	}
	return env
}

// E2B starts a test server whose sandboxes are Docker's, or else bwrap's. With PADDOCK_TEST_ENVD, they are
// Docker's and run that program.
func (h *Home) E2B(o e2btest.Options) *e2btest.Server {
	h.t.Helper()
	backend, other := "bwrap", NewHome(h.t)
	if o.Envd = os.Getenv("PADDOCK_TEST_ENVD"); o.Envd != "" || os.Getenv("PADDOCK_TEST_IMAGE") != "" {
		backend = "docker"
	}
	o.Backend = other.Provider(other.Use(backend).Choice())
	return e2btest.Start(h.t, o)
}

// E2BAt returns the Environment of such a server.
func E2BAt(s *e2btest.Server) Environment {
	return Environment{"e2b", Params{"api_key": e2btest.Key, "api_url": s.URL, "sandbox_url": s.URL}}
}
