package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Session is a name for a sandbox. It holds no state, and is safe for concurrent use.
type Session struct {
	m          *Manager
	name, key  string
	onlyIfOpen bool
	told       func(Loss)
}

// Closed is the code for a session that is not open.
const Closed abi.Code = "closed"

// IfOpen returns the session with operations that fail with [Closed] where they
// would begin it. One that was not closed, but has lost its sandbox, still gets another.
func (s *Session) IfOpen() *Session {
	other := *s
	other.onlyIfOpen = true
	return &other
}

// Telling returns the session with operations that also pass a loss to f, before they go on.
func (s *Session) Telling(f func(Loss)) *Session {
	other := *s
	other.told = f
	return &other
}

// KeepsShell reports whether the settings ask for a shell that keeps its directory and variables.
func (s *Session) KeepsShell() bool { return s.m.Settings.PersistentShell }

func (s *Session) path(ext string) string { return filepath.Join(s.m.dir, s.key+ext) }
func (s *Session) endedPath() string      { return filepath.Join(s.m.dir, dirEnded, s.key+extRecord) }

func (s *Session) String() string { return fmt.Sprintf("session %.80q", s.name) }

// Loss tells a caller, in a sentence, that the session's state was lost. It is
// empty if none was.
type Loss string

// Why a sandbox is no more, and what went with it.
const (
	lostGone = "was gone"
	lostIdle = "was ended after lying idle"

	lostAll  = "Its state was lost: earlier files and processes are not here."
	lostRest = "The workspace was kept; other files and all processes were lost."
)

func lossOf(why, what string) Loss {
	return Loss("The sandbox " + why + ", so this is a new one. " + what)
}

// lose notes, for the next caller, why the record's sandbox is no more. Kept says
// that whatever files it held have just been saved.
func (s *Session) lose(r *record, why string, kept bool) {
	switch saved := modified(s.savedPath()); {
	case r.Volume != "" || kept:
		r.Lost = cmp.Or(r.Lost, lossOf(why, lostRest)) // one that is yet to be told may be of more
	case !saved.IsZero():
		r.Lost = lossOf(why, "The workspace is back as it was at "+saved.UTC().Format(time.RFC3339)+
			"; later changes, other files and all processes were lost.")
	default:
		r.Lost = lossOf(why, lostAll)
	}
}

// Op is something to do in a session's sandbox. If it fails with [abi.Gone] and
// without having Started, it is called again with a new one.
type Op func(*sandbox.Box) error

// Do runs op in the session's sandbox, which it first finds, resumes or makes.
// One call is told of each loss, even if op then fails.
func (s *Session) Do(ctx context.Context, op Op) (Loss, error) { return s.do(ctx, op, true) }

// Visit is Do for an onlooker, who hears of a loss but leaves the agent to be told too.
func (s *Session) Visit(ctx context.Context, op Op) (Loss, error) { return s.do(ctx, op, false) }

// maxSandboxes bounds those that one call goes through: the one that it had, one
// that it finds or claims, and one that it makes.
const maxSandboxes = 3

func (s *Session) do(ctx context.Context, op Op, tell bool) (loss Loss, err error) {
	use, err := disk.WaitLock(ctx, s.path(extUse), disk.Shared)
	if err != nil {
		return "", err
	}
	defer func() {
		if err != nil {
			s.tidy() // it may have failed before it had a record
		}
	}()
	defer use.Release()
	defer use.Touch()
	use.Touch()

	for tries := 1; ; tries++ {
		r, fresh, err := s.attach(ctx, tries > 1)
		if errors.Is(err, abi.LimitReached) {
			// Idle sessions make room. This one is in use, and so is left alone.
			s.m.warn(s.m.Reap(ctx))
			r, fresh, err = s.attach(ctx, tries > 1)
		}
		if err != nil {
			return loss, err
		}
		if r.Lost != "" {
			if told, err := s.takeLoss(ctx, r, tell); err != nil {
				return loss, err
			} else if told != "" {
				loss = told
				if s.told != nil {
					s.told(loss)
				}
			}
		}
		stop := s.keepAlive(ctx, r)
		box := s.m.Provider.Attach(r.Sandbox)
		box.KeepsShell = s.KeepsShell()
		err = op(box)
		stop()
		if tell && loss != "" && ctx.Err() != nil {
			// A caller who has gone hears nothing, so the next one must.
			untold := func(r *record) { r.Lost = cmp.Or(r.Lost, loss) }
			err = errors.Join(err, s.amend(context.WithoutCancel(ctx), r, untold))
		}

		switch failure := abi.AsError(err); {
		case err == nil:
			return loss, nil
		case failure.Code == abi.Unreachable || failure.Code == abi.Internal:
			// It may have been paused or stopped by other hands.
			return loss, errors.Join(err, s.amend(ctx, r, func(r *record) { r.Doubt = true }))
		case failure.Code != abi.Gone:
			return loss, err
		default:
			if err := s.forget(ctx, r, !fresh || failure.Started); err != nil {
				return loss, err
			}
			if failure.Started || tries == maxSandboxes {
				return loss,
					fmt.Errorf("the sandbox of %s was lost while in use, and the next call gets a new one: %w", s, err)
			}
		}
	}
}

