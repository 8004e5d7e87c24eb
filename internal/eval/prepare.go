package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/results"
)

// Prepared is a run that has passed every check, and has yet to touch anything.
type Prepared struct {
	Request
	Description results.Run
	Plan        *runner.Plan

	evaluator *Evaluator
	job       runner.Job
}

// Prepare validates a request, starts its plugins and plans its trials. Every
// mistake that the schemas can find is reported at once. The caller closes the result.
func (e *Evaluator) Prepare(ctx context.Context, req Request) (_ *Prepared, err error) {
	c, err := e.Plugins.Config()
	if err != nil {
		return nil, err
	}
	var limits struct {
		SavedMiB int64 `json:"saved_changes_mib"`
	}
	if err := cmp.Or(c.Decode(config.Limits, &limits), checkHoldsNoRuns(req.Out)); err != nil {
		return nil, err
	}
	if choices := results.SaveChoices; req.Save != "" && !slices.Contains(choices, req.Save) {
		return nil, abi.Errorf(abi.BadSettings, "--save cannot be %q%s", req.Save, text.Suggest(req.Save, choices))
	}
	e.unalias(c, &req)
	source, err := e.readSource(&req)
	if err != nil {
		return nil, err
	}
	p := &Prepared{Request: req, evaluator: e}
	p.Description = results.Run{Paddock: e.Version, Shard: req.Shard, Identity: map[string]json.RawMessage{}}
	p.job = runner.Job{
		Attempts: req.Attempts, Concurrency: cmp.Or(req.Concurrency, max(4, runtime.NumCPU())), Retries: req.Retries,
		Warm: req.Warm, Shard: req.Shard, Rerun: req.Rerun, Keep: req.Keep, Log: e.Log,
		MaxSaved: limits.SavedMiB << 20, Source: source, Only: req.only, OnDemand: req.onDemand,
		Together: req.together,
	}
	if source == nil {
		p.job.Save = cmp.Or(req.Save, results.SaveChanges)
	}
	var env plugin.Configured
	var envErr, modelErr error
	if source != nil {
		p.Description.Definition = source.Run.Definition
	}
	var benchmark plugin.Configured
	chosen, benchmarkErr := e.name(req, p.Description.Definition)
	if benchmarkErr == nil {
		benchmark, benchmarkErr = e.outline(chosen)
	}
	harness, harnessErr := e.configureHarness(req, source)
	if req.Environment.Ref != "" {
		env, envErr = e.Plugins.Configure(abi.Environment, req.Environment)
	}
	if benchmarkErr == nil && harnessErr == nil {
		p.job.Models, modelErr = e.configureModels(req, &benchmark, &harness, &p.Description)
	}
	if err := errors.Join(benchmarkErr, harnessErr, envErr, modelErr); err != nil {
		return nil, err
	}
	if chosen.sources != nil {
		if benchmark, p.Description.Definition, err = e.fetch(ctx, chosen); err != nil {
			return nil, err
		}
	}

	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	var loading sync.WaitGroup
	loading.Go(func() { p.job.Benchmark, benchmarkErr = e.Plugins.Start(ctx, benchmark) })
	if source == nil && !req.isDriven() {
		loading.Go(func() { p.job.Harness, harnessErr = e.Plugins.Start(ctx, harness) })
	} else {
		p.job.Harness = &plugin.Running{Configured: harness, Server: &capability.Server{}}
		p.job.Harness.Server.Grant, harnessErr = capability.Resolve(&harness.Manifest, nil)
	}
	if env.Plugin != nil {
		p.job.Provider, envErr = e.Providers.Start(ctx, env)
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
	p.Description.UsedSolution, p.Description.Save = harness.Asks(abi.CapSolution), p.job.Save
	identity := p.Description.Identity
	if p.job.Provider != nil {
		p.Description.Environment = new(describe(p.job.Provider.Configured))
		envErr = identify(identity, p.job.Provider.Configured)
	}
	if err := errors.Join(identify(identity, benchmark), identify(identity, harness), envErr); err != nil {
		return nil, err
	}
	if source != nil {
		return p, p.describeRegrading()
	}
	return p, nil
}

// unalias gives a request Paddock's own ids for any of a peer's.
func (e *Evaluator) unalias(c *config.Config, req *Request) {
	for kind, choice := range map[abi.Kind]*config.Choice{
		abi.Benchmark: &req.Benchmark, abi.Harness: &req.Harness, abi.Environment: &req.Environment,
	} {
		*choice = config.Unalias(kind, *choice, func() []string { return e.Plugins.Catalog.Names(kind, c) })
	}
}

// checkCredentials keeps a project's file from choosing, unapproved, what runs beside the user's keys.
func (p *Prepared) checkCredentials() error {
	env, harness := p.job.Provider, p.job.Harness
	if env == nil {
		return nil
	}
	if !harness.Server.Grant.Has(abi.CapReveal) && !harness.Settings.GivesCredential() &&
		!env.Running.Settings.GivesCredential() {
		return nil
	}
	c, _ := p.evaluator.Plugins.Config() // it has been read
	benchmark := p.job.Benchmark.Manifest
	if d := p.Description.Definition; d != nil {
		benchmark.ID = d.Name // under which its settings are
	}
	return c.ApproveForCredentials(&benchmark, &harness.Manifest, &env.Manifest)
}

// describe returns a plugin as run.json has it.
func describe(c plugin.Configured) results.Plugin {
	return results.Plugin{ID: c.ID, Version: c.Version, ResultsVersion: c.ResultsVersion, Params: c.Settings.Stored()}
}

// Close frees the run's own plugins. Its Environment lasts as long as the Evaluator.
func (p *Prepared) Close() { p.evaluator.Plugins.Stop(p.job.Benchmark, p.job.Harness) }

// checkUnused tells of settings that were given for a run, and that its plan leaves with
// no effect. It fails if that would send the prompts elsewhere than the user meant.
func (p *Prepared) checkUnused() error {
	if p.Environment.Layers != nil && p.job.Provider == nil {
		p.job.Log.Warn().Msg("the run needs no Environment, so the parameters that were given for one are not used")
	}
	if image := p.job.OutrankedImage(p.Plan); image != "" {
		p.job.Log.Warn().Msgf("a task's own image comes first, so %s is not used for %d of %s; "+
			"to override theirs, set the Benchmark's image_template", image, p.Plan.OwnImages,
			text.Count(len(p.Plan.Tasks), "task"))
	}
	agent := p.Model
	if p.job.Models.ForProgram && agent.Ref == "" && agent.Layers != nil && p.Judge.Ref == "" {
		return abi.Errorf(abi.BadSettings,
			"a model has settings but no name, so the program of the %s would call its own; "+
				"name one after the harness, or as model in a launch file, where \"model: null\" means the "+
				"program's own",
			p.job.Harness)
	}
	return nil
}
