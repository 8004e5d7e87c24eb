package runner

import (
	"cmp"
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/model/atif"
)

// These requests are of a Harness whose agent program calls the model itself.

func (c *modelCall) endpoint(_ context.Context, req abi.ModelRole) (abi.ModelEndpoint, error) {
	if cmp.Or(req.Role, abi.RoleAgent) != abi.RoleAgent {
		return abi.ModelEndpoint{}, abi.Errorf(abi.Denied, "a program can call only the agent's model")
	}
	client, err := c.client(abi.RoleAgent)
	if err != nil {
		return abi.ModelEndpoint{}, err
	}
	limits := c.try.job.Models.Limits
	endpoint := abi.ModelEndpoint{
		Model: client.Model, Protocol: client.ProgramProtocol, BaseURL: client.BaseURL, MaxTurns: limits.Turns,
		MaxCostUSD: limits.CostUSD,
	}
	if client.APIKey != "" && c.try.job.Models.ForProgram {
		endpoint.Key = ModelKey
	}
	// The limits are the trial's, and earlier steps have used some.
	c.transcript.mu.Lock()
	defer c.transcript.mu.Unlock()
	if limit := c.transcript.spent.reached(limits); limit != "" {
		return abi.ModelEndpoint{}, abi.Errorf(abi.LimitReached, "the trial's limit of %s is reached", limit)
	}
	endpoint.MaxTurns = max(0, limits.Turns-c.transcript.spent.Turns)
	endpoint.MaxCostUSD = max(0, limits.CostUSD-c.transcript.spent.CostUSD)
	return endpoint, nil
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
			c.flagCalls(turn.Message)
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
