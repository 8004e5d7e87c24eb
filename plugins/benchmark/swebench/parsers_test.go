package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// samples returns a log of our own for each runner, and what it says.
func samples(t *testing.T) (logs map[string]string, want map[string]outcomes) {
	text, err := os.ReadFile("testdata/runners.txt")
	if err != nil {
		t.Fatal(err)
	}
	logs, want = map[string]string{}, map[string]outcomes{}
	for _, sample := range strings.Split(strings.ReplaceAll(string(text), "ESC", "\x1b"), "=== ")[1:] {
		name, rest, _ := strings.Cut(sample, "\n")
		logs[name], rest, _ = strings.Cut(rest, "gives\n")
		want[name] = outcomes{}
		for line := range strings.Lines(rest) {
			outcome, test, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			want[name][test] = outcome
		}
	}
	return logs, want
}

func TestParsers(t *testing.T) {
	logs, want := samples(t)
	for name, log := range logs {
		if got := parsers[name](log); !maps.Equal(got, want[name]) {
			t.Errorf("%s: got %q, want %q", name, got, want[name])
		}
	}
}

const askOfficial = `
import contextlib, json, sys
from swebench.harness.log_parsers import c, go, java, javascript, php, python, ruby, rust
known = {k: v for m in (c, go, java, javascript, php, python, ruby, rust) for k, v in vars(m).items()}
names, logs = json.load(sys.stdin)
with contextlib.redirect_stdout(sys.stderr):
    found = {name: {log: known["parse_log_" + name](text, None) for log, text in logs.items()} for name in names}
json.dump(found, sys.stdout)`

// Every parser reads every log, so that they are compared on what was not meant for them too. PADDOCK_TEST_SWEBENCH is
// a Python that has the official harness, and PADDOCK_TEST_SWEBENCH_LOGS may name more logs, by a pattern.
func TestParsersAgreeWithTheOfficialOnes(t *testing.T) {
	python := os.Getenv("PADDOCK_TEST_SWEBENCH")
	if python == "" {
		t.Skip("PADDOCK_TEST_SWEBENCH is not set")
	}
	logs, _ := samples(t)
	more, _ := filepath.Glob(os.Getenv("PADDOCK_TEST_SWEBENCH_LOGS"))
	for _, name := range more {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		logs[name] = strings.ToValidUTF8(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "")
	}
	input, _ := json.Marshal([]any{slices.Collect(maps.Keys(parsers)), logs})
	cmd := exec.Command(python, "-c", askOfficial)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	var theirs map[string]map[string]outcomes
	if err != nil || json.Unmarshal(output, &theirs) != nil || len(theirs) != len(parsers) {
		t.Fatalf("%#v: %.2000s", err, output)
	}
	compared := 0
	for name, parse := range parsers {
		for log, text := range logs {
			ours, want := parse(text), theirs[name][log]
			compared += len(want)
			for test := range ours {
				want[test] += ""
			}
			for test := range want {
				if ours[test] != want[test] {
					t.Errorf("%s on %s: %.200q is %q, and officially %q", name, log, test, ours[test], want[test])
				}
			}
		}
	}
	t.Logf("%d parsers on %d logs: %d outcomes", len(parsers), len(logs), compared)
}

func TestALogIsJudgedWhole(t *testing.T) {
	wrap := func(tests, status string) string {
		return "+ : '" + markStart + "'\r\n" + tests + "\r\n+ : '" + markEnd + "'\n" + markStatus + " " + status + "\n"
	}
	for log, want := range map[string]int{
		wrap("PASSED a\rPASSED b[1 2]\nXFAIL b[1-3]", "0"): 2,
		wrap("PASSED a\nPASSED b[1]\nFAILED b[12]", "1"):   1,
		wrap("PASSED a\nPASSED b[1]", "2"):                 0,
		wrap("PASSED a\n"+markStatus+" 0", "2"):            0,
		wrap("SKIPPED a", "0"):                             0,
		"PASSED a\n" + wrap("nothing", "0"):                1,
		"PASSED a\n" + wrap("FAILED c", "1"):               0,
		markStart + "\nPASSED a\n":                         0,
	} {
		found, _ := readLog(log, pytest)
		if got := found.sort([]string{"a", "b[1"}, passed, expectedToFail); len(got.Success) != want {
			t.Errorf("%q: %v", log, got)
		}
	}
}
