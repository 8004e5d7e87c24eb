package bench

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/results"
	pages "github.com/paddock-run/paddock/internal/results/report"
	"github.com/paddock-run/paddock/internal/testing/browsertest"
	"github.com/paddock-run/paddock/internal/testing/resultstest"
)

// BenchmarkView times the page in Chromium, on a run of 100,000 made-up records that the server has not yet read.
func BenchmarkView(b *testing.B) {
	const trials = 100_000
	var run resultstest.Run
	for i := range trials {
		trial := resultstest.Scored(fmt.Sprintf("task-%06d", i), 1, float64(i%2))
		trial.Started = trial.Started.Add(time.Duration(i) * 60 * time.Millisecond)
		level := results.Metadata{"level": {fmt.Sprint(i % 5)}}
		run.Tasks = append(run.Tasks, results.Task{ID: trial.TaskID, Attempts: 1, Metadata: level})
		run.Trials = append(run.Trials, trial)
	}
	server := httptest.NewServer(&pages.View{Dirs: []string{run.Write(b)}, Token: "t"})
	defer server.Close()
	browser := browsertest.Start(b)
	timed := func(name string, f func()) { reportTime(b, name+"-ms", median(1, f)) }

	timed("open", func() {
		browser.Open(server.URL + "/#token=t")
		browser.Shows("#range", "of 100,000")
	})
	timed("reload", browser.Reload)
	timed("filter", func() {
		browser.Set("#outcome", "failed")
		browser.Shows("#range", "of 50,000")
	})
	timed("search", func() {
		browser.Set("#search", "task-0999")
		browser.Shows("#range", "1 to 50 of 50")
		browser.Shows("#list", "task-099900")
	})
	timed("trial", func() {
		browser.Click("#list tbody button")
		browser.Shows("article", "reward 0")
	})
}
