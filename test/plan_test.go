package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestAPlanTooLargeToHoldItsTasks(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	write := func(target string) {
		var lines strings.Builder
		for i := range 20 { // more than a plan holds
			lines.WriteString(pt.JSON(pt.Params{
				"id": fmt.Sprint("t", i), "prompt": strings.Repeat("p", 1<<20), "target": target,
				"files": pt.Params{"f": pt.Params{"from": "given"}},
			}) + "\n")
		}
		h.Write("tasks.jsonl", lines.String())
	}
	run := func(status int, more ...string) pt.Result {
		t.Helper()
		return h.Exec(status, oracleArgs(h.Use("local"), more...)...)
	}
	write("yes")
	h.Write("given", "first")
	if summary := decodeSummary(t, run(0).Stdout); summary.Passed != 20 { // each page is listed when its turn comes
		t.Errorf("%d passed", summary.Passed)
	}
	pt.Contains(t, run(0).Stderr, "nothing left to do")
	pt.Contains(t, run(2, "--rerun", "t20").Stderr, `no task "t20"`)
	pt.Contains(t, run(0, "--attempts", "2", "--dry-run").Stdout, `"due": 20`)

	// Size and time do not tell.
	name := filepath.Join(h.Dir, "tasks.jsonl")
	before, err := os.Stat(name)
	pt.Must(t, err)
	write("yep")
	pt.Must(t, os.Chtimes(name, before.ModTime(), before.ModTime()))
	pt.Contains(t, run(2).Stderr, "tasks differs")

	write("yes")
	run(0)
	h.Write("given", "other")
	pt.Contains(t, run(2).Stderr, "tasks differs")
}
