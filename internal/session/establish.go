package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Everything in this file is done under the session's lock.

// establish sees that the session has a sandbox that is ready. Unless cold, a
// session that never had one takes it from the pool.
func (s *Session) establish(ctx context.Context, cold bool) (r *record, fresh bool, err error) {
	if r, err = s.load(); err != nil || r != nil && s.current(r) {
		return r, false, err
	}
	var withdraw func() error
	if r == nil {
		if r, withdraw, err = s.admit(ctx, cold); err != nil {
			return nil, false, err
		}
		fresh = r.Sandbox.Handle != ""
		if s.current(r) {
			return r, fresh, nil
		}
	}
	// One that was claimed from the pool by a process that then died has no name.
	r.Name, r.Policy = s.name, s.m.Settings.Policy
	for tries := 1; ; tries++ {
		if r.Sandbox.Handle == "" {
			found, err := s.oldest(ctx)
			if err != nil && withdraw != nil && tries == 1 {
				// Nothing has been asked for, so the name is not tied to a provider that may not exist.
				err = errors.Join(err, withdraw())
			}
			if err == nil {
				fresh, err = s.adoptOrCreate(ctx, r, found)
			}
			if err != nil {
				return nil, false, err
			}
		}
		fresh = fresh && !r.Unfilled // it is about to have files to lose
		if err = s.wake(ctx, r); err == nil {
			return r, fresh, s.save(r)
		}
		if !errors.Is(err, abi.Gone) || tries == maxSandboxes {
			r.Doubt = true
			return nil, false, errors.Join(err, s.save(r))
		}
		if err := s.drop(ctx, r, !fresh); err != nil {
			return nil, false, err
		}
	}
}

// load reads the record. One that is damaged gives way to a blank one, so that
// the sandbox is looked for by its label.
func (s *Session) load() (*record, error) {
	r, err := readRecord(s.path(extRecord))
	if _, damaged := errors.AsType[*json.SyntaxError](err); damaged {
		s.m.log.Warn().Msgf("the record of %s is damaged: %v", s, err)
		r = s.blank(&record{})
		return r, s.save(r)
	}
	return r, err
}

// blank returns the record of a session that has no sandbox yet.
func (s *Session) blank(ended *record) *record {
	return &record{
		Name: s.name, Place: s.m.place, Policy: s.m.Settings.Policy, Lost: ended.Lost,
		Volume: cmp.Or(ended.Volume, s.volume()),
	}
}

// volume names the persistent workspace, if the settings ask for one.
func (s *Session) volume() string {
	if !s.m.Settings.PersistentWorkspace {
		return ""
	}
	return "paddock-" + s.m.installation + "-" + s.key
}

// admit counts the session against the limit and writes its record, with a
// sandbox if the pool has one. Withdraw puts the files back as they were.
func (s *Session) admit(ctx context.Context, cold bool) (r *record, withdraw func() error, err error) {
	ended, err := readRecord(s.endedPath())
	if err != nil {
		return nil, nil, err
	}
	ended = cmp.Or(ended, &record{})
	// Closing a session is the one way to end it that leaves nothing to tell.
	if s.onlyIfOpen && ended.Lost == "" {
		return nil, nil, abi.Errorf(Closed, "%s was closed, or was never made", s)
	}
	r = s.blank(ended)
	l, err := disk.WaitLock(ctx, filepath.Join(s.m.dir, "admit"), disk.Exclusive)
	if err != nil {
		return nil, nil, err
	}
	defer l.Release()
	keys, err := stems(s.m.dir, extRecord)
	if err != nil {
		return nil, nil, err
	}
	if limit := s.m.Settings.MaxSessions; len(keys) >= limit {
		return nil, nil, abi.Errorf(abi.LimitReached,
			"there are already %d sessions, the most that sessions.max_sessions allows; close one", len(keys))
	}
	if !cold && r.Volume == "" && !s.isSaved() {
		if member := s.m.claim(s.path(extRecord)); member != nil {
			r.Sandbox, r.Instructions = member.Sandbox, member.Instructions
		}
	}
	if err := s.save(r); err != nil {
		return nil, nil, err
	}
	return r, func() error { return s.retire(ended) }, remove(s.endedPath())
}

// adoptOrCreate gives the record the sandbox that was found by its label, which
// may yet need waking, or if there was none a new one.
func (s *Session) adoptOrCreate(ctx context.Context, r *record, found abi.Sandbox) (fresh bool, err error) {
	if found.Handle == "" {
		// The settings may have changed since the last sandbox was made.
		volume, saved := cmp.Or(r.Volume, s.volume()), s.isSaved()
		if r.Volume != volume || r.Place != s.m.place || r.Unfilled != saved {
			r.Volume, r.Place, r.Unfilled = volume, s.m.place, saved
			if err := s.save(r); err != nil {
				return false, err
			}
		}
		box, err := s.m.Provider.Create(ctx, s.m.spec(LabelSession, s.key, r.Volume))
		if errors.Is(err, sandbox.ErrUncertain) {
			return false, err
		} else if err != nil {
			// A name that has no sandbox must not count against the limit.
			return false, errors.Join(err, s.retire(r))
		}
		// A create that a dead process asked for may have finished meanwhile. If
		// we cannot look, that one is swept when the session ends.
		if found, _ = s.oldest(ctx); found.Handle == "" || found.Handle == box.Handle {
			r.Sandbox = box.Sandbox
			return true, nil
		}
	}
	found.Workspace = cmp.Or(found.Workspace, defaultWorkspace)
	r.Sandbox, r.Place, r.Doubt = found, s.m.place, true
	return false, nil
}

