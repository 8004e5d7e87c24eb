package realmodel

import (
	"testing"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestTheManualCanBeFollowed(t *testing.T) {
	s := serve(t, "--parallel", "2", "--ctx-size", "16384", "--n-predict", "60",
		"--chat-template-file", "testdata/tools.jinja")
	for page, shown := range map[string][]string{
		"tutorial.md": {
			"score   1.000", "score   0.000", `expected: "Paris" (match: exact)`, "\nbales.txt\n", "score   0.333",
			"geography",
		},
		"guides/local-model.md":   {"tools        work", "1 scored"},
		"guides/own-benchmark.md": {"1 scored", "sums"},
		"guides/own-agent.md":     {"3 scored", "The capital of France is Paris"},
		"guides/training.md":      {"0.0 [", "Run: touch done.txt", "reward 1.0", "shell"},
		"guides/langchain.md":     {"hello\n", "42\n"},
		"python.md":               {"\n1\n", "a\nb\n"},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			h := pt.NewHome(t)
			h.Use("bwrap")
			h.Env["MODEL"], h.Env["URL"] = "smol", s.url+"/v1"
			output := h.Follow(page)
			t.Log(output)
			pt.Contains(t, output, shown...)
		})
	}
}
