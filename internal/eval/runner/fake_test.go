package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

// guest is a plugin in plain Go. It answers a method with a function, which may make requests.
type guest map[string]func(ctx context.Context, in any, requests wire.Mux) (any, error)

func (guest) Close() {}

func (g guest) Call(ctx context.Context, method string, in, out any, requests wire.Mux) error {
	if ctx.Err() != nil {
		return abi.AsError(ctx.Err())
	}
	if g[method] == nil {
		return abi.Errorf(abi.Unsupported, "%s", method)
	}
	result, err := g[method](ctx, in, requests)
	if err == nil && out != nil && result != nil {
		reflect.ValueOf(out).Elem().Set(reflect.ValueOf(result))
	}
	return err
}

// daemon has an Environment's exec answer for a sandbox's commands.
type daemon struct {
	sandbox.Daemon
	env    guest
	handle string
}

func (daemon) Start(context.Context) (string, error) { return "", nil }

func (d daemon) Run(ctx context.Context, cmd abi.Command, _ line.Options) (res abi.ExecResult, err error) {
	err = d.env.Call(ctx, abi.CallExec, abi.Exec{Handle: d.handle, Command: cmd}, &res, nil)
	return res, err
}

// execute has the host run a line in the trial's sandbox.
func execute(ctx context.Context, requests wire.Mux, line string) error {
	body, _ := json.Marshal(abi.SandboxExec{Command: abi.Command{Shell: line}})
	_, err := requests[abi.RequestSandboxExec](ctx, new(wire.Scope), body)
	return err
}

// world is a job whose plugins are guests. Its sandboxes take a minute to make, and each of its
// agents runs one command and passes, until a test says otherwise.
type world struct {
	*testing.T
	job                     Job
	benchmark, harness, env guest

	mu                   sync.Mutex
	made, live, mostLive int
}

func newWorld(t *testing.T, tasks int, features ...abi.Feature) *world {
	w := &world{T: t}
	var page abi.TaskPage
	for i := range tasks {
		step := abi.Step{AgentTimeoutMS: time.Hour.Milliseconds()}
		page.Tasks = append(page.Tasks, abi.Task{ID: fmt.Sprint("t", i), Digest: "d", Steps: []abi.Step{step}})
	}
	w.benchmark = guest{
		abi.CallTasks: func(context.Context, any, wire.Mux) (any, error) { return page, nil },
		abi.CallVerify: func(_ context.Context, in any, _ wire.Mux) (any, error) {
			if answer, _ := blob.String(in.(abi.Trial).Answer); answer == "right" {
				return abi.Verdict{Score: 1}, nil
			}
			return abi.Verdict{}, nil
		},
	}
	w.agent(func(ctx context.Context, requests wire.Mux) error { return execute(ctx, requests, "work") })
	w.env = guest{
		abi.CallCreate: func(context.Context, any, wire.Mux) (any, error) {
			time.Sleep(time.Minute)
			return abi.Sandbox{Handle: fmt.Sprint(w.count(1)), Workspace: "/w", WorkspaceMade: true}, nil
		},
		abi.CallExec: func(context.Context, any, wire.Mux) (any, error) { return abi.ExecResult{}, nil },
		abi.CallDestroy: func(context.Context, any, wire.Mux) (any, error) {
			w.count(-1)
			return nil, nil
		},
	}
	provider, err := sandbox.NewProvider(w.start(abi.Environment, w.env, features), "", new(sandbox.Limiters),
		zerolog.Nop())
	w.must(err)
	provider.Daemon = func(s abi.Sandbox) sandbox.Daemon { return daemon{env: w.env, handle: s.Handle} }
	w.job = Job{
		Benchmark: w.start(abi.Benchmark, w.benchmark, nil), Harness: w.start(abi.Harness, w.harness, nil),
		Provider: provider, Concurrency: 1,
	}
	return w
}

// agent sets what the Harness does. Unless that fails, it gives the right answer.
func (w *world) agent(work func(context.Context, wire.Mux) error) {
	if w.harness == nil {
		w.harness = guest{}
	}
	w.harness[abi.CallRun] = func(ctx context.Context, _ any, requests wire.Mux) (any, error) {
		return abi.Answer{Answer: abi.Text("right")}, work(ctx, requests)
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) count(change int) (made int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.made += max(change, 0)
	w.live += change
	w.mostLive = max(w.mostLive, w.live)
	return w.made
}

func (w *world) start(kind abi.Kind, g guest, features []abi.Feature) *plugin.Running {
	p := &plugin.Plugin{Manifest: abi.Manifest{
		Kind: kind, ID: "fake", Features: features, Capabilities: []abi.Ask{{Name: abi.CapSandbox}},
	}}
	files, err := config.Load(config.Options{UserDir: w.TempDir(), Getenv: func(string) string { return "" }})
	w.must(err)
	settings, err := files.Plugin(&p.Manifest)
	w.must(err)
	grant, err := capability.Resolve(&p.Manifest, nil)
	w.must(err)
	configured := plugin.Configured{Plugin: p, Settings: settings}
	return &plugin.Running{Configured: configured, Guest: g, Server: &capability.Server{Grant: grant}}
}

// direct gives trials their sandboxes with no ledger.
type direct struct{ *sandbox.Provider }

func (direct) Keep(*sandbox.Box) error { return nil }

func (direct) Snapshot(ctx context.Context, box *sandbox.Box) (string, error) {
	return box.Snapshot(ctx)
}

func (direct) Destroy(ctx context.Context, box *sandbox.Box) error { return box.Destroy(ctx) }

// run returns the records in the order that they were made. It fails the test if a sandbox is left.
func (w *world) run(ctx context.Context) (trials []*results.Trial, took time.Duration, err error) {
	plan, err := w.job.Plan(ctx)
	w.must(err)
	dir, err := results.Open(w.TempDir(), results.Run{}, plan.Tasks)
	w.must(err)
	e := &Execution{Job: &w.job, Dir: dir, Sandboxes: direct{w.job.Provider}, Pins: results.Pins{}}
	e.Recorded = func(t *results.Trial) {
		w.mu.Lock()
		defer w.mu.Unlock()
		trials = append(trials, t)
	}
	began := time.Now()
	err = e.Run(ctx, plan)
	w.must(dir.Close(nil))
	if w.live != 0 {
		w.Errorf("%d sandboxes are left", w.live)
	}
	return trials, time.Since(began), err
}

// spelled gives each record's score or code, its flags and its retries.
func spelled(trials []*results.Trial) string {
	var words []string
	for _, t := range trials {
		var word string
		if t.Error != nil {
			word = fmt.Sprint(t.Error.Code, " in ", t.Error.Phase)
		} else {
			word = fmt.Sprint(*t.Score)
		}
		words = append(words, strings.Join(append([]string{word}, t.Flags...), " ")+strings.Repeat(" again", t.Retries))
	}
	return strings.Join(words, ", ")
}