// attach returns the record of a sandbox that is ready. Fresh says that it was
// made for this call, so that nothing can have been lost with it.
func (s *Session) attach(ctx context.Context, cold bool) (r *record, fresh bool, err error) {
	// A damaged record is dealt with under the lock.
	if r, _ = readRecord(s.path(extRecord)); r == nil || !s.current(r) {
		err = s.locked(ctx, func() (err error) {
			r, fresh, err = s.establish(ctx, cold)
			return err
		})
	}
	if err != nil {
		return nil, false, err
	}
	if s.m.outdated(r) {
		if _, warned := s.m.warned.LoadOrStore(s.key, true); !warned {
			s.m.log.Warn().Msgf(
				"the sandbox of %s was made with other settings, and keeps them until the session is closed", s)
		}
	}
	return r, fresh, nil
}

// current reports whether a record can be used as it is.
func (s *Session) current(r *record) bool {
	return r.ready() && !r.Unfilled && r.Name == s.name && r.Policy == s.m.Settings.Policy &&
		!s.m.needsInstructions(r) && s.m.untilRenewal(r) > 0
}

func (m *Manager) outdated(r *record) bool {
	return r.Sandbox.Handle != "" && r.Sandbox.Labels[LabelRecipe] != m.recipe
}

func (s *Session) locked(ctx context.Context, change func() error) error {
	l, err := disk.WaitLock(ctx, s.path(extLock), disk.Exclusive)
	if err != nil {
		return err
	}
	defer l.Discard()
	return change()
}

// ifStill calls change under the lock, if the record still has the sandbox of was.
func (s *Session) ifStill(ctx context.Context, was *record, change func(*record) error) error {
	return s.locked(ctx, func() error {
		r, err := readRecord(s.path(extRecord))
		if r == nil || r.Sandbox.Handle != was.Sandbox.Handle {
			return err
		}
		return change(r)
	})
}

func (s *Session) amend(ctx context.Context, was *record, change func(*record)) error {
	return s.ifStill(ctx, was, func(r *record) error {
		change(r)
		return s.save(r)
	})
}

func (s *Session) save(r *record) error { return writeRecord(s.path(extRecord), r) }

func (s *Session) takeLoss(ctx context.Context, was *record, tell bool) (loss Loss, err error) {
	if !tell {
		return was.Lost, nil
	}
	err = s.amend(ctx, was, func(r *record) { loss, r.Lost = r.Lost, "" })
	return loss, err
}

// forget takes a sandbox that is gone off the record.
func (s *Session) forget(ctx context.Context, was *record, lost bool) error {
	ctx = context.WithoutCancel(ctx)
	return s.ifStill(ctx, was, func(r *record) error { return s.drop(ctx, r, lost) })
}

// drop clears a record's sandbox, and whatever the provider has left of it but the
// workspace. Only the provider that made a sandbox can say that it is gone.
func (s *Session) drop(ctx context.Context, r *record, lost bool) error {
	if err := s.refuseElsewhere(ctx, r); err != nil {
		return err
	}
	if lost {
		err := s.salvage(ctx, r)
		if err != nil && !errors.Is(err, abi.Gone) {
			return fmt.Errorf("the sandbox of %s has stopped, and its workspace cannot be copied out; "+
				"take what you need from %s, and then close the session: %w", s, r.Sandbox.Handle, err)
		}
		s.lose(r, lostGone, err == nil)
	}
	if err := s.m.Provider.Attach(r.Sandbox).Destroy(ctx); err != nil {
		s.m.log.Warn().Msgf("%s: %v", s, err)
	}
	r.vacate()
	return s.save(r)
}

// vacate leaves only what does not belong to one sandbox.
func (r *record) vacate() {
	*r = record{Name: r.Name, Place: r.Place, Policy: r.Policy, Volume: r.Volume, Lost: r.Lost}
}
