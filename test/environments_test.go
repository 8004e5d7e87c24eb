package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/host/envtest"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// shadowProgram puts a script first on the PATH of the home's commands, and returns its path.
func shadowProgram(t *testing.T, h *pt.Home, name, script string) string {
	file := h.Write(filepath.Join("programs", name), "#!/bin/sh\n"+script+"\n")
	pt.Must(t, os.Chmod(file, 0o755))
	h.Env["PATH"] = filepath.Dir(file) + string(filepath.ListSeparator) + os.Getenv("PATH")
	return file
}

const (
	workingBwrap  = `echo bubblewrap 0.0`
	brokenBwrap   = `echo 'bwrap: No permissions to create new namespace' >&2; exit 1`
	workingDocker = `echo '{"Server":{"Version":"99.1"}}'`
	stoppedDocker = `echo 'Cannot connect to the Docker daemon. Is the docker daemon running?' >&2; exit 1`
)

func TestDefaultEnvironment(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, bwrap, docker, harness, benchmarkParams, want string }{
		{"bwrap first", workingBwrap, workingDocker, "oracle", `{}`, "bwrap"},
		{"docker if bwrap is broken", brokenBwrap, workingDocker, "oracle", `{}`, "docker"},
		{
			"docker if an image is needed", workingBwrap, workingDocker, "oracle",
			`{"image_template":"mine:1"}`, "docker",
		},
		{"local for the bundled tasks", brokenBwrap, stoppedDocker, "oracle", `{"dataset":null}`, "local"},
		{"never local for another's tasks", brokenBwrap, stoppedDocker, "oracle", `{}`, ""},
		{"never local for saved answers", brokenBwrap, stoppedDocker, "replay", `{}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := pt.NewHome(t)
			shadowProgram(t, h, "bwrap", c.bwrap)
			shadowProgram(t, h, "docker", c.docker)
			h.WriteConfig("environments: {docker: {image: 'any:1'}}\nharnesses: {replay: {answers: " +
				h.Write("answers.jsonl", `{"task_id":"a","completion":""}`) + "}}\n" +
				"benchmarks: {tasks: {dataset: " +
				h.Write("tasks.jsonl", `{"id":"a","prompt":"p","solution":"true","verify":"true"}`) + "}}")
			args := []string{"run", "tasks", c.harness, "--benchmark-params", c.benchmarkParams, "--dry-run", "--json"}
			if c.want == "" {
				pt.Contains(t, h.Exec(2, args...).Stderr, "--env", "No permissions", "Is the docker daemon running")
				return
			}
			var preview eval.Preview
			pt.Must(t, json.Unmarshal([]byte(h.Exec(0, args...).Stdout), &preview))
			if preview.Environment.ID != c.want {
				t.Errorf("chose %s, want %s", preview.Environment.ID, c.want)
			}
		})
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	shadowProgram(t, h, "bwrap", brokenBwrap)
	shadowProgram(t, h, "docker", workingDocker)
	// Or it would ask whatever has the default address.
	h.WriteConfig("environments: {opensandbox: " + pt.JSON(h.Use("opensandbox").Params) + "}")
	pt.Contains(t, h.Exec(0, "doctor").Stdout, "does not work", "No permissions", "user namespaces", "docker 99.1",
		"isolates nothing", "can serve it: docker.")
	shadowProgram(t, h, "sysctl", "echo 1")
	pt.Contains(t, h.Exec(1, "doctor", "--env", "bwrap").Stdout, "AppArmor", "sudo apparmor_parser -r")
	pt.Contains(t, h.Exec(1, "doctor", "--env", "docker", "--env-params", `{"program":"paddock-absent"}`,
		"--json").Stdout, `"works": false`, "install Docker")
	pt.Contains(t, h.Exec(2, "doctor", "--env", "docker", "--env-params", `{"imag":"x"}`).Stderr, "image")
}

func TestPluginCheckEnv(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	var report conformance.Report
	pt.Must(t, json.Unmarshal([]byte(
		h.Exec(0, "plugin", "check", "env", "local", "--only", "streams/apart,pause", "--json").Stdout), &report))
	if report.Passed != 1 || report.Failed != 0 || report.Skipped != 2 || len(report.Checks) != 3 {
		t.Errorf("got %+v", report)
	}
	// With no tools on its PATH, a sandbox is not what the contract needs.
	failed := h.Exec(1, "plugin", "check", "env", "local", "--only", "streams/many-lines", "--env-params",
		`{"env_variables":{"PATH":"/nowhere"}}`)
	pt.Contains(t, failed.Stdout, "FAIL  streams/many-lines", "0 passed, 1 failed")
	pt.Contains(t, h.Exec(2, "plugin", "check", "env", "local", "--only", "strea").Stderr, `"strea"`)
	pt.Contains(t, h.Exec(2, "plugin", "check", "env", "docker").Stderr, "image is required")
}

func TestEnvtest(t *testing.T) {
	pt.Long(t)
	h := pt.NewHome(t)
	t.Setenv("XDG_CACHE_HOME", h.Env["XDG_CACHE_HOME"])
	envtest.Run(t, pluginCopy(t, h, "local"), nil)
}

func TestHumanEvalVerdictsAgree(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	dataset, answers := pt.Shared(t, "data/humaneval/HumanEval.jsonl.gz"),
		pt.Shared(t, "data/humaneval/reflexion_humaneval_py_pass_at_1.jsonl")
	var first string
	for _, id := range []string{"local", "bwrap", "docker"} {
		t.Run(id, func(t *testing.T) {
			if id == "docker" {
				pt.Slow(t)
			}
			h := pt.NewHome(t)
			outcome := h.Run(eval.Request{
				Benchmark:   pt.Choose("humaneval", pt.Params{"dataset": dataset}),
				Harness:     pt.Choose("replay", pt.Params{"answers": answers, "answer_field": "solution"}),
				Environment: h.Use(id).Choice(),
			})
			var verdicts strings.Builder
			for _, trial := range outcome.Trials {
				verdicts.WriteString(trial.TaskID + "=" + pt.JSON(trial.Score) + " ")
			}
			if first == "" {
				first = verdicts.String()
			}
			if outcome.Scored != 164 || outcome.Passed != 150 || verdicts.String() != first {
				t.Errorf("%d of %d passed, want 150 of 164, and the same on each Environment:\n%s\n%s",
					outcome.Passed, outcome.Scored, verdicts.String(), first)
			}
		})
	}
}
