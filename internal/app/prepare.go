package app

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
)

// Request describes a run.
type Request struct {
	Benchmark, Harness Choice
	// If Environment has no Ref and the run needs one, it is the first of
	// Candidates that works here and can serve the run.
	Environment Choice
	Candidates  []string
	Models      ModelRequest

	// Attempts of zero is one, or as many as a Harness that plans can make.
	Attempts, Concurrency, Retries int
	Shard                          results.Shard
	Rerun                          []string
	Keep                           bool
	// Warm is how many sandboxes to keep ready ahead of the trials.
	Warm int
	// Out is the run directory. If it is empty, a new one is made under "runs".
	Out string
}

// Prepared is a run that has passed every check, and has yet to touch anything.
type Prepared struct {
	Request
	Description results.Run
	Plan        *runner.Plan

	app *App
	job runner.Job
}

// Prepare validates a request, starts its plugins and plans its trials. Every
// mistake that the schemas can find is reported at once. The caller closes the result.
func (a *App) Prepare(ctx context.Context, req Request) (_ *Prepared, err error) {
	if _, err := a.Config(); err != nil {
		return nil, err
	}
	if err := checkHoldsNoRuns(req.Out); err != nil {
		return nil, err
	}
	p := &Prepared{Request: req, app: a}
	p.Description = results.Run{Paddock: Version(), Shard: req.Shard, Identity: map[string]json.RawMessage{}}
	p.job = runner.Job{
		Attempts: req.Attempts, Concurrency: req.Concurrency, Retries: req.Retries, Shard: req.Shard, Rerun: req.Rerun, Keep: req.Keep, Log: a.Log,
	}
	var env plugin.Configured
	var envErr, modelErr error
	benchmark, benchmarkErr := a.Configure(abi.Benchmark, req.Benchmark)
	harness, harnessErr := a.Configure(abi.Harness, req.Harness)
	if req.Environment.Ref != "" {
		env, envErr = a.Configure(abi.Environment, req.Environment)
	}
	if benchmarkErr == nil && harnessErr == nil {
		p.job.Models, modelErr = a.configureModels(req.Models, &benchmark, &harness, &p.Description)
	}
	if err := errors.Join(benchmarkErr, harnessErr, envErr, modelErr); err != nil {
		return nil, err
	}

	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	p.job.Cache, _ = a.Home.Cache() // loading a plugin reports that there is none
	var loading sync.WaitGroup
	loading.Go(func() { p.job.Benchmark, benchmarkErr = a.Start(ctx, benchmark) })
	loading.Go(func() { p.job.Harness, harnessErr = a.Start(ctx, harness) })
	if env.Plugin != nil {
		p.job.Provider, envErr = a.Provider(ctx, env)
	}
	loading.Wait()
	if err := errors.Join(benchmarkErr, harnessErr, envErr); err != nil {
		return nil, err
	}
	if p.Plan, err = p.job.Plan(ctx); errors.Is(err, runner.ErrCannotServe) && env.Plugin == nil {
		err = p.chooseEnvironment(ctx)
	}
	if err != nil {
		return nil, err
	}

	if err := errors.Join(p.checkCredentials(), p.checkUnused()); err != nil {
		return nil, err
	}

	p.Description.Benchmark, p.Description.Harness = describe(benchmark), describe(harness)
	p.Description.UsedSolution = harness.Asks(abi.CapSolution)
	if p.job.Provider != nil {
		p.Description.Environment = new(describe(p.job.Provider.Configured))
		envErr = identify(p.Description.Identity, p.job.Provider.Configured)
	}
	if err := errors.Join(identify(p.Description.Identity, benchmark), identify(p.Description.Identity, harness), envErr); err != nil {
		return nil, err
	}
	return p, nil
}

// checkCredentials keeps a project's file from choosing, unapproved, what runs beside the user's keys.
func (p *Prepared) checkCredentials() error {
	env, harness := p.job.Provider, p.job.Harness
	if env == nil {
		return nil
	}
	if !harness.Server.Grant.Has(abi.CapReveal) && !harness.Settings.GivesCredential() && !env.Running.Settings.GivesCredential() {
		return nil
	}
	c, _ := p.app.Config() // it has been read
	return c.ApproveForCredentials(&p.job.Benchmark.Manifest, &harness.Manifest, &env.Manifest)
}

// describe returns a plugin as run.json has it.
func describe(c plugin.Configured) results.Plugin {
	return results.Plugin{ID: c.ID, Version: c.Version, ResultsVersion: c.ResultsVersion, Params: c.Settings.Stored()}
}

// Close frees the run's own plugins. Its Environment lasts as long as the App.
func (p *Prepared) Close() error { return p.app.Stop(p.job.Benchmark, p.job.Harness) }
