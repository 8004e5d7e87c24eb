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

// configureModels validates a run's models, and adds them to its description. It contacts nothing.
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
		m.Judge, judgeErr = e.modelClient(abi.RoleJudge, e.beside(req, req.Judge), run)
	case req.Judge.Ref != "":
		e.Log.Warn().Msgf("the %s calls no judge, so %s is not used", benchmark, req.Judge.Ref)
	}
	if err := errors.Join(agentErr, judgeErr); err != nil {
		return m, err
	}
	if m.Others, err = e.otherModels(req, harness, m, run); err != nil {
		return m, err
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

// beside gives a model that has no way to a server of its own the agent's.
func (e *Evaluator) beside(req Request, other config.Choice) config.Choice {
	hasWay := func(l config.Layer) bool {
		return cmp.Or(l.Node.Get("base_url"), l.Node.Get("api_protocol"), l.Node.Get("api_key")) != nil
	}
	c, err := e.Plugins.Config()
	if err != nil || slices.ContainsFunc(append(c.Layers("models", other.Ref), other.Layers...), hasWay) {
		return other
	}
	var inherited []config.Layer
	for _, l := range req.Model.Layers {
		if hasWay(l) || l.Node.Get("headers") != nil {
			l.Node = l.Node.Without("model", "revision", "params", "prices")
			inherited = append(inherited, l)
		}
	}
	other.Layers = append(inherited, other.Layers...)
	return other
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
	identifyModel(run, map[string]string{abi.RoleAgent: "model", abi.RoleJudge: "judge_model"}[role], client)
	return client, nil
}

func identifyModel(run *results.Run, prefix string, client *model.Client) {
	run.Identity[prefix], _ = json.Marshal(client.Model) // a string always has an encoding
	if client.Revision != "" {
		run.Identity[prefix+".revision"], _ = json.Marshal(client.Revision)
	}
	for name, value := range client.Params {
		if name != "stream" && name != "stream_options" {
			run.Identity[prefix+".params."+name] = value
		}
	}
}

// otherModels opens those that an agent program may call besides the agent's.
func (e *Evaluator) otherModels(
	req Request, harness *plugin.Configured, m runner.Models, run *results.Run,
) (others []*model.Client, err error) {
	var settings struct {
		Names []string `json:"other_models"`
	}
	if err := harness.Settings.Decode(&settings); err != nil {
		return nil, err
	}
	if len(settings.Names) > 0 && (m.Agent == nil || !m.ForProgram) {
		return nil, abi.Errorf(abi.BadSettings, "%s: other_models is only for an agent program that has a model",
			harness)
	}
	for _, name := range settings.Names {
		client, err := e.Models.Open(e.beside(req, config.Choice{Ref: name}))
		if err = cmp.Or(err, needPrices(client, name, max(req.MaxCostUSD, m.Limits.CostUSD))); err != nil {
			return nil, err
		}
		identifyModel(run, "other_models."+name, client)
		others = append(others, client)
	}
	return others, nil
}

// meetProgram asks the Harness what its agent program needs, and sees that the model's server has it.
func (p *Prepared) meetProgram(ctx context.Context) error {
	m := &p.job.Models
	if m.Agent == nil || !p.job.Harness.Has(abi.FeatureProgram) {
		return nil
	}
	if err := p.job.Harness.Call(ctx, abi.CallProgram, abi.Empty{}, &m.Program, nil); err != nil {
		return err
	}
	protocol, err := m.Agent.ChooseProtocol(ctx, m.Program.Protocols)
	m.Program.Protocols = []string{protocol}
	return err
}

func needPrices(client *model.Client, name string, limit float64) error {
	if client == nil || client.Prices != nil || limit == 0 {
		return nil
	}
	return abi.Errorf(abi.BadSettings, "a limit on cost needs prices; set models.%s.prices in a config file", name)
}
