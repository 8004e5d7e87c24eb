package test

import (
	"bytes"
	"fmt"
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
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// TestFailingServersChangeNoScore has agents append to a file, so that a command
// that is lost or sent twice changes a verdict.
func TestFailingServersChangeNoScore(t *testing.T) {
	t.Parallel()
	for _, trials := range []int{12, 200} {
		t.Run(fmt.Sprint(trials), func(t *testing.T) {
			if trials > 100 {
				pt.Long(t)
			}
			h := pt.NewHome(t)
			numberedTasks(h, trials, "true", `[ "$(cat log)" = ab ] && [ $((%d % 3)) != 0 ]`)
			script := modeltest.Turns(
				modeltest.Use("execute", map[string]any{"command": "printf a >> log"}),
				modeltest.Use("execute", map[string]any{"command": "printf b >> log"}),
				modeltest.Reply{Text: "done"})
			sandboxes := opensandboxtest.Start(t, opensandboxtest.Options{})
			sandboxes.FailRandomly(7, 0.1)
			model := modeltest.Start(t, modeltest.Options{Script: script, FaultRate: 0.1, Seed: 7, Forget: true})
			env := pt.Environment{ID: "opensandbox", Params: pt.Params{"domain": sandboxes.URL, "image": "any:1"}}
			args := append(oracleArgs(env, "--concurrency", "12", "--max-error-rate", "0.2", "scripted"),
				model.Flags(abi.ProtocolOpenAI)...)
			args[2] = "react"

			summary := decodeSummary(t, h.Exec(0, args...).Stdout)
			for _, trial := range pt.Trials(t, filepath.Join(h.Dir, "out")) {
				var number int
				_, _ = fmt.Sscanf(trial.TaskID, "t%d", &number)
				if trial.Error == nil && (*trial.Score == 1) != (number%3 != 0) {
					t.Errorf("%s scored %v", trial.TaskID, *trial.Score)
				}
			}
			t.Logf("%d scored and %d errors, after %d faults of the provider and %d of the model",
				summary.Scored, summary.Errored, sandboxes.Injected(), model.Stats().Faults)
			if summary.Scored+summary.Errored != trials || sandboxes.Injected() == 0 || model.Stats().Faults == 0 ||
				len(sandboxes.Live()) > 0 {
				t.Errorf("%d sandboxes are left; summary: %s", len(sandboxes.Live()), pt.JSON(summary))
			}
		})
	}
}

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
	t.Setenv("TMPDIR", t.TempDir())
	run(len(troubles) + 2)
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
