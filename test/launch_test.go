package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
	"github.com/paddock-run/paddock/schemas"
)

type launchResult struct {
	Requests []struct {
		Name, Error string
		Summary     stats.Summary
	}
}

func decodeLaunch(t *testing.T, r pt.Result) (l launchResult) {
	t.Helper()
	pt.Must(t, json.Unmarshal([]byte(r.Stdout), &l))
	return l
}

// fitsSchema also fails for a field that the schema does not describe.
func fitsSchema(t *testing.T, name string, text []byte) {
	t.Helper()
	source, err := schemas.FS.ReadFile(name + ".schema.json")
	pt.Must(t, err)
	if name != "launch" {
		// Each object that has fields of its own lists the required ones, as does the rule for errors.
		closed := strings.NewReplacer(`"required": ["error"]`, `"required": ["error"]`, `"required":`,
			`"additionalProperties": false, "required":`)
		source = []byte(closed.Replace(string(source)))
	}
	schema, err := config.Compile(source)
	pt.Must(t, err)
	node, err := document.ParseMap(text, ".yaml")
	pt.Must(t, err)
	if err := schema.Validate(node.Value()); err != nil {
		t.Errorf("%s: %v\n%s", name, config.Violations(err), text)
	}
}

func runFitsSchemas(t *testing.T, dir string) {
	t.Helper()
	read := func(name string) []byte {
		text, err := os.ReadFile(filepath.Join(dir, name))
		pt.Must(t, err)
		return text
	}
	fitsSchema(t, "run", read(results.FileRun))
	fitsSchema(t, "summary", read(results.FileSummary))
	for line := range strings.Lines(string(read(results.FileTrials))) {
		fitsSchema(t, "trial", []byte(line))
	}
}

func TestExampleLaunchFile(t *testing.T) {
	t.Parallel()
	h, file := pt.NewHome(t), filepath.Join(pt.Root(), "examples", "launch.yaml")
	text, err := os.ReadFile(file)
	pt.Must(t, err)
	fitsSchema(t, "launch", text)
	l := decodeLaunch(t, h.Exec(0, "launch", file, "--out", "out", "--json"))
	a, b := l.Requests[0].Summary, l.Requests[1].Summary
	if a.Dir != "out/reference" || a.Passed != 8 || b.Scored != 16 || b.Passed != 0 {
		t.Errorf("runs: %+v", l)
	}
	pt.Contains(t, h.Exec(0, "compare", "out/nothing", "out/reference").Stdout, "+1.000", "B is better", "8 improved",
		"reference solutions")
	pt.Contains(t, h.Exec(0, "report", "out").Stdout, "out/nothing", "pass^2", "out/reference")
	pt.Contains(t, h.Exec(0, "report", ".").Stdout, "out/nothing", "out/reference")
	pt.Contains(t, h.Exec(0, "report", "out", "--format", "junit").Stdout, `tests="24" failures="16"`)
	pt.Contains(t, h.Exec(2, "report", "out", "--format", "htlm").Stderr, `did you mean "html"`)
	pt.Contains(t, h.Exec(2, "report", "out", "--out", "out/nothing/trials.jsonl").Stderr, "the run's own files")
	pt.Contains(t, h.Exec(2, "report", "elsewhere").Stderr, "elsewhere is not a run directory")
}

func TestLaunchChecksEverythingFirst(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Write("launch.yaml", `defaults: {benchmark: {id: tasks, limt: 1}, harness: nop, environment: local}
requests:
  - {name: a}
  - {name: b}
  - {name: c, benchmark: {id: gsm8k, dataset: missing.jsonl}, harness: orcale}`)
	pt.Contains(t, h.Exec(2, "launch", "launch.yaml", "--out", "out").Stderr,
		`requests a, b: benchmark tasks: limt (from launch.yaml:1): unknown setting; did you mean "limit"?`,
		`request c: there is no harness "orcale"`)
	if _, err := os.Stat(filepath.Join(h.Dir, "out")); err == nil {
		t.Error("something ran")
	}
}

