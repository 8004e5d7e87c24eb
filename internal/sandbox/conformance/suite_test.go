package conformance_test

import (
	"slices"
	"testing"

	"github.com/paddock-run/paddock/internal/sandbox/conformance"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// report fails the test at each check that failed, and at too few that passed.
func report(t *testing.T, r *conformance.Report, atLeast int) {
	t.Helper()
	for _, result := range r.Checks {
		switch result.Status {
		case conformance.Failed:
			t.Errorf("%s: %s", result.Name, result.Detail)
		case conformance.Skipped:
			t.Logf("skipped %s: %s", result.Name, result.Detail)
		}
	}
	t.Logf("%d passed, %d failed, %d skipped", r.Passed, r.Failed, r.Skipped)
	if r.Passed < atLeast {
		t.Errorf("want at least %d to pass", atLeast)
	}
}

func TestSuite(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		id      string
		atLeast int
	}{
		{"local", 88}, {"bwrap", 96}, {"docker", 110}, {"docker-busybox", 110}, {"opensandbox", 98},
		{"podman", 110}, {"kubernetes", 105}, {"apptainer", 96}, {"e2b", 100},
		{"opensandbox-real", 103}, {"opensandbox-real-busybox", 103},
	} {
		for transport, overExec := range map[string]bool{"stream": false, "exec": true} {
			t.Run(c.id+"/"+transport, func(t *testing.T) {
				t.Parallel()
				if c.id != "local" && (c.id != "bwrap" || overExec) {
					paddocktest.Long(t)
				}
				if overExec && !slices.Contains(paddocktest.Environments, c.id) {
					paddocktest.Slow(t)
				}
				h := paddocktest.NewHome(t)
				env := h.Use(c.id)
				r, err := conformance.Check(t.Context(), h.App().Providers, env.Choice(),
					conformance.Options{OverExec: overExec})
				paddocktest.Must(t, err)
				report(t, r, c.atLeast)
			})
		}
	}
}
