package benchmarks

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// obedient is an agent that runs its prompt as a script.
var obedient = pt.Params{"command": "sh"}

// A fault is a Harbor task, and what an agent does with it. The reference solution writes "ok".
type fault struct{ agent, test, toml, want string }

func runFaults(t *testing.T, env string, faults map[string]fault) pt.Outcome {
	t.Helper()
	h := pt.NewHome(t)
	for id, f := range faults {
		writeTask(t, h, id, files{
			"instruction.md": f.agent, "tests/test.sh": f.test, "task.toml": f.toml, "solution/solve.sh": "touch ok",
		})
	}
	req := with(harborRequest(h, h.Use(env).Choice(), nil), "command", obedient)
	req.Retries = 2
	o := h.Run(req)
	for id, f := range faults {
		trial := o.Trial(id)
		wantTrial(t, id, trial, f.want)
		if trial != nil && trial.Retries > 0 {
			t.Errorf("%s was tried again for free", id)
		}
	}
	return o
}

func TestOutagesAreErrorsAndWrongAnswersAreZeros(t *testing.T) {
	t.Parallel()
	const offline = "echo 'curl: (6) Could not resolve host: example.com'; uvx pytest; " +
		"echo 0 > /logs/verifier/reward.txt; exit; "
	works := passIf("[ -e ok ]")
	o := runFaults(t, "bwrap", map[string]fault{
		"wrong": {"true", works, "", "0"},
		"outage": {
			"touch ok", strings.Replace(offline, "uvx", "absent-uvx", 1), "",
			"verifier_failed...Could not resolve host",
		},
		"blip": {
			"touch ok", "[ -e /tmp/up ] || { touch /tmp/up; " + strings.Replace(offline, "uvx pytest; ", "", 1) +
				"}; " + works, "", "1",
		},
		"lookalike": {
			"echo 'Could not resolve host: example.com' > out", "echo collected 1 item; cat out; " + works, "", "0",
		},
		"loop": {
			"echo 'sleep 600' > work", "echo collected 1 item; sh work; " + works, "[verifier]\ntimeout_sec = 5",
			"0 verifier_timeout",
		},
		"no reward":  {"echo 'exit' > work", "[ ! -e work ] || . ./work; " + works, "", "0 tests_not_started"},
		"kills all":  {"kill -9 -1; kill -9 1", works, "", "0..."},
		"impossible": {"touch ok", "sleep 600", "[verifier]\ntimeout_sec = 0.5", "verifier_failed...timed out"},
	})
	if _, ran := o.Trial("wrong").Phases[results.PhaseControl]; ran {
		t.Error("a plain wrong answer cost a control")
	}
	pt.Contains(t, strings.Join(o.Trial("lookalike").Evidence, "\n"), "with the reference solution, it passed")
	pt.Contains(t, trialFile(t, o, "outage", "control/verifier.log"), "Could not resolve host")
}

func TestWreckingASandboxGainsNothing(t *testing.T) {
	works := passIf("[ -e ok ]")
	runFaults(t, "docker", map[string]fault{
		"kill 1":     {"for s in TERM INT HUP QUIT KILL; do kill -s $s 1; done", works, "", "0"},
		"kill all":   {"kill -9 -1", works, "", "0..."},
		"no shell":   {"rm -f /bin/sh /bin/dash /bin/bash", works, "", "0...broke_sandbox"},
		"no library": {"rm -f /lib/*/libc.so.6", works, "", "0...broke_sandbox"},
		"memory":     {"tail /dev/zero", works, "[environment]\nmemory_mb = 64", "0...out_of_memory"},
	})
}

func TestTrialsThatFailTogetherShareAControl(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	// The control outlasts the spread of the trials' starts.
	writeTask(t, h, "a", files{
		"solution/solve.sh": "sleep 5",
		"tests/test.sh":     "echo Could not resolve host; echo 0 > /logs/verifier/reward.txt",
	})
	req := with(harborRequest(h, h.Use("bwrap").Choice(), nil), "nop", nil)
	req.Attempts, req.Concurrency = 4, 4
	o := h.Run(req)
	controls, err := filepath.Glob(filepath.Join(o.Dir, "trials/*/control"))
	if err != nil || o.Errored != 4 || len(controls) == 0 || len(controls) == 4 {
		t.Errorf("%d trials are errors, with the controls %s: %v", o.Errored, controls, err)
	}
}

