package model

import (
	"container/list"
	"context"
	"math"
	"sync"

	"github.com/paddock-run/paddock/internal/base/stopwatch"
)

// gate limits the requests under way at one model, first come first served, and
// finds the limit that the server will bear.
//
// Each refusal takes one place away, so a flood leaves as many as the server
// accepted. Halving, as TCP does, would let a few stray refusals in a hundred
// throttle thousands of conversations to a dozen.
type gate struct {
	mu             sync.Mutex
	limit, ceiling float64
	inside         int
	waiting        list.List // of chan struct{}
	// served counts the replies, and calm those since the last refusal.
	served, calm int
}

func newGate() *gate { return &gate{limit: math.Inf(1), ceiling: math.Inf(1)} }

// restrict lowers the most that the gate ever lets in. Zero does nothing.
func (g *gate) restrict(most int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if most > 0 {
		g.ceiling = min(g.ceiling, float64(most))
		g.limit = min(g.limit, g.ceiling)
	}
}

// enter waits for a place, with the clock held if it must wait.
func (g *gate) enter(ctx context.Context, clock *stopwatch.Watch) error {
	g.mu.Lock()
	if g.hasRoom() {
		g.inside++
		g.mu.Unlock()
		return nil
	}
	admitted := make(chan struct{})
	place := g.waiting.PushBack(admitted)
	g.mu.Unlock()

	defer clock.Pause(0)()
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-admitted:
		g.inside--
		g.admit()
	default:
		g.waiting.Remove(place)
	}
	return ctx.Err()
}

func (g *gate) hasRoom() bool { return float64(g.inside+1) <= g.limit }

func (g *gate) admit() {
	for g.waiting.Len() > 0 && g.hasRoom() {
		g.inside++
		close(g.waiting.Remove(g.waiting.Front()).(chan struct{}))
	}
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	g.admit()
}

// succeeded widens the gate: slowly just after a refusal, and then fast.
func (g *gate) succeeded() {
	const wary = 16
	g.mu.Lock()
	defer g.mu.Unlock()
	g.served++
	step := 1.0
	g.calm++
	if g.calm <= wary {
		step = 2.0 / wary
	}
	g.limit = min(g.limit+step, g.ceiling)
	g.admit()
}

// refused narrows the gate.
func (g *gate) refused() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limit, g.calm = max(1, min(g.limit, float64(g.inside))-1), 0
}

func (g *gate) replies() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.served
}
