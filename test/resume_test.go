package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// numberedTasks writes a file of n tasks, t0 and on, with fields in which %d is the number.
func numberedTasks(h *pt.Home, n int, solution, verify string) string {
	var lines strings.Builder
	for i := range n {
		fill := strings.NewReplacer("%d", fmt.Sprint(i)).Replace
		lines.WriteString(pt.JSON(pt.Params{
			"id": fill("t%d"), "prompt": "p", "solution": fill(solution), "verify": fill(verify),
		}) + "\n")
	}
	return h.Write("tasks.jsonl", lines.String())
}

// oracleArgs runs tasks.jsonl into the directory "out".
func oracleArgs(env pt.Environment, more ...string) []string {
	args := []string{
		"run", "tasks", "oracle", "--benchmark-params", `{"dataset":"tasks.jsonl"}`, "--out", "out", "--json",
	}
	return append(append(args, env.Flags()...), more...)
}

func decodeSummary(t *testing.T, text string) (s stats.Summary) {
	t.Helper()
	pt.Must(t, json.Unmarshal([]byte(text), &s))
	return s
}

// eventually waits for something that another process is about to do.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// wholeRecords returns the lines of out/trials.jsonl that have their ending.
func wholeRecords(h *pt.Home) []byte {
	log, _ := os.ReadFile(filepath.Join(h.Dir, "out", results.FileTrials))
	return log[:bytes.LastIndexByte(log, '\n')+1]
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		env           string
		trials, kills int
	}{{"local", 60, 4}, {"local", 500, 30}, {"opensandbox", 500, 30}} {
		t.Run(fmt.Sprint(c.env, c.trials), func(t *testing.T) {
			if c.trials > 100 {
				pt.Long(t)
			}
			h := pt.NewHome(t)
			env := h.Use(c.env)
			numberedTasks(h, c.trials, "sleep 3600 & echo %d > made", "grep -qx %d made")
			args := oracleArgs(env, "--concurrency", "4")
			random := rand.New(rand.NewPCG(2026, uint64(c.trials)))
			var recorded []byte
			for kill := range c.kills {
				run := h.Command(args...)
				pt.Must(t, run.Start())
				// Most kills fall among the trials, and some while it starts or sweeps.
				if goal := countLines(recorded) + random.IntN(c.trials/c.kills); kill%4 != 3 {
					eventually(t, "trials", func() bool { return countLines(wholeRecords(h)) >= min(goal+1, c.trials) })
					time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
				} else {
					time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
				}
				pt.Must(t, run.Process.Kill())
				_ = run.Wait() // it was killed
				now := wholeRecords(h)
				if !bytes.HasPrefix(now, recorded) {
					t.Fatalf("records were lost or changed by kill %d", kill)
				}
				recorded = now
			}
			summary := decodeSummary(t, h.Exec(0, args...).Stdout)
			// A finished trial that ran again would have a second record.
			all := wholeRecords(h)
			if summary.Passed != c.trials || countLines(all) != c.trials || !bytes.HasPrefix(all, recorded) {
				t.Errorf("%d passed, with %d records; want %d", summary.Passed, countLines(all), c.trials)
			}
			wantNoSandboxes(t, h, env.Choice())
		})
	}
}

// startStuck starts a run whose first two tasks end and whose third waits for the
// file "go", and returns once all that has happened.
func startStuck(t *testing.T, h *pt.Home, more ...string) (run *exec.Cmd, stdout, stderr *strings.Builder) {
	waiting, release := filepath.Join(h.Dir, "waiting"), filepath.Join(h.Dir, "go")
	numberedTasks(h, 3, fmt.Sprintf(`[ %%d != 2 ] || { echo $$ > %s; until [ -e %s ]; do sleep 0.1; done; }`,
		abi.Quote(waiting), abi.Quote(release)), "true")
	_ = os.Remove(waiting) // an earlier run's
	run, stdout, stderr = h.Command(oracleArgs(h.Use("local"), append(more, "--concurrency", "1")...)...),
		new(strings.Builder), new(strings.Builder)
	run.Stdout, run.Stderr = stdout, stderr
	pt.Must(t, run.Start())
	eventually(t, "the third task", func() bool { pid, _ := os.ReadFile(waiting); return len(pid) > 0 })
	return run, stdout, stderr
}

