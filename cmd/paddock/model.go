package main

import (
	"errors"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
)

// modelFlags say which models a run uses.
type modelFlags struct {
	cmd                            *cobra.Command
	baseURL, protocol, keyVariable string
	params                         params
	judge                          string
	budget                         budgetFlags
}

var protocols = []string{abi.ProtocolOpenAI, abi.ProtocolResponses, abi.ProtocolAnthropic}

func (m *modelFlags) add(cmd *cobra.Command) {
	m.addAgent(cmd)
	cmd.Flags().StringVar(&m.judge, "judge-model", "", "the `model` that grades tasks that have a rubric")
	m.budget.add(cmd)
}

// agentFlags say how MODEL is reached and asked.
var agentFlags = []string{"model-base-url", "model-api-protocol", "model-api-key-env", "model-params"}

// addAgent declares only the [agentFlags].
func (m *modelFlags) addAgent(cmd *cobra.Command) {
	m.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&m.baseURL, "model-base-url", "", "the model server's `URL`, such as http://localhost:8000/v1")
	flags.StringVar(&m.protocol, "model-api-protocol", "", "the `protocol` that it speaks: "+strings.Join(protocols, ", "))
	flags.StringVar(&m.keyVariable, "model-api-key-env", "", "the `variable` that holds its key")
	m.params.add(cmd, "model", "model")
	_ = cmd.RegisterFlagCompletionFunc("model-api-protocol", cobra.FixedCompletions(protocols, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// request returns the models, given the MODEL argument, which may be empty.
func (m *modelFlags) request(name string) (app.ModelRequest, error) {
	changed := m.cmd.Flags().Changed
	agent, err := m.params.choose(name)
	errs := []error{err}
	for i, l := range agent.Layers {
		if l.Node != nil {
			agent.Layers[i].Node = &document.Node{Kind: document.Map, Line: l.Node.Line, Keys: []string{"params"}, Items: []*document.Node{l.Node}}
		}
	}
	// An empty value is refused, not dropped: a shell variable that was unset
	// must not send the tasks to a vendor.
	set := func(flag, key string, value any) {
		if changed(flag) {
			layer, err := config.Values("--"+flag, map[string]any{key: value})
			agent.Layers, errs = append(agent.Layers, layer), append(errs, err)
		}
	}
	set("model-base-url", "base_url", m.baseURL)
	set("model-api-protocol", "api_protocol", m.protocol)
	set("model-api-key-env", "api_key", map[string]string{"env": m.keyVariable})
	req, err := m.budget.request(m.cmd)
	req.Agent, req.Judge = agent, app.Choice{Ref: m.judge}
	return req, errors.Join(append(errs, err)...)
}

// budgetFlags bound what a command may spend on models.
type budgetFlags struct {
	tokens  int64
	costUSD float64
}

func (b *budgetFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Int64Var(&b.tokens, "max-run-tokens", 0, "stop once the models have used this many `tokens`")
	flags.Float64Var(&b.costUSD, "max-run-cost-usd", 0, "stop once the models have cost this many `dollars`")
}

// request returns one with the budget, and no model.
func (b *budgetFlags) request(cmd *cobra.Command) (req app.ModelRequest, err error) {
	switch changed := cmd.Flags().Changed; {
	case changed("max-run-tokens") && b.tokens < 1:
		err = usage("--max-run-tokens must be at least 1")
	case changed("max-run-cost-usd") && (!(b.costUSD > 0) || math.IsInf(b.costUSD, 0)):
		err = usage("--max-run-cost-usd must be more than 0")
	}
	return app.ModelRequest{MaxTokens: b.tokens, MaxCostUSD: b.costUSD}, err
}
