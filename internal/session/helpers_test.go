package session_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

type params = paddocktest.Params

var must = paddocktest.Must

// site is a user's home and one Environment, whose sandboxes go when the test ends.
type site struct {
	*testing.T
	home *paddocktest.Home
	app  *app.App
	env  paddocktest.Environment
	*session.Manager
}

func newSite(t *testing.T, home *paddocktest.Home, env paddocktest.Environment) *site {
	s := &site{T: t, home: home, app: home.App(), env: env}
	s.Manager = s.with(nil).Manager
	t.Cleanup(func() {
		_, err := s.Provider.Sweep(context.Background(), nil, nil)
		must(t, err)
	})
	return s
}

func on(t *testing.T, id string) *site {
	home := paddocktest.NewHome(t)
	return newSite(t, home, home.Use(id))
}

func onTestServer(t *testing.T, o opensandboxtest.Options) (*site, *opensandboxtest.Server) {
	server := opensandboxtest.Start(t, o)
	return newSite(t, paddocktest.NewHome(t),
		paddocktest.Environment{ID: "opensandbox", Params: params{"domain": server.URL, "image": "any:1"}}), server
}

func everywhere(t *testing.T, test func(*site)) {
	for _, id := range append([]string{"opensandbox-real"}, paddocktest.Environments...) {
		t.Run(id, func(t *testing.T) { test(on(t, id)) })
	}
}

func (s *site) try(settings params) (*session.Manager, error) {
	return s.app.Sessions.Open(s.Context(),
		session.Request{Environment: s.env.Choice(), Settings: paddocktest.Choose("", settings).Layers})
}

// with returns the same sessions under other settings.
func (s *site) with(settings params) *site {
	s.Helper()
	m, err := s.try(settings)
	must(s, err)
	return &site{s.T, s.home, s.app, s.env, m}
}

// run is like T.Run.
func (s *site) run(name string, test func(*site)) {
	s.Run(name, func(t *testing.T) { test(&site{t, s.home, s.app, s.env, s.Manager}) })
}

func (s *site) need(f abi.Feature) {
	if err := s.Provider.Require(f); err != nil {
		s.Skip(err)
	}
}

func (s *site) open(name string) *session.Session {
	opened, err := s.Open(name)
	if err != nil {
		s.Error(err)
	}
	return opened
}

// sh runs a line, and checks its output and whether a loss was reported.
func (s *site) sh(name, line, want string, lost bool) session.Loss {
	s.Helper()
	res, loss, err := s.open(name).Exec(s.Context(), abi.Command{Shell: line, TimeoutMS: 120_000})
	if got := blob.Excerpt(res.Stdout); err != nil || res.ExitCode != 0 || got != want || (loss != "") != lost {
		s.Errorf("%s: %s: got %q, exit %d, loss %q, %v; want %q, lost %v\n%s",
			name, line, got, res.ExitCode, loss, err, want, lost, blob.Excerpt(res.Stderr))
	}
	return loss
}

func (s *site) info(name string) session.Info {
	s.Helper()
	infos, err := s.List(s.Context())
	must(s, err)
	for _, info := range infos {
		if info.Name == name {
			return info
		}
	}
	return session.Info{}
}

func (s *site) wantState(name, want string) {
	s.Helper()
	if got := s.info(name).State; got != want {
		s.Errorf("%s is %q, want %q", name, got, want)
	}
}

func (s *site) sandboxes() []abi.Sandbox {
	s.Helper()
	found, err := s.Provider.List(s.Context(), nil)
	must(s, err)
	return found
}

func (s *site) wantSandboxes(want int) {
	s.Helper()
	if found := s.sandboxes(); len(found) != want {
		s.Errorf("there are %d sandboxes, want %d: %v", len(found), want, found)
	}
}

// destroy ends a session's sandbox behind its back.
func (s *site) destroy(name string) {
	s.Helper()
	// The host is not told, as when someone else removes it.
	must(s, s.Provider.Invoke(s.Context(), abi.CallDestroy, abi.Handle{Handle: s.info(name).Handle}, nil))
}

func (s *site) close(name string) {
	s.Helper()
	if existed, err := s.open(name).Close(context.Background(), true); err != nil || !existed {
		s.Errorf("close %s: existed %v, %v", name, existed, err)
	}
}

func (s *site) reap(want int) {
	s.Helper()
	if reaped, err := s.Reap(s.Context()); err != nil || len(reaped) != want {
		s.Errorf("reaped %v, %v; want %d", reaped, err, want)
	}
}

// hold starts a command that runs until release is called, which returns its error.
func (s *site) hold(name string) (release func() error) {
	s.Helper()
	done := make(chan error, 1)
	go func() {
		_, _, err := s.open(name).Exec(s.Context(),
			abi.Command{Shell: "echo >>held; until [ -e go ]; do sleep 0.05; done; rm held go", TimeoutMS: 120_000})
		done <- err
	}()
	s.sh(name, "until [ -e held ]; do sleep 0.05; done", "", false)
	return func() error {
		if info := s.info(name); info.State == abi.StateRunning {
			s.sh(name, ": >go", "", false)
		}
		return <-done
	}
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for began := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 3*time.Minute {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) wantError(err error, code abi.Code, part string) {
	s.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), part) {
		s.Errorf("got %v, want %s with %q", err, code, part)
	}
}
