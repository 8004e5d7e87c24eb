package bench

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const solve, verify = "echo done > answer.txt", "test -s answer.txt"

func trivialTasks(h *pt.Home, n int) {
	var lines strings.Builder
	for i := range n {
		lines.WriteString(pt.JSON(pt.Params{
			"id": fmt.Sprint("t", i), "prompt": "Write answer.txt.", "solution": solve, "verify": verify,
		}) + "\n")
	}
	h.Write("tasks.jsonl", lines.String())
}

func runAll(b *testing.B, h *pt.Home, args ...string) cost {
	b.Helper()
	return runOn(b, h, "local", args...)
}

// runOn expects every trial to pass.
func runOn(b *testing.B, h *pt.Home, env string, args ...string) cost {
	b.Helper()
	c := paddock(b, h, append([]string{"run", "--env", env, "--json"}, args...)...)
	var summary struct{ Planned, Passed int }
	if err := json.Unmarshal([]byte(c.stdout), &summary); err != nil || summary.Passed != summary.Planned {
		b.Fatalf("%v: %s", err, c.stdout)
	}
	return c
}

func runTasks(b *testing.B, h *pt.Home, harness string, more ...string) cost {
	b.Helper()
	return runAll(b, h,
		append([]string{"tasks", harness, "--benchmark-params", `{"dataset":"tasks.jsonl"}`}, more...)...)
}

// bare times n jobs, so many at once.
func bare(b *testing.B, n, atOnce int, job func(i int) error) time.Duration {
	var jobs errgroup.Group
	jobs.SetLimit(atOnce)
	began := time.Now()
	for i := range n {
		jobs.Go(func() error { return job(i) })
	}
	pt.Must(b, jobs.Wait())
	return time.Since(began)
}

func sh(dir, line string) error {
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	return cmd.Run()
}

// inTurn measures Paddock and its floor in turn, and reports the medians.
func inTurn(b *testing.B, rounds int, ours func() cost, floor func() time.Duration) {
	var our, their []time.Duration
	var peak float64
	for range rounds {
		c := ours()
		our, their, peak = append(our, c.time), append(their, floor()), max(peak, c.peakMB)
	}
	report(b, middle(our), "floor", middle(their))
	b.ReportMetric(peak, "peak-MB")
}

func BenchmarkStartUp(b *testing.B) {
	h := pt.NewHome(b)
	for _, args := range [][]string{{"--help"}, {"plugin", "list"}, {"config", "docs", "env", "opensandbox"}} {
		b.Run(strings.Join(args, "_"), func(b *testing.B) {
			reportTime(b, "ms", median(31, func() { paddock(b, h, args...) }))
		})
	}
}

func BenchmarkOneTrial(b *testing.B) {
	h := pt.NewHome(b)
	trivialTasks(h, 1)
	run := func() { runTasks(b, h, "oracle") }
	run()
	b.Run("warm", func(b *testing.B) { reportTime(b, "ms", median(15, run)) })
	h.Env["XDG_CACHE_HOME"], h.Env["GOCACHE"] = b.TempDir(), b.TempDir()
	b.Run("cold", func(b *testing.B) { reportTime(b, "ms", median(1, run)) })
}

func BenchmarkThousandTrials(b *testing.B) {
	const trials, atOnce = 1000, 16
	h := pt.NewHome(b)
	trivialTasks(h, trials)
	runTasks(b, h, "oracle", "--benchmark-params", `{"limit":1}`)
	inTurn(b, 5, func() cost {
		return runTasks(b, h, "oracle", "--concurrency", fmt.Sprint(atOnce))
	}, func() time.Duration {
		return bare(b, trials, atOnce, func(i int) error {
			own := strings.NewReplacer("answer", fmt.Sprint(i)).Replace
			return errors.Join(sh(h.Dir, own(solve)), sh(h.Dir, own(verify)))
		})
	})
}

