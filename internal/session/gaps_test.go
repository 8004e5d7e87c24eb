package session_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// These are the ways in which finding a sandbox by its label, or else creating
// it, goes wrong. Two processes that race are in session_test.go.

// plant makes a sandbox for a session as a process that then died would have.
func (s *site) plant(name, mark string) *sandbox.Box {
	s.Helper()
	spec := s.Provider.DefaultSpec()
	spec.Labels = s.open(name).Labels()
	box, err := s.Provider.Create(s.Context(), spec)
	must(s, err)
	must(s, box.Upload(s.Context(), abi.File{Path: mark}))
	return box
}

func TestFindOrCreate(t *testing.T) {
	t.Parallel()
	s, server := onTestServer(t, opensandboxtest.Options{})
	creates := func() int { return server.Requests(opensandboxtest.OpCreate) }

	s.run("of two with one label the oldest is kept", func(s *site) {
		defer s.close("a")
		s.plant("a", "first")
		time.Sleep(time.Second) // the server's times may be whole seconds
		s.plant("a", "second")
		s.sh("a", "ls", "first", false)
		s.wantSandboxes(1)
	})
	s.run("callers of every kind share one lock", func(s *site) {
		defer s.close("a")
		before, shared := creates(), s.open("a")
		var group sync.WaitGroup
		for range 4 {
			other := s.with(nil)
			group.Go(func() { other.sh("a", ":", "", false) })
			group.Go(func() {
				if _, err := shared.Visit(s.Context(), func(*sandbox.Box) error { return nil }); err != nil {
					s.Error(err)
				}
			})
		}
		group.Wait()
		if creates() != before+1 {
			s.Errorf("%d creates", creates()-before)
		}
	})
	s.run("a paused sandbox is resumed", func(s *site) {
		defer s.close("a")
		must(s, s.plant("a", "paused").Pause(s.Context()))
		s.sh("a", "ls", "paused", false)
		s.wantSandboxes(1)
	})
	s.run("one that dies once it is listed is a miss", func(s *site) {
		defer s.close("a")
		doomed := s.plant("a", "doomed")
		target, err := url.Parse(server.URL)
		must(s, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ModifyResponse = func(*http.Response) error { server.Kill(doomed.Handle); return nil }
		front := httptest.NewServer(proxy)
		defer front.Close()
		behind := *s
		behind.env.Params = params{"domain": front.URL, "image": "any:1"}
		behind.with(nil).sh("a", "ls", "", true)
		s.wantSandboxes(1)
	})
	s.run("a provider that is down loses nothing", func(s *site) {
		defer s.close("a")
		s.sh("a", ": >kept", "", false)
		server.FailNext(opensandboxtest.OpCommand, opensandboxtest.LostReply)
		_, loss, err := s.open("a").Exec(s.Context(), abi.Command{Shell: "echo once >>kept"})
		if loss != "" || err != nil && abi.AsError(err).Code != abi.Unreachable {
			s.Errorf("got %q, %v", loss, err)
		}
		s.sh("a", "until [ -s kept ]; do sleep 0.05; done; cat kept", "once", false)
	})
	s.run("a name is required", func(s *site) {
		for _, name := range []string{"", "\xff", strings.Repeat("x", 1025)} {
			_, err := s.Open(name)
			s.wantError(err, abi.Invalid, "needs a name")
		}
	})
	s.run("installations do not share", func(s *site) {
		defer s.close("a")
		s.sh("a", ": >mine", "", false)
		newSite(s.T, paddocktest.NewHome(s), s.env).sh("a", "ls", "", false)
	})
	s.run("a name need not be a legal label", func(s *site) {
		for _, name := range []string{"user:42", "user_42", "../ é\n" + strings.Repeat("x", 900)} {
			defer s.close(name)
			s.sh(name, "ls; : >mine", "", false)
			must(s, os.Remove(s.open(name).RecordPath()))
			s.sh(name, "ls", "mine", false)
		}
	})
	s.run("a change of image is reported", func(s *site) {
		s.sh("a", ": >kept", "", false)
		changed := *s
		changed.env.Params = maps.Clone(s.env.Params)
		changed.env.Params["image"] = "other:2"
		other := changed.with(nil)
		other.sh("a", "ls", "kept", false)
		if !other.info("a").Outdated || s.info("a").Outdated {
			s.Error("only the other settings should find it outdated")
		}
		other.close("a")
		defer other.close("a")
		other.sh("a", "ls", "", false)
		if server.Live()[0].Image != "other:2" {
			s.Errorf("got %+v", server.Live())
		}
	})
	s.run("the lease is renewed on use, and during it", func(s *site) {
		defer s.close("a")
		s.sh("a", ":", "", false)
		renewals := func() int { return server.Requests(opensandboxtest.OpRenew) }
		before := renewals()
		must(s, s.open("a").RenewIn(0))
		s.sh("a", ":", "", false)
		s.sh("a", ":", "", false)
		if renewals() != before+1 {
			s.Errorf("%d renewals, want 1", renewals()-before)
		}
		must(s, s.open("a").RenewIn(500*time.Millisecond))
		_, err := s.open("a").Do(s.Context(), func(*sandbox.Box) error {
			s.until("it is renewed", func() bool { return renewals() > before+1 })
			return nil
		})
		must(s, err)

		must(s, s.open("a").Pause(s.Context()))
		if left := time.Until(server.Live()[0].ExpiresAt); left < 6*24*time.Hour {
			s.Errorf("a paused sandbox has %v left", left)
		}
	})
	s.run("another server's session is not taken for closed or lost", func(s *site) {
		defer s.close("a")
		s.sh("a", ":", "", false)
		moved := *s
		moved.env.Params = params{"domain": opensandboxtest.Start(s, opensandboxtest.Options{}).URL, "image": "any:1"}
		other := moved.with(nil)
		other.wantState("a", session.StateUnknown)
		_, err := other.open("a").Close(s.Context(), false)
		s.wantError(err, abi.BadSettings, "other settings")
		_, _, err = other.open("a").Exec(s.Context(), abi.Command{Shell: ":"})
		s.wantError(err, abi.BadSettings, "other settings")
		must(s, s.open("a").Age(time.Hour))
		other.reap(0)
		other.wantSandboxes(0)
		s.sh("a", ":", "", false)
	})
}

func TestASandboxIsUsedOnlyOnceItIsReady(t *testing.T) {
	t.Parallel()
	s, server := onTestServer(t, opensandboxtest.Options{Newer: true, CreateDelay: 300 * time.Millisecond})
	s = s.with(params{"instructions": "ready"})
	var first sync.WaitGroup
	first.Go(func() { s.sh("a", "cat AGENTS.md", "ready", false) })
	s.until("the create has arrived", func() bool { return server.Requests(opensandboxtest.OpCreate) == 1 })
	s.sh("a", "cat AGENTS.md", "ready", false)
	first.Wait()

	// This one's maker dies while it is pending, and so leaves only its label.
	first.Go(func() {
		spec := s.Provider.DefaultSpec()
		spec.Labels = s.open("b").Labels()
		if _, err := s.Provider.Create(s.Context(), spec); err != nil {
			s.Error(err)
		}
	})
	s.until("it is listed", func() bool { return len(server.Live()) == 2 })
	s.sh("b", "cat AGENTS.md", "ready", false)
	first.Wait()
	if server.Requests(opensandboxtest.OpCreate) != 2 {
		t.Errorf("%d creates, want 2", server.Requests(opensandboxtest.OpCreate))
	}
}

func TestAFailedCreateTakesNoPlace(t *testing.T) {
	t.Parallel()
	s, _ := onTestServer(t, opensandboxtest.Options{})
	broken := *s
	broken.env.Params = params{"domain": s.env.Params["domain"]}
	_, _, err := broken.with(nil).open("a").Exec(t.Context(), abi.Command{Shell: ":"})
	s.wantError(err, abi.BadSettings, "image is required")
	s.with(params{"max_sessions": 1}).sh("b", ":", "", false)
}

func TestAProviderThatRefusesLeavesTheNameAsItWas(t *testing.T) {
	t.Parallel()
	s, _ := onTestServer(t, opensandboxtest.Options{})
	s.sh("idle", ":", "", false)
	must(t, s.open("idle").Age(time.Hour))
	s.reap(1)

	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer refuser.Close()
	wrong := *s
	wrong.env.Params = params{"domain": refuser.URL, "image": "any:1"}
	for _, name := range []string{"new", "idle"} {
		_, _, err := wrong.with(nil).open(name).Exec(t.Context(), abi.Command{Shell: ":"})
		s.wantError(err, abi.Unauthorized, "")
	}
	if left, _ := filepath.Glob(filepath.Join(filepath.Dir(s.open("new").RecordPath()), "*.*")); left != nil {
		t.Errorf("left %v", left)
	}
	s.sh("idle", ":", "", true)
}

func TestAReplacementTakesUpAPersistentWorkspace(t *testing.T) {
	t.Parallel()
	s, _ := onTestServer(t, opensandboxtest.Options{})
	s.sh("a", ": >old", "", false)
	s.destroy("a")
	s = s.with(params{"persistent_workspace": true})
	defer s.close("a")
	paddocktest.Contains(t, string(s.sh("a", "ls; : >new", "", true)), "state was lost")
	s.destroy("a")
	paddocktest.Contains(t, string(s.sh("a", "ls", "new", true)), "workspace was kept")
}