func TestLaunchSharesLimitsAndOutlivesAFailure(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	good := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		if r.Prompt() == "down" {
			return modeltest.Reply{Fault: modeltest.ServerError}
		}
		return modeltest.Reply{Text: "4"}
	}, Delay: 20 * time.Millisecond})
	locked := modeltest.Start(t, modeltest.Options{APIKey: "a-key-that-nobody-has"})
	h.Write("plans/sums.jsonl", `{"id": "right", "prompt": "2+2", "target": "4"}
{"id": "wrong", "prompt": "2+3", "target": "5"}
{"id": "error", "prompt": "down", "target": "0"}`)
	h.Write("plans/launch.yaml", fmt.Sprintf(`defaults:
  benchmark: {id: tasks, dataset: sums.jsonl}
  harness: chat
  model: {id: m, base_url: %q, concurrency: 2, max_retries: 0, prices: {input: 1, output: 2}}
  attempts: 2
requests:
  - {name: refused, model: {id: other, base_url: %q}}
  - {name: cold, model: {params: {temperature: 0}}}
  - {name: hot, model: {params: {temperature: 1}}}`,
		good.BaseURL(abi.ProtocolOpenAI), locked.BaseURL(abi.ProtocolOpenAI)))
	result := h.Exec(2, "launch", "plans/launch.yaml", "--out", "out", "--json", "--retries", "0")
	pt.Contains(t, result.Stderr, "request refused: ")
	for i, r := range decodeLaunch(t, result).Requests {
		s := r.Summary
		if i == 0 && r.Error == "" ||
			i > 0 && (r.Error != "" || s.Passed != 2 || s.Errored != 2 || s.Spent.PricedUSD == 0) {
			t.Errorf("%s: %q, %+v", r.Name, r.Error, s)
		}
		runFitsSchemas(t, filepath.Join(h.Dir, "out", r.Name))
	}
	if peak := good.Stats().Peak; peak > 2 {
		t.Errorf("the model had %d requests at once", peak)
	}
}

func TestLaunchHasOneBudget(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	server := modeltest.Start(t, modeltest.Options{Script: func(*modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "4", Usage: abi.Usage{InputTokens: 9, OutputTokens: 1}}
	}})
	h.Write("sums.yaml", "[{id: a, prompt: 2+2, target: 4}, {id: b, prompt: 1+3, target: 4}]")
	h.Write("launch.yaml",
		fmt.Sprintf(
			`defaults: {benchmark: {id: tasks, dataset: sums.yaml}, harness: chat, model: {id: m, base_url: %q}, concurrency: 1}
requests: [{name: first}, {name: second}, {name: third}]`, server.BaseURL(abi.ProtocolOpenAI)))
	launch := []string{"launch", "launch.yaml", "--out", "out", "--json", "--parallel", "1"}
	for _, c := range []struct {
		status int
		scored string
	}{{1, "[2 1 0]"}, {0, "[2 2 2]"}} {
		var scored []int
		result := h.Exec(c.status, append(launch, "--max-run-tokens", "30")...)
		for _, r := range decodeLaunch(t, result).Requests {
			scored = append(scored, r.Summary.Scored)
			if strings.Contains(r.Error, "budget of 30 tokens") != (r.Summary.Pending > 0) {
				t.Errorf("%s has %d to run, and the error %q", r.Name, r.Summary.Pending, r.Error)
			}
		}
		if fmt.Sprint(scored) != c.scored {
			t.Errorf("scored %v, want %s", scored, c.scored)
		}
	}
	if requests := server.Stats().Requests; requests != 6 {
		t.Errorf("%d requests for 6 trials", requests)
	}
	pt.Contains(t, h.Exec(2, append(launch, "--max-run-cost-usd", "1")...).Stderr, "needs prices")
	pt.Contains(t, h.Exec(2, append(launch, "--max-run-tokens", "1", "--kubernetes")...).Stderr,
		"cannot go with --kubernetes")
}

