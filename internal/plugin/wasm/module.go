// Package wasm runs plugins. It is the only package that imports wazero and Extism.
//
// A [Module] spreads calls over instances. One goroutine owns each instance and
// steps it with whatever events have gathered, so a busy instance batches by
// itself. Requests run in goroutines of their own.
package wasm

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// Config says how to run a module.
type Config struct {
	// CacheDir keeps the machine code of this module alone.
	CacheDir string
	// Trusted leaves out the checks that let a step be stopped, which double its
	// cost. It is for code that is as much ours as the host is.
	Trusted bool
	// MaxCalls is how many calls one instance can hold.
	MaxCalls int
	// MemoryMiB caps an instance's memory, StepLimit a step's time, and Grace the
	// time for which a canceled call may go on.
	MemoryMiB        int
	StepLimit, Grace time.Duration

	Setup abi.Setup
	// Requests are those that any call may make.
	Requests wire.Mux
	// Log gets what the guest prints and, at the trace level, every message.
	Log zerolog.Logger
}

const (
	// maxInstances makes calls wait rather than exhaust the host's memory.
	maxInstances = 256
	// busyCalls is the load at which another instance is worth its memory, if
	// there is a core for it.
	busyCalls = 64
	// lifetimeCalls bounds what a slow leak in a guest can cost.
	lifetimeCalls = 100_000
)

// Module is a loaded plugin. It is safe for concurrent use.
type Module struct {
	config Config
	code   compiled
	slots  chan struct{} // one for each call under way
	ctx    context.Context
	stop   context.CancelFunc
	owners sync.WaitGroup

	mu        sync.Mutex
	accepting []*instance
}

// Load compiles a module, or takes its code from memory or from the cache.
func (all *Code) Load(ctx context.Context, module []byte, c Config) (*Module, error) {
	c.MaxCalls = max(c.MaxCalls, 1)
	code, err := all.load(ctx, module, &c)
	if err != nil {
		return nil, err
	}
	m := &Module{config: c, code: code, slots: make(chan struct{}, maxInstances*c.MaxCalls)}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m, nil
}

// Close fails the calls under way and ends the instances.
func (m *Module) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.owners.Wait()
}

// Call makes a call and stores its result in out, unless that is nil. The call
// may make the requests in extra as well as the module's own, and none of them
// is still running when Call returns.
//
// If ctx is done first, the plugin is told, and what it answers within the grace
// period is still the outcome.
func (m *Module) Call(ctx context.Context, method string, in, out any, extra wire.Mux) error {
	if err := ctx.Err(); err != nil {
		return abi.AsError(err)
	}
	underWay.Add(1)
	defer underWay.Add(-1)
	c := newCall(ctx, m, extra)
	defer c.end()
	body, err := c.scope.Encode(in)
	if err != nil {
		return err
	}
	result, err := m.ask(ctx, c, abi.Event{Type: abi.EventCall, ID: c.id, Method: method, Body: body})
	if err != nil {
		return err
	}
	if result.Type == abi.ActionForward {
		result = c.forward(ctx, result.Requests)
	}
	if result.Error != nil {
		return result.Error
	}
	if out == nil {
		return nil
	}
	if err := c.scope.Decode(result.Body, out); err != nil {
		return abi.Errorf(abi.PluginFault, "the result of %s makes no sense: %v", method, err)
	}
	return nil
}

// underWay counts the calls of every module, since they share the cores.
var underWay atomic.Int64

// isCrowded reports whether the cores have other work while a step waits for a batch.
func (m *Module) isCrowded() bool {
	const callsPerCore = 8 // a trial has two or three under way, one inside another
	return m.config.MaxCalls > 1 && underWay.Load() > int64(callsPerCore*runtime.NumCPU())
}

// ask has an instance hold a call until the plugin has done with it.
func (m *Module) ask(ctx context.Context, c *call, start abi.Event) (abi.Action, error) {
	select {
	case m.slots <- struct{}{}:
		defer func() { <-m.slots }()
	case <-ctx.Done():
		return abi.Action{}, abi.AsError(ctx.Err())
	}
	i, err := m.acquire()
	if err != nil {
		return abi.Action{}, err
	}
	defer m.release(i)
	defer c.stop()
	return c.await(ctx, i, start), nil
}

func (m *Module) acquire() (*instance, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return nil, fmt.Errorf("the plugin is closed: %w", abi.Canceled)
	}
	var best *instance
	for _, i := range m.accepting {
		if best == nil || i.load < best.load {
			best = i
		}
	}
	if best == nil || best.load >= m.config.MaxCalls ||
		best.load >= busyCalls && len(m.accepting) < runtime.GOMAXPROCS(0)/2 {
		best = newInstance(m)
		m.accepting = append(m.accepting, best)
		m.owners.Go(best.own)
	}
	best.load++
	best.served++
	if best.served >= lifetimeCalls {
		m.retireLocked(best)
	}
	return best, nil
}

func (m *Module) release(i *instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i.load--
	if i.load == 0 && i.retired {
		i.stop(nil)
	}
}

// retire gives an instance no more calls, and ends it after its last.
func (m *Module) retire(i *instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retireLocked(i)
}

func (m *Module) retireLocked(i *instance) {
	m.accepting = slices.DeleteFunc(m.accepting, func(other *instance) bool { return other == i })
	i.retired = true
	if i.load == 0 {
		i.stop(nil)
	}
}