// oldest returns the first made of the live sandboxes that have the session's
// label, if there is any, and destroys the rest.
func (s *Session) oldest(ctx context.Context) (keep abi.Sandbox, err error) {
	found, err := s.m.Provider.List(ctx, map[string]string{LabelSession: s.key})
	slices.SortFunc(found, func(a, b abi.Sandbox) int {
		return cmp.Or(cmp.Compare(a.CreatedMS, b.CreatedMS), cmp.Compare(a.Handle, b.Handle))
	})
	for _, other := range found {
		if keep.Handle == "" && other.State != abi.StateStopped {
			keep = other
		} else if err := s.m.Provider.Attach(other).Destroy(ctx); err != nil {
			s.m.log.Warn().Msgf("%s: %v", s, err)
		}
	}
	return keep, err
}

// wake brings the record's sandbox to the state that operations expect.
func (s *Session) wake(ctx context.Context, r *record) error {
	due := s.m.untilRenewal(r) <= 0 || r.Paused // a paused one has a much longer lease
	if !r.ready() {
		if err := s.rouse(ctx, r); err != nil {
			return err
		}
		r.Paused, r.Doubt = false, false
	}
	if due {
		if err := s.m.renew(ctx, r, s.m.Settings.lease()); errors.Is(err, abi.Gone) {
			return err
		} else if err != nil {
			s.m.log.Warn().Msgf("%s: %v", s, err)
		}
	}
	if err := s.fill(ctx, r); err != nil {
		return err
	}
	return s.m.instruct(ctx, r)
}

// startLimit bounds the wait for a sandbox that another process was making.
const startLimit = 5 * time.Minute

// rouse waits for a pending sandbox or resumes a paused one, and then sees that
// it takes commands.
func (s *Session) rouse(ctx context.Context, r *record) error {
	box := s.m.Provider.Attach(r.Sandbox)
	for tries, began := 1, time.Now(); ; tries++ {
		state, err := s.state(ctx, r)
		switch {
		case err != nil:
			return err
		case state == abi.StateStopped:
			return abi.Errorf(abi.Gone, "the sandbox has stopped")
		case state == abi.StatePaused:
			if err := box.Resume(ctx); err != nil {
				return fmt.Errorf("resume the sandbox: %w", err)
			}
		case state == abi.StatePending && time.Since(began) > startLimit:
			return abi.Errorf(abi.StartFailed, "the sandbox of %s is still pending after %v", s, startLimit)
		case state == abi.StatePending:
			if !sandbox.Backoff.Sleep(ctx, tries) {
				return ctx.Err()
			}
			continue
		}
		// If it was not listed, this is what confirms that it is gone.
		return box.MakeWorkspace(ctx)
	}
}

// state asks the provider about the record's sandbox. It is empty for one that is not listed.
func (s *Session) state(ctx context.Context, r *record) (string, error) {
	found, err := s.m.Provider.List(ctx, r.selector(s.key))
	return stateAmong(found, r), err
}

func stateAmong(found []abi.Sandbox, r *record) string {
	if i := slices.IndexFunc(found, func(s abi.Sandbox) bool { return s.Handle == r.Sandbox.Handle }); i >= 0 {
		return cmp.Or(found[i].State, abi.StateRunning)
	}
	return ""
}

func (m *Manager) needsInstructions(r *record) bool {
	return m.instructions != "" && m.instructions != r.Instructions
}

// instruct replaces AGENTS.md, and not what it may be a link to.
func (m *Manager) instruct(ctx context.Context, r *record) error {
	if !m.needsInstructions(r) {
		return nil
	}
	box := m.Provider.Attach(r.Sandbox)
	w := paddockd.Write{Place: box.Place("AGENTS.md"), Mode: 0o644, How: paddockd.Over}
	if err := box.Write(ctx, w, abi.Text(m.Settings.Instructions)); err != nil {
		return fmt.Errorf("write AGENTS.md: %w", err)
	}
	r.Instructions = m.instructions
	return nil
}

// retire takes a session that has no sandbox off the books. Its record is kept
// apart if there is a loss to tell of, or a workspace.
func (s *Session) retire(r *record) error {
	r.vacate()
	if r.Lost != "" || r.Volume != "" {
		if err := writeRecord(s.endedPath(), r); err != nil {
			return err
		}
	} else if err := remove(s.endedPath()); err != nil {
		return err
	}
	return remove(s.path(extRecord))
}
