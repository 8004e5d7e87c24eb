// Package pool makes a run's sandboxes ahead of the trials that will ask for them.
package pool

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// maxAge is how long a member may wait. It is given that much more to live.
const maxAge = 10 * time.Minute

// patience is how many requests for other recipes make a member stale. It lets a
// trial's own sandboxes, such as the agent's and the verifier's, take turns.
const patience = 4

// Pool stands between trials and where their sandboxes come from. It warms only
// recipes that have been asked for twice, so tasks that each have an image of
// their own waste nothing. No sandbox is handed out twice.
type Pool struct {
	runner.Sandboxes
	ctx  context.Context
	size int
	log  zerolog.Logger
	work sync.WaitGroup

	mu sync.Mutex
	// wanted is how many more sandboxes are expected to be asked for.
	wanted int
	// asked has, for each recipe, what wanted was when it was last asked for.
	asked   map[string]int
	members []*member // oldest first
}

type member struct {
	recipe string
	began  time.Time
	made   chan struct{}
	box    *sandbox.Box // nil if it could not be made
}

// New returns a pool of at most size, for a run of so many trials.
func New(ctx context.Context, from runner.Sandboxes, size, trials int, log zerolog.Logger) *Pool {
	return &Pool{Sandboxes: from, ctx: ctx, size: size, wanted: trials, log: log, asked: map[string]int{}}
}

// Create returns a sandbox made to spec, but perhaps without the trial's label.
func (p *Pool) Create(ctx context.Context, spec abi.SandboxSpec) (*sandbox.Box, error) {
	if m := p.take(spec); m != nil {
		select {
		case <-m.made:
			if m.box != nil && time.Since(m.began) < maxAge {
				return m.box, nil
			}
		case <-ctx.Done():
		}
		p.discard(m)
	}
	return p.Sandboxes.Create(ctx, spec)
}

// take removes a member that is or will be fit for spec, and starts on more.
func (p *Pool) take(spec abi.SandboxSpec) (taken *member) {
	spec.Labels = maps.Clone(spec.Labels)
	delete(spec.Labels, sandbox.LabelTrial)
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil
	}
	recipe := string(encoded)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted--
	_, seen := p.asked[recipe]
	if p.asked[recipe] = p.wanted; !seen {
		return nil
	}
	if i := slices.IndexFunc(p.members, func(m *member) bool { return m.recipe == recipe }); i >= 0 {
		taken = p.members[i]
		p.members = slices.Delete(p.members, i, i+1)
	}
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		stale := p.asked[m.recipe]-p.wanted >= patience
		if stale {
			p.discard(m)
		}
		return stale
	})
	if spec.MinLifetimeMS > 0 {
		spec.MinLifetimeMS += maxAge.Milliseconds()
	}
	for len(p.members) < min(p.size, p.wanted) {
		m := &member{recipe: recipe, began: time.Now(), made: make(chan struct{})}
		p.members = append(p.members, m)
		p.work.Go(func() {
			defer close(m.made)
			box, err := p.Sandboxes.Create(p.ctx, spec)
			if m.box = box; err != nil {
				p.log.Debug().Msgf("could not warm a sandbox: %v", err) // its trial will try for itself
			}
		})
	}
	return taken
}

func (p *Pool) discard(m *member) {
	p.work.Go(func() {
		if <-m.made; m.box == nil {
			return
		}
		if err := p.Destroy(p.ctx, m.box); err != nil {
			p.log.Warn().Msg(err.Error())
		}
	})
}

// Drain destroys the sandboxes that no trial took. Call it when no trial is running.
func (p *Pool) Drain() {
	for _, m := range p.members {
		p.discard(m)
	}
	p.members = nil
	p.work.Wait()
}
