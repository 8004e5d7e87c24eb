package host_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestRolloutsNumberTheirAttemptsAcrossOpenings(t *testing.T) {
	h, files := open(t), paddocktest.NewHome(t)
	dataset := files.Write("tasks.yaml",
		"[{id: a, prompt: Touch it., verify: test -f it}, {id: b, prompt: b, target: b}]")
	e := host.Evaluation{
		Benchmark:   host.Choice{Name: "tasks", Params: map[string]any{"dataset": dataset}},
		Environment: host.Choice{Name: "local"}, Out: filepath.Join(files.Dir, "out"),
	}
	touch := func(_ context.Context, turn *host.Turn) (string, error) {
		return turn.Call("execute", `{"command": "touch it"}`, "").Text, nil
	}
	for opening := range 2 {
		r, err := h.Rollouts(t.Context(), e)
		must(t, err)
		good, err := r.Drive(t.Context(), "a", touch)
		must(t, err)
		bad, err := r.Drive(t.Context(), "a", func(context.Context, *host.Turn) (string, error) {
			return "", errors.New("the trainer broke")
		})
		must(t, err)
		if !good.Trial.Passed() || bad.Trial.Score != nil || bad.Trial.Attempt != 2*opening+2 {
			t.Errorf("got %s and %s", paddocktest.JSON(good.Trial), paddocktest.JSON(bad.Trial))
		}
		if open := paddocktest.Trials(t, r.Dir); len(open) != 2*opening+2 {
			t.Errorf("a reader finds %d trials while they are open", len(open))
		}
		if _, err := r.Attempt(t.Context(), "a"); !errors.Is(err, abi.Invalid) {
			t.Errorf("with no Harness, an attempt gave %v", err)
		}
		summary, err := r.Close()
		if err != nil || summary.Planned != 2*opening+2 || summary.Errored != opening+1 || summary.Mean != 1 {
			t.Errorf("got %+v, %v", summary, err)
		}
		if _, err := r.Drive(t.Context(), "a", touch); !errors.Is(err, abi.Canceled) {
			t.Errorf("after Close, got %v", err)
		}
	}
}
