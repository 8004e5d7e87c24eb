package eval_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestARunTakesWarmSandboxesAndLeavesNone(t *testing.T) {
	h, server := paddocktest.NewHome(t), opensandboxtest.Start(t, opensandboxtest.Options{})
	var tasks strings.Builder
	for i := range 6 {
		fmt.Fprintf(&tasks,
			`{"id": "t%d", "prompt": "p", "solution": "mkdir mine && : >solved", "verify": "test -e solved"}`+"\n", i)
	}
	req := eval.Request{
		Benchmark:   paddocktest.Choose("tasks", paddocktest.Params{"dataset": h.Write("tasks.jsonl", tasks.String())}),
		Harness:     config.Choice{Ref: "oracle"},
		Environment: paddocktest.Choose("opensandbox", paddocktest.Params{"domain": server.URL, "image": "any:1"}),
		Concurrency: 1, Warm: 2, Out: t.TempDir(),
	}
	// The second run resumes the first, and warms none for the trials that have scores.
	for req.Attempts = 1; req.Attempts <= 2; req.Attempts++ {
		outcome, want := h.Run(req), 6*req.Attempts
		creates := server.Requests(opensandboxtest.OpCreate)
		if outcome.Passed != want || creates != want || len(server.Live()) > 0 {
			t.Errorf("%d passed, of %d creates, and %d are left; want %d",
				outcome.Passed, creates, len(server.Live()), want)
		}
	}
}
