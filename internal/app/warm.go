package app

import (
	"context"

	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
	"github.com/paddock-run/paddock/internal/sandbox/pool"
)

// warmed returns where trials get their sandboxes, and what destroys those that no trial took.
func (p *Prepared) warmed(ctx context.Context, owner *ledger.Owner) (_ runner.Sandboxes, drain func()) {
	// One that is labelled to be kept would outlive the run even if no trial took it.
	if p.Warm <= 0 || p.Keep {
		return owner, func() {}
	}
	preview, _ := p.Preview() // if the scores cannot be read, every trial counts as due
	warm := pool.New(ctx, owner, p.Warm, preview.Due, p.app.Log)
	return warm, warm.Drain
}
