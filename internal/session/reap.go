package session

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func (s *Session) lastUse() time.Time {
	if used := modified(s.path(extUse)); !used.IsZero() {
		return used
	}
	return modified(s.path(extRecord))
}

// idleAt is when the session is next to be paused or ended, unless it is used.
func (s *Session) idleAt(r *record) time.Time {
	if r.Paused {
		return s.lastUse().Add(wait.Seconds(r.PausedSeconds))
	}
	return s.lastUse().Add(wait.Seconds(r.IdleSeconds))
}

// retryEvery spaces the tries at a workspace that could not be copied.
const retryEvery = time.Hour

func (s *Session) overdue(r *record) bool {
	if r.Unsaved.After(s.lastUse()) && time.Since(r.Unsaved) < retryEvery && time.Now().Before(s.heldUntil(r)) {
		return false
	}
	return time.Now().After(s.idleAt(r))
}

// uninsured reports whether the session has been used since insure ran, but not in the last while.
func (s *Session) uninsured(r *record, while time.Duration) bool {
	used := s.lastUse()
	return r.atRisk() && !r.Paused && !r.Insured.Equal(used) && time.Since(used) >= while
}

// unused calls change under the lock, and keeps operations out meanwhile. If any
// is in flight, it does nothing.
func (s *Session) unused(ctx context.Context, change func(use disk.Lock) error) error {
	use, err := disk.TryLock(s.path(extUse), disk.Exclusive)
	if errors.Is(err, disk.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer s.tidy()
	defer use.Release()
	return s.locked(ctx, func() error { return change(use) })
}

// reap pauses or ends the session if it is idle, and returns the handle of a sandbox
// that it destroyed. It insures one that has not been used for the time quiet.
func (s *Session) reap(ctx context.Context, quiet time.Duration) (destroyed string, err error) {
	due := func(r *record) bool { return s.overdue(r) || s.uninsured(r, quiet) }
	if r, _ := readRecord(s.path(extRecord)); r != nil && !due(r) {
		return "", nil
	}
	err = s.unused(ctx, func(use disk.Lock) error {
		// A damaged record is left for its next user, who knows its name and policy.
		r, err := readRecord(s.path(extRecord))
		if r == nil || !due(r) {
			return err
		}
		s.name = r.Name
		if elsewhere, err := s.elsewhere(ctx, r); elsewhere || err != nil {
			return err
		}
		if !s.overdue(r) {
			if err := s.insure(ctx, r); err != nil && !errors.Is(err, abi.Gone) {
				return fmt.Errorf("save the workspace of %s: %w", s, err)
			}
			r.Insured = s.lastUse()
			return s.save(r)
		}
		if r.OnIdle == onIdlePause && !r.Paused && r.Sandbox.Handle != "" {
			if err := s.pause(ctx, r); err == nil {
				use.Touch()
				return nil
			} else if !errors.Is(err, abi.Gone) {
				return err
			}
		}
		destroyed, err = s.end(ctx, r)
		return err
	})
	return destroyed, err
}

// end saves an idle session's workspace, and only then destroys its sandbox.
func (s *Session) end(ctx context.Context, r *record) (destroyed string, err error) {
	why, saveErr := lostIdle, s.saveWorkspace(ctx, r)
	switch {
	case saveErr == nil:
	case errors.Is(saveErr, abi.Gone):
		why = lostGone
	case ctx.Err() != nil || errors.Is(saveErr, abi.Unreachable):
		return "", saveErr
	case time.Now().Before(s.heldUntil(r)):
		return "", s.hold(ctx, r, saveErr)
	}
	if _, err := s.destroy(ctx, r); err != nil {
		return "", err
	}
	if destroyed = r.Sandbox.Handle; destroyed != "" {
		s.lose(r, why, saveErr == nil)
	}
	return destroyed, s.retire(r)
}

// hold keeps a sandbox whose workspace cannot be copied, and says so.
func (s *Session) hold(ctx context.Context, r *record, cause error) error {
	r.Unsaved = time.Now()
	until := s.heldUntil(r).Format(time.DateTime)
	s.m.log.Warn().Msgf("the workspace of the idle %s cannot be saved, so its sandbox is kept until %s, or until you "+
		"close it: %v", s, until, cause)
	err := s.extend(ctx, r)
	if r.Paused {
		err = errors.Join(err, s.pause(ctx, r)) // the try at a copy resumed it
	}
	return errors.Join(err, s.save(r))
}

// lull is how long a session must have gone unused for Reap to insure it.
const lull = time.Minute

// Reap pauses or ends the sessions that are idle, deletes the saved workspaces that
// have expired, and destroys the pools of processes that have died. It never
// touches a session that is in use.
func (m *Manager) Reap(ctx context.Context) ([]sandbox.Removed, error) { return m.reap(ctx, lull) }

// Leave is Reap for a process that has used sessions and will watch them no more.
// It also sees that no workspace is lost to a lease that runs out meanwhile. It
// comes last, so that a session is not ended by the process that came to use it.
func (m *Manager) Leave(ctx context.Context) {
	m.warn(m.reap(context.WithoutCancel(ctx), 0))
}

func (m *Manager) warn(_ []sandbox.Removed, err error) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, abi.Canceled) {
		m.log.Warn().Msg(err.Error())
	}
}

