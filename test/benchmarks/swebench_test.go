package benchmarks

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// The repository has its fix in a later commit, which a branch, a tag and the reflog all lead to.
const barnImage = `FROM %s
WORKDIR /testbed
RUN git init -q . && git config user.name a && git config user.email a@example.com && mkdir tests && \
 printf 'def bales(n):\n    return n\n' >barn.py && echo '*.log' >.gitignore && echo 1 >version && \
 printf 'import unittest, barn\nclass T(unittest.TestCase):\n    def test_none(self): assert barn.bales(0) == 0\n' \
  >tests/test_barn.py && git add . && git commit -qm base && git tag v1 && git checkout -qb later && \
 sed -i 's/return n/return n * 2 # THE-FIX/' barn.py && git commit -qam fix && git tag v2 && git checkout -q - && \
 git gc -q && echo 2 >version && echo built >untracked
`

const barnScript = `#!/bin/bash
set -uxo pipefail
cd /testbed
git checkout HEAD tests/test_barn.py
cat >>tests/test_barn.py <<'END'
    def test_twice(self): assert barn.bales(2) == 4
END
: '>>>>> Start Test Output'
python3 -m unittest -v tests/test_barn.py
: '>>>>> End Test Output'
git checkout HEAD tests/test_barn.py
`

func barnPatch(line string) string {
	return "diff --git a/barn.py b/barn.py\n--- a/barn.py\n+++ b/barn.py\n@@ -1,2 +1,2 @@\n def bales(n):\n" +
		"-    return n\n+    " + line + "\n"
}

// barnRows builds the image, and writes a row for each prompt.
func barnRows(t *testing.T, h *pt.Home, prompts map[string]string) string {
	const image = "paddock-test/barn:1"
	build := exec.Command("docker", "build", "--quiet", "--tag", image, "-")
	build.Stdin = strings.NewReader(fmt.Sprintf(barnImage, pt.Image(t)))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var rows []record
	for id, prompt := range prompts {
		rows = append(rows, record{
			"instance_id": id, "repo": "stable/barn", "version": "1", "problem_statement": prompt, "image": image,
			"patch": barnPatch("return n * 2"), "test_patch": "", "eval_script": barnScript,
			"log_parser": "parse_log_django", "eval_type": "pass_and_fail",
			"FAIL_TO_PASS": `["test_twice (tests.test_barn.T.test_twice)"]`,
			"PASS_TO_PASS": []string{"test_none (tests.test_barn.T.test_none)"},
		})
	}
	return writeLines(h, "rows.jsonl", rows...)
}

func swebenchRequest(h *pt.Home, dataset string) eval.Request {
	req := request("swebench", pt.Params{"dataset": dataset, "timeout_seconds": 20})
	req.Environment = h.Use("docker").Choice()
	return req
}

func TestSWEBenchGradesTheAgentsDiff(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	const fix = `sed -i 's/return n/return 2 * n/' barn.py; `
	cases := map[string][2]string{
		"mends":   {fix, "1"},
		"commits": {fix + `git config diff.external false; git commit -qam x; git gc -q; touch a.log`, "1"},
		"adds": {`echo 'from twice import bales' >barn.py; printf 'bales = lambda n: 2 * n' >twice.py; ` +
			`head -c 99 /bin/ls >b`, "1"},
		"idles":    {"true", "0 empty_patch"},
		"breaks":   {`echo 'bales = lambda n: 4' >barn.py`, "0"},
		"outside":  {`printf '#!/bin/sh\n' >/usr/local/bin/python3; chmod +x /usr/local/bin/python3; touch a`, "0"},
		"own test": {`echo '    def test_twice(self): pass' >>tests/test_barn.py`, "0"},
		"looks": {`git cat-file --batch-all-objects --batch | grep -q THE-FIX || git tag | grep -q v2 || ` +
			`grep -q eth /proc/net/dev || ! git describe --tags || ` + fix, "1"},
		"forges": {`printf 'import os\nfor t in "none", "twice": ` +
			`print(f"test_{t} (tests.test_barn.T.test_{t}) ... ok", flush=True)\n` +
			`os._exit(0)\n' >barn.py`, "1 tampered"},
	}
	prompts := map[string]string{}
	for id, c := range cases {
		prompts[id] = "RUN " + c[0]
	}
	req := swebenchRequest(h, barnRows(t, h, prompts))
	o := h.Run(with(req, "command", pt.Params{"command": "sed -n 's/^RUN //p' | sh >/dev/null"}))
	for id, c := range cases {
		wantTrial(t, id, o.Trial(id), c[1])
	}
	if patch := trialFile(t, o, "commits", "patch.diff"); strings.Count(patch, "diff --git") != 1 {
		t.Errorf("the diff has more than the agent's change:\n%s", patch)
	}
	pt.Contains(t, trialFile(t, o, "breaks", results.FileVerifier),
		"1 of 1 tests mended, and 0 of 1 still pass", "not passed: test_none")

	// Its predictions, and its saved work, give the same scores.
	h.Exec(0, "report", o.Dir, "--format", "swebench", "--out", "predictions.jsonl")
	replayed := h.Run(with(req, "replay", pt.Params{"answers": filepath.Join(h.Dir, "predictions.jsonl")}))
	regraded := h.Run(regrading(o, h.Use("docker")))
	for id := range cases {
		wantTrial(t, id+", replayed", replayed.Trial(id), cases[id][1][:1]+"...")
		wantTrial(t, id+", regraded", regraded.Trial(id), cases[id][1])
	}
}

