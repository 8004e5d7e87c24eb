package serve

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/session"
)

// hold closes a session when its client hangs up, as a dead one does. It outlives a server that others share.
func (s *server) hold(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	return s.holding(w, r, func(ctx context.Context, e *events) error {
		closed := make(chan struct{})
		s.holds.Store(closed, r.PathValue("id"))
		defer s.holds.Delete(closed)
		e.tell("held", true)
		select {
		case <-closed:
			return nil // or it could close a new one of that name
		case <-ctx.Done():
		}
		if s.stopping.Err() != nil && !s.Offer.All {
			return nil
		}
		_, err := named.Close(context.WithoutCancel(ctx), false)
		return err
	})
}

// release ends the holds on a session that has been closed.
func (s *server) release(name string) {
	for closed, held := range s.holds.Range {
		if held == name && s.holds.CompareAndDelete(closed, held) {
			close(closed.(chan struct{}))
		}
	}
}
