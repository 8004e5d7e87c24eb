package bench

import (
	"os/exec"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func bareBwrap(b *testing.B) {
	paddocktest.Must(b,
		exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true").Run())
}

// BenchmarkBwrapReady times a create, beside a bwrap that only runs true.
func BenchmarkBwrapReady(b *testing.B) {
	h := paddocktest.NewHome(b)
	p := h.Provider(h.Use("bwrap").Choice())
	report(b, median(31, func() { paddocktest.Box(b, p) }), "bare", median(31, func() { bareBwrap(b) }))
}

// BenchmarkTrue times a command in a sandbox that exists, beside the provider's own way to run one.
func BenchmarkTrue(b *testing.B) {
	for _, c := range []struct {
		id   string
		bare func(*testing.B, *sandbox.Box)
	}{
		{"bwrap", func(b *testing.B, _ *sandbox.Box) { bareBwrap(b) }},
		{"docker", func(b *testing.B, box *sandbox.Box) {
			paddocktest.Must(b, exec.Command("docker", "exec", box.Handle, "true").Run())
		}},
	} {
		b.Run(c.id, func(b *testing.B) {
			h := paddocktest.NewHome(b)
			box := paddocktest.Box(b, h.Provider(h.Use(c.id).Choice()))
			ours := median(31, func() {
				_, err := box.Script(b.Context(), abi.Command{Shell: "true"})
				paddocktest.Must(b, err)
			})
			report(b, ours, "bare", median(31, func() { c.bare(b, box) }))
		})
	}
}
