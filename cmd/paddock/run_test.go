package main

import (
	"testing"

	"github.com/paddock-run/paddock/internal/results/stats"
)

func TestAnErrorRateAllowsExactlyItsShare(t *testing.T) {
	for percent := range 100 {
		f := runFlags{maxErrorRate: float64(percent) / 100}
		for _, errored := range []int{percent, percent + 1} {
			err := f.outcome(t.Context(), nil, "out", &stats.Summary{Planned: 100, Errored: errored})
			if (err != nil) != (errored > percent) {
				t.Errorf("%d errors in 100, at a rate of %g: %v", errored, f.maxErrorRate, err)
			}
		}
	}
}
