package runner

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
	"github.com/paddock-run/paddock/internal/wire"
)

// slot is a place for one of a try's sandboxes.
type slot struct {
	mu        sync.Mutex
	box       *sandbox.Box // nil until first used
	image     string
	network   abi.Network
	stopLease func()
}

func (y *try) slot(name string) (*slot, error) {
	if _, ok := wish(y.task, name); !ok {
		return nil, abi.Errorf(abi.Denied, "the trial has no sandbox named %.60q", name)
	}
	if y.Provider == nil {
		return nil, abi.Errorf(abi.Denied, "the run has no Environment, since its tasks say that they need no sandbox")
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.slots[name] == nil {
		y.slots[name] = &slot{}
	}
	return y.slots[name], nil
}

// box returns a sandbox, creating it on first use.
func (y *try) box(name string) (*sandbox.Box, error) {
	s, err := y.slot(name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.box != nil {
		return s.box, nil
	}
	y.clock.hold()
	defer y.clock.release()
	defer func(began time.Time) { y.spend(store.PhaseCreate, time.Since(began)) }(time.Now())
	if err := y.create(name, s); err != nil {
		y.fail(store.PhaseCreate, err)
		return nil, err
	}
	return s.box, nil
}

func (y *try) create(name string, s *slot) error {
	wished, _ := wish(y.task, name)
	secrets, err := y.Benchmark.Server.Reveal(wished.SecretEnv)
	if err != nil {
		return err
	}
	spec, build := y.spec(y.task, name, y.remaining)
	if build {
		limit := cmp.Or(wire.Millis(wished.BuildTimeoutMS), defaultLimit)
		ctx, cancel := context.WithTimeout(y.ctx, limit)
		defer cancel()
		err := y.Benchmark.Server.Read(wished.BuildDir, func(fsys fs.FS, dir string) (err error) {
			spec.Image, err = y.Provider.Build(ctx, fsys, dir, spec.Platform)
			return err
		})
		if err != nil && ctx.Err() == context.DeadlineExceeded {
			err = abi.Errorf(abi.StartFailed, "building the image took longer than its limit of %v", limit)
		}
		if err != nil {
			return err
		}
	}
	spec.Labels = map[string]string{
		sandbox.LabelRun: y.Dir.Run.ID, sandbox.LabelTrial: fmt.Sprintf("%s.%d", store.Slug(y.task.ID), y.attempt),
	}
	if y.Keep {
		spec.Labels[sandbox.LabelKeep] = "true"
	}
	s.image, s.network = spec.Image, spec.Network
	if s.box, err = y.Sandboxes.Create(y.ctx, spec); err != nil {
		return err
	}
	s.box.Secrets, s.stopLease = secrets, s.box.KeepAlive()
	return nil
}

// watch fails the try if err says that a sandbox, or the way to it, is lost.
func (y *try) watch(err error) error {
	if isFatal(err) || isTransient(err) {
		y.fail(y.remaining[0].phase, err)
	}
	return err
}

// switchNetworks gives the sandboxes that exist their policies for a stage.
func (y *try) switchNetworks(next stage) error {
	for name, s := range y.slots {
		if n := y.network(y.task, name, next); s.box != nil && !sandbox.SameNetwork(n, s.network) {
			if err := s.box.SetNetwork(y.ctx, n); err != nil {
				return fmt.Errorf("change the network policy: %w", err)
			}
			s.network = n
		}
	}
	return nil
}

// vacate destroys a slot's sandbox, unless it is to be kept. A failure is the
// run's to report, and does not touch the trial.
func (y *try) vacate(s *slot, keep bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.box == nil {
		return
	}
	if s.stopLease(); keep {
		return
	}
	if err := y.Sandboxes.Destroy(y.ctx, s.box); err != nil {
		y.Log.Warn().Msg(err.Error())
		y.Execution.mu.Lock()
		defer y.Execution.mu.Unlock()
		y.leaked = append(y.leaked, s.box.Handle)
	}
	s.box = nil
}

// dismiss destroys a sandbox that the Benchmark is done with.
func (y *try) dismiss(_ string, s *slot) { y.vacate(s, false) }

// saw notes how a command ended.
func (y *try) saw(abi.ExecResult) {}

// close ends the try. Only the sandboxes that a record names are kept.
func (y *try) close() {
	for _, s := range y.slots {
		y.vacate(s, y.record.Kept != nil)
	}
	y.cancel(nil)
}
