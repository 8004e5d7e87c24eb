package command

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const modelKey = "sk-test-5d1c90ab77e2"

type task = map[string]any

// run is one of the tasks Benchmark and the command Harness.
type run struct {
	home    *pt.Home
	env     pt.Environment // local by default
	harness pt.Params
	tasks   []task
	out     string // a new directory by default
	// protocol, if set, gives it a model.
	protocol, model, baseURL, key string
	// settings are more of the model's, and change is the last word on the request.
	settings pt.Params
	change   func(*eval.Request)
}

type outcome struct {
	pt.Outcome
	t   *testing.T
	dir string
}

func (r run) try(t *testing.T) (outcome, error) {
	t.Helper()
	if r.home == nil {
		r.home = pt.NewHome(t)
	}
	if r.env.ID == "" {
		r.env = r.home.Use("local")
	}
	req := eval.Request{
		Benchmark: pt.Choose("tasks", pt.Params{"dataset": r.home.Write("tasks.json", pt.JSON(r.tasks))}),
		Harness:   pt.Choose("command", r.harness), Environment: r.env.Choice(),
		Out: cmp.Or(r.out, filepath.Join(t.TempDir(), "run")),
	}
	if r.protocol != "" {
		if r.baseURL == "" {
			r.baseURL = modeltest.Start(t, modeltest.Options{}).BaseURL(r.protocol)
		}
		settings := pt.Params{"api_protocol": r.protocol, "base_url": r.baseURL, "api_key": cmp.Or(r.key, modelKey)}
		maps.Copy(settings, r.settings)
		req.Model = pt.Choose(cmp.Or(r.model, "m"), settings)
	}
	if r.change != nil {
		r.change(&req)
	}
	o, err := r.home.TryRun(t.Context(), req)
	return outcome{o, t, req.Out}, err
}

func (r run) do(t *testing.T) outcome {
	t.Helper()
	o, err := r.try(t)
	pt.Must(t, err)
	pt.Must(t, filepath.WalkDir(o.dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			if content, err = os.ReadFile(name); strings.Contains(string(content), modelKey) {
				t.Errorf("%s holds the key", name)
			}
		}
		return err
	}))
	return o
}

// untilReady runs with more and more time, until every agent has printed "READY"
// before it is stopped. So a slow machine makes a test slow, and not wrong.
func (r run) untilReady(t *testing.T, seconds int) (o outcome) {
	t.Helper()
	for late := true; late; seconds *= 3 {
		if seconds > 300 {
			t.Fatalf("an agent never got ready: %s", pt.JSON(o.Trials))
		}
		r.harness["agent_timeout_seconds"] = seconds
		o, late = r.do(t), false
		for _, trial := range o.Trials {
			late = late || !strings.Contains(o.file(trial.TaskID, "agent/stdout.log"), "READY")
		}
	}
	return o
}

// file returns one of a trial's files, or nothing.
func (o outcome) file(id, name string) string {
	content, _ := os.ReadFile(filepath.Join(o.dir, o.Trial(id).Dir, name))
	return string(content)
}

// ended checks a trial's score and flags, or its error's code.
func (o outcome) ended(id, want string) {
	o.t.Helper()
	trial := o.Trial(id)
	got := ""
	if trial.Error != nil {
		got = string(trial.Error.Code)
	} else {
		got = strings.Join(append([]string{fmt.Sprint(*trial.Score)}, trial.Flags...), " ")
	}
	if got != want {
		o.t.Errorf("%s ended with %q, want %q\n%s\nstderr: %.2000s\nverifier: %s", id, got, want, pt.JSON(trial),
			o.file(id, "agent/stderr.log"), o.file(id, results.FileVerifier))
	}
}

func (o outcome) used(id string, calls int, want abi.Usage) {
	o.t.Helper()
	got := o.Trial(id).Usage[results.PhaseAgent]
	if got != (results.Usage{
		Calls: calls, InputTokens: want.InputTokens, CachedTokens: want.CachedTokens, OutputTokens: want.OutputTokens,
	}) {
		o.t.Errorf("%s used %+v, want %d calls and %+v", id, got, calls, want)
	}
}

// story returns a trajectory in short: its agent, and then a line for each step after the prompt.
func (o outcome) story(id string) string {
	o.t.Helper()
	trajectory := o.trajectory(id, results.FileTrajectory)
	story := *trajectory.Agent.Name + " " + *trajectory.Agent.Version
	for _, step := range trajectory.Steps[1:] {
		story += fmt.Sprintf("\n(%s) %s", *cmp.Or(step.Reasoning, new("")), step.Message.Text)
		for _, call := range step.Calls {
			story += " " + *call.Name + pt.JSON(call.Arguments)
		}
		for _, result := range step.Observation.Results {
			story += " -> " + result.Content.Text
			for _, ref := range result.Refs {
				story += ref.Path
			}
		}
	}
	return story
}

func contains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%.3000s", what, want, got)
		}
	}
}

func (o outcome) trajectory(id, name string) modeltest.Trajectory {
	o.t.Helper()
	return modeltest.ReadTrajectory(o.t, filepath.Join(o.dir, o.Trial(id).Dir, name))
}

// usage is that of so many scripted replies.
func usage(calls int64) abi.Usage {
	return abi.Usage{InputTokens: 100 * calls, CachedTokens: 30 * calls, OutputTokens: 7 * calls}
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := os.Stat("/usr/bin/" + program); err != nil {
		t.Skipf("it needs %s: %v", program, err)
	}
}

// under returns the run with another Harness.
func (r run) under(id string) run {
	r.change = func(req *eval.Request) { req.Harness = pt.Choose(id, r.harness) }
	return r
}