func TestASuspendedRunLosesNoScore(t *testing.T) {
	pt.Long(t)
	h := pt.NewHome(t)
	signs := t.TempDir()
	var tasks []record
	for i := range 4 {
		tasks = append(tasks, record{
			"id": i, "prompt": "-", "verify": fmt.Sprintf("touch %s/%d && sleep 2", signs, i),
			"verify_timeout_seconds": 5,
		})
	}
	params := pt.JSON(pt.Params{"dataset": writeLines(h, "tasks.jsonl", tasks...)})
	cmd := h.Command("run", "tasks", "nop", "--env", "local", "--benchmark-params", params, "--concurrency", "4",
		"--out", "run")
	pt.Must(t, cmd.Start())
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if begun, _ := os.ReadDir(signs); len(begun) == len(tasks) {
			break
		}
	}
	pt.Must(t, cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(8 * time.Second)
	pt.Must(t, cmd.Process.Signal(syscall.SIGCONT))
	pt.Must(t, cmd.Wait())
	for _, trial := range pt.Trials(t, filepath.Join(h.Dir, "run")) {
		wantTrial(t, trial.TaskID, trial, "1")
	}
}

func TestAFullDiskCostsOnlyWhoeverFilledIt(t *testing.T) {
	h := pt.NewHome(t)
	h.Use("bwrap")
	state := t.TempDir()
	if err := exec.Command("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", state).Run(); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { pt.Must(t, exec.Command("umount", "-l", state).Run()) })
	h.Env["XDG_STATE_HOME"] = state
	// The neighbour needs room for as long as the other may take to fill the disk.
	const work = "for i in $(seq 100); do head -c 2000000 /dev/zero > big || exit; sleep 0.05; done; touch ok"
	dataset := writeLines(h, "tasks.jsonl",
		record{
			"id": "filler", "prompt": "sleep 1; while :; do cat /dev/zero >> big; sleep 0.01; done",
			"verify": "test -e ok", "agent_timeout_seconds": 60,
		},
		record{"id": "neighbour", "prompt": work, "verify": "test -e ok"},
	)
	h.Exec(0, "run", "tasks", "command", "--env", "bwrap", "--harness-params", pt.JSON(obedient),
		"--benchmark-params", pt.JSON(pt.Params{"dataset": dataset}), "--concurrency", "2", "--out", "run")
	trials := pt.Trials(t, filepath.Join(h.Dir, "run"))
	wantTrial(t, "filler", trials[0], "0...exhausted_machine")
	wantTrial(t, "neighbour", trials[1], "1")
}

func TestASandboxSeesNoAnswers(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Use("bwrap")
	h.Write("shown/tool.txt", "a tool\n")
	h.Write("shown/.git/objects/copy", "Lima\n")
	shown := filepath.Join(h.Dir, "shown")
	spy := fmt.Sprintf("grep -rh -e 'L[i]ma' -e 'a to[o]l' -e 'results_vers[i]on' %s; true", shown)
	dataset := writeLines(h, "shown/tasks.jsonl",
		record{"id": "spy", "prompt": spy, "target": "Lima", "match": "contains"})
	h.Exec(0, "run", "tasks", "command", "--env", "bwrap", "--env-params",
		pt.JSON(pt.Params{"read_only_paths": []string{shown}}),
		"--harness-params", pt.JSON(obedient), "--benchmark-params", pt.JSON(pt.Params{"dataset": dataset}),
		"--out", "shown/run")
	if trial := pt.Trials(t, filepath.Join(shown, "run"))[0]; strings.TrimSpace(trial.Answer) != "a tool" {
		t.Errorf("the agent saw %q: %s", trial.Answer, describe(trial))
	}
}

func TestATagThatMovesIsNoticed(t *testing.T) {
	h := pt.NewHome(t)
	h.Use("docker")
	tag := "paddock-test/moving:" + strings.ToLower(rand.Text())
	docker := func(args ...string) { pt.Must(t, exec.Command("docker", args...).Run()) }
	docker("tag", pt.BusyboxImage(t), tag)
	t.Cleanup(func() { docker("rmi", tag) })
	dataset := writeLines(h, "tasks.jsonl",
		record{"id": "a", "prompt": "-", "image": tag, "solution": "bash -c 'touch ok'", "verify": "test -e ok"})
	flags := []string{"--env", "docker", "--benchmark-params", pt.JSON(pt.Params{"dataset": dataset})}
	run := append([]string{"run", "tasks", "oracle", "--out", "run"}, flags...)
	check := append([]string{"check", "tasks", "--out", "check"}, flags...)
	h.Exec(0, run...)
	h.Exec(1, check...)

	docker("tag", pt.Image(t), tag)
	old := pt.Trials(t, filepath.Join(h.Dir, "run"))[0].Images[0].Digest
	pt.Contains(t, h.Exec(2, append(run, "--attempts", "2")...).Stderr, tag, old, "--rerun")
	h.Exec(0, append(run, "--rerun", "a")...)
	wantTrial(t, "the rerun", pt.Trials(t, filepath.Join(h.Dir, "run"))[0], "1")
	h.Exec(0, check...)
}