// pods returns the command and the variables of each pod of a manifest, with its
// mounts moved into the home.
func pods(t *testing.T, h *pt.Home, manifest string) (args [][]string, env []map[string]string) {
	t.Helper()
	var configMap struct{ Data map[string]string }
	var job struct {
		Spec struct {
			Completions int
			Template    struct {
				Spec struct {
					Containers []struct {
						Args []string
						Env  []struct{ Name, Value string }
					}
				}
			}
		}
	}
	decoder := yaml.NewDecoder(strings.NewReader(manifest))
	pt.Must(t, decoder.Decode(&configMap))
	pt.Must(t, decoder.Decode(&job))
	fitsSchema(t, "launch", []byte(configMap.Data["launch.json"]))
	file := h.Write("mounted/launch.json", strings.ReplaceAll(configMap.Data["launch.json"], "/data/", h.Dir+"/"))
	for i := range job.Spec.Completions {
		expand := strings.NewReplacer("$(JOB_COMPLETION_INDEX)", fmt.Sprint(i), "/data/", h.Dir+"/",
			"/etc/paddock/launch.json", file).Replace
		container := job.Spec.Template.Spec.Containers[0]
		args, env = append(args, nil), append(env, map[string]string{})
		for _, arg := range container.Args {
			args[i] = append(args[i], expand(arg))
		}
		for _, v := range container.Env {
			env[i][v.Name] = expand(v.Value)
		}
	}
	return args, env
}

func TestFourMergedShardsEqualTheUnshardedRun(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	numberedTasks(h, 9, "true", "echo task %d && test $((%d % 3)) = 0")
	h.WriteConfig("benchmarks: {tasks: {limit: 7}}")
	h.Write("nightly.yaml", "requests: [{name: r, benchmark: {id: tasks, dataset: tasks.jsonl}, harness: oracle, "+
		"environment: local, attempts: 3}]")
	whole := decodeLaunch(t, h.Exec(0, "launch", "nightly.yaml", "--out", "whole", "--json")).Requests[0].Summary

	args, env := pods(t, h, h.Exec(0, "launch", "nightly.yaml", "--kubernetes", "--out", "job").Stdout)
	for i := range args {
		h.Env["XDG_STATE_HOME"], h.Env["XDG_CONFIG_HOME"] = env[i]["XDG_STATE_HOME"], env[i]["XDG_CONFIG_HOME"]
		pt.Contains(t, h.Exec(0, args[i]...).Stdout, fmt.Sprintf("only shard %d/4", i))
	}
	runFitsSchemas(t, filepath.Join(h.Dir, "job/shard-1/r"))
	pt.Contains(t, h.Exec(2, "merge", "--out", "merged", "job/shard-0", "job/shard-2").Stderr,
		"r: missing shards: 1/4, 3/4")
	var list []stats.Summary // though the launch has one request
	pt.Must(t, json.Unmarshal([]byte(h.Exec(0, "merge", "--json", "--out", "merged", "job/shard-3", "job/shard-0",
		"job/shard-2", "job/shard-1").Stdout), &list))
	merged := list[0]
	pt.Must(t, json.Unmarshal([]byte(h.Exec(0, "report", "--json", "merged").Stdout), &list))
	decodeSummary(t, h.Exec(0, "report", "--json", "merged/r").Stdout)
	runFitsSchemas(t, filepath.Join(h.Dir, merged.Dir))
	for _, s := range []*stats.Summary{&whole, &merged} {
		s.Dir, s.Spent.Seconds, s.Phases = "", 0, nil
	}
	if !reflect.DeepEqual(merged, whole) || whole.Scored != 21 || whole.Passed != 9 {
		t.Errorf("merged: %s\nwhole:  %s", pt.JSON(merged), pt.JSON(whole))
	}
	for _, trial := range pt.Trials(t, filepath.Join(h.Dir, "merged/r")) {
		log, err := os.ReadFile(filepath.Join(h.Dir, "merged/r", trial.Dir, results.FileVerifier))
		pt.Must(t, err)
		pt.Contains(t, string(log), "task "+trial.TaskID[1:])
	}

	// What a missing shard leaves is all that resuming runs.
	partial := decodeSummary(t,
		h.Exec(0, "merge", "--json", "--partial", "--out", "partial/r", "job/shard-0/r", "job/shard-1/r").Stdout)
	resumed := h.Exec(0, append(args[0][:2:2], "--out", "partial", "--json")...)
	pt.Contains(t, resumed.Stderr, fmt.Sprintf("%d of 21 trials to run", partial.Pending))
	if s := decodeLaunch(t, resumed).Requests[0].Summary; s.Scored != 21 || s.Superseded != 0 ||
		*s.Mean != *whole.Mean {
		t.Errorf("resumed: %s", pt.JSON(s))
	}
}