func (m *Manager) reap(ctx context.Context, quiet time.Duration) (reaped []sandbox.Removed, err error) {
	recorded, recordErr := stems(m.dir, extRecord)
	used, useErr := stems(m.dir, extUse)
	keys := slices.Compact(slices.Sorted(slices.Values(append(recorded, used...))))
	reaped, err = m.dropDeadPools(ctx)
	errs := []error{err, recordErr, useErr}

	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(8)
	for _, key := range keys {
		group.Go(func() error {
			s := &Session{m: m, key: key}
			destroyed, err := s.reap(ctx, quiet)
			mu.Lock()
			defer mu.Unlock()
			if destroyed != "" {
				reaped = append(reaped, m.removed(destroyed, "the idle "+s.String()))
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("deal with an idle session: %w", err))
			}
			return nil
		})
	}
	_ = group.Wait() // errs has them all
	errs = append(errs, m.expireSaved(ctx))
	if len(reaped) > 0 {
		errs = append(errs, m.forgetEnded())
	}
	return reaped, errors.Join(errs...)
}

// expireSaved deletes the saved workspaces of sessions that ended too long ago.
func (m *Manager) expireSaved(ctx context.Context) error {
	keys, err := stems(filepath.Join(m.dir, dirSaved), extSaved)
	for _, key := range keys {
		s := &Session{m: m, key: key}
		expired := func() *record {
			r, _ := readRecord(s.endedPath())
			if r == nil || time.Now().Before(s.savedUntil(r)) || !modified(s.path(extRecord)).IsZero() {
				return nil
			}
			return r
		}
		if expired() == nil {
			continue
		}
		err = errors.Join(err, s.unused(ctx, func(disk.Lock) error {
			r := expired()
			if r == nil {
				return nil
			}
			r.Lost = lossOf("was ended long ago",
				"Its state was lost: the workspace was kept only until "+s.savedUntil(r).UTC().Format(time.RFC3339)+".")
			return errors.Join(remove(s.savedPath()), writeRecord(s.endedPath(), r))
		}))
	}
	return err
}

// remembered is how long the next user of a session that has no workspace is told so.
const remembered = 30 * 24 * time.Hour

// forgetEnded removes the old records of ended sessions that have no workspace.
func (m *Manager) forgetEnded() error {
	keys, err := stems(filepath.Join(m.dir, dirEnded), extRecord)
	for _, key := range keys {
		s := &Session{m: m, key: key}
		if name := s.endedPath(); time.Since(modified(name)) > remembered && !s.isSaved() {
			if r, _ := readRecord(name); r == nil || r.Volume == "" {
				err = errors.Join(err, remove(name))
			}
		}
	}
	return err
}

// Maintain reaps, and keeps the pool full, until stop is called. That destroys
// what is left in the pool, and leaves the sessions by [Manager.Leave].
func (m *Manager) Maintain() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		m.warn(m.dropDeadPools(ctx))
		// It waits first, since the process may have started in order to use an idle session.
		for wait.Sleep(ctx, min(wait.Seconds(m.Settings.IdleSeconds)/4, 30*time.Second)) {
			m.warn(m.Reap(ctx))
		}
	})
	if m.Settings.Warm > 0 {
		running.Go(func() {
			if err := m.keepPool(ctx); err != nil {
				m.log.Error().Msgf("the pool of warm sandboxes: %v", err)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
		m.Leave(ctx)
	}
}

func (m *Manager) removed(handle, purpose string) sandbox.Removed {
	return sandbox.Removed{Environment: m.Provider.Ref(), Handle: handle, Purpose: purpose}
}
