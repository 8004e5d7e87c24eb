package benchmarks

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/config"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// eachSize runs a test on the first few tasks of a published set and, as a long test, on all.
func eachSize(t *testing.T, name string, few, all int, test func(*testing.T, *pt.Home, pt.Params, int)) {
	dataset := pt.Shared(t, "data/"+name)
	t.Run("few", func(t *testing.T) { test(t, pt.NewHome(t), pt.Params{"dataset": dataset, "limit": few}, few) })
	t.Run("all", func(t *testing.T) {
		pt.Long(t)
		test(t, pt.NewHome(t), pt.Params{"dataset": dataset}, all)
	})
}

func wantPassed(t *testing.T, o pt.Outcome, passed, of int) {
	t.Helper()
	if o.Passed != passed || o.Scored != of || o.Planned != of {
		t.Errorf("%s: %d passed of %d scored and %d planned, want %d of %d",
			o.Harness, o.Passed, o.Scored, o.Planned, passed, of)
	}
}

func readLines(t *testing.T, name string) (records []record) {
	t.Helper()
	text, err := os.ReadFile(name)
	pt.Must(t, err)
	for line := range strings.Lines(string(text)) {
		var r record
		pt.Must(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

var verdicts = map[any]string{true: "1", false: "0"}

// The proxy keeps the test from the real address, whatever goes wrong.
func TestDefaultDataSetsArePinnedToThePublishedFiles(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	for id, name := range map[string]string{
		"humaneval": "HumanEval.jsonl.gz", "mbpp": "mbpp.jsonl", "gsm8k": "test.jsonl",
	} {
		h := pt.NewHome(t)
		h.Env["HTTPS_PROXY"], h.Env["NO_PROXY"], h.Env["no_proxy"] = proxy.URL, "", ""
		content, err := os.ReadFile(pt.Shared(t, "data/"+id+"/"+name))
		pt.Must(t, err)
		cached := h.Write(fmt.Sprintf("%s/paddock/downloads/%x-%s",
			h.Env["XDG_CACHE_HOME"], sha256.Sum256(content), name), string(content))
		args := []string{"run", id, "oracle", "--env", "local", "--dry-run"}
		pt.Contains(t, h.Exec(0, args...).Stdout,
			map[string]string{"humaneval": "164", "mbpp": "974", "gsm8k": "1319"}[id]+" tasks")
		pt.Must(t, os.Remove(cached))
		pt.Contains(t, h.Exec(1, args...).Stderr, name, `the parameter "dataset"`)
	}
}

func TestHumanEval(t *testing.T) {
	t.Parallel()
	needPython(t)
	answers := pt.Shared(t, "data/humaneval/reflexion_humaneval_py_pass_at_1.jsonl")
	eachSize(t, "humaneval/HumanEval.jsonl.gz", 4, 164, func(t *testing.T, h *pt.Home, params pt.Params, n int) {
		req := request("humaneval", params)
		wantPassed(t, h.Run(req), n, n)
		wantPassed(t, h.Run(with(req, "nop", nil)), 0, n)
		o := h.Run(with(req, "replay", pt.Params{"answers": answers, "answer_field": "solution"}))
		published := map[any]any{}
		for _, r := range readLines(t, answers) {
			published[r["task_id"]] = r["is_solved"]
		}
		for _, trial := range o.Trials {
			wantTrial(t, trial.TaskID, trial, verdicts[published[trial.TaskID]])
		}
		if n == 164 {
			wantPassed(t, o, 150, n)
		}
	})
}

func TestMBPP(t *testing.T) {
	t.Parallel()
	needPython(t)
	eachSize(t, "mbpp/mbpp.jsonl", 5, 974, func(t *testing.T, h *pt.Home, params pt.Params, n int) {
		wantPassed(t, h.Run(request("mbpp", params)), n, n)
	})
}

func TestGSM8K(t *testing.T) {
	t.Parallel()
	answers := pt.Shared(t, "data/gsm8k/example_model_solutions.jsonl")
	eachSize(t, "gsm8k/test.jsonl", 40, 1319, func(t *testing.T, h *pt.Home, params pt.Params, n int) {
		req := request("gsm8k", params)
		req.Environment = config.Choice{}
		wantPassed(t, h.Run(req), n, n)
		models, published := []string{"175b_verification"}, readLines(t, answers)[:n]
		if n == 1319 {
			models = append(models, "175b_finetuning", "6b_finetuning", "6b_verification")
		}
		for _, model := range models {
			o := h.Run(with(req, "replay", pt.Params{"answers": answers, "answer_field": model + ".solution"}))
			for i, r := range published {
				id := strconv.Itoa(i)
				wantTrial(t, model+" "+id, o.Trial(id), verdicts[r[model].(record)["is_correct"]])
			}
		}
	})
}