func TestNoKeyGetsIntoAManifest(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	const key = "sk-8f3a61c2d97e"
	h.Env["OPEN_SANDBOX_API_KEY"] = key
	manifest := func(status int, model string, flags ...string) pt.Result {
		t.Helper()
		h.Write("launch.yaml",
			"# "+key+"\nrequests: [{benchmark: tasks, harness: react, environment: {id: opensandbox, image: i}, "+
				"model: {id: m, "+model+"}}]")
		r := h.Exec(status, append([]string{"launch", "launch.yaml", "--kubernetes"}, flags...)...)
		if strings.Contains(r.Stdout+r.Stderr, key) || strings.Contains(r.Stdout, "[secret]") {
			t.Errorf("the key was written:\n%s%s", r.Stdout, r.Stderr)
		}
		return r
	}
	r := manifest(0, "api_key: {env: ONLY_IN_THE_CLUSTER}", "--secret", "keys")
	pt.Contains(t, r.Stdout, "key: ONLY_IN_THE_CLUSTER", "name: keys")
	pt.Contains(t, r.Stderr, `the Secret "keys", with ONLY_IN_THE_CLUSTER, OPEN_SANDBOX_API_KEY`)
	pt.Contains(t, manifest(2, "api_key: short").Stderr,
		"api_key (from launch.yaml:2): a secret cannot go in a manifest")
	pt.Contains(t, manifest(2, "base_url: 'http://me:pw@models'").Stderr,
		"base_url (from launch.yaml:2): it holds a secret")
	pt.Contains(t, manifest(2, "params: {token: another-long-one}").Stderr, "params/token")
	pt.Contains(t, manifest(2, "", "--shards", "0", "--name", "My Job", "--out", "../up").Stderr, "--shards must be",
		`--name "My Job"`, "on the shared volume")
}

func TestOtherAnswersAreNotOtherTasks(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Write("sums.yaml", "[{id: a, prompt: 2+2, target: 4}]")
	h.Write("harder.yaml", "[{id: a, prompt: 8/2, target: 4}]")
	h.Write("right.yaml", "[{task_id: a, completion: 4}]")
	h.Write("wrong.yaml", "[{task_id: a, completion: 5}]")
	h.Write("launch.yaml",
		`defaults: {benchmark: {id: tasks, dataset: sums.yaml}, harness: {id: replay, answers: right.yaml}}
requests: [{name: right}, {name: wrong, harness: {answers: wrong.yaml}}, {name: harder, benchmark: {dataset: harder.yaml}}]`)
	h.Exec(0, "launch", "launch.yaml", "--out", "out")
	pt.Contains(t, h.Exec(0, "compare", "out/wrong", "out/right", "--json").Stdout, `"changed": []`, `"difference": 1`)
	pt.Contains(t, h.Exec(0, "compare", "out/harder", "out/right").Stdout, "their content differs: a")
}
