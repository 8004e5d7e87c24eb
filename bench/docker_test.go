package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func trivialHarborTasks(h *pt.Home, image string, n int) {
	for i := range n {
		for name, content := range map[string]string{
			"task.toml":         fmt.Sprintf("version = \"1.0\"\n[environment]\ndocker_image = %q\n", image),
			"instruction.md":    "Write /answer.txt.\n",
			"environment/.keep": "",
			"solution/solve.sh": "#!/bin/sh\necho done >/answer.txt\n",
			"tests/test.sh":     "#!/bin/sh\ntest -s /answer.txt && echo 1 >/logs/verifier/reward.txt\n",
		} {
			h.Write(fmt.Sprintf("set/t%d/%s", i, name), content)
		}
	}
}

// BenchmarkDockerHarborTrials includes Harbor itself if PADDOCK_TEST_HARBOR names the command that .ci/harbor installs.
func BenchmarkDockerHarborTrials(b *testing.B) {
	const trials, atOnce = 20, 4
	h, image := pt.NewHome(b), pt.Image(b)
	trivialHarborTasks(h, image, trials)
	var took []time.Duration
	ours := func() cost {
		c := runOn(b, h, "docker", "harbor", "oracle", "-B", "dataset=set", "--concurrency", fmt.Sprint(atOnce))
		took = append(took, c.time)
		return c
	}
	ours()
	took = nil
	inTurn(b, 3, ours, func() time.Duration {
		return bare(b, trials, atOnce,
			func(int) error { return exec.Command("docker", "run", "--rm", image, "true").Run() })
	})
	program := os.Getenv("PADDOCK_TEST_HARBOR")
	if program == "" {
		return
	}
	peer := exec.Command(program, "run", "--path", "set", "--agent", "oracle", "--jobs-dir", "jobs", "--job-name",
		"job",
		"--n-concurrent", fmt.Sprint(atOnce), "--quiet", "--yes")
	peer.Dir = h.Dir
	peer.Env = append(os.Environ(), "HARBOR_TELEMETRY=off", "LITELLM_LOCAL_MODEL_COST_MAP=True", "HOME="+h.Dir,
		"DOCKER_CONFIG="+filepath.Join(filepath.Dir(program), "..", "docker"))
	report(b, middle(took), "harbor", measure(b, peer).time)
	if rewards, _ := filepath.Glob(filepath.Join(h.Dir, "jobs/job/*/verifier/reward.txt")); len(rewards) != trials {
		b.Fatalf("Harbor passed %d of %d trials", len(rewards), trials)
	}
}

func callTool(b *testing.B, box *sandbox.Box, name string, args pt.Params) {
	m, err := tools.Answer(b.Context(), box, abi.Part{Name: name, Data: abi.Text(pt.JSON(args))})
	if err != nil || m.Parts[0].IsError {
		b.Fatalf("%s: %v, %v", name, m, err)
	}
}

// BenchmarkDockerCommand times the tool execute. Its floor is the same shell, started by one that reads an open stream.
func BenchmarkDockerCommand(b *testing.B) {
	h := pt.NewHome(b)
	box := pt.Box(b, h.Provider(h.Use("docker").Choice()))
	open := exec.CommandContext(b.Context(), "docker", "exec", "--interactive", box.Handle, "sh")
	in, inErr := open.StdinPipe()
	out, err := open.StdoutPipe()
	pt.Must(b, errors.Join(inErr, err, open.Start()))
	execute := func() { callTool(b, box, "execute", pt.Params{"command": "true"}) }
	ours, floor := alternate(301, execute, func() {
		_, writeErr := io.WriteString(in, "bash --norc -c true; echo\n")
		_, err := out.Read(make([]byte, 1))
		pt.Must(b, errors.Join(writeErr, err))
	})
	pt.Must(b, errors.Join(in.Close(), open.Wait()))
	report(b, ours, "floor", floor)
	report(b, ours, "docker-exec", median(21, func() {
		pt.Must(b, exec.Command("docker", "exec", box.Handle, "bash", "--norc", "-c", "true").Run())
	}))
	box.KeepsShell = true
	reportTime(b, "kept-shell-ms", median(101, execute))
}