func BenchmarkHumanEval(b *testing.B) {
	dataset := pt.Shared(b, "data/humaneval/HumanEval.jsonl.gz")
	f, err := os.Open(dataset)
	pt.Must(b, err)
	defer func() { _ = f.Close() }()
	text, err := gzip.NewReader(f)
	pt.Must(b, err)
	var programs []string
	for decoder := json.NewDecoder(text); ; {
		var p map[string]string
		if err := decoder.Decode(&p); err == io.EOF {
			break
		} else {
			pt.Must(b, err)
		}
		programs = append(programs,
			p["prompt"]+p["canonical_solution"]+"\n"+p["test"]+"\ncheck("+p["entry_point"]+")\n")
	}
	h := pt.NewHome(b)
	args := []string{
		"humaneval", "oracle", "--concurrency", "4", "--benchmark-params", pt.JSON(pt.Params{"dataset": dataset}),
	}
	runAll(b, h, append(args, "--benchmark-params", `{"limit":1}`)...)
	inTurn(b, 3, func() cost { return runAll(b, h, args...) }, func() time.Duration {
		return bare(b, len(programs), 4, func(i int) error {
			cmd := exec.Command("python3", "-")
			cmd.Stdin, cmd.Env = strings.NewReader(programs[i]), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.Dir}
			return cmd.Run()
		})
	})
}

// BenchmarkAgents runs react agents that each call a tool five times. The model
// server runs in this process, on the same cores; the floor has none.
func BenchmarkAgents(b *testing.B) {
	const toolCalls = 5
	for _, c := range []struct {
		agents, rounds int
		think          time.Duration
	}{{1000, 5, time.Second}, {10_000, 1, 30 * time.Second}} {
		b.Run(fmt.Sprint(c.agents), func(b *testing.B) {
			h := pt.NewHome(b)
			trivialTasks(h, c.agents)
			script := modeltest.Turns(append(slices.Repeat([]modeltest.Reply{
				modeltest.Use("execute", map[string]any{"command": solve}),
			}, toolCalls), modeltest.Reply{Text: "done"})...)
			run := func(think time.Duration, more ...string) cost {
				server := modeltest.Start(b, modeltest.Options{Script: script, Delay: think, Forget: true})
				return runTasks(b, h, "react", slices.Concat([]string{
					"scripted", "--concurrency", fmt.Sprint(c.agents),
				}, server.Flags(abi.ProtocolOpenAI), more)...)
			}
			run(0, "--benchmark-params", `{"limit":1}`)
			processes := make(chan struct{}, 256)
			inTurn(b, c.rounds, func() cost { return run(c.think) }, func() time.Duration {
				return bare(b, c.agents, c.agents, func(i int) (err error) {
					for _, line := range append(slices.Repeat([]string{solve}, toolCalls), verify) {
						time.Sleep(c.think)
						processes <- struct{}{}
						err = errors.Join(err, sh(h.Dir, strings.ReplaceAll(line, "answer", fmt.Sprint(i))))
						<-processes
					}
					return err
				})
			})
		})
	}
}

// BenchmarkLargeRun shows that time and memory follow the work, at ten and a
// hundred times the usual size.
func BenchmarkLargeRun(b *testing.B) {
	for _, trials := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(trials), func(b *testing.B) {
			h := pt.NewHome(b)
			trivialTasks(h, trials)
			runTasks(b, h, "oracle", "--benchmark-params", `{"limit":1}`)
			note := func(name string, c cost) {
				reportTime(b, name+"-ms", c.time)
				b.ReportMetric(c.peakMB, name+"-MB")
			}
			note("run", runTasks(b, h, "oracle", "--concurrency", "16", "--out", "out"))
			note("resume", runTasks(b, h, "oracle", "--out", "out"))
			note("report", paddock(b, h, "report", "out"))
			html := h.Command("report", "out", "--format", "html")
			html.Args = append([]string{
				"sh", "-c", `exec "$@" >` + abi.Quote(filepath.Join(h.Dir, "report.html")), "sh",
			}, html.Args...)
			html.Path = "/bin/sh"
			note("html", measure(b, html))
		})
	}
}