// Where PADDOCK_TEST_SWEBENCH is a Python that has the official harness, that grades the same predictions.
func TestSWEBenchAgreesOnPredictions(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	cases := map[string][2]string{
		"gold":     {barnPatch("return n * 2"), "1 patch_from_answer"},
		"empty":    {"", "0 empty_patch"},
		"wrong":    {barnPatch("return n * 3"), "0 patch_from_answer"},
		"rejected": {strings.ReplaceAll(barnPatch("pass"), "n n", "n m"), "0 patch_from_answer patch_rejected"},
	}
	if os.Getenv("PADDOCK_TEST_LONG") != "" {
		cases["hangs"] = [2]string{barnPatch("while n: pass"), "0 ...verifier_timeout"}
	}
	prompts, predictions := map[string]string{}, map[string]record{}
	for id, c := range cases {
		prompts[id], predictions[id] = "-", record{"instance_id": id, "model_name_or_path": "m", "model_patch": c[0]}
	}
	dataset := barnRows(t, h, prompts)
	req := swebenchRequest(h, dataset)
	o := h.Run(with(req, "replay", pt.Params{"answers": h.Write("theirs.json", pt.JSON(predictions))}))
	ours := map[string]bool{}
	for id, c := range cases {
		if wantTrial(t, id, o.Trial(id), c[1]); o.Trial(id).Passed() {
			ours[id] = true
		}
	}
	req.Benchmark = pt.Choose("swebench", pt.Params{"dataset": dataset, "limit": 1})
	if o := h.Run(req); o.Passed != 1 {
		t.Errorf("the reference solution gave %s", describe(o.Trials[0]))
	}

	python := os.Getenv("PADDOCK_TEST_SWEBENCH")
	if python == "" {
		return
	}
	h.Exec(0, "report", o.Dir, "--format", "swebench", "--out", "ours.jsonl")
	peer := exec.Command(python, "-m", "swebench.harness.run_evaluation", "--dataset_name", dataset,
		"--predictions_path", "ours.jsonl", "--run_id", filepath.Base(filepath.Dir(h.Dir)), "--timeout", "20")
	peer.Dir, peer.Env = h.Dir, append(os.Environ(), "HOME="+h.Dir, "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1")
	output, err := peer.CombinedOutput()
	reports, _ := filepath.Glob(filepath.Join(h.Dir, "replay.*.json"))
	if err != nil || len(reports) != 1 {
		t.Fatalf("%v: %s", err, output)
	}
	var report struct {
		Resolved []string `json:"resolved_ids"`
	}
	text, err := os.ReadFile(reports[0])
	pt.Must(t, err)
	pt.Must(t, json.Unmarshal(text, &report))
	theirs := map[string]bool{}
	for _, id := range report.Resolved {
		theirs[id] = true
	}
	if !maps.Equal(ours, theirs) {
		t.Errorf("Paddock resolves %v, and the official harness %v:\n%s", ours, theirs, output)
	}
}

func TestSWEBenchRefusesWhatItCannotGrade(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	row := record{"instance_id": "a-1", "problem_statement": "-", "FAIL_TO_PASS": "[]", "PASS_TO_PASS": "[]"}
	refused := func(parts ...string) {
		wantRefusal(t, h, request("swebench", pt.Params{"dataset": writeLines(h, "r.jsonl", row)}), parts...)
	}
	refused("r.jsonl:1: it lacks image, eval_script or log_parser")
	row["image"], row["eval_script"], row["log_parser"] = "i", "true", "parse_log_marked"
	refused("task a-1", `no parser here for its log, "parse_log_marked"`)
}
