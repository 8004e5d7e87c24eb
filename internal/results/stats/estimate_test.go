package stats

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// The examples of Newcombe (1998), "Two-sided confidence intervals for the single
// proportion", method 3.
func TestPassOrFailGivesWilsonsInterval(t *testing.T) {
	for _, c := range []struct {
		passed, tasks int
		low, high     float64
	}{
		{81, 263, 0.2553, 0.3662}, {15, 148, 0.0624, 0.1605}, {0, 20, 0, 0.1611}, {1, 29, 0.0061, 0.1718},
		{29, 29, 0.8830, 1},
	} {
		_, i := estimate(append(slices.Repeat([]float64{1}, c.passed), make([]float64, c.tasks-c.passed)...),
			bounds{0, 1})
		near(t, "low", i.Low, c.low, 5e-5)
		near(t, "high", i.High, c.high, 5e-5)
	}
}

func TestStudentsPercentiles(t *testing.T) {
	for freedom, want := range map[float64]float64{1: 12.706, 2: 4.303, 9: 2.262, 30: 2.042, 120: 1.980, 1e6: 1.960} {
		near(t, "t", student95(freedom), want, 5e-4)
	}
}

func TestTooLittleDataNeverLooksCertain(t *testing.T) {
	for _, values := range [][]float64{{7}, {0.1, 0.1, 0.1}} {
		if _, i := estimate(values, bounds{}); i != nil {
			t.Errorf("%v with no bounds has the interval %v", values, i)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Float64Range(0, 1), 1, 50).Draw(t, "values")
		mean, i := estimate(values, bounds{0, 1})
		least := 3.8 / (float64(len(values)) + 3.85)
		if i.Low < 0 || i.Low > *mean || *mean > i.High || i.High > 1 || i.High-i.Low < least {
			t.Fatalf("mean %v, interval %v, which must be %v wide", *mean, i, least)
		}
	})
}

// Tasks are drawn from populations whose mean is known. Treating every attempt as
// independent would cover that mean far less often than 95 times in 100.
func TestIntervalCoversTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name     string
		chances  []float64 // of passing each task of the population
		attempts int
	}{
		{"easy or impossible", []float64{0, 0.05, 0.95, 1}, 10},
		{"a rare impossible task", append(slices.Repeat([]float64{0.995}, 14), 0), 10},
		{"all alike", []float64{0.3}, 5},
		{"hard", []float64{0, 0, 0, 0.1, 0.5}, 3},
	} {
		truth, _ := estimate(c.chances, bounds{})
		for _, tasks := range []int{5, 20, 100} {
			const rounds = 1000
			covered := 0
			for range rounds {
				means := make([]float64, tasks)
				for i := range means {
					chance := c.chances[random.IntN(len(c.chances))]
					for range c.attempts {
						if random.Float64() < chance {
							means[i]++
						}
					}
					means[i] /= float64(c.attempts)
				}
				if _, i := estimate(means, bounds{0, 1}); i.Low <= *truth && *truth <= i.High {
					covered++
				}
			}
			if covered < 0.93*rounds {
				t.Errorf("%s, %d tasks: covered %d times in %d", c.name, tasks, covered, rounds)
			}
		}
	}
}

// paired returns the interval of n tasks, of which some were gained and some lost.
func paired(n, gains, losses int) *Interval {
	_, i := estimate(slices.Concat(slices.Repeat([]float64{1}, gains), slices.Repeat([]float64{-1}, losses),
		make([]float64, n-gains-losses)), bounds{-1, 1})
	return i
}

// Tango's statistic has a closed form, and is 1.96 at either end of his interval.
func TestPairedPassOrFailGivesTangosInterval(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 500).Draw(t, "tasks")
		gains := rapid.IntRange(0, n-1).Draw(t, "gains")
		losses := rapid.IntRange(0, min(n-1, n-gains)).Draw(t, "losses")
		i, tasks, gained, lost := paired(n, gains, losses), float64(n), float64(gains), float64(losses)
		for difference, want := range map[float64]float64{i.Low: z95, i.High: -z95} {
			b := (2*tasks-gained+lost)*difference - gained - lost
			loss := (math.Sqrt(b*b+8*tasks*lost*difference*(1-difference)) - b) / (4 * tasks)
			z := (gained - lost - tasks*difference) / math.Sqrt(tasks*(2*loss+difference*(1-difference)))
			if !(math.Abs(z-want) < 1e-6) {
				t.Fatalf("the statistic is %v at %v", z, difference)
			}
		}
	})
}

// With one attempt a task, every outcome of a comparison can be weighed exactly.
// Few tasks have few outcomes, so coverage moves in steps about 95%.
func TestPairedIntervalCoversTheTruth(t *testing.T) {
	logFactorial := func(n int) float64 { value, _ := math.Lgamma(float64(n + 1)); return value }
	for n, least := range map[int]float64{10: 0.92, 20: 0.93, 30: 0.93, 60: 0.93} {
		type chances struct{ gain, loss float64 }
		covered := map[chances]float64{}
		for gains := 0; gains <= n; gains++ {
			for losses := 0; gains+losses <= n; losses++ {
				i, same := paired(n, gains, losses), n-gains-losses
				ways := logFactorial(n) - logFactorial(gains) - logFactorial(losses) - logFactorial(same)
				for gain := 0.005; gain < 1; gain += 0.02 {
					for loss := 0.005; loss <= gain && gain+loss < 1; loss += 0.02 {
						if i.Low <= gain-loss && gain-loss <= i.High {
							covered[chances{gain, loss}] += math.Exp(ways + float64(gains)*math.Log(gain) +
								float64(losses)*math.Log(loss) + float64(same)*math.Log(1-gain-loss))
						}
					}
				}
			}
		}
		mean := 0.0
		for c, chance := range covered {
			mean += chance / float64(len(covered))
			if chance < least {
				t.Errorf("%d tasks, %+v: covered with a chance of %.3f", n, c, chance)
			}
		}
		if !(mean >= 0.95 && mean <= 0.97) {
			t.Errorf("%d tasks: covered with a mean chance of %.3f", n, mean)
		}
	}
}

// The definitions, applied to every way of choosing k attempts.
func TestPassRatesAgreeWithCounting(t *testing.T) {
	const n = 10
	for passed := range n + 1 {
		for _, p := range passRates([]Task{{Scored: n, Passed: passed}}) {
			var choices, some, all float64
			for chosen := range uint(1 << n) {
				if bits.OnesCount(chosen) == p.K {
					passes := bits.OnesCount(chosen & (1<<passed - 1))
					choices, some, all = choices+1, some+float64(min(passes, 1)), all+float64(passes/p.K)
				}
			}
			near(t, "pass@k", p.Any, some/choices, 1e-11)
			near(t, "pass^k", p.All, all/choices, 1e-11)
		}
	}
	near(t, "pass@5 of 3 in 10", passRates([]Task{{Scored: 10, Passed: 3}})[4].Any, 0.9167, 5e-5)
	near(t, "pass@1000 of 1 in 2000, where the binomials overflow", 1-allAmong(1999, 2000, 1000), 0.5, 1e-9)
}
