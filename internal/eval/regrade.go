package eval

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
)

// readSource returns the run that a request is to grade again, if any, and puts its choices under the request's.
func (e *Evaluator) readSource(req *Request) (*runner.Source, error) {
	if req.Regrade == "" {
		return nil, nil
	}
	records, err := results.Read(req.Regrade)
	if err != nil {
		return nil, err
	}
	if isWithin(req.Out, req.Regrade) {
		return nil, abi.Errorf(abi.BadSettings, "%s stays as it is; choose an --out that is outside it", req.Regrade)
	}
	run := &records.Run
	// Which tasks it has is in its plan, which resuming may have extended.
	benchmarkErr := over(&req.Benchmark, records, run.Benchmark, "sample_ids", "sample_metadata", "limit")
	var envErr error
	switch named := req.Environment.Ref; {
	case run.Environment == nil:
	case named == "" || named == run.Environment.ID || config.IsPath(named):
		envErr = over(&req.Environment, records, *run.Environment)
	default:
		envErr = abi.Errorf(abi.BadSettings, "%s ran on %s, and its sandboxes cannot be rebuilt on %s",
			req.Regrade, run.Environment.ID, req.Environment.Ref)
	}
	req.Judge.Ref = cmp.Or(req.Judge.Ref, run.Models[abi.RoleJudge])
	req.Shard, req.Attempts, req.Model.Ref = run.Shard, 0, ""

	source := &runner.Source{Records: records}
	if harness, err := e.Plugins.Catalog.Find(abi.Harness, run.Harness.ID); err == nil {
		source.Untouched = !harness.Asks(abi.CapSandbox)
	}
	return source, errors.Join(benchmarkErr, envErr)
}

func isWithin(name, dir string) bool {
	top, err := os.Stat(dir)
	for name, _ := filepath.Abs(cmp.Or(name, "runs")); err == nil; name = filepath.Dir(name) {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, top) {
			return true
		}
		if name == filepath.Dir(name) {
			break
		}
	}
	return false
}

// over lays a choice over a plugin as a run had it, less some of its parameters.
func over(choice *config.Choice, run *results.Records, was results.Plugin, dropped ...string) error {
	stored, err := config.Stored(filepath.Join(run.Path, results.FileRun), was.WithoutVariables(dropped...))
	choice.Ref, choice.Layers = cmp.Or(choice.Ref, was.ID), append([]config.Layer{stored}, choice.Layers...)
	return err
}

// configureHarness gives a regrading one that has the source's name, asks for nothing and is never called.
func (e *Evaluator) configureHarness(req Request, source *runner.Source) (plugin.Configured, error) {
	absent, layers := plugin.Configured{Plugin: &plugin.Plugin{}}, []config.Layer(nil)
	switch {
	case source != nil:
		absent.Manifest = abi.Manifest{
			Kind: abi.Harness, ID: source.Run.Harness.ID, Version: source.Run.Harness.Version,
			Params: json.RawMessage("{}"), Features: []abi.Feature{abi.FeaturePromptless},
		}
	case req.isDriven():
		absent.Manifest, layers = runner.Caller, req.Harness.Layers
	default:
		return e.Plugins.Configure(abi.Harness, req.Harness)
	}
	schema, err := config.Params(&absent.Manifest)
	c, _ := e.Plugins.Config() // it has been read
	if err == nil {
		absent.Settings, err = c.Resolve(config.Subject{Name: absent.String(), Schema: schema}, layers...)
	}
	return absent, err
}

// describeRegrading gives the new run the source's agent, and sees that its sandboxes lack none of that's variables.
func (p *Prepared) describeRegrading() error {
	source, run := p.job.Source, &p.Description
	dir, err := filepath.Abs(source.Path)
	if err != nil {
		return err
	}
	run.Source = &results.Source{ID: source.Run.ID, Dir: dir}
	run.Harness, run.UsedSolution, run.Save = source.Run.Harness, source.Run.UsedSolution, source.Run.Save
	isAgents := func(name string, _ json.RawMessage) bool {
		top, _, _ := strings.Cut(name, ".")
		return top == "harness" || top == "model" || top == "other_models"
	}
	maps.DeleteFunc(run.Identity, isAgents)
	for name, value := range source.Run.Identity {
		if isAgents(name, value) {
			run.Identity[name] = value
		}
	}
	if model := source.Run.Models[abi.RoleAgent]; model != "" {
		models := map[string]string{abi.RoleAgent: model}
		maps.Copy(models, run.Models)
		run.Models = models
	}
	if gone := p.Plan.Gone; gone != nil {
		p.job.Log.Warn().Msgf("leaving out %s that the %s no longer has: %s",
			text.Count(len(gone), "task"), p.job.Benchmark, text.Abridge(gone))
	}
	if lost := source.Run.LostVariables(run); lost != nil {
		return abi.Errorf(abi.BadSettings, "%s had variables that are not set now, and a run stores no value of any: "+
			"%s. Give them again, in a config file or as with -E env_variables.NAME=VALUE",
			source.Path, text.Abridge(lost))
	}
	return nil
}
