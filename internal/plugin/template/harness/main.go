// PLUGIN_ID is a Paddock Harness.
//
// As generated, the agent is a command in the sandbox. To talk to the run's
// model instead, ask for "model" in manifest.json and use [guest.Send].
package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// harness's fields are the parameters in manifest.json.
type harness struct {
	Command string `json:"command"`
}

func init() { guest.RegisterHarness(&harness{}) }
func main() {}

// Run works on one step of a task. When its time is up, ctx is done and the
// command is ended; what it returns then is still graded.
func (h *harness) Run(ctx context.Context, a abi.Assignment) (abi.Answer, error) {
	// The prompt and the output are handles: their bytes stay in the host.
	res, err := guest.Main.Exec(ctx, abi.Command{Shell: h.Command, Stdin: a.Prompt, SpareServices: true})
	answer := abi.Answer{Answer: res.Stdout}
	if res.ExitCode != 0 && !res.Canceled {
		answer.Flags = []string{abi.FlagAgentFailed}
	}
	return answer, err
}
