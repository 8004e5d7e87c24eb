package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// program returns the one that a variable names, to be run in a home with a file of testdata.
func program(b *testing.B, h *pt.Home, variable, file string) func(args ...string) *exec.Cmd {
	name := os.Getenv(variable)
	if name == "" {
		b.Skipf("%s is not set", variable)
	}
	script, err := os.ReadFile(filepath.Join("testdata", file))
	pt.Must(b, err)
	h.Write(file, string(script))
	h.Env["PADDOCK_BIN"], h.Env["PYTHONDONTWRITEBYTECODE"] = pt.Binary(b), ""
	return func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(b.Context(), name, args...)
		cmd.Dir, cmd.Env = h.Dir, h.Environ()
		return cmd
	}
}

// BenchmarkInspect needs PADDOCK_TEST_INSPECT, the command of Inspect AI. Both sides run the same two commands.
func BenchmarkInspect(b *testing.B) {
	const trials, atOnce = 1000, "16"
	h := pt.NewHome(b)
	inspect := program(b, h, "PADDOCK_TEST_INSPECT", "inspect_task.py")
	trivialTasks(h, trials)
	h.Write("task.json", pt.JSON(pt.Params{"samples": trials, "solve": solve, "verify": verify}))
	runTasks(b, h, "oracle", "-B", "limit=1")
	var ours, theirs []time.Duration
	for range 3 {
		own := runTasks(b, h, "oracle", "--concurrency", atOnce)
		peer := measure(b, inspect("eval", "inspect_task.py", "--task-config=task.json", "--model=mockllm/model",
			"--max-samples="+atOnce, "--max-subprocesses="+atOnce, "--display=plain"))
		if !strings.Contains(strings.Join(strings.Fields(peer.stdout), " "), "mean 1.000") {
			b.Fatalf("Inspect did not pass:\n%s", peer.stdout)
		}
		ours, theirs = append(ours, own.time), append(theirs, peer.time)
		b.ReportMetric(own.peakMB, "MB")
		b.ReportMetric(peer.peakMB, "inspect-MB")
	}
	report(b, middle(ours), "inspect", middle(theirs))
}

// BenchmarkEpisodes needs PADDOCK_TEST_PYTHON, which has the client. The run's model answers at once.
func BenchmarkEpisodes(b *testing.B) {
	h := pt.NewHome(b)
	python := program(b, h, "PADDOCK_TEST_PYTHON", "episodes.py")
	trivialTasks(h, 1000)
	call := modeltest.Use("execute", pt.Params{"command": solve})
	script := modeltest.Turns(append(slices.Repeat([]modeltest.Reply{call}, 5), modeltest.Reply{Text: "done"})...)
	server := modeltest.Start(b, modeltest.Options{Script: script, Forget: true})
	flags := append([]string{"scripted", "--concurrency=100"}, server.Flags(abi.ProtocolOpenAI)...)
	runTasks(b, h, "react", append(flags, "-B", "limit=1")...)
	var driven, run []time.Duration
	for range 3 {
		driven = append(driven, measure(b, python("episodes.py", "1000", solve)).time)
		run = append(run, runTasks(b, h, "react", flags...).time)
	}
	report(b, middle(driven), "run", middle(run))
	sizes := strings.Fields(measure(b, python("episodes.py", "10000", solve)).stdout)
	for _, thousands := range []int{1, 5, 10} {
		size, err := strconv.ParseFloat(sizes[thousands-1], 64)
		pt.Must(b, err)
		b.ReportMetric(size, fmt.Sprintf("MB-after-%dk", thousands))
	}
}
