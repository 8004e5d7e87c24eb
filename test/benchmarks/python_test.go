package benchmarks

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/eval"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func needPython(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
}

func doubleTask() record {
	return record{
		"task_id": "double", "entry_point": "double", "canonical_solution": "    return 2 * n\n",
		"prompt": "import math\n\ndef double(n):\n    \"\"\"Twice n, or 2 × n.\"\"\"\n",
		"test":   "def check(f):\n    assert f(2) == 4\n    assert f(-3) == -6\n",
	}
}

func TestPythonAnswers(t *testing.T) {
	t.Parallel()
	needPython(t)
	const whole = "def double(n):\n    return 2 * n\n"
	cases := []struct{ name, answer, want string }{
		{"body", "    return math.floor(2 * n)", "1"},
		{"trimmed body", "m = 2 * n\n    return m", "1"},
		{"flush body", "if n:\n    return 2 * n\nreturn 0", "1"},
		{"body and prose", "    return 2 * n\n```\nThat is all.", "1"},
		{"function", whole, "1"},
		{"future", "from __future__ import annotations\n" + whole, "1"},
		{"fenced", "Here it is:\r\n```python\r\n" + strings.ReplaceAll(whole, "\n", "\r\n") + "```\r\n", "1"},
		{"fenced body", "```\n    return n + n\n```", "1"},
		{"fenced in a list", "1. So:\n   ```py\n   def double(n):\n       return 2 * n\n   ```", "1"},
		{"left open", "```python\n" + whole, "1"},
		{
			"second thoughts", "```python\ndef double(n): return n\n```\nNo:\n```python\n" + whole +
				"```\nUse:\n```python\nprint(double(1))\n```", "1",
		},
		{"fence in a string", "    '''\n```\n    '''\n    return 2 * n", "1"},
		{"main block", whole + "if __name__ == '__main__':\n    input()", "1"},
		{"noisy", whole + "print('x' * 1000000)", "1"},
		{"thread", whole + "import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()", "1"},
		{"wrong", "    return n", "0"},
		{"empty", "", "0"},
		{"prose", "I cannot do that.", "0"},
		{"NUL", "\x00", "0"},
		{"exit", "import sys; sys.exit(0)", "0"},
		{"hard exit", "    import os; os._exit(0)", "0"},
		{
			"forged markers", "import os\nfor fd in range(1, 6):\n    try: os.write(fd, b'started ' + b'0' * 32)\n" +
				"    except OSError: pass\nos._exit(0)", "0",
		},
		{"swallows the checks", "    return n\nif False:", "0"},
		{"crash", "import os; os.abort()", "0"},
		{"spins", "    while True: pass", "0 candidate_timeout"},
	}
	h := pt.NewHome(t)
	var answers []record
	for _, c := range cases {
		answers = append(answers, record{"task_id": "double", "completion": c.answer})
	}
	req := request("humaneval", pt.Params{"dataset": writeLines(h, "t.jsonl", doubleTask()), "timeout_seconds": 1})
	o := h.Run(with(req, "replay", pt.Params{"answers": writeLines(h, "a.jsonl", answers...)}))
	if len(o.Trials) != len(cases) {
		t.Fatalf("%d trials, want %d", len(o.Trials), len(cases))
	}
	for i, c := range cases {
		wantTrial(t, c.name, o.Trials[i], c.want)
	}
}

func TestChecksThatCannotStartAreErrors(t *testing.T) {
	t.Parallel()
	needPython(t)
	h := pt.NewHome(t)
	task := doubleTask()
	task["test"] = "def check("
	req := request("humaneval", pt.Params{"dataset": writeLines(h, "t.jsonl", task)})
	wantTrial(t, "bad checks", h.Run(req).Trial("double"), "verifier_failed...SyntaxError")
	req.Environment = pt.Choose("local", pt.Params{"env_variables": record{"PATH": h.Dir}})
	wantTrial(t, "no python", h.Run(req).Trial("double"), "verifier_failed...no python3")
}

func TestMBPPEditionsAndSplits(t *testing.T) {
	t.Parallel()
	needPython(t)
	h := pt.NewHome(t)
	const code = "def half(n): return n / 2"
	dataset := h.Write("both.json", pt.JSON([]record{
		{
			"task_id": 10, "text": "Halve.", "code": code, "test_setup_code": "two = half(4)",
			"test_list": []string{"assert half(two) == 1"},
		},
		{
			"task_id": 11, "prompt": "Halve.", "code": code, "test_imports": []string{"import math"},
			"test_list": []string{"assert math.isclose(half(1), .5)"},
		},
		{
			"task_id": 510, "prompt": "Halve.", "code": code, "test_imports": []string{},
			"test_list": []string{"assert half(2) == 1", "assert half(2) == 2"},
		},
	}))
	all := h.Run(request("mbpp", pt.Params{"dataset": dataset}))
	for id, want := range map[string]string{"10": "1", "11": "1", "510": "0"} {
		wantTrial(t, id, all.Trial(id), want)
	}
	test := h.Run(request("mbpp", pt.Params{"dataset": dataset, "split": "test"}))
	if test.Planned != 2 || test.Trial("10") != nil {
		t.Errorf("the test split has %d tasks, want 11 and 510", test.Planned)
	}
	wantRefusal(t, h, request("mbpp", pt.Params{"dataset": writeLines(h, "other.jsonl", doubleTask())}),
		"other.jsonl:1: test_list is missing")
}

func TestAnAnswerCanImportWhatIsInstalled(t *testing.T) {
	t.Parallel()
	needPython(t)
	h := pt.NewHome(t)
	output, err := exec.Command("python3", "-m", "venv", "--without-pip", filepath.Join(h.Dir, "venv")).CombinedOutput()
	if err != nil {
		t.Skipf("python3 cannot make a venv: %s", output)
	}
	sites, _ := filepath.Glob(filepath.Join(h.Dir, "venv/lib/*/site-packages"))
	pt.Must(t, os.WriteFile(filepath.Join(sites[0], "installed.py"), []byte("TWO = 2\n"), 0o644))
	answers := writeLines(h, "a.jsonl",
		record{"task_id": "double", "completion": "    import installed\n    return installed.TWO * n"},
		record{"task_id": "double", "completion": "    import absent"})
	req := with(request("humaneval", pt.Params{"dataset": writeLines(h, "t.jsonl", doubleTask())}), "replay",
		pt.Params{"answers": answers})
	req.Environment = pt.Choose("local", pt.Params{"env_variables": record{"PATH": filepath.Join(h.Dir, "venv/bin")}})
	o := h.Run(req)
	wantTrial(t, "installed", o.Trials[0], "1")
	wantTrial(t, "absent", o.Trials[1], "0")
}

func TestMBPPInATable(t *testing.T) {
	t.Parallel()
	needPython(t)
	h := pt.NewHome(t)
	table := func(tests string) eval.Request {
		return request("mbpp", pt.Params{
			"dataset": h.Write("a.csv", "task_id,text,code,test_imports,test_list\n1,-,x = 1,[],"+tests+"\n"),
		})
	}
	wantTrial(t, "right", h.Run(table(`"[""assert x > 0"", ""assert x == 1""]"`)).Trial("1"), "1")
	wantTrial(t, "wrong", h.Run(table(`"[""assert x > 0"", ""assert x == 2""]"`)).Trial("1"), "0")
	wantRefusal(t, h, table(`"['assert x > 0', 'assert x == 2']"`), "a.csv:2: test_list is text that looks like a list")
}
