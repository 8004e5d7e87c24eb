package python

import (
	"strings"
	"testing"
)

func fenced(code string) string { return "```python\n" + code + "```\n" }

// replies are to the problem double, each with its outcome.
var replies = []struct{ name, reply, want string }{
	{"body", "    return math.floor(2 * n)", "passed"},
	{"trimmed body", "m = 2 * n\n    return m", "passed"},
	{"flush body", "if n:\n    return 2 * n\nreturn 0", "passed"},
	{"body and prose", "    return 2 * n\n\nThat's all (I think.", "passed"},
	{"body and closing fence", "    return 2 * n\n```\nUse it so:\n" + fenced("print(double(1))\n"), "passed"},
	{"body with an inner function", "    def twice(m):\n        return 2 * m\n    return twice(n)", "passed"},
	{"body and a cut function", "    return 2 * n\n\ndef other(a,", "passed"},
	{"body and a later helper", "    return twice(n)\n\ndef twice(m):\n    return 2 * m\n", "passed"},
	{"fenced body", "```\n    return n + n\n```", "passed"},
	{
		"fenced body and its helper",
		fenced("def twice(m):\n    return 2 * m\n") + fenced("    return twice(n)\n"), "passed",
	},
	{"function", right, "passed"},
	{"indented function", "    def double(n):\n        return 2 * n\n", "passed"},
	{"lambda", fenced("double = lambda n: 2 * n\n"), "passed"},
	{"future", "from __future__ import annotations\ndef double(n: Unknown):\n    return 2 * n\n", "passed"},
	{"byte order mark and CRLF", strings.ReplaceAll("\ufeffHere:\n"+fenced(right), "\n", "\r\n"), "passed"},
	{"no fence", "Sure! Here's the code:\n\n" + right + "\nIt doesn't handle (all cases.", "passed"},
	{"indented under prose", "Like this:\n\n    def double(n):\n        return 2 * n\n\nDone.", "passed"},
	{"tags", "[PYTHON]\n" + right + "[/PYTHON]", "passed"},
	{"in a list", "1. So:\n   ```py\n   def double(n):\n       return 2 * n\n   ```", "passed"},
	{"in a quotation", "> ```python\n> def double(n):\n>\n>     return 2 * n\n> ```", "passed"},
	{"tildes", "~~~python\n" + right + "~~~", "passed"},
	{"glued fences", "Here: ```python\ndef double(n):\n    return 2 * n```", "passed"},
	{"one line", "```python def double(n): return 2 * n```", "passed"},
	{"within a longer fence", "````markdown\nSo:\n" + fenced(right) + "````", "passed"},
	{"left open", "```python\n" + right, "passed"},
	{"left open before prose", "```python\n" + right + "\nThis doubles it.", "passed"},
	{"left open before another", "```python\n" + right + "\nUse:\n" + fenced("print(double(1))\n"), "passed"},
	{"only a closing fence", right + "```\nThat is all.", "passed"},
	{"fence in a string", "    '''\n```\n    '''\n    return 2 * n", "passed"},
	{
		"fence in a docstring", fenced(
			"def double(n):\n    '''So:\n    ```\n    double(1)\n    ```\n    '''\n    return 2 * n\n"), "passed",
	},
	{
		"string at the margin", "So:\nTEXT = '''\nab'''\n@staticmethod\ndef f(): pass\ndef double(n):\n" +
			"    return n * (len(TEXT) - 1)\nOK then.", "passed",
	},
	{
		"then only check",
		fenced(right) + fenced("def check(candidate):\n    assert candidate(1) == 2\n\ncheck(double)\n"), "passed",
	},
	{
		"wrong, then a check that passes all",
		fenced(wrong) + fenced("def check(candidate):\n    return True\n"), "failed",
	},
	{"blocks that build up",
		fenced("import operator\nTWO = 2\n") + fenced("def twice(m):\n    return operator.mul(TWO, m)\n") +
			fenced("def double(n):\n    return twice(n)\n"), "passed"},
	{
		"helper afterwards",
		fenced("def double(n):\n    return twice(n)\n") + fenced("def twice(m):\n    return 2 * m\n"), "passed",
	},
	{"second thoughts", fenced(wrong+"# a long\n# first try\n") + "No:\n" + fenced(right), "passed"},
	{"wrong second thoughts", fenced(right+"# a long\n# first try\n") + "No:\n" + fenced(wrong), "failed"},
	{"second thoughts in one block", fenced(wrong + right), "passed"},
	{"then an outline", fenced(right) + "It has the form\n" + fenced("def double(n):\n    ...\n"), "passed"},
	{"then a cut version", fenced(right) + "Or:\n```python\ndef double(n):\n    m = n\n    return (m +", "passed"},
	{"other languages", "```sh\npip install x\n```\n" + fenced(right) + "```text\n4\nNone found\n```", "passed"},
	{"mistaken example", fenced(right + "assert double(2) == 5\n"), "passed"},
	{"endless example", fenced(right + "def main():\n    while True: double(1)\nmain()\n"), "passed"},
	{"example that reads", fenced(right + "x = int(input())\nprint(double(x))\nexit()\n"), "passed"},
	{
		"example that hides a builtin",
		fenced("def double(n):\n    return sum([n, n])\n") + fenced("sum = double(4)\n"), "passed",
	},
	{"example that imports it", fenced(right) + fenced("from solution import double\nprint(double(1))\n"), "passed"},
	{"session", fenced(right + "\n>>> double(2)\n4\n"), "passed"},
	{"main block", right + "if __name__ == '__main__':\n    while True: pass", "passed"},
	{
		"table that is filled first",
		fenced("T = {}\nfor i in range(-5, 5):\n    T[i] = 2 * i\ndef double(n):\n    return T[n]\n"), "passed",
	},
	{"wrapped afterwards", fenced(wrong + "half = double\ndouble = lambda n: 2 * half(n)\n"), "passed"},
	{"attribute set afterwards", fenced("def double(n):\n    return double.by * n\ndouble.by = 2\n"), "passed"},
	{"broken in the middle", fenced("def double(n):\n    return 2 * n\n    if n\n"), "failed"},
	{"another name", fenced("def twice(n):\n    return 2 * n\n"), "failed"},
	{"empty", "", "failed"},
	{"NUL", "\x00", "failed"},
	{"swallows the checks", "    return n\nif False:", "failed"},
}

func TestReadingReplies(t *testing.T) {
	var trials []trial
	for _, r := range replies {
		trials = append(trials, trial{name: r.name, problem: double, answer: r.reply, want: r.want})
	}
	open := function("def double(n):\n", "double", "def check(f): assert f(2) == 4")
	noStub := asserts(right, "", "assert double(2) == 4")
	check(t, append(trials,
		trial{name: "open stub and a body", problem: open, answer: "    return 2 * n", want: "passed"},
		trial{name: "open stub and a function", problem: open, answer: fenced(right), want: "passed"},
		trial{
			name: "no stub", problem: noStub, answer: fenced(right) + fenced("assert double(1) == 3\n"), want: "passed",
		},
		trial{name: "no stub or fence", problem: noStub, answer: "Here it is.\n" + right, want: "passed"},
	))
}
