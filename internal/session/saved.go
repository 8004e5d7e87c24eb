package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// A workspace that is on no volume outlives its sandbox as an archive in the state
// directory, which fills the session's next sandbox. It is written before a sandbox
// is destroyed, and removed only once another has its files. The host never unpacks
// it. Everything in this file is done under the session's lock.

const (
	// maxSaved bounds an archive.
	maxSaved = 2 << 30
	// maxInsured bounds a workspace that is worth copying after each use.
	maxInsured = 32 << 20
	// transferLimit bounds a copy in either direction.
	transferLimit = 30 * time.Minute
)

func (s *Session) savedPath() string { return filepath.Join(s.m.dir, dirSaved, s.key+extSaved) }
func (s *Session) isSaved() bool     { return !modified(s.savedPath()).IsZero() }

// savedUntil is when the archive of a session that has ended is deleted.
func (s *Session) savedUntil(ended *record) time.Time {
	return modified(s.endedPath()).Add(wait.Seconds(ended.SavedSeconds))
}

// holdsFiles reports whether the record's sandbox has the workspace's only true copy.
func (r *record) holdsFiles() bool { return r.Sandbox.Handle != "" && r.Volume == "" && !r.Unfilled }

// saveWorkspace copies the workspace out of a sandbox in any state. It is
// [abi.Gone] if that has gone, and its files with it.
func (s *Session) saveWorkspace(ctx context.Context, r *record) error {
	if !r.holdsFiles() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	var packed abi.Data
	err := s.rouse(ctx, r)
	if err == nil {
		packed, err = s.m.Provider.Attach(r.Sandbox).Export(ctx, sandbox.Take{MaxBytes: maxSaved})
	}
	if errors.Is(err, abi.Gone) {
		return s.salvage(ctx, r)
	} else if err != nil {
		return err
	}
	return s.store(packed)
}

// salvage is saveWorkspace for a sandbox that is known to have stopped.
func (s *Session) salvage(ctx context.Context, r *record) error {
	if !r.holdsFiles() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	packed, err := s.m.Provider.Attach(r.Sandbox).Salvage(ctx, "", maxSaved)
	if errors.Is(err, abi.NotFound) {
		return abi.Errorf(abi.Gone, "the sandbox has stopped, and has no workspace")
	} else if err != nil {
		return err
	}
	return s.store(packed)
}

// store replaces the archive, which is whole and on the disk when it returns.
func (s *Session) store(packed abi.Data) error {
	if err := os.MkdirAll(filepath.Dir(s.savedPath()), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(s.savedPath()))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	draft, err := disk.NewDraft(dir)
	if err != nil {
		return err
	}
	_, err = blob.Copy(draft, blob.Open(packed))
	if err = errors.Join(err, draft.Sync()); err == nil {
		err = draft.Commit(filepath.Base(s.savedPath()), disk.Attributes{Mode: 0o600})
	}
	_ = dir.Sync() // not every file system can
	return errors.Join(err, draft.Close())
}

// fill puts the saved workspace into a new sandbox.
func (s *Session) fill(ctx context.Context, r *record) error {
	if !r.Unfilled {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	if err := s.unpack(ctx, r); err != nil {
		return fmt.Errorf("bring back the workspace of %s from %s: %w", s, s.savedPath(), err)
	}
	r.Unfilled = false
	if err := s.save(r); err != nil || r.atRisk() {
		return err
	}
	return remove(s.savedPath())
}

func (s *Session) unpack(ctx context.Context, r *record) error {
	f, err := os.Open(s.savedPath())
	if errors.Is(err, fs.ErrNotExist) {
		r.Lost = lossOf(lostGone, lostAll)
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return s.m.Provider.Attach(r.Sandbox).Import(ctx, blob.FromReaderAt(f, info.Size()), "")
}

// atRisk reports whether the provider will remove the workspace by itself, should
// nothing of Paddock's be running when the session has become idle.
func (r *record) atRisk() bool { return r.holdsFiles() && r.Sandbox.ExpiresMS != 0 }

// insure sees that the end of a lease loses nothing. It copies a small workspace
// if that has changed, and otherwise makes the lease last as long as a copy would.
func (s *Session) insure(ctx context.Context, r *record) error {
	if !r.atRisk() {
		return nil
	}
	var survey paddockd.Survey
	box := s.m.Provider.Attach(r.Sandbox)
	if err := box.Call(ctx, line.Call{Op: paddockd.OpSurvey, Body: box.Place(""), Result: &survey}); err != nil {
		return err
	}
	sum := digest(survey.Digest)
	if survey.Bytes > maxInsured && s.extend(ctx, r) == nil || sum == r.SavedDigest && s.isSaved() {
		return nil
	}
	if err := s.saveWorkspace(ctx, r); err != nil {
		if s.extend(ctx, r) == nil {
			return nil
		}
		return err
	}
	r.SavedDigest = sum
	return nil
}

// heldUntil is how long a sandbox is kept in place of a copy of its workspace.
func (s *Session) heldUntil(r *record) time.Time {
	return s.idleAt(r).Add(wait.Seconds(r.SavedSeconds))
}

// extend makes a lease last until heldUntil.
func (s *Session) extend(ctx context.Context, r *record) error {
	if r.Sandbox.ExpiresMS == 0 || r.Sandbox.ExpiresMS >= s.heldUntil(r).UnixMilli() {
		return nil
	}
	if err := s.m.Provider.Require(abi.FeatureRenew); err != nil {
		return err
	}
	return s.m.renew(ctx, r, time.Until(s.heldUntil(r))+r.cover())
}
