package test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// The suite's own test runs it on the recorded server and the real one, through the proxy.
func TestOpenSandboxConformance(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	check := func(t *testing.T, h *paddocktest.Home, env paddocktest.Environment) {
		r, err := conformance.Check(t.Context(), h.App().Providers, env.Choice(), conformance.Options{})
		paddocktest.Must(t, err)
		expectConformance(t, r)
	}
	t.Run("newer", func(t *testing.T) {
		o := startOSB(t, opensandboxtest.Options{Newer: true}, nil)
		check(t, o.home, o.env)
		o.wantNoneLeft(t)
		if o.Snapshots() != 0 {
			t.Errorf("%d snapshots are left", o.Snapshots())
		}
	})
	for _, id := range []string{"opensandbox", "opensandbox-real"} {
		t.Run("direct-"+id, func(t *testing.T) {
			h := paddocktest.NewHome(t)
			env := h.Use(id)
			env.Params["use_server_proxy"] = false
			check(t, h, env)
		})
	}
}

func TestOpenSandboxHumanEval(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	const tasks = 20
	h := paddocktest.NewHome(t)
	env := h.Use("opensandbox-real")
	outcome := h.Run(eval.Request{
		Benchmark: paddocktest.Choose("humaneval",
			paddocktest.Params{"dataset": paddocktest.Shared(t, "data/humaneval/HumanEval.jsonl.gz"), "limit": tasks}),
		Harness:     paddocktest.Choose("oracle", nil),
		Environment: env.Choice(),
	})
	if got := fmt.Sprint(outcome.Planned, outcome.Passed, outcome.Errored); got != fmt.Sprint(tasks, tasks, 0) {
		t.Errorf("planned, passed and errored = %s", got)
	}
	left, err := h.Provider(env.Choice()).List(t.Context(), nil)
	paddocktest.Must(t, err)
	if len(left) != 0 {
		t.Errorf("the server still lists %v", left)
	}
}

// A Docker snapshot keeps the labels and variables by which the server finds a sandbox's sidecar.
func TestOpenSandboxSnapshotUnderAnotherPolicy(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h := paddocktest.NewHome(t)
	p := h.Provider(h.Use("opensandbox-real").Choice())
	spec := p.DefaultSpec()
	spec.Network.Mode = abi.NetworkNone
	first, err := p.Create(t.Context(), spec)
	paddocktest.Must(t, err)
	defer func() { paddocktest.Must(t, first.Destroy(t.Context())) }()
	osbShell(t, first, "echo kept >/note")
	saved, err := first.Snapshot(t.Context())
	paddocktest.Must(t, err)
	defer func() { paddocktest.Must(t, p.DeleteSnapshot(t.Context(), saved)) }()
	for _, mode := range []string{abi.NetworkPublic, abi.NetworkNone} {
		box, err := p.Create(t.Context(), abi.SandboxSpec{Snapshot: saved, Network: abi.Network{Mode: mode}})
		paddocktest.Must(t, err)
		note, err := box.Download(t.Context(), "/note", 0)
		paddocktest.Must(t, errors.Join(err, box.Destroy(t.Context())))
		if osbText(t, note) != "kept\n" {
			t.Errorf("%s: the note is %q", mode, osbText(t, note))
		}
	}
}
