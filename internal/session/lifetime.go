package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/wait"
)

func (s *Session) missing() error {
	return abi.Errorf(abi.NotFound, "%s has no sandbox on the %s", s, s.m.Provider)
}

// Pause waits until no operation is in flight, and then suspends the sandbox.
// The next operation resumes it.
func (s *Session) Pause(ctx context.Context) error {
	if err := s.m.Provider.Require(abi.FeaturePause); err != nil {
		return err
	}
	use, err := disk.WaitLock(ctx, s.path(extUse), disk.Exclusive)
	if err != nil {
		return err
	}
	defer s.tidy()
	defer use.Release()
	return s.locked(ctx, func() error {
		r, err := s.load()
		if err != nil || r == nil || r.Sandbox.Handle == "" {
			return cmp.Or(err, s.missing())
		}
		use.Touch()
		return s.pause(ctx, r)
	})
}

// pause renews first: a paused sandbox still expires, and some servers fail one
// that is renewed while paused.
func (s *Session) pause(ctx context.Context, r *record) error {
	state, err := s.state(ctx, r)
	if err != nil {
		return err
	}
	if state != abi.StatePaused {
		if err := s.insure(ctx, r); err != nil {
			return fmt.Errorf("save the workspace: %w", err)
		}
		lease := max(wait.Seconds(r.PausedSeconds)+r.cover(), time.Until(time.UnixMilli(r.Sandbox.ExpiresMS)))
		if err := s.m.renew(ctx, r, lease); err != nil {
			return err
		}
		// Should we die in the middle, the next user asks the provider.
		r.Doubt = true
		if err := s.save(r); err != nil {
			return err
		}
		if err := s.m.Provider.Attach(r.Sandbox).Pause(ctx); err != nil {
			return fmt.Errorf("pause the sandbox: %w", err)
		}
	}
	r.Paused = true
	return s.save(r)
}

// Close destroys the sandbox, whatever is running in it, and reports whether there
// was such a session. A saved workspace goes too. A persistent one stays, unless deleteWorkspace.
func (s *Session) Close(ctx context.Context, deleteWorkspace bool) (existed bool, err error) {
	defer s.tidy()
	err = s.locked(ctx, func() error {
		r, err := s.load()
		if r == nil && err == nil {
			r, err = readRecord(s.endedPath())
		}
		if err != nil {
			return err
		}
		if existed = r != nil; !existed {
			r = s.blank(&record{})
		}
		if r.Sandbox.Handle != "" || deleteWorkspace && r.Volume != "" {
			if err := s.refuseElsewhere(ctx, r); err != nil {
				return err
			}
		}
		swept, err := s.destroy(ctx, r)
		existed = existed || swept
		if err != nil {
			return err
		}
		if err := remove(s.savedPath()); err != nil {
			return err
		}
		if deleteWorkspace && r.Volume != "" {
			if err = s.m.Provider.DeleteVolume(ctx, r.Volume); err == nil {
				r.Volume = ""
			}
		}
		r.Lost = ""
		if !existed {
			return err
		}
		return errors.Join(err, s.retire(r))
	})
	return existed, err
}

// elsewhere reports whether a record's sandbox may be at another provider of the
// same Environment, where destroying it from here would only seem to succeed.
func (s *Session) elsewhere(ctx context.Context, r *record) (bool, error) {
	if s.m.here(r.Place) {
		return false, nil
	}
	state, err := s.state(ctx, r)
	return state == "", err
}

func (s *Session) refuseElsewhere(ctx context.Context, r *record) error {
	if elsewhere, err := s.elsewhere(ctx, r); !elsewhere || err != nil {
		return err
	}
	return abi.Errorf(abi.BadSettings,
		`%s was made with other settings, and these do not find it; use those, or "paddock session" with no --env`, s)
}

// destroy ends the record's sandbox, and reports whether others had its label.
func (s *Session) destroy(ctx context.Context, r *record) (swept bool, err error) {
	if r.Sandbox.Handle != "" {
		if err := s.m.Provider.Attach(r.Sandbox).Destroy(ctx); err != nil {
			return false, err
		}
	}
	others, err := s.m.Provider.Sweep(ctx, map[string]string{LabelSession: s.key}, nil)
	return len(others) > 0, err
}

// tidy removes the lock of a session that has ended, unless it is in use.
func (s *Session) tidy() {
	use, err := disk.TryLock(s.path(extUse), disk.Exclusive)
	switch {
	case err != nil:
	case modified(s.path(extRecord)).IsZero():
		use.Discard()
	default:
		use.Release()
	}
}
