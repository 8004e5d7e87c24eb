package stats

import (
	"math"
	"strconv"

	"gonum.org/v1/gonum/mathext"
)

// Interval is a 95% confidence interval.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Method is [Wilson] or [Student].
	Method string `json:"method"`
}

// The methods of an [Interval].
const (
	// Wilson is the score interval, for values that have bounds.
	Wilson  = "wilson"
	Student = "student"
)

// z95 is the 97.5th percentile of the normal distribution.
const z95 = 1.959963984540054

// bounds are the least and the most that a value can be. The zero bounds are unknown.
type bounds struct{ low, high float64 }

// estimate returns the mean of one value a task, and its interval. Tasks are what
// was sampled, so repeating attempts never narrows it past the spread between
// them. Either is nil if there is too little to go on.
func estimate(values []float64, b bounds) (*float64, *Interval) {
	if len(values) == 0 {
		return nil, nil
	}
	var sum, squares float64
	varies := false
	for _, v := range values {
		sum, varies = sum+v, varies || v != values[0]
	}
	n := float64(len(values))
	mean := sum / n
	switch {
	case b != bounds{}:
		// The limits only undo rounding.
		low, high := b.low+clearance(values, b.low), b.high-clearance(values, b.high)
		return &mean, &Interval{max(b.low, min(mean, low)), min(b.high, max(mean, high)), Wilson}
	case !varies:
		return &mean, nil
	}
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	half := student95(n-1) * math.Sqrt(squares/(n-1)/n)
	return &mean, &Interval{mean - half, mean + half, Student}
}

// clearance returns how far from a bound the score interval ends.
//
// The interval holds each mean that is within z95 standard errors of the observed
// one, where the variance is that of the likeliest population with such a mean. For
// values of 0 and 1 this is Wilson's interval, and for differences of them Tango's.
//
// That population weighs a value at a distance d from the bound by 1/(d+t), where
// a smaller t pulls its mean nearer. If t = 0 is not enough, the rest of the weight
// goes to the bound itself, as tasks that have not been met.
func clearance(values []float64, bound float64) float64 {
	n := float64(len(values))
	var observed, farthest float64
	for _, v := range values {
		observed, farthest = observed+math.Abs(v-bound)/n, max(farthest, math.Abs(v-bound))
	}
	harmonicMean := func(t float64) float64 {
		sum := 0.0
		for _, v := range values {
			sum += 1 / (math.Abs(v-bound) + t)
		}
		return n / sum
	}
	// The square of the standard score comes to n((observed+t)/harmonicMean(t) - 1).
	allowed := 1 + z95*z95/n
	if observed <= allowed*harmonicMean(0) {
		return observed / allowed
	}
	low, high := 0.0, farthest*math.Sqrt(n) // by Kantorovich's inequality, t is below this
	for range 60 {
		if t := (low + high) / 2; observed+t > allowed*harmonicMean(t) {
			low = t
		} else {
			high = t
		}
	}
	return (observed+high)/allowed - high
}

// student95 is the 97.5th percentile of Student's t.
func student95(freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, 0.05)
	return math.Sqrt(freedom * (1 - x) / x)
}

// allAmong is the chance that k drawn from n, without replacement, are all among
// a given m: C(m,k) / C(n,k).
func allAmong(m, n, k int) float64 {
	if m < k {
		return 0
	}
	chance := 1.0
	for i := range k {
		chance *= float64(m-i) / float64(n-i)
	}
	return chance
}

// round drops the last digits of a sum, which depend on the order of its terms.
func round(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 12, 64), 64) // it was a float
	return rounded
}
