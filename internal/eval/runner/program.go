package runner

import (
	"cmp"
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/model/atif"
)

// These requests are of a Harness whose agent is a program.

func (c *modelCall) endpoint(ctx context.Context, req abi.ModelRole) (abi.ModelEndpoint, error) {
	if cmp.Or(req.Role, abi.RoleAgent) != abi.RoleAgent {
		return abi.ModelEndpoint{}, abi.Errorf(abi.Denied, "a program can call only the agent's model")
	}
	client, err := c.client(abi.RoleAgent)
	if err != nil {
		return abi.ModelEndpoint{}, err
	}
	models := c.try.job.Models
	endpoint := abi.ModelEndpoint{Model: client.Model, Protocol: models.protocol(), BaseURL: client.BaseURL}
	if c.plugin.Server.Grant.Has(abi.CapSandbox) {
		r, err := c.transcript.openRelay(ctx)
		if err != nil {
			return abi.ModelEndpoint{}, err
		}
		r.describe(&endpoint)
	}
	// The limits are the trial's, and earlier steps have used some.
	c.transcript.mu.Lock()
	defer c.transcript.mu.Unlock()
	if err := c.checkLimits(); err != nil {
		return abi.ModelEndpoint{}, err
	}
	endpoint.MaxTurns = max(0, models.Limits.Turns-c.transcript.spent.Turns)
	endpoint.MaxCostUSD = max(0, models.Limits.CostUSD-c.transcript.spent.CostUSD)
	return endpoint, nil
}

func (c *modelCall) summarize(context.Context, abi.Empty) (abi.Relayed, error) {
	c.transcript.mu.Lock()
	defer c.transcript.mu.Unlock()
	return cmp.Or(c.relayed, &relayed{}).Relayed, nil
}

func (c *modelCall) report(_ context.Context, req abi.ModelReport) error {
	c.transcript.mu.Lock()
	defer c.transcript.mu.Unlock()
	var prices *model.Prices
	client := c.try.job.Models.Agent
	if client != nil {
		prices = client.Prices
	}
	if req.Agent != "" {
		c.transcript.agent.Agent.Name, c.transcript.agent.Agent.Version = req.Agent, cmp.Or(req.Version, "unknown")
	}
	if c.relayed != nil { // the host has seen all the rest
		return nil
	}
	total, calls := model.Sane(req.Usage), 0
	c.transcript.agent.Count(total, prices.Cost(total))
	for _, turn := range req.Turns {
		usage := model.Sane(turn.Usage)
		entry := atif.Entry{
			Message: turn.Message, ByModel: turn.Message.From == abi.FromAssistant, Usage: usage,
			CostUSD: prices.Cost(usage),
		}
		total = model.Add(total, usage)
		if entry.ByModel {
			calls++
			entry.Message = model.Separate(turn.Message)
		}
		if entry.ByModel && client != nil {
			entry.Model = client.Answered(turn.Model)
			c.noteModel(abi.RoleAgent, entry.Model)
		}
		c.transcript.agent.add(entry)
	}
	c.answered = c.answered || calls > 0
	c.transcript.spent.Turns += calls
	c.charge(abi.RoleAgent, calls, total, prices.Cost(total))
	c.try.files.note(c.transcript.agent.Flush())
	if req.Failure == nil {
		return nil
	}
	refused, err := client.Failed(*req.Failure, !c.answered)
	if refused {
		c.try.flag(abi.FlagRefused)
	}
	return err
}
