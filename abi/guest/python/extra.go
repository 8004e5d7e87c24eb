package python

import (
	"context"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// A task with extra tests has up to a thousand inputs. Each may take the time
// limit, and all of them this many times as long.
const extraTimeFactor = 6

// The forms in which EvalPlus publishes its tests.
const (
	formInputs = "inputs" // lists of arguments, for which the reference solution gives the results
	formTest   = "test"   // a program, in the field test
)

// ExtraFields are those that [ReadExtraTests] reads.
var ExtraFields = []string{"test", "base_input", "plus_input", "atol", "canonical_solution"}

// ExtraTests are those of a row of HumanEval+ or MBPP+. The zero value is none.
type ExtraTests struct {
	form             string
	base, plus, atol abi.Data
}

// Exist reports whether the row has extra tests, in either form.
func (e ExtraTests) Exist() bool { return e.form != "" }

// AreInputs reports whether they are inputs, which take the place of a Problem's Checks.
func (e ExtraTests) AreInputs() bool { return e.form == formInputs }

func (e ExtraTests) addTo(fields map[string]abi.Data) {
	if e.Exist() {
		fields["form"] = abi.Text(e.form)
		fields["base_input"], fields["plus_input"], fields["atol"] = e.base, e.plus, e.atol
	}
}

// ReadExtraTests finds out whether a row has extra tests, and in which form.
func ReadExtraTests(ctx context.Context, r *dataset.Row) ExtraTests {
	if !r.Has("base_input") && !r.Has("plus_input") {
		start := head(ctx, r, "test")
		if strings.Contains(start, "\ndef assertion(out, exp") || strings.Contains(start, "\ndef _poly(xs") {
			return ExtraTests{form: formTest}
		}
		return ExtraTests{}
	}
	r.Need("canonical_solution")
	for _, field := range []string{"base_input", "plus_input"} {
		if r.Has(field) && !r.IsNested(field) && !strings.HasPrefix(head(ctx, r, field), "[") {
			r.Problemf("%s must be a list that has a list of arguments for each call", field)
		}
	}
	if atol, err := strconv.ParseFloat(r.String("atol"), 64); r.Has("atol") && (err != nil || atol < 0) {
		r.Problemf("atol must be a number, 0 or more")
	}
	return ExtraTests{form: formInputs, base: r.Texts["base_input"], plus: r.Texts["plus_input"], atol: r.Texts["atol"]}
}

// head returns the start of a field that may be long.
func head(ctx context.Context, r *dataset.Row, field string) string {
	start, err := guest.Read(ctx, r.Texts[field].Slice(0, abi.MaxInline))
	r.Check(field, err)
	return start
}
