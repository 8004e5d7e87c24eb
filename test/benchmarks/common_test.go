package benchmarks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// record is a row of a data file.
type record = map[string]any

func writeLines(h *pt.Home, name string, records ...record) string {
	var text strings.Builder
	for _, r := range records {
		text.WriteString(pt.JSON(r) + "\n")
	}
	return h.Write(name, text.String())
}

// request returns a run of the reference solutions on local.
func request(benchmark string, params pt.Params) eval.Request {
	return eval.Request{
		Benchmark: pt.Choose(benchmark, params), Harness: pt.Choose("oracle", nil),
		Environment: pt.Choose("local", nil),
	}
}

func with(req eval.Request, harness string, params pt.Params) eval.Request {
	req.Harness = pt.Choose(harness, params)
	return req
}

// describe gives a trial's score and flags, or its error.
func describe(t *results.Trial) string {
	switch {
	case t == nil:
		return "no trial"
	case t.Error != nil:
		return fmt.Sprintf("%s: %s", t.Error.Code, t.Error.Message)
	}
	return strings.Join(append([]string{fmt.Sprint(*t.Score)}, t.Flags...), " ")
}

// wantTrial compares a trial with want, in which "..." stands for any text.
func wantTrial(t *testing.T, name string, trial *results.Trial, want string) {
	t.Helper()
	got := describe(trial)
	start, rest, loose := strings.Cut(want, "...")
	if got != want && (!loose || !strings.HasPrefix(got, start) || !strings.Contains(got, rest)) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func wantRefusal(t *testing.T, h *pt.Home, req eval.Request, parts ...string) {
	t.Helper()
	_, err := h.TryRun(t.Context(), req)
	if !errors.Is(err, abi.BadSettings) {
		t.Fatalf("got %v, want bad settings", err)
	}
	pt.Contains(t, err.Error(), parts...)
}

func trialFile(t *testing.T, o pt.Outcome, id, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(o.Dir, o.Trial(id).Dir, name))
	if err != nil {
		t.Error(err)
	}
	return string(text)
}
