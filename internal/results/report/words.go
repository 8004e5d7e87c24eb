package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// none stands for a figure that there is nothing to work out from.
const none = "-"

// number has three decimals, or more where those would show a false 0 or 1.
func number(x float64) string {
	text := strconv.FormatFloat(x, 'f', 3, 64)
	shown, _ := strconv.ParseFloat(text, 64) // it was a float
	switch {
	case math.Abs(x) >= 1e9, shown == 0 && math.Abs(x) > 1e-12:
		return strconv.FormatFloat(x, 'g', 3, 64)
	case shown == 0:
		return "0.000"
	case shown == 1 && x < 1-1e-12:
		return strconv.FormatFloat(x, 'f', int(math.Ceil(-math.Log10(1-x))), 64)
	}
	return text
}

func signed(x float64) string {
	if x > 0 {
		return "+" + number(x)
	}
	return number(x)
}

func optional(x *float64) string {
	if x == nil {
		return none
	}
	return number(*x)
}

func span(i *stats.Interval, format func(float64) string) string {
	if i == nil {
		return none
	}
	return format(i.Low) + " to " + format(i.High)
}

func withInterval(value string, i *stats.Interval, format func(float64) string) string {
	if i == nil {
		return value
	}
	return value + "  (95%: " + span(i, format) + ")"
}

func tokens(n int64) string {
	switch {
	case n >= 10e6:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 10e3:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return strconv.FormatInt(n, 10)
}

func cost(s stats.Spent) string {
	dollars := fmt.Sprintf("$%.2f", s.PricedUSD)
	if s.PricedUSD > 0 && s.PricedUSD < 0.1 {
		dollars = "$" + strconv.FormatFloat(s.PricedUSD, 'f', 1-int(math.Floor(math.Log10(s.PricedUSD))), 64)
	}
	switch {
	case s.CostUSD == nil && s.PricedUSD == 0:
		return "unknown"
	case s.CostUSD == nil:
		return "at least " + dollars
	case !usedModel(s):
		return none
	}
	return dollars
}

func usedModel(s stats.Spent) bool {
	return s.Calls > 0 || s.InputTokens > 0 || s.OutputTokens > 0 || s.PricedUSD > 0
}

func duration(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case seconds >= 100*3600:
		return fmt.Sprintf("%.0fh", seconds/3600)
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return fmt.Sprintf("%.1fs", seconds)
	default:
		return fmt.Sprintf("%.0fms", seconds*1000)
	}
}

var phaseOrder = []string{
	results.PhaseCreate, results.PhasePrepare, results.PhaseSetup, results.PhaseAgent, results.PhaseSave,
	results.PhaseRestore, results.PhaseVerify,
}

// phases returns a summary's in the order of a trial.
func phases(s *stats.Summary) []string {
	return slices.SortedFunc(maps.Keys(s.Phases), func(a, b string) int {
		return cmp.Or(cmp.Compare(uint(slices.Index(phaseOrder, a)), uint(slices.Index(phaseOrder, b))),
			cmp.Compare(a, b))
	})
}

// firstLine returns the start of a message.
func firstLine(message string) string {
	const most = 200
	line, _, _ := strings.Cut(message, "\n")
	if line = fmt.Sprintf("%.*s", most, line); len(line) < len(strings.TrimRight(message, "\n")) {
		line += "..."
	}
	return line
}
