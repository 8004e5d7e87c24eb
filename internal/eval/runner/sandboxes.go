package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// slot is a place for one of a try's sandboxes.
type slot struct {
	mu        sync.Mutex
	box       *sandbox.Box // nil until first used
	spec      abi.SandboxSpec
	built     bool // its image
	way       *way // out of the box
	stopLease func()
	// sawKill says that a command ended as if by KILL, and damage is what was found
	// before the Benchmark had the sandbox destroyed.
	sawKill atomic.Bool
	damage  blame.Damage
}

func (s *slot) limitsMemory() bool { return s.box.MemoryMB > 0 || s.spec.Resources.MemoryMB > 0 }

func (y *try) slot(name string) (*slot, error) {
	if _, ok := wish(y.task, name); !ok {
		return nil, abi.Errorf(abi.Denied, "the trial has no sandbox named %.60q", name)
	}
	if y.job.Provider == nil {
		return nil, abi.Errorf(abi.Denied, "the run has no Environment, since its tasks say that they need no sandbox")
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.slots[name] == nil {
		y.slots[name] = &slot{}
	}
	return y.slots[name], nil
}

// box returns a sandbox, with the variables that its network needs.
func (y *try) box(name string) (*sandbox.Box, error) {
	w, err := y.way(name)
	if err != nil {
		return nil, err
	}
	box, err := w.connected(y.ctx)
	return box, y.watch(err)
}

// way returns that out of a sandbox, creating the sandbox on first use.
func (y *try) way(name string) (*way, error) {
	s, err := y.slot(name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.box != nil {
		return s.way, nil
	}
	defer y.timed(results.PhaseCreate)()
	if err := y.create(name, s); err != nil {
		y.fail(results.PhaseCreate, err)
		return nil, err
	}
	return s.way, nil
}

func (y *try) create(name string, s *slot) error {
	wished, _ := wish(y.task, name)
	secrets, err := y.job.Benchmark.Server.Reveal(wished.SecretEnv)
	if err != nil {
		return err
	}
	spec, build := y.job.spec(y.task, name, y.remaining)
	if name == "" && y.inherited != nil && y.inherited.snapshot != "" {
		spec.Image, spec.Snapshot, build = "", y.inherited.snapshot, false
	}
	isKept := name == "" && y.kept != nil
	if build && !isKept {
		if spec.Image, err = y.build(wished); err != nil {
			return err
		}
	}
	if !isKept {
		if spec.Services, err = y.services(wished); err != nil {
			return err
		}
	}
	if y.run.turns != nil && spec.MinLifetimeMS > 0 {
		spec.MinLifetimeMS += maxWarmAge.Milliseconds()
	}
	spec.Hidden = slices.Concat(y.job.Hidden, sandbox.RealPaths(y.task.Hidden...))
	spec.Labels = map[string]string{
		sandbox.LabelRun:   y.run.Dir.Run.ID,
		sandbox.LabelTrial: fmt.Sprintf("%s.%d", results.Slug(y.task.ID), y.trial.attempt),
	}
	if y.job.Keep == KeepAll && !y.isControl {
		spec.Labels[sandbox.LabelKeep] = "true"
	}
	s.spec, s.built = spec, build
	if isKept {
		s.box = y.job.Provider.Attach(*y.kept)
		s.box.Env = spec.Env
	} else if s.box, err = y.run.Sandboxes.Create(y.ctx, spec); err != nil {
		return err
	}
	if s.box.Pulled {
		y.trial.pulls.add(spec.Image)
	}
	s.box.Secrets, s.stopLease = secrets, s.box.KeepAlive()
	s.way = y.newWay(s.box, name)
	place := s.box.Footprint
	y.tenant.Add(machine.Footprint{
		Dir: place.Dir, Variable: y.job.Provider.Server.TagVariable(place.Tag), Cgroup: place.Cgroup,
	})
	err = y.noteImages(results.Image{Name: spec.Image, Digest: s.box.ImageDigest, Built: build})
	if err == nil && name == "" {
		err = y.unlessVisiting(y.checkImages(s))
	}
	return err
}

// watch fails the try if err says that a sandbox, or the way to it, is lost.
func (y *try) watch(err error) error {
	if blame.IsFatal(err) || blame.IsTransient(err) {
		y.fail(y.remaining[0].phase, err)
	}
	return err
}

// vacate destroys a slot's sandbox, unless it is to be kept.
func (y *try) vacate(s *slot, keep bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.box == nil {
		return
	}
	s.stopLease()
	s.way.close()
	switch {
	case y.kept != nil && y.kept.Handle == s.box.Handle:
		s.box.Release()
		return
	case keep:
		y.keep(s)
		return
	}
	y.destroyBox(s.box)
	s.box = nil
}

func (y *try) keep(s *slot) {
	s.box.Release()
	if err := y.run.Sandboxes.Keep(s.box); err != nil {
		y.job.Log.Warn().Msgf("could not note that the sandbox %s is kept: %v", s.box.Handle, err)
	}
	how := ""
	if s == y.slots[""] {
		how = fmt.Sprintf("; enter it with: paddock shell %s --attempt %d",
			abi.Quote(y.run.Dir.Path, y.task.ID), y.trial.attempt)
	}
	y.job.Log.Info().Msgf("keeping the sandbox %s of task %s%s%s", s.box.Handle, y.task.ID, expiry(s.box), how)
}

// expiry says in a clause when the provider will remove a sandbox, if it will.
func expiry(box *sandbox.Box) string {
	if box.ExpiresMS == 0 {
		return ""
	}
	return ", which expires at " + time.UnixMilli(box.ExpiresMS).Format(time.RFC3339)
}

func (y *try) vacateAll(keep bool) {
	for _, s := range y.slots {
		y.vacate(s, keep)
	}
}

// destroyBox leaves a failure for the run to report. It does not touch the trial.
func (y *try) destroyBox(box *sandbox.Box) {
	if err := y.run.Sandboxes.Destroy(y.ctx, box); err != nil {
		y.job.Log.Warn().Msg(err.Error())
		y.run.mu.Lock()
		defer y.run.mu.Unlock()
		y.run.leaked = append(y.run.leaked, box.Handle)
	}
}

// dismiss destroys a sandbox that the Benchmark is done with.
func (y *try) dismiss(ctx context.Context, s *slot) {
	s.mu.Lock()
	if s.box != nil && (s.limitsMemory() || s.sawKill.Load()) {
		s.damage.OutOfMemory = s.box.RanOutOfMemory(ctx)
	}
	s.mu.Unlock()
	y.vacate(s, false)
}

// close ends the try. Only the sandboxes that a record names are kept.
func (y *try) close() {
	y.vacateAll(y.record.Kept != nil)
	if r := y.transcript.relay.Load(); r != nil {
		r.revoke()
	}
	y.tenant.Close()
	y.cancel(nil)
}
