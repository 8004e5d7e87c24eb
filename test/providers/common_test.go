package providers

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/sandbox"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func expect(t *testing.T, box *sandbox.Box, line, want string) {
	t.Helper()
	res, err := box.Exec(t.Context(), abi.Command{Shell: line, TimeoutMS: 60_000})
	pt.Must(t, err)
	if got := blob.Excerpt(res.Stdout); got != want {
		t.Errorf("%s: got %q (%s), want %q", line, got, blob.Excerpt(res.Stderr), want)
	}
}

func wantError(t *testing.T, err error, code abi.Code, parts ...string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got %+v, want %s", abi.AsError(err), code)
	}
	pt.Contains(t, err.Error(), parts...)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// numbered writes n tasks, of which every third fails. Each solution and verifier takes a pause.
func numbered(h *pt.Home, n int, pause string) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintln(&lines, pt.JSON(pt.Params{
			"id": fmt.Sprint("t", i), "prompt": "-", "solution": fmt.Sprintf("sleep %s; echo %d >answer", pause, i%3),
			"verify": "sleep " + pause + " && grep '[12]' answer",
		}))
	}
	return h.Write("tasks.jsonl", lines.String())
}

func oracle(env pt.Environment, dataset string) eval.Request {
	return eval.Request{
		Benchmark: pt.Choose("tasks", pt.Params{"dataset": dataset}), Harness: pt.Choose("oracle", nil),
		Environment: env.Choice(),
	}
}

// scoresAsOnDocker runs the shared Harbor cases but those left out, on the test image.
func scoresAsOnDocker(t *testing.T, h *pt.Home, env pt.Environment, leftOut ...string) {
	set := filepath.Join(h.Dir, "set")
	pt.Must(t, os.CopyFS(set, os.DirFS(pt.Shared(t, "cases/harbor"))))
	rename := `grep -rl python:3.11-slim . | xargs sed -i "s|python:3.11-slim|$0|"`
	cmd := exec.Command("sh", "-c", rename, pt.Image(t))
	cmd.Dir = set
	pt.Must(t, cmd.Run())
	text, err := os.ReadFile(filepath.Join(set, "expected.json"))
	pt.Must(t, err)
	var expected map[string]map[string]float64
	pt.Must(t, json.Unmarshal(text, &expected))
	var ids []string
	for id := range expected {
		if !slices.Contains(leftOut, id) {
			ids = append(ids, id)
		}
	}
	for _, harness := range []string{"oracle", "nop"} {
		outcome := h.Run(eval.Request{
			Benchmark: pt.Choose("harbor", pt.Params{"dataset": set, "sample_ids": ids}),
			Harness:   pt.Choose(harness, nil), Environment: env.Choice(),
		})
		for _, id := range ids {
			if trial := outcome.Trial(id); trial.Score == nil || *trial.Score != expected[id][harness] {
				t.Errorf("%s with %s: want %v, got %s", id, harness, expected[id][harness], pt.JSON(trial))
			}
		}
	}
}
