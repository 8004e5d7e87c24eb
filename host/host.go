// Package host is Paddock as a Go library: it evaluates agents, and lends agents
// sandboxes of their own. It shares its config files, plugins and sessions with
// the paddock command.
//
// Errors match the codes of package abi by [errors.Is], and their text has no
// secret. Later releases add fields to the structs, so name those that you set.
package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/plugins"
)

// Options set a [Host] up. The zero Options will do.
type Options struct {
	// ConfigFile is read instead of a paddock.yaml in the current directory.
	ConfigFile string
	// Log, if not nil, gets progress and warnings as lines of JSON, with secrets masked.
	Log io.Writer
}

// Host runs plugins. It is safe for concurrent use.
type Host struct {
	app *app.App

	// closed is done once Close is called, which then waits for the work in progress.
	closed context.Context
	close  context.CancelFunc
	mu     sync.Mutex // orders additions to work and the wait for it
	work   sync.WaitGroup
}

// Open reads the config files. Plugins are loaded as they are needed.
func Open(o Options) (*Host, error) {
	log := zerolog.Nop()
	if o.Log != nil {
		log = zerolog.New(zerolog.SyncWriter(secret.Writer(o.Log))).Level(zerolog.InfoLevel)
	}
	a := app.New(app.Options{Builtins: plugins.Builtin, ConfigFile: o.ConfigFile, Log: log})
	if _, err := a.Config(); err != nil {
		return nil, public(err)
	}
	h := &Host{app: a}
	h.closed, h.close = context.WithCancel(context.Background())
	return h, nil
}

// Close cancels the calls in progress and waits for them, destroys the warm
// sandboxes that no session took, and frees the plugins. Sessions' sandboxes live
// on. Any later call fails.
func (h *Host) Close() error {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.work.Wait()
	return public(h.app.Close())
}

// do carries out a call of the API, which Close cancels and waits for.
func (h *Host) do(ctx context.Context, call func(context.Context) error) error {
	h.mu.Lock()
	if h.closed.Err() != nil {
		h.mu.Unlock()
		return abi.Errorf(abi.Canceled, "the host is closed")
	}
	h.work.Add(1)
	h.mu.Unlock()
	defer h.work.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.closed, cancel)()
	return public(call(ctx))
}

// Choice names a plugin or a model, with parameters that override the config files'.
type Choice struct {
	// Name is a plugin's id, the path of a .wasm file, or a model's name.
	Name   string
	Params map[string]any
}

func (c Choice) resolve(field string) (app.Choice, error) {
	if c.Params == nil {
		return app.Choice{Ref: c.Name}, nil
	}
	layer, err := config.Values(field+".Params", c.Params)
	return app.Choice{Ref: c.Name, Layers: []config.Layer{layer}}, err
}

// Evaluation describes a run.
type Evaluation struct {
	Benchmark, Harness Choice
	// Environment and Model may be left out of a run that needs none. A Model's
	// Params are the keys of a config file's "models" entry, such as "base_url".
	Environment, Model Choice
	// Attempts at each task, and how many trials run at once. Zero is the command's default.
	Attempts, Concurrency int
	// Retries is how many times a trial is tried again after an infrastructure error.
	Retries int
	// Out is the run directory; name it again to resume. Empty makes one under "runs".
	Out string
}

// Summary has the main figures of a run. The rest are in its directory.
type Summary struct {
	Dir string
	// Passed counts the scores of 1 or more.
	Planned, Scored, Errored, Passed int
	// Mean is of the scored trials, and zero if there are none.
	Mean float64
}

// Run carries out the trials that have no score yet. If it is stopped part of the
// way, by ctx or an error, what had finished is kept and is in the summary.
func (h *Host) Run(ctx context.Context, e Evaluation) (summary Summary, err error) {
	err = h.do(ctx, func(ctx context.Context) (err error) {
		summary, err = h.run(ctx, e)
		return err
	})
	return summary, err
}

func (h *Host) run(ctx context.Context, e Evaluation) (Summary, error) {
	req := app.Request{Attempts: e.Attempts, Concurrency: cmp.Or(e.Concurrency, max(4, runtime.NumCPU())), Retries: e.Retries, Out: e.Out}
	var errs [5]error
	req.Benchmark, errs[0] = e.Benchmark.resolve("Benchmark")
	req.Harness, errs[1] = e.Harness.resolve("Harness")
	req.Environment, errs[2] = e.Environment.resolve("Environment")
	req.Models.Agent, errs[3] = e.Model.resolve("Model")
	if min(e.Attempts, e.Concurrency, e.Retries) < 0 {
		errs[4] = abi.Errorf(abi.BadSettings, "an Evaluation's Attempts, Concurrency and Retries cannot be negative")
	}
	if err := errors.Join(errs[:]...); err != nil {
		return Summary{}, err
	}
	prepared, err := h.app.Prepare(ctx, req)
	if err != nil {
		return Summary{}, err
	}
	s, err := prepared.Run(ctx, nil)
	if err = errors.Join(cmp.Or(err, ctx.Err()), prepared.Close()); s == nil {
		return Summary{}, err
	}
	summary := Summary{Dir: s.Dir, Planned: s.Planned, Scored: s.Scored, Errored: s.Errored, Passed: s.Passed}
	if s.Mean != nil {
		summary.Mean = *s.Mean
	}
	return summary, err
}
