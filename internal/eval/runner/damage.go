package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func (q *inquiry) Damage(ctx context.Context, failed bool) (d blame.Damage) {
	for _, name := range slices.Sorted(maps.Keys(q.try.slots)) {
		s := q.try.slots[name]
		found := s.damage
		if s.box != nil {
			found = q.try.examine(ctx, name, s, failed)
		}
		d.OutOfMemory = d.OutOfMemory || found.OutOfMemory
		d.Wrecked = cmp.Or(d.Wrecked, found.Wrecked)
	}
	return d
}

// examine looks for damage to a sandbox. A plain wrong answer in one that has no
// limit on memory costs no call.
func (y *try) examine(ctx context.Context, name string, s *slot, failed bool) (d blame.Damage) {
	failed = failed || s.sawKill.Load()
	if !failed {
		d.OutOfMemory = s.limitsMemory() && s.box.RanOutOfMemory(ctx)
		return d
	}
	box := s.box
	if name == "" {
		box = box.As(y.task.Steps[y.remaining[0].step].User)
	}
	condition := box.Inspect(ctx)
	if box.Works(ctx) {
		d.OutOfMemory = condition.OutOfMemory || box.RanOutOfMemory(ctx)
		return d
	}
	d.OutOfMemory = condition.OutOfMemory
	switch {
	case condition.KilledInside:
		d.Wrecked = "the sandbox was ended from inside"
	case condition.OutOfMemory:
		d.Wrecked = "the sandbox did not survive its limit on memory"
	case box.IsRunning(ctx) && y.newOneWorks(ctx, s.spec, box) && !box.Works(ctx) && box.IsRunning(ctx):
		d.Wrecked = "the sandbox is running but can run nothing, while a new one works"
	}
	if d.Wrecked != "" && condition.Detail != "" {
		d.Wrecked += ": " + text.Line(condition.Detail)
	}
	return d
}

// newOneWorks clears the provider and the image of what ails a sandbox.
func (y *try) newOneWorks(ctx context.Context, spec abi.SandboxSpec, like *sandbox.Box) bool {
	spec.Labels = maps.Clone(spec.Labels)
	delete(spec.Labels, sandbox.LabelKeep)
	box, err := y.run.Sandboxes.Create(ctx, spec)
	if err != nil {
		return false
	}
	defer y.destroyBox(box)
	return box.As(like.User).Works(ctx)
}