func TestInterrupt(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	local := h.Use("local")
	run, stdout, stderr := startStuck(t, h)
	pt.Contains(t, h.Exec(2, oracleArgs(local)...).Stderr, "another process is writing to out")

	pt.Must(t, run.Process.Signal(os.Interrupt))
	_ = run.Wait()
	if run.ProcessState.ExitCode() != 130 {
		t.Errorf("exit status %d\n%s", run.ProcessState.ExitCode(), stderr)
	}
	pt.Contains(t, stderr.String(), "repeat the command with --out 'out'")
	s := decodeSummary(t, stdout.String())
	if !s.Interrupted || s.Scored != 2 || s.Errored != 0 || s.Pending != 1 || s.Running != 0 {
		t.Errorf("summary: %s", stdout)
	}
	wantNoSandboxes(t, h, local.Choice())

	h.Write("go", "")
	pt.Contains(t, h.Exec(0, oracleArgs(local)...).Stderr, "1 of 3 trials to run")
}

func TestNohupSparesTheRunAndNotItsCommands(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	numberedTasks(h, 1, "true", "! sh -c 'kill -HUP $$'")
	// The shell hangs up on the run for as long as it lasts.
	const nohup = `trap '' HUP; "$@" & while kill -HUP $! 2>/dev/null; do sleep 0.02; done; wait $!`
	cmd := exec.Command("sh", append([]string{"-c", nohup, "sh", pt.Binary(t)}, oracleArgs(h.Use("local"))...)...)
	cmd.Dir, cmd.Env = h.Dir, h.Environ()
	output, err := cmd.Output()
	pt.Must(t, err)
	if decodeSummary(t, string(output)).Passed != 1 {
		t.Errorf("summary: %s", output)
	}
}

func TestGCTakesOnlyWhatDeadRunsLeft(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	root := filepath.Join(h.Dir, "boxes")
	h.WriteConfig(pt.JSON(pt.Params{"environments": pt.Params{"local": pt.Params{"root": root}}}))
	boxes := func() int {
		found, _ := filepath.Glob(filepath.Join(root, "*", "workspace"))
		return len(found)
	}
	kill := func(run *exec.Cmd) {
		pt.Must(t, run.Process.Kill())
		_ = run.Wait()
	}
	stranger := pt.NewHome(t)
	pt.Box(t, stranger.Provider(pt.Choose("local", pt.Params{"root": root})))
	live, _, _ := startStuck(t, h, "--out", "live")
	dead, _, _ := startStuck(t, h, "--out", "dead")
	h.Exec(0, oracleArgs(h.Use("local"), "--out", "kept", "--keep-environment", "--benchmark-params", `{"limit":1}`)...)
	kill(dead)

	pt.Contains(t, h.Exec(0, "gc", "--dry-run").Stdout, "would destroy 1 sandbox\n", filepath.Join(h.Dir, "dead"))
	before := boxes()
	pt.Contains(t, h.Exec(0, "gc").Stdout, "destroyed 1 sandbox\n")
	if after := boxes(); before != 4 || after != 3 {
		t.Errorf("%d sandboxes became %d; want 4 and 3", before, after)
	}
	if kept := pt.Trials(t, filepath.Join(h.Dir, "kept"))[0].Kept; len(kept) != 1 || filepath.Dir(kept[0]) != root {
		t.Errorf("the record says that it kept %v", kept)
	}
	h.Write("go", "")
	pt.Must(t, live.Wait())
}

func TestResumingACopySparesTheLiveRun(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	live, _, stderr := startStuck(t, h, "--retries", "0")
	pt.Must(t, os.CopyFS(filepath.Join(h.Dir, "copy"), os.DirFS(filepath.Join(h.Dir, "out"))))
	h.Exec(0, oracleArgs(h.Use("local"), "--out", "copy", "--benchmark-params", `{"limit":2}`)...)
	h.Write("go", "")
	if err := live.Wait(); err != nil || !strings.Contains(stderr.String(), "3 passed") {
		t.Errorf("%v\n%s", err, stderr)
	}
}

