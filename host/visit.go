package host

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/session"
)

// These are for a program that uses a session briefly, as the command does. Nothing runs in the
// background: idle sessions are dealt with when the host is closed.

// OpenSession returns the session of a name. If environment has no Name, a session that exists is
// reached with the settings that it was made with, and a new one goes on the first default that works.
func (h *Host) OpenSession(ctx context.Context, name string, environment Choice) (*Session, error) {
	return h.session(ctx, session.Request{Name: name}, environment)
}

// FindSession is like OpenSession, but chooses no Environment for a session that does not exist.
// That, and closing such a one, is [abi.NotFound].
func (h *Host) FindSession(ctx context.Context, name string, environment Choice) (*Session, error) {
	return h.session(ctx, session.Request{Name: name, MustExist: true}, environment)
}

func (h *Host) session(ctx context.Context, req session.Request, environment Choice) (*Session, error) {
	if err := session.CheckName(req.Name); err != nil {
		return nil, abi.Errorf(abi.BadSettings, "%v", err)
	}
	s := &Session{host: h, mustExist: req.MustExist}
	err := h.visit(ctx, req, environment, func(_ context.Context, m *session.Manager) (err error) {
		h.visited.Store(m.Provider.Ref(), m)
		s.s, err = m.Open(req.Name)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.s = s.s.Telling(h.logLoss)
	return s, nil
}

// ListSessions deals with the idle sessions of an Environment, or of all if it has no Name, and
// lists the rest. An error may come with those that could be listed.
func (h *Host) ListSessions(ctx context.Context, environment Choice) (infos []SessionInfo, err error) {
	if environment.Name == "" {
		err = h.do(ctx, func(ctx context.Context) error {
			infos, err = h.app.Sessions.List(ctx)
			return err
		})
		return infos, err
	}
	err = h.visit(ctx, session.Request{}, environment, func(ctx context.Context, m *session.Manager) error {
		m.Leave(ctx)
		infos, err = m.List(ctx)
		return err
	})
	return infos, err
}

func (h *Host) visit(
	ctx context.Context, req session.Request, environment Choice, use func(context.Context, *session.Manager) error,
) error {
	return h.do(ctx, func(ctx context.Context) (err error) {
		if req.Environment, err = environment.resolve("the Environment"); err != nil {
			return err
		}
		m, err := h.app.Sessions.Open(ctx, req)
		if err != nil {
			return err
		}
		return use(ctx, m)
	})
}

func (h *Host) leave() {
	for ref := range h.visited.Range {
		if m, ok := h.visited.LoadAndDelete(ref); ok {
			m.(*session.Manager).Leave(context.Background())
		}
	}
}
