package session

import (
	"os"
	"time"
)

// RecordPath is the session's record.
func (s *Session) RecordPath() string { return s.path(extRecord) }

// Age makes the session's last use, even one in flight, seem to have been d ago.
func (s *Session) Age(d time.Duration) error {
	then := time.Now().Add(-d)
	return os.Chtimes(s.path(extUse), then, then)
}

// SavedPath is the session's saved workspace.
func (s *Session) SavedPath() string { return s.savedPath() }

// AgeEnded makes the session seem to have ended d ago.
func (s *Session) AgeEnded(d time.Duration) error {
	then := time.Now().Add(-d)
	return os.Chtimes(s.endedPath(), then, then)
}

// RenewIn makes the session's lease seem to need renewing after d.
func (s *Session) RenewIn(d time.Duration) error {
	r, err := readRecord(s.RecordPath())
	if err != nil {
		return err
	}
	r.Sandbox.ExpiresMS = time.Now().Add(s.m.Settings.cover() + d).UnixMilli()
	return s.save(r)
}

// Labels are those that a sandbox made for the session would have.
func (s *Session) Labels() map[string]string { return s.m.spec(LabelSession, s.key, "").Labels }
