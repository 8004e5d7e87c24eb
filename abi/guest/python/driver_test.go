package python

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

const testMarker = "5f1d0c7e9b3a4d68"

// interpreter is python3 itself, and not a slow wrapper that may stand for it.
var interpreter = sync.OnceValue(func() string {
	path, _ := exec.Command("python3", "-Sc", "import sys; print(sys.executable, end='')").Output()
	return string(path)
})

func flatten(d abi.Data) string {
	text := d.Text + string(d.Bytes)
	for _, part := range d.Parts {
		text += flatten(part)
	}
	return text
}

// trial is an answer to a problem, with the outcome that it must have and parts of the log.
type trial struct {
	name    string
	problem Problem
	answer  string
	want    string
	logged  []string
}

// check runs the driver on each trial as a sandbox would, with no plugin between.
func check(t *testing.T, trials []trial) {
	t.Helper()
	t.Parallel()
	if interpreter() == "" {
		t.Skip("python3 is not installed")
	}
	for _, c := range trials {
		t.Run(c.name, func(t *testing.T) {
			g := Grader{TimeoutSeconds: 1, MemoryMB: 1024}
			task := g.Task(c.problem)
			command := g.command(abi.Trial{TaskID: task.ID, Fields: task.Fields, Answer: abi.Text(c.answer)},
				testMarker)
			cmd := exec.CommandContext(t.Context(), interpreter(), command.Argv[1:]...)
			var stdout, stderr bytes.Buffer
			cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(flatten(command.Stdin)), &stdout, &stderr
			cmd.Dir = t.TempDir()
			cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
			for name, value := range command.Env {
				cmd.Env = append(cmd.Env, name+"="+value)
			}
			err := cmd.Run()
			if got := cmp.Or(wordAfter(testMarker, stdout.String()), "none"); got != c.want {
				t.Errorf("outcome %s (%v), want %s; the log:\n%s", got, err, c.want, &stderr)
			}
			for _, part := range c.logged {
				if !strings.Contains(stderr.String(), part) {
					t.Errorf("the log lacks %q:\n%s", part, &stderr)
				}
			}
		})
	}
}

// function returns a problem in HumanEval's form.
func function(stub, entry, test string) Problem {
	return Problem{Stub: abi.Text(stub), Entry: abi.Text(entry), Checks: abi.Text(test + "\ncheck(" + entry + ")\n")}
}

// asserts returns a problem in MBPP's form.
func asserts(solution, setup, checks string) Problem {
	return Problem{Solution: abi.Text(solution), Setup: abi.Text(setup), Checks: abi.Text(checks)}
}

var double = function("import math\n\ndef double(n):\n    \"\"\"Twice n, or 2 × n.\"\"\"\n", "double",
	"def check(f):\n    assert f(2) == 4\n    assert abs(f(-3) + 6) < 1e-9\n")

const (
	right = "def double(n):\n    return 2 * n\n"
	wrong = "def double(n):\n    return n\n"
)

func TestTheLogSaysWhatWasReadAndExpected(t *testing.T) {
	loop := function("", "f", "def check(f):\n  for n, want in [(1, 1), (2, 4)]:\n    assert f(n) == (\n      want)\n")
	check(t, []trial{
		{
			"right", double, "So:\n```\n" + right + "```", "passed",
			[]string{"Read this code:\n" + right, "2 calls of double"},
		},
		{"wrong", double, wrong, "failed", []string{"assert f(2) == 4", "Last call: double(2)", "Got:       2"}},
		{"variables", loop, "f = abs", "failed", []string{"assert f(n) == (\n      want)", "n = 2", "want = 4"}},
		{
			"raises", double, "    return n / 0", "failed",
			[]string{"raised ZeroDivisionError", "in double: return n / 0"},
		},
		{"prose", double, "I cannot do that.", "failed", []string{"Found no code"}},
		{"syntax", double, "```\ndef double(n)\n  return 2 * n\n```", "failed", []string{"Left out 'def double(n)'"}},
		{"exit", double, "    import os; os._exit(3)", "failed", []string{"process ended", "Exit status 3"}},
		{"spins", double, "    while True: pass", "timed-out", []string{"double(2)", "processor time"}},
		{"memory", double, "    return len(bytearray(2 << 30))", "failed", nil},
		{"answer lacks a module", double, "    import absent", "failed", []string{"absent"}},
		{"checks lack a module", asserts(right, "", "import absent\ndouble(1)"), right, "broken", []string{"absent"}},
		{"checks do not compile", asserts(right, "", "assert ("), right, "none", []string{"SyntaxError"}},
	})
}
