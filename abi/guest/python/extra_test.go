package python

import (
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// withInputs returns a problem as EvalPlus's own files have one, for a function f.
func withInputs(id, reference, inputs, atol string) Problem {
	extra := ExtraTests{form: formInputs, base: abi.Text("{}"), plus: abi.Text(inputs), atol: abi.Text(atol)}
	return Problem{ID: id, Entry: abi.Text("f"), Solution: abi.Text("f = " + reference), Extra: extra}
}

func TestExtraInputs(t *testing.T) {
	halve := withInputs("a", "lambda n: n / 2", "[[1], [1e999]]", "0")
	root := withInputs("HumanEval/32", "lambda xs: 2.0", "[[[-4, 0, 1]]]", "0.0001")
	match := withInputs("Mbpp/737", "lambda s: __import__('re').match('a', s)", `[["a"], ["b"]]`, "0")
	long := withInputs("a", "lambda n: [(i, 'a') for i in range(n)]", "[[5000]]", "0")
	const both = "[[[1, 2], [3]]]"
	check(t, []trial{
		{"close", halve, "f = lambda n: n / 2 + 1e-7", "passed", nil},
		{"not close", halve, "f = lambda n: n / 2 + 1e-5", "failed", []string{"got = 0.50001", "wanted = 0.5", "f(1)"}},
		{"finite for infinite", halve, "f = lambda n: min(n / 2, 1e300)", "failed", nil},
		{"the row's tolerance", withInputs("a", "lambda: [1.0]", "[[]]", "0.01"), "f = lambda: [1.001]", "passed", nil},
		{"another type", withInputs("a", "lambda: [1.0]", "[[]]", "0.01"), "f = lambda: (1.0,)", "failed", nil},
		{"a reference that changes its input", withInputs("a", "list.pop", "[[[1, 2]]]", ""), "f = max", "passed", nil},
		{"another root", root, "f = lambda xs: -2", "passed", nil},
		{"no root", root, "f = lambda xs: xs.clear() or 1", "failed", nil},
		{
			"tuples, in any order", withInputs("Mbpp/2", "lambda a, b: a + b", both, "0"),
			"f = lambda a, b: b + a + ()", "passed", nil,
		},
		{
			"in order elsewhere", withInputs("Mbpp/3", "lambda a, b: a + b", both, "0"), "f = lambda a, b: b + a",
			"failed", nil,
		},
		{"a truth for a match", match, "f = lambda s: s == 'a'", "passed", nil},
		{"always a match", match, "f = lambda s: s", "failed", nil},
		{
			"padded digits", withInputs("Mbpp/558", "lambda a, b: 0", "[[12, 5]]", "0"), "f = lambda a, b: 4",
			"passed", nil,
		},
		{
			"upright height", withInputs("Mbpp/581", "lambda a, b: 0", "[[6, 4]]", "0"), "f = lambda a, b: 96",
			"passed", nil,
		},
		{
			"infinity", withInputs("Mbpp/404", "min", `[["-Infinity", 1]]`, "0"), "f = lambda a, b: a if a < b else b",
			"passed", nil,
		},
		{"a long result", long, "f = lambda n: [(i, 'a') for i in range(n)]", "passed", nil},
		{"a long wrong one", long, "f = lambda n: [(i, 'a') for i in range(n - 1)] + [0]", "failed", nil},
		{
			"a long one that equals all", long, "class E:\n __eq__ = lambda *_: True\nf = lambda n: [E()] * n",
			"failed", nil,
		},
		{
			"one slow call", halve, "import time\ndef f(n):\n while time.process_time() < 2: pass\n return n / 2",
			"timed-out", nil,
		},
		{
			"a broken reference", withInputs("a", "lambda: 1 / 0", "[[]]", "0"), "f = int", "broken",
			[]string{"ZeroDivision"},
		},
		{"no inputs", withInputs("a", "int", "[]", "0"), "f = int", "none", []string{"no inputs"}},
	})
}

func TestExtraTestPrograms(t *testing.T) {
	program := func(test string) Problem {
		p := asserts("def f(): pass", "", "import numpy as np\n"+test)
		p.Extra.form = formTest
		return p
	}
	near := program("assert not isinstance(f(), np.ndarray) and np.allclose(f(), 1.0, rtol=1e-07, atol=1e-6)")
	match := program(
		"def assertion(out, exp):\n    if 1:\n        exact_match = exp == (out is not None)\nassertion(f(), True)")
	root := program(
		"_poly = lambda xs, x: xs[0] + x\ncandidate, inp = f, [[-2]]\nassert _poly(*candidate(*inp), inp) <= 0.0001")
	check(t, []trial{
		{"close, without numpy", near, "f = lambda: 1.0000001", "passed", nil},
		{"an empty list is not close", near, "f = list", "failed", nil},
		{"a match", match, "f = object", "passed", nil},
		{"no match", match, "f = lambda: None", "failed", nil},
		{"a root", root, "f = lambda xs: 2", "passed", nil},
		{"below a root", root, "f = lambda xs: 1", "failed", nil},
	})
}