// BenchmarkDockerFileTools works on 100 files of 100 lines, beside a "docker exec" of the usual program.
func BenchmarkDockerFileTools(b *testing.B) {
	h := pt.NewHome(b)
	box := pt.Box(b, h.Provider(h.Use("docker").Choice()))
	for i := range 100 {
		text := fmt.Sprintf("needle %d\n%s", i, strings.Repeat("a line of ordinary length, as source code has\n", 99))
		pt.Must(b, box.Upload(b.Context(), abi.File{Path: fmt.Sprintf("d%d/f%d.py", i/10, i), Data: abi.Text(text)}))
	}
	for _, c := range []struct {
		tool string
		args pt.Params
		line string
	}{
		{"read_file", pt.Params{"file_path": "d0/f0.py"}, "cat -n d0/f0.py"},
		{"edit_file", pt.Params{"file_path": "d0/f0.py", "old_string": "needle", "new_string": "needle "},
			"sed -i s/e/e/ d0/f0.py"},
		{"glob", pt.Params{"pattern": "*.py"}, "find . -name *.py"},
		{"grep", pt.Params{"pattern": "needle", "output_mode": "content"}, "grep -rnF needle ."},
	} {
		b.Run(c.tool, func(b *testing.B) {
			argv := append([]string{"exec", "--workdir=" + box.Workspace, box.Handle}, strings.Fields(c.line)...)
			report(b, median(101, func() { callTool(b, box, c.tool, c.args) }),
				"docker-exec", median(11, func() { pt.Must(b, exec.Command("docker", argv...).Run()) }))
		})
	}
}

// sharesMB sums the proportional memory of the processes that have a name.
func sharesMB(name string) (total float64) {
	files, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, file := range files {
		if comm, _ := os.ReadFile(file); string(comm) == name+"\n" {
			rollup, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "smaps_rollup"))
			_, rest, _ := strings.Cut(string(rollup), "\nPss:")
			var kib float64
			_, _ = fmt.Sscan(rest, &kib) // it may have ended
			total += kib * 1024 / 1e6
		}
	}
	return total
}

// BenchmarkDockerAgents holds each agent at its last turn until all have got there, and then measures memory.
// It takes root, and a machine with no other Docker client or Paddock.
func BenchmarkDockerAgents(b *testing.B) {
	const agents, commands = 200, 20
	h, image := pt.NewHome(b), pt.Image(b)
	trivialTasks(h, agents)
	turns := modeltest.Turns(append(slices.Repeat([]modeltest.Reply{
		modeltest.Use("execute", pt.Params{"command": solve}),
	}, commands), modeltest.Reply{Text: "done"})...)
	var arrived atomic.Int32
	measured := make(chan struct{})
	server := modeltest.Start(b, modeltest.Options{Forget: true, Script: func(req *modeltest.Request) modeltest.Reply {
		reply := turns(req)
		if reply.Text != "done" {
			return reply
		}
		if arrived.Add(1) == agents {
			var total float64
			for unit, name := range map[string]string{"host": "paddock", "clients": "docker", "daemons": "paddockd"} {
				share := sharesMB(name)
				b.ReportMetric(share, unit+"-MB")
				total += share
			}
			b.ReportMetric(total, "together-MB")
			close(measured)
		}
		<-measured
		return reply
	}})
	c := runOn(b, h, "docker", append([]string{
		"tasks", "react", "scripted", "-B", "dataset=tasks.jsonl", "-E", "image=" + image, "--retries", "0",
		"--concurrency", fmt.Sprint(agents),
	}, server.Flags(abi.ProtocolOpenAI)...)...)
	reportTime(b, "ms", c.time)
}

// BenchmarkDockerSaving times all that is done to save a turn which changed one file: the walks before and after it,
// the list of processes and the copy. Its floor is a find over the image, by the same daemon.
func BenchmarkDockerSaving(b *testing.B) {
	h := pt.NewHome(b)
	box := pt.Box(b, h.Provider(h.Use("docker").Choice()))
	run := func(line string) {
		_, err := box.Script(b.Context(), abi.Command{Shell: line})
		pt.Must(b, err)
	}
	var saving, finding []time.Duration
	for range 21 {
		began := time.Now()
		base, err := box.Mark(b.Context(), true)
		pt.Must(b, err)
		marking := time.Since(began)
		run("echo more >>answer")

		began = time.Now()
		_, err = box.Processes(b.Context(), base)
		pt.Must(b, err)
		changes, err := box.Changes(b.Context(), base)
		pt.Must(b, err)
		_, err = box.Gather(b.Context(), changes, []paddockd.Raw{paddockd.Raw(box.Abs("answer"))}, 1<<20)
		pt.Must(b, err)
		saving = append(saving, marking+time.Since(began))

		began = time.Now()
		run("find / -xdev >/dev/null")
		finding = append(finding, time.Since(began))
	}
	report(b, middle(saving), "find", middle(finding))
}
