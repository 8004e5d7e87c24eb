package test

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// holdings is what this process has that a run could leak.
type holdings struct{ goroutines, descriptors, processes, files int }

func takeStock(h *pt.Home) (stock holdings, heap uint64) {
	// Pooled buffers, and what has a finalizer, outlive one collection.
	for range 3 {
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/proc/self/fd")
	stock = holdings{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors)}
	state := h.Env["XDG_STATE_HOME"]
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, name := range environments {
		if environ, _ := os.ReadFile(name); bytes.Contains(environ, []byte(state)) {
			stock.processes++
		}
	}
	children, _ := filepath.Glob("/proc/self/task/*/children")
	for _, name := range children {
		pids, _ := os.ReadFile(name)
		stock.processes += len(strings.Fields(string(pids)))
	}
	for _, dir := range []string{state, os.TempDir()} {
		_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { stock.files++; return nil })
	}
	return stock, memory.HeapAlloc
}

// sizeOf returns the bytes in all the files under dir.
func sizeOf(t *testing.T, dir string) (size int64) {
	t.Helper()
	pt.Must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

// TestSoak runs trials of which one in twenty goes wrong in some way, and
// expects the process to end with what it began with.
func TestSoak(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	trials := 200
	if os.Getenv("PADDOCK_TEST_SOAK") != "" {
		trials = 100_000
	}
	troubles := []pt.Params{
		{"solution": `rm -r "${HOME%/home}"`},
		{"solution": "sleep 3600", "agent_timeout_seconds": 0.05},
		{"solution": "sleep 3600 & setsid sleep 3600 &"},
		{"solution": "mkdir d; touch d/f; chmod 0 d; kill -9 0"},
		{"setup": "exit 1"},
	}
	// A flood takes 70 MiB of the run directory, as JSON spells NUL in six bytes, so floods are rare.
	const floodEvery, maxBytesPerFlood, maxBytesPerTrial = 5_000, 80 << 20, 4 << 10
	h := pt.NewHome(t)
	run := func(trials int) {
		random := rand.New(rand.NewPCG(8, 0))
		var lines strings.Builder
		for i := range trials {
			task := pt.Params{"id": i, "prompt": "p", "solution": "echo x > f", "verify": "test -s f"}
			switch {
			case i < len(troubles):
				maps.Copy(task, troubles[i])
			case i%floodEvery == len(troubles):
				task["solution"] = "head -c 12000000 /dev/zero"
			case random.IntN(20) == 0:
				maps.Copy(task, troubles[random.IntN(len(troubles))])
			}
			lines.WriteString(pt.JSON(task) + "\n")
		}
		out := filepath.Join(h.Dir, "out")
		outcome := h.Run(eval.Request{
			Benchmark: pt.Choose("tasks", pt.Params{"dataset": h.Write("tasks.jsonl", lines.String())}),
			Harness:   pt.Choose("oracle", nil), Environment: pt.Choose("local", nil), Concurrency: 32, Out: out,
		})
		if outcome.Scored+outcome.Errored != trials || outcome.Errored < 2 ||
			outcome.Passed < trials*9/10-len(troubles)-1 {
			t.Errorf("summary: %s", pt.JSON(outcome.Summary))
		}
		size, most := sizeOf(t, out), int64(trials)*maxBytesPerTrial+int64(trials/floodEvery+1)*maxBytesPerFlood
		if size > most {
			t.Errorf("the run directory holds %d bytes, want at most %d", size, most)
		}
		pt.Must(t, os.RemoveAll(out))
	}
	wantNoLeak(t, h, run, len(troubles)+2, trials)
}

// TestSoakOfPrograms has each trial use the daemon and the relay, and save its work.
func TestSoakOfPrograms(t *testing.T) {
	pt.Long(t)
	trials := 60
	if os.Getenv("PADDOCK_TEST_SOAK") != "" {
		trials = 5_000
	}
	h := pt.NewHome(t)
	env := h.Use("bwrap")
	model := modeltest.Start(t, modeltest.Options{Script: appendsAB, FaultRate: 0.05, Seed: 7, Forget: true})
	run := func(trials int) {
		out := filepath.Join(h.Dir, "out")
		dataset := numberedTasks(h, trials, "true", `[ "$(cat log)" = ab ]`)
		outcome := h.Run(eval.Request{
			Benchmark: pt.Choose("tasks", pt.Params{"dataset": dataset}),
			Harness:   pt.Choose("command", obedient), Environment: env.Choice(), Concurrency: 16, Out: out,
			Model: pt.Choose("scripted", pt.Params{"base_url": model.BaseURL(abi.ProtocolOpenAI)}),
		})
		if outcome.Passed != trials {
			t.Errorf("summary: %s", pt.JSON(outcome.Summary))
		}
		pt.Must(t, os.RemoveAll(out))
	}
	wantNoLeak(t, h, run, 2, trials)
}

// wantNoLeak expects the process to hold no more after many trials than after a few.
func wantNoLeak(t *testing.T, h *pt.Home, run func(trials int), few, trials int) {
	t.Setenv("TMPDIR", t.TempDir())
	run(few)
	// Blobs' files are closed by the collector, and what absorbs a service's output ends after it.
	settle := func(done func(holdings) bool) (stock holdings, heap uint64) {
		for range 200 {
			if stock, heap = takeStock(h); done(stock) {
				break
			}
			time.Sleep(50 * time.Millisecond)
		}
		return stock, heap
	}
	var last holdings
	before, heapBefore := settle(func(stock holdings) bool {
		steady := stock == last
		last = stock
		return steady
	})
	run(trials)
	within := func(s holdings) bool {
		return s.goroutines <= before.goroutines && s.descriptors <= before.descriptors &&
			s.processes <= before.processes && s.files <= before.files
	}
	after, heapAfter := settle(within)
	t.Logf("before: %+v and %d KiB of heap; after %d trials: %+v and %d KiB",
		before, heapBefore>>10, trials, after, heapAfter>>10)
	if !within(after) || heapAfter > heapBefore+16<<20 {
		t.Error("something has leaked")
	}
}

// Each sandbox is destroyed just as a process that has left its group is changing its program.
func TestNoProcessEscapesAsItStarts(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	h := pt.NewHome(t)
	numberedTasks(h, 1000, "sleep 60 & setsid sleep 60 &", "true")
	h.Exec(0, oracleArgs(h.Use("local"), "--concurrency=32")...)
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, name := range environments {
		if environ, _ := os.ReadFile(name); bytes.Contains(environ, []byte(h.Env["XDG_STATE_HOME"]+"/")) {
			t.Errorf("a sandbox's process is left: %s", name)
		}
	}
}
