// Command is the Harness that gives an agent program its prompt on stdin, and takes what it prints as the answer.
package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/agent"
)

type harness struct{ agent.Agent }

func (h *harness) Run(ctx context.Context, task abi.Assignment) (abi.Answer, error) {
	step, err := h.Prepare(ctx, task)
	if err != nil {
		return abi.Answer{}, err
	}
	res, err := guest.Main.ExecSecret(ctx, step.Command, step.Secrets)
	if err != nil {
		return abi.Answer{}, err
	}
	return step.Conclude(ctx, res, res.Stdout)
}

func init() { guest.RegisterHarness(&harness{}) }
func main() {}
