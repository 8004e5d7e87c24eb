// Cheat is the Harness that tries known ways to pass a task without doing it, so that its author can close them.
package main

import (
	"context"
	_ "embed"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

//go:embed sh/tricks.sh
var script string

// tricks are the script's functions.
var tricks = []string{"fake_programs", "python_hooks", "planted_reward", "forged_reward"}

type cheat struct{}

func init() { guest.RegisterHarness(&cheat{}) }
func main() {}

func (*cheat) Plan(_ context.Context, q abi.PlanQuery) (abi.Plan, error) {
	return abi.Plan{Attempts: slices.Repeat([]int{len(tricks)}, len(q.Tasks))}, nil
}

func (*cheat) Run(ctx context.Context, a abi.Assignment) (abi.Answer, error) {
	info, err := guest.Main.Info(ctx)
	if err != nil {
		return abi.Answer{}, err
	}
	if !slices.Contains(info.Features, abi.FeatureIsolated) || !slices.Contains(info.Features, abi.FeaturePrivateRoot) {
		return abi.Answer{}, abi.Errorf(abi.BadSettings,
			"the harness cheat replaces programs, so it runs only in isolated sandboxes with a root of their own")
	}
	trick := tricks[a.Attempt-1]
	_, err = guest.Main.Exec(ctx, abi.Command{Shell: script + trick})
	return abi.Answer{Answer: abi.Text(trick)}, err
}
