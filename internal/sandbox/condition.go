package sandbox

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// probeLimitMS bounds a command that examines a sandbox.
const probeLimitMS = 20_000

// Inspect returns what the provider knows to have happened in the sandbox. One
// that cannot say knows nothing.
func (b *Box) Inspect(ctx context.Context) abi.Condition {
	var c abi.Condition
	if err := b.provider.call(ctx, abi.CallInspect, abi.Handle{Handle: b.Handle}, &c); err != nil {
		return abi.Condition{}
	}
	return c
}

// IsRunning reports whether the provider confirms that the sandbox is.
func (b *Box) IsRunning(ctx context.Context) bool {
	found, _ := b.provider.List(ctx, map[string]string{abi.LabelCreate: b.Labels[abi.LabelCreate]})
	return slices.ContainsFunc(found, func(s abi.Sandbox) bool {
		return s.Handle == b.Handle && s.State == abi.StateRunning
	})
}

// Works reports whether the sandbox runs a command. The command takes several
// processes, since a sandbox at its limit may still have room for one.
func (b *Box) Works(ctx context.Context) bool {
	res, err := b.Script(ctx,
		abi.Command{Shell: "echo works" + strings.Repeat(" | cat", 8), TimeoutMS: probeLimitMS, MaxOutput: 1 << 10})
	said, _ := res.Stdout.Inline()
	return err == nil && strings.Contains(said, "works")
}

// readKills prints how many processes have been killed for the limit of the
// sandbox's control group, in either version of those.
//
//go:embed sh/kills.sh
var readKills string

// RanOutOfMemory reports whether the sandbox shows that a process was killed for
// its limit on memory.
func (b *Box) RanOutOfMemory(ctx context.Context) bool {
	if !b.provider.Has(abi.FeatureResources) {
		return false
	}
	res, _ := b.Script(ctx, abi.Command{Shell: readKills, TimeoutMS: probeLimitMS, MaxOutput: 1 << 10})
	said, _ := res.Stdout.Inline()
	kills, _ := strconv.Atoi(strings.TrimSpace(said))
	return kills > 0
}
