package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
)

// ModelRequest says which models a run uses, and what it may spend on them.
type ModelRequest struct {
	// Agent names the agent's model, and gives settings that override the config
	// files': each layer is shaped like an entry of their "models".
	Agent Choice
	// Judge is the same for the model that grades. If it has no address, protocol
	// or key, here or in a config file, it is reached as Agent's layers say.
	Judge Choice
	// MaxTokens and MaxCostUSD are the budget of the run's trials that are still
	// to be made. Zero is no limit.
	MaxTokens  int64
	MaxCostUSD float64
}

// modelClients are shared by all of an App's runs, and so are their limits.
type modelClients = model.Service

// ModelSchema describes one entry of a config file's "models".
func ModelSchema() config.Schema { return config.HostSchema("model", "model") }

// ModelSettings resolves a model's settings from the config files and then layers.
func (a *App) ModelSettings(name string, layers ...config.Layer) (*config.Settings, error) {
	c, err := a.Config()
	if err != nil {
		return nil, err
	}
	return c.Resolve(config.Subject{Name: "model " + name, Schema: ModelSchema()}, append(c.Layers("models", name), layers...)...)
}

// configureModels validates a run's models, adds them to its description, and
// lends its plugins the keys that they are granted. It contacts nothing.
func (a *App) configureModels(req ModelRequest, benchmark, harness *plugin.Configured, run *results.Run) (m runner.Models, err error) {
	harnessGrant, harnessErr := modelGrant(harness)
	benchmarkGrant, benchmarkErr := modelGrant(benchmark)
	if err := errors.Join(harnessErr, benchmarkErr, harness.Settings.Decode(&m.Limits)); err != nil {
		return m, err
	}
	granted := func(role string) bool { return harnessGrant.HasRole(role) || benchmarkGrant.HasRole(role) }
	m.ForProgram = harnessGrant.HasRole(abi.RoleAgent) && harnessGrant.Has(abi.CapSandbox) && harnessGrant.Has(abi.CapReveal)

	var agentErr, judgeErr error
	switch {
	case req.Agent.Ref != "" && granted(abi.RoleAgent):
		m.Agent, agentErr = a.modelClient(abi.RoleAgent, req.Agent, run)
	case req.Agent.Ref != "":
		a.Log.Warn().Msgf("the %s calls no model, so %s is not used", harness, req.Agent.Ref)
	case harnessGrant.HasRole(abi.RoleAgent) && !m.ForProgram: // a program may have a model of its own
		agentErr = abi.Errorf(abi.BadSettings, "the %s needs a model; name one after the harness, or as model in a launch file", harness)
	}
	switch {
	case req.Judge.Ref != "" && granted(abi.RoleJudge):
		m.Judge, judgeErr = a.modelClient(abi.RoleJudge, a.judgeOf(req), run)
	case req.Judge.Ref != "":
		a.Log.Warn().Msgf("the %s calls no judge, so %s is not used", benchmark, req.Judge.Ref)
	}
	if err := errors.Join(agentErr, judgeErr); err != nil {
		return m, err
	}
	if m.ForProgram && m.Agent != nil {
		a.lendKey(m, harness)
	}
	if req.MaxTokens > 0 || req.MaxCostUSD > 0 {
		m.Budget = &runner.Budget{Limits: runner.Limits{Tokens: req.MaxTokens, CostUSD: req.MaxCostUSD}}
	}
	return m, errors.Join(
		needPrices(m.Agent, req.Agent.Ref, max(req.MaxCostUSD, m.Limits.CostUSD)), needPrices(m.Judge, req.Judge.Ref, req.MaxCostUSD),
	)
}

// modelGrant returns a plugin's grant, or an empty one if that has no model in it.
func modelGrant(p *plugin.Configured) (*capability.Grant, error) {
	if !p.Asks(abi.CapModel) {
		return &capability.Grant{}, nil
	}
	params, _ := p.Settings.Params()
	return capability.Resolve(&p.Manifest, params)
}

// judgeOf gives a judge that has no way to a server of its own the agent's.
func (a *App) judgeOf(req ModelRequest) Choice {
	judge := req.Judge
	hasWay := func(l config.Layer) bool {
		return cmp.Or(l.Node.Get("base_url"), l.Node.Get("api_protocol"), l.Node.Get("api_key")) != nil
	}
	if c, err := a.Config(); err != nil || slices.ContainsFunc(append(c.Layers("models", judge.Ref), judge.Layers...), hasWay) {
		return judge
	}
	var inherited []config.Layer
	for _, l := range req.Agent.Layers {
		if hasWay(l) {
			l.Node = l.Node.Without("model", "revision", "params", "prices")
			inherited = append(inherited, l)
		}
	}
	judge.Layers = append(inherited, judge.Layers...)
	return judge
}

// newModelClient checks a model's settings, and returns its client.
func (a *App) newModelClient(choice Choice) (*model.Client, error) {
	resolved, err := a.ModelSettings(choice.Ref, choice.Layers...)
	if err != nil {
		return nil, err
	}
	var settings model.Settings
	transport, err := a.Transport()
	if err := errors.Join(err, resolved.Decode(&settings)); err != nil {
		return nil, err
	}
	settings.Model = cmp.Or(settings.Model, choice.Ref)
	client, problems := a.models.Client(settings, model.Options{Transport: transport, Getenv: a.Getenv, Log: a.Log})
	return client, resolved.Explain(problems)
}

// ExamineModel tries a model with the agent tools. Its error is about the settings, or is that of ctx.
func (a *App) ExamineModel(ctx context.Context, choice Choice) (model.Health, error) {
	client, err := a.newModelClient(choice)
	if err != nil {
		return model.Health{}, err
	}
	client.MaxRetries = 0 // a failure is news here
	return client.Examine(ctx, tools.Definitions()), ctx.Err()
}

// modelClient returns the client of a role, and adds its model to the run's description.
func (a *App) modelClient(role string, choice Choice, run *results.Run) (*model.Client, error) {
	client, err := a.newModelClient(choice)
	if err != nil {
		return nil, err
	}
	if run.Models == nil {
		run.Models = map[string]string{}
	}
	run.Models[role] = choice.Ref
	prefix := map[string]string{abi.RoleAgent: "model", abi.RoleJudge: "judge_model"}[role]
	run.Identity[prefix], _ = json.Marshal(client.Model) // a string always has an encoding
	if client.Revision != "" {
		run.Identity[prefix+".revision"], _ = json.Marshal(client.Revision)
	}
	for name, value := range client.Params {
		if name != "stream" && name != "stream_options" {
			run.Identity[prefix+".params."+name] = value
		}
	}
	return client, nil
}

// lendKey lets a Harness hand the key to its program.
func (a *App) lendKey(m runner.Models, harness *plugin.Configured) {
	if m.Agent.APIKey != "" {
		harness.Secrets = map[string]string{runner.ModelKey.Name: m.Agent.APIKey}
	}
	if m.Agent.Withheld != "" {
		a.Log.Warn().Msgf("%s goes to %s only if you name it, with --model-api-key-env or api_key", m.Agent.Withheld, m.Agent.Host())
	}
}

func needPrices(client *model.Client, name string, limit float64) error {
	if client == nil || client.Prices != nil || limit == 0 {
		return nil
	}
	return abi.Errorf(abi.BadSettings, "a limit on cost needs prices; set models.%s.prices in a config file", name)
}
