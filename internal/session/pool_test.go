package session_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/session"
)

func TestPool(t *testing.T) {
	t.Parallel()
	everywhere(t, func(s *site) {
		s = s.with(params{"warm": 2, "instructions": "hello"})
		stop := sync.OnceFunc(s.Maintain())
		defer stop()
		full := func() { s.until("the pool is full", func() bool { return s.Ready() == 2 }) }
		full()
		warm := s.sandboxes()
		wasWarm := func(name string) bool {
			handle := s.info(name).Handle
			return slices.ContainsFunc(warm, func(box abi.Sandbox) bool { return box.Handle == handle })
		}
		s.with(params{"instructions": "other"}).sh("other", "cat AGENTS.md", "other", false)
		if wasWarm("other") {
			s.Error("a member went to a session with another recipe")
		}
		s.close("other")

		var group sync.WaitGroup
		for i := range 3 {
			other := s.with(params{"instructions": "hello"})
			group.Go(func() { other.sh(fmt.Sprint(i), "mkdir mine && cat AGENTS.md", "hello", false) })
		}
		group.Wait()
		if cold := slices.DeleteFunc([]string{"0", "1", "2"}, wasWarm); len(cold) != 1 {
			s.Errorf("the sessions %v were cold, want one", cold)
		}

		// A member that has died is passed over, and nothing was lost with it.
		full()
		claimed := func(box abi.Sandbox) bool {
			return slices.ContainsFunc([]string{"0", "1", "2"}, func(name string) bool {
				return s.info(name).Handle == box.Handle
			})
		}
		for _, box := range slices.DeleteFunc(s.sandboxes(), claimed) {
			must(s, s.Provider.Attach(box).Destroy(s.Context()))
		}
		s.sh("3", "cat AGENTS.md", "hello", false)

		stop()
		s.wantSandboxes(4)
		for i := range 4 {
			s.wantState(fmt.Sprint(i), abi.StateRunning)
			s.close(fmt.Sprint(i))
		}
		s.wantSandboxes(0)
	})
}

func TestThePoolOfAKilledServerIsDestroyed(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	s.home.WriteConfig("sessions: {warm: 2}")
	server := s.home.Command(append([]string{"serve", "--listen", ":0"}, s.env.Flags()...)...)
	must(s, server.Start())
	s.until("the pool is full", func() bool { return s.Ready() == 2 })
	s.reap(0)
	s.sh("a", ": >kept", "", false)
	s.until("the pool is full again", func() bool { return s.Ready() == 2 })
	must(s, server.Process.Kill())
	_ = server.Wait() // it was killed

	removed, err := s.app.Sessions.Reap(t.Context())
	if err != nil || len(removed) != 2 {
		t.Errorf("removed %v, %v", removed, err)
	}
	if left := s.sandboxes(); len(left) != 1 || left[0].Labels[session.LabelMember] == "" {
		t.Errorf("left %v, want the member that was claimed", left)
	}
	s.sh("a", "ls", "kept", false)
}
