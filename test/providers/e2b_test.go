package providers

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/e2btest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestE2BWaitsOutItsLimits(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	server := h.E2B(e2btest.Options{MaxSandboxes: 1, Throttle: 2})
	outcome := h.Run(oracle(pt.E2BAt(server), numbered(h, 3, "0.5")))
	if outcome.Scored != 3 || outcome.Passed != 2 || outcome.Retries != 0 || server.Refusals() < 3 {
		t.Errorf("after %d refusals, got %s", server.Refusals(), pt.JSON(outcome.Summary))
	}
}

func TestE2BListsEveryPageAndNamesMistakes(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := pt.E2BAt(h.E2B(e2btest.Options{PageSize: 2}))
	p := h.Provider(env.Choice())
	for range 3 {
		pt.Box(t, p)
	}
	if found, err := p.List(t.Context(), nil); len(found) != 3 || found[0].ExpiresMS == 0 {
		t.Errorf("got %v, %v", found, err)
	}
	_, err := p.Create(t.Context(), abi.SandboxSpec{Image: "python:3.12"})
	wantError(t, err, abi.StartFailed, "not found", "an image is a template")

	env.Params["api_key"] = "e2b_not-the-key"
	_, err = h.Provider(env.Choice()).Probe(t.Context())
	wantError(t, err, abi.Unauthorized, "401")
	delete(env.Params, "api_key")
	_, err = h.Provider(env.Choice()).Probe(t.Context())
	wantError(t, err, abi.Unauthorized, "E2B_API_KEY")
}

// PADDOCK_TEST_PYTHON is a Python that has E2B's own SDK.
func TestOfficialSDKVouchesForTheServer(t *testing.T) {
	t.Parallel()
	python := os.Getenv("PADDOCK_TEST_PYTHON")
	if python == "" {
		t.Skip("PADDOCK_TEST_PYTHON is not set")
	}
	h := pt.NewHome(t)
	server := h.E2B(e2btest.Options{PageSize: 1})
	cmd := exec.CommandContext(t.Context(), python, "testdata/e2b_sdk.py")
	cmd.Env = append(h.Environ(), "E2B_API_KEY="+e2btest.Key, "E2B_API_URL="+server.URL, "E2B_SANDBOX_URL="+server.URL)
	if output, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "agreed\n") {
		t.Errorf("%v\n%s", err, output)
	}
}
