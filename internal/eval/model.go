package eval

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

// configureModels validates a run's models, adds them to its description, and
// lends its plugins the keys that they are granted. It contacts nothing.
func (e *Evaluator) configureModels(
	req Request, benchmark, harness *plugin.Configured, run *results.Run,
) (m runner.Models, err error) {
	harnessGrant, harnessErr := modelGrant(harness)
	benchmarkGrant, benchmarkErr := modelGrant(benchmark)
	if err := errors.Join(harnessErr, benchmarkErr, harness.Settings.Decode(&m.Limits)); err != nil {
		return m, err
	}
	granted := func(role string) bool { return harnessGrant.HasRole(role) || benchmarkGrant.HasRole(role) }
	m.ForProgram = harnessGrant.HasRole(abi.RoleAgent) && harnessGrant.Has(abi.CapSandbox) &&
		harnessGrant.Has(abi.CapReveal)

	var agentErr, judgeErr error
	switch {
	case req.Model.Ref != "" && granted(abi.RoleAgent):
		m.Agent, agentErr = e.modelClient(abi.RoleAgent, req.Model, run)
	case req.Model.Ref != "":
		e.Log.Warn().Msgf("the %s calls no model, so %s is not used", harness, req.Model.Ref)
	case harnessGrant.HasRole(abi.RoleAgent) && !m.ForProgram: // a program may have a model of its own
		agentErr = abi.Errorf(abi.BadSettings,
			"the %s needs a model; name one after the harness, or as model in a launch file", harness)
	}
	switch {
	case req.Judge.Ref != "" && granted(abi.RoleJudge):
		m.Judge, judgeErr = e.modelClient(abi.RoleJudge, e.judgeOf(req), run)
	case req.Judge.Ref != "":
		e.Log.Warn().Msgf("the %s calls no judge, so %s is not used", benchmark, req.Judge.Ref)
	}
	if err := errors.Join(agentErr, judgeErr); err != nil {
		return m, err
	}
	if m.ForProgram && m.Agent != nil {
		e.lendKey(m, harness)
	}
	if req.MaxTokens > 0 || req.MaxCostUSD > 0 {
		m.Budget = &runner.Budget{Limits: runner.Limits{Tokens: req.MaxTokens, CostUSD: req.MaxCostUSD}}
	}
	return m, errors.Join(
		needPrices(m.Agent, req.Model.Ref, max(req.MaxCostUSD, m.Limits.CostUSD)),
		needPrices(m.Judge, req.Judge.Ref, req.MaxCostUSD),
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
func (e *Evaluator) judgeOf(req Request) config.Choice {
	judge := req.Judge
	hasWay := func(l config.Layer) bool {
		return cmp.Or(l.Node.Get("base_url"), l.Node.Get("api_protocol"), l.Node.Get("api_key")) != nil
	}
	c, err := e.Plugins.Config()
	if err != nil || slices.ContainsFunc(append(c.Layers("models", judge.Ref), judge.Layers...), hasWay) {
		return judge
	}
	var inherited []config.Layer
	for _, l := range req.Model.Layers {
		if hasWay(l) || l.Node.Get("headers") != nil {
			l.Node = l.Node.Without("model", "revision", "params", "prices")
			inherited = append(inherited, l)
		}
	}
	judge.Layers = append(inherited, judge.Layers...)
	return judge
}

// ExamineModel tries a model with the agent tools. Its error is about the settings, or is that of ctx.
func (e *Evaluator) ExamineModel(ctx context.Context, choice config.Choice) (model.Health, error) {
	client, err := e.Models.Open(choice)
	if err != nil {
		return model.Health{}, err
	}
	client.MaxRetries = 0 // a failure is news here
	return client.Examine(ctx, tools.Definitions(false)), ctx.Err()
}

// modelClient returns the client of a role, and adds its model to the run's description.
func (e *Evaluator) modelClient(role string, choice config.Choice, run *results.Run) (*model.Client, error) {
	client, err := e.Models.Open(choice)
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
func (e *Evaluator) lendKey(m runner.Models, harness *plugin.Configured) {
	if m.Agent.APIKey != "" {
		harness.Secrets = map[string]string{runner.ModelKey.Name: m.Agent.APIKey}
	}
	if m.Agent.Withheld != "" {
		e.Log.Warn().Msgf("%s goes to %s only if you name it, with --model-api-key-env or api_key",
			m.Agent.Withheld, m.Agent.Host())
	}
}

func needPrices(client *model.Client, name string, limit float64) error {
	if client == nil || client.Prices != nil || limit == 0 {
		return nil
	}
	return abi.Errorf(abi.BadSettings, "a limit on cost needs prices; set models.%s.prices in a config file", name)
}
