package benchmarks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// showRewards gives a trial's rewards in one form for both programs.
func showRewards(rewards map[string]float64) string {
	if len(rewards) == 0 {
		return "error"
	}
	var shown []string
	for _, name := range slices.Sorted(maps.Keys(rewards)) {
		shown = append(shown, fmt.Sprintf("%s=%g", name, rewards[name]))
	}
	return strings.Join(shown, " ")
}

// runPeer runs Harbor itself on the tasks under set/, and returns the rewards of each.
func runPeer(t *testing.T, h *pt.Home, program, agent string) map[string]string {
	t.Helper()
	jobs := filepath.Join(h.Dir, "jobs")
	// Each trial has a network, and Docker has addresses for about 30. The retries
	// are for Docker's own failures: Harbor repeats no trial for its reward.
	cmd := exec.CommandContext(t.Context(), program, "run", "--path", filepath.Join(h.Dir, "set"), "--agent", agent,
		"--jobs-dir", jobs, "--job-name", agent, "--n-concurrent", "8", "--max-retries", "2", "--quiet", "--yes")
	cmd.Dir = h.Dir
	cmd.Env = append(os.Environ(), "HARBOR_TELEMETRY=off", "LITELLM_LOCAL_MODEL_COST_MAP=True", "HOME="+h.Dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("harbor: %v\n%s", err, output)
	}
	names, err := filepath.Glob(filepath.Join(jobs, agent, "*", "result.json"))
	pt.Must(t, err)
	all := map[string]string{}
	for _, name := range names {
		var result struct {
			Task     string `json:"task_name"`
			Verifier struct {
				Rewards map[string]float64
			} `json:"verifier_result"`
			Failure struct {
				Message string `json:"exception_message"`
			} `json:"exception_info"`
		}
		text, err := os.ReadFile(name)
		pt.Must(t, err)
		pt.Must(t, json.Unmarshal(text, &result))
		all[result.Task] = showRewards(result.Verifier.Rewards)
		if result.Failure.Message != "" {
			t.Logf("Harbor says of %s: %s", result.Task, result.Failure.Message)
		}
	}
	return all
}

// PADDOCK_TEST_HARBOR is the path of Harbor's command, which .ci/harbor installs.
func TestHarborAgrees(t *testing.T) {
	program := os.Getenv("PADDOCK_TEST_HARBOR")
	if program == "" {
		t.Skip("PADDOCK_TEST_HARBOR is not set")
	}
	cases := peerCases(pt.Image(t))
	for _, agent := range []string{"oracle", "nop"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel() // Harbor idles for much of each trial
			h := pt.NewHome(t)
			for id, c := range cases {
				writeTask(t, h, id, c.files)
			}
			theirs := runPeer(t, h, program, agent)
			ours := h.Run(with(harborRequest(h, h.Use("docker").Choice(), nil), agent, nil))
			for _, id := range slices.Sorted(maps.Keys(cases)) {
				want, trial := cases[id].nop, ours.Trial(id)
				if agent == "oracle" {
					want = cases[id].oracle
				}
				got := showRewards(trial.Rewards)
				t.Logf("%s: Paddock %s; Harbor %s", id, got, theirs[id])
				if ofHarbor := cmp.Or(want.harbor, got); theirs[id] != ofHarbor {
					t.Errorf("%s: Harbor gave %q, want %q; Paddock's trial: %s",
						id, theirs[id], ofHarbor, describe(trial))
				}
				isRight := got == want.paddock
				if want.paddock == "" {
					isRight = trial.Score != nil && (*trial.Score == 1 || agent == "nop")
				}
				if !isRight {
					t.Errorf("%s: Paddock gave %q: %s", id, got, describe(trial))
				}
			}
		})
	}
}

func TestHarborViewOpensAJob(t *testing.T) {
	program := os.Getenv("PADDOCK_TEST_HARBOR")
	if program == "" {
		t.Skip("PADDOCK_TEST_HARBOR is not set")
	}
	t.Parallel()
	h := pt.NewHome(t)
	server := modeltest.Start(t, modeltest.Options{Script: runsPrompt})
	req := with(request("tasks", pt.Params{"dataset": writeLines(h, "t.jsonl",
		record{"id": "good/one", "prompt": "echo hay >feed", "verify": "grep hay feed"},
		record{"id": "bad", "prompt": "true", "verify": "false"},
		record{"id": "broken", "prompt": "true", "setup": "echo no barn >&2; false", "verify": "true"})}), "react", nil)
	req.Model = modelAt("m", server)
	h.Exec(0, "report", h.Run(req).Dir, "--format", "harbor", "--out", "jobs")
	jobs, err := os.ReadDir(filepath.Join(h.Dir, "jobs"))
	pt.Must(t, err)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	pt.Must(t, err)
	pt.Must(t, free.Close())
	_, port, _ := strings.Cut(free.Addr().String(), ":")
	view := exec.CommandContext(t.Context(), program,
		"view", "jobs", "--jobs", "--no-build", "--host", "127.0.0.1", "--port", port)
	view.Dir = h.Dir
	view.Env = append(os.Environ(), "HARBOR_TELEMETRY=off", "LITELLM_LOCAL_MODEL_COST_MAP=True", "HOME="+h.Dir)
	pt.Must(t, view.Start())
	t.Cleanup(func() { _ = view.Wait() }) // the end of the test kills it

	get := func(route string) string {
		for tries := 0; ; tries++ {
			reply, err := http.Get("http://127.0.0.1:" + port + "/api/jobs" + route)
			if err != nil && tries < 1200 {
				time.Sleep(100 * time.Millisecond)
				continue
			}
			pt.Must(t, err)
			text, err := io.ReadAll(reply.Body)
			pt.Must(t, errors.Join(err, reply.Body.Close()))
			return string(text)
		}
	}
	job := "/" + jobs[0].Name()
	pt.Contains(t, get(""), `"n_total_trials":3`, `"n_errored_trials":1`, `"agents":["react"]`, `"mean":0.333`)
	pt.Contains(t, get(job+"/tasks"), `"task_name":"good/one"`, `"avg_reward":1.0`, `"avg_reward":0.0`)
	pt.Contains(t, get(job+"/trials/broken__1"), `"exception_type":`, "no barn")
	good := job + "/trials/" + results.Slug("good/one") + "__1"
	pt.Contains(t, get(good), `"rewards":{"reward":1`)
	pt.Contains(t, get(good+"/trajectory"), "echo hay >feed")
	pt.Contains(t, get(good+"/verifier-output"), "hay")
}