func TestRepeatingTheCommand(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	local := h.Use("local")
	// The second task loses its sandbox until the file "mended" is there.
	lose := fmt.Sprintf(`[ %%d != 1 ] || [ -e %s ] || rm -r "${HOME%%/home}"`,
		abi.Quote(filepath.Join(h.Dir, "mended")))
	numberedTasks(h, 3, lose, "true")
	two := []string{"--benchmark-params", `{"limit":2}`, "--retries", "0"}
	expect := func(status, planned, scored, records int, more ...string) string {
		t.Helper()
		r := h.Exec(status, oracleArgs(local, more...)...)
		s := decodeSummary(t, r.Stdout)
		if s.Planned != planned || s.Scored != scored || countLines(wholeRecords(h)) != records {
			t.Errorf("with %q: %d planned, %d scored, %d records; want %d, %d, %d",
				more, s.Planned, s.Scored, countLines(wholeRecords(h)), planned, scored, records)
		}
		return r.Stderr
	}
	pt.Contains(t, expect(3, 2, 1, 2, two...), "1 of 2 trials in out are errors")
	expect(0, 2, 1, 3, append(two, "--max-error-rate", "0.5")...)
	h.Write("mended", "")
	expect(0, 2, 2, 4, two...)
	pt.Contains(t, expect(0, 2, 2, 4, two...), "nothing left to do")
	expect(0, 6, 6, 8, "--attempts", "2")
	expect(0, 6, 6, 10, "--attempts", "2", "--rerun", "t2")

	// Where the tasks and the sandboxes are is no part of a trial's identity.
	pt.Must(t, os.Rename(filepath.Join(h.Dir, "tasks.jsonl"), filepath.Join(h.Dir, "moved.jsonl")))
	expect(0, 6, 6, 10, "--benchmark-params", `{"dataset":"moved.jsonl"}`, "--env-params", `{"root":"elsewhere"}`)

	numberedTasks(h, 3, lose, "[ %d != 2 ] && true")
	refusal := h.Exec(2, oracleArgs(local, "--harness-params", `{"agent_timeout_seconds":5}`)...).Stderr
	pt.Contains(t, refusal, "harness.params.agent_timeout_seconds was unset, and is now 5", "tasks differs: t0, t1, t2")
}

func TestAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	small := filepath.Dir(h.Write("small/.keep", ""))
	inSmallDisk := func(script string, args ...string) ([]byte, error) {
		cmd := exec.Command("unshare", append([]string{
			"-rm", "sh", "-c", `mount -t tmpfs -o size=2m none "$0" || exit 99; ` + script, small,
		}, args...)...)
		cmd.Dir, cmd.Env = h.Dir, h.Environ()
		return cmd.CombinedOutput()
	}
	if output, err := inSmallDisk("true"); err != nil {
		t.Skipf("cannot mount a small disk here: %v: %s", err, output)
	}
	const trials = 40
	tally := filepath.Join(h.Dir, "tally")
	numberedTasks(h, trials, "true", "echo %d >> "+abi.Quote(tally)+" && head -c 100000 /dev/zero")
	args := oracleArgs(h.Use("local"))
	output, err := inSmallDisk(`"$@" --out small/out; echo "status $?"; cp -r small/out out`,
		append([]string{pt.Binary(t)}, args...)...)
	pt.Must(t, err)
	pt.Contains(t, string(output), "no space left on device", "status 1")
	before := countLines(wholeRecords(h))

	summary := decodeSummary(t, h.Exec(0, args...).Stdout)
	graded, err := os.ReadFile(tally)
	pt.Must(t, err)
	if before == 0 || before == trials || summary.Passed != trials || countLines(graded) != trials {
		t.Errorf("%d were recorded before the disk filled; then %d passed, after %d gradings",
			before, summary.Passed, countLines(graded))
	}
}
