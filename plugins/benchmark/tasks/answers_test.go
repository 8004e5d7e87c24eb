package main

import (
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

func TestFinalChoice(t *testing.T) {
	choices := []string{"Hay", "Oats", "42", "A carrot"}
	for reply, want := range map[string]string{
		"B": "B", "(B)": "B", "**B.** Oats, since they last.": "B", "<answer>B</answer>": "B", "oats.": "B",
		"So the answer is (B).": "B", "**Answer:** B": "B", "Answer:\n\nB": "B", `$\boxed{\text{B}}$`: "B",
		"The correct answer is option B, as A is wet.": "B", "The answer is A because it is dry.": "A",
		"Answer: A\nNo, wait.\nAnswer: $C$": "C", "The answer is 42.": "C", "The answer is: A carrot": "D",
		"Answer: B\nThe answer is A little odd.": "B", "It is dry.\n\nD) A carrot": "D",
		"Answer: A or B": "", "The answer is (A), (B), (C)": "", "A/B": "", "Answer: E": "", "Answer: Both": "",
		"A. Hay is dry\nB. Oats are not": "", "A horse likes vitamin B and": "", "": "",
	} {
		if got, where := finalChoice(reply, choices); got != want {
			t.Errorf("%q: got %q (%s), want %q", reply, got, where, want)
		}
	}
}

func TestMatchMath(t *testing.T) {
	for reply, want := range map[string]bool{
		`So it is $\boxed{\dfrac{1}{2}}$.`: true, `\boxed{3} No: \boxed{0.5}`: true, "1/2": true,
		"The final answer is $\\frac12$. I hope so.": true, "Answer: 2/4": true, `It comes to \(x = 0.5\).`: true,
		`\boxed{.5} as you asked, in \boxed{}`: true, "There is half of it, so 0.5 bales": true,
		`\boxed{\frac{1}{2}`: false, `\boxed{2}, not $\frac12$`: false, `\boxed{3} or \boxed{0.5}`: false, "": false,
	} {
		if got, read := matchMath(reply, `We get $\boxed{\frac{1}{2}}$.`); got != want {
			t.Errorf("%q: got %v, from %s", reply, got, read)
		}
	}
}

func TestTemplates(t *testing.T) {
	const form template = `\boxed{{{ a }}} {{b c}} {{"x": 1}} \frac{{}}{2}}} {{`
	var got strings.Builder
	for _, part := range form.fill(func(name string) abi.Data { return abi.Text("<{{" + name + "}}>") }).Parts {
		got.WriteString(part.Text)
	}
	if want := `\boxed{<{{a}}>} <{{b c}}> {{"x": 1}} \frac{{}}{2}}} {{`; got.String() != want {
		t.Errorf("got %s", &got)
	}
}
