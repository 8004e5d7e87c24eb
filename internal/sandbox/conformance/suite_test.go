package conformance_test

import (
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
		name, id      string
		busybox, long bool
		atLeast       int
	}{
		{name: "local", id: "local", atLeast: 85},
		{name: "bwrap", id: "bwrap", atLeast: 93},
		{name: "docker", id: "docker", long: true, atLeast: 106},
		{name: "docker-busybox", id: "docker", busybox: true, long: true, atLeast: 106},
		{name: "opensandbox", id: "opensandbox", long: true, atLeast: 95},
		{name: "opensandbox-real", id: "opensandbox-real", long: true, atLeast: 100},
		{name: "opensandbox-real-busybox", id: "opensandbox-real", busybox: true, long: true, atLeast: 100},
	} {
		for transport, overExec := range map[string]bool{"stream": false, "exec": true} {
			t.Run(c.name+"/"+transport, func(t *testing.T) {
				t.Parallel()
				if c.long || overExec && c.id != "local" {
					paddocktest.Long(t)
				}
				if c.busybox && overExec {
					paddocktest.Slow(t)
				}
				h := paddocktest.NewHome(t)
				env := h.Use(c.id)
				if c.busybox {
					env.Params["image"] = paddocktest.BusyboxImage(t)
				}
				r, err := conformance.Check(t.Context(), h.App().Providers, env.Choice(),
					conformance.Options{OverExec: overExec})
				paddocktest.Must(t, err)
				report(t, r, c.atLeast)
			})
		}
	}
}
