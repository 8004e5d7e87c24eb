package host

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/session"
)

// Sessions are the named sandboxes of one Environment.
type Sessions struct {
	host *Host
	m    *session.Manager
}

// Sessions starts an Environment. Settings, which may be nil, override the config
// section "sessions". Until the host is closed, it deals with idle sessions and
// keeps warm sandboxes ready, so call this once and share the result.
func (h *Host) Sessions(
	ctx context.Context, environment Choice, settings map[string]any,
) (sessions *Sessions, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		env, envErr := environment.resolve("the Environment")
		overrides, err := Choice{Params: settings}.resolve("the sessions")
		if err := errors.Join(envErr, err); err != nil {
			return err
		}
		m, err := h.app.Sessions.Open(ctx, session.Request{Environment: env, Settings: overrides.Layers})
		if err != nil {
			return err
		}
		sessions = &Sessions{h, m}
		stop := m.Maintain()
		h.work.Go(func() {
			<-h.closed.Done()
			stop()
		})
		return nil
	})
	return sessions, err
}

// Open returns the session of a name, which is any text but the empty one. It does
// no I/O: the first operation finds the session's sandbox, or makes it.
func (s *Sessions) Open(name string) (*Session, error) {
	opened, err := s.m.Open(name)
	if err != nil {
		return nil, err
	}
	return &Session{host: s.host, s: opened.Telling(s.host.logLoss)}, nil
}

func (h *Host) logLoss(loss session.Loss) { h.app.Log.Warn().Msg(string(loss)) }

// These are what "paddock session" prints as JSON, with its fields in Go's spelling.
type (
	// SessionInfo has a session's Name, its State and when it was LastUsed, and says whether its
	// sandbox is Outdated, as one made with other settings is. State is "pending", "running",
	// "paused", "stopped", "gone", "ended" or "unknown". Later releases may add others.
	SessionInfo = session.Info
	// SessionReport adds what the sandbox says of its System, User, Limits and Tools.
	SessionReport = session.Report
)

// List returns the sessions, by name.
func (s *Sessions) List(ctx context.Context) (infos []SessionInfo, err error) {
	err = s.host.do(ctx, func(ctx context.Context) error {
		infos, err = s.m.List(ctx)
		return err
	})
	return infos, err
}

// Session is a named sandbox. It is safe for concurrent use, even from several
// processes. Relative paths start at its workspace.
//
// If the sandbox is gone, an operation makes a new one and reports that state was
// lost, even if it then fails. If it goes while a command runs, the error matches
// [abi.Gone] and the command is not run again.
type Session struct {
	host *Host
	s    *session.Session
	// mustExist says that it is from FindSession.
	mustExist bool
}

// Pause suspends the sandbox once nothing is running in it. The next operation resumes it.
func (s *Session) Pause(ctx context.Context) error { return s.host.do(ctx, s.s.Pause) }

// Close ends the conversation: it destroys the sandbox, if there is one. A Session
// that is only put aside needs no closing. A persistent workspace stays.
func (s *Session) Close(ctx context.Context) error { return s.close(ctx, false) }

// Delete is Close that also deletes a persistent workspace.
func (s *Session) Delete(ctx context.Context) error { return s.close(ctx, true) }

func (s *Session) close(ctx context.Context, deleteWorkspace bool) error {
	return s.host.do(ctx, func(ctx context.Context) error {
		existed, err := s.s.Close(ctx, deleteWorkspace)
		if err == nil && !existed && s.mustExist {
			return abi.Errorf(abi.NotFound, "there is no %s", s.s)
		}
		return err
	})
}
