package realmodel

import (
	"os"
	"strings"
	"testing"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestTheManualCanBeFollowed(t *testing.T) {
	// A run stops if the model is shown too little of its tools, as it is of so many by their names alone.
	template, err := os.ReadFile("testdata/tools.jinja")
	pt.Must(t, err)
	whole := strings.Replace(string(template), "t.function.name", "(t.function | tojson)", 1)
	s := serve(t, "--parallel", "2", "--ctx-size", "16384", "--n-predict", "40",
		"--chat-template-file", pt.NewHome(t).Write("tools.jinja", whole))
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
			// Or doctor would ask whatever has the default address.
			h.WriteConfig("environments: {opensandbox: " + pt.JSON(h.Use("opensandbox").Params) + "}")
			h.Env["MODEL"], h.Env["URL"] = "smol", s.url+"/v1"
			output := h.Follow(page)
			t.Log(output)
			pt.Contains(t, output, shown...)
		})
	}
}
