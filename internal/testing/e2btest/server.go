// Package e2btest is an E2B service for tests. Its sandboxes are those of another Environment. The official SDK
// vouches for it: see test/e2b_test.go.
package e2btest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Key is the only one that it accepts, and Template the only one that it has.
const (
	Key      = "e2b_0123456789abcdef0123456789abcdef01234567"
	Template = "base"
)

// Options configure a [Server].
type Options struct {
	// Backend gives the sandboxes.
	Backend *sandbox.Provider
	// Envd is the path of the real program, to run in each. Without it, the server stands in for that too.
	Envd string
	// MaxSandboxes is the limit on those at once, and PageSize that on a page of the list.
	MaxSandboxes, PageSize int
	// Throttle refuses that many requests first, for their rate.
	Throttle int
}

// Server is a running one. Its URL is that of the API and of every sandbox.
type Server struct {
	URL string

	mu       sync.Mutex // guards the rest, and each machine's fields
	opts     Options
	machines map[string]*machine
	starting int
	refusals int
}

type machine struct {
	ID          string            `json:"sandboxID"`
	Template    string            `json:"templateID"`
	Client      string            `json:"clientID"`
	EnvdVersion string            `json:"envdVersion"`
	Token       string            `json:"envdAccessToken,omitempty"`
	State       string            `json:"state"`
	StartedAt   time.Time         `json:"startedAt"`
	EndAt       time.Time         `json:"endAt"`
	Metadata    map[string]string `json:"metadata"`
	CPUs        int               `json:"cpuCount"`
	MemoryMB    int               `json:"memoryMB"`
	DiskMB      int               `json:"diskSizeMB"`
	Network     struct {
		AllowPublicTraffic *bool `json:"allowPublicTraffic,omitempty"`
	} `json:"network"`
	// These are null unless a paused sandbox is to be deleted.
	Retention *int       `json:"pausedRetentionSeconds"`
	ExpiresAt *time.Time `json:"expiresAt"`

	box       *sandbox.Box
	processes *sync.Map // the stdin of each, by its id
}

// Start returns a server that stops, with all its sandboxes, when the test ends.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	s := &Server{opts: opts, machines: map[string]*machine{}}
	api := http.NewServeMux()
	api.HandleFunc("POST /v2/sandboxes", s.create)
	api.HandleFunc("GET /v2/sandboxes", s.list)
	api.HandleFunc("DELETE /sandboxes/{id}", s.destroy)
	api.HandleFunc("GET /sandboxes/{id}", s.change(func(*machine, time.Duration) int { return http.StatusOK }))
	api.HandleFunc("POST /sandboxes/{id}/timeout", s.change(renew))
	api.HandleFunc("POST /sandboxes/{id}/pause", s.change(pause))
	api.HandleFunc("POST /v2/sandboxes/{id}/connect", s.change(resume))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("E2b-Sandbox-Id") != "":
			s.serveSandbox(w, r)
		case r.Header.Get("X-API-Key") != Key:
			refuse(w, http.StatusUnauthorized, "the key is not valid")
		case s.throttles():
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests, "Rate limit exceeded")
		default:
			api.ServeHTTP(w, r)
		}
	}))
	s.URL = front.URL
	t.Cleanup(func() {
		for _, m := range s.snapshot() {
			if err := m.box.Destroy(context.Background()); err != nil {
				t.Error(err)
			}
		}
		front.CloseClientConnections()
		front.Close()
	})
	return s
}

// Refusals counts the answers of 429 so far.
func (s *Server) Refusals() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusals
}

func (s *Server) throttles() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opts.Throttle == 0 {
		return false
	}
	s.opts.Throttle--
	s.refusals++
	return true
}

func (s *Server) snapshot() (all []machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.machines)) {
		all = append(all, *s.machines[id])
	}
	return all
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	answer(w, status, map[string]any{"code": status, "message": fmt.Sprintf(format, args...)})
}

func (s *Server) reserve() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opts.MaxSandboxes > 0 && len(s.machines)+s.starting >= s.opts.MaxSandboxes {
		s.refusals++
		return nil
	}
	s.starting++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.starting--
	}
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	req := struct {
		machine
		Timeout  time.Duration `json:"timeout"`
		Internet bool          `json:"allow_internet_access"`
	}{Timeout: 300, Internet: true}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil || req.Template != Template {
		refuse(w, http.StatusNotFound, "template '%s' not found", req.Template)
		return
	}
	release := s.reserve()
	if release == nil {
		refuse(w, http.StatusTooManyRequests, "you have reached the maximum number of concurrent E2B sandboxes")
		return
	}
	defer release()
	spec, ctx := s.opts.Backend.DefaultSpec(), context.WithoutCancel(r.Context())
	if !req.Internet {
		spec.Network.Mode = abi.NetworkNone
	}
	box, err := s.opts.Backend.Create(ctx, spec)
	if err == nil && s.opts.Envd != "" {
		err = startEnvd(ctx, box, s.opts.Envd)
	}
	if err != nil {
		refuse(w, http.StatusInternalServerError, "%v", err)
		return
	}
	m := req.machine
	m.ID, m.Token, m.EnvdVersion, m.State = "i"+strings.ToLower(rand.Text()[:20]), rand.Text(), "0.6.13", "running"
	m.StartedAt, m.EndAt, m.box, m.processes = time.Now(), time.Now().Add(req.Timeout*time.Second), box, new(sync.Map)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machines[m.ID] = &m
	answer(w, http.StatusCreated, m)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	filter, _ := url.ParseQuery(r.FormValue("metadata")) // what cannot be read selects all
	page := []machine{}
	for _, m := range s.snapshot() {
		matches := m.ID > r.FormValue("nextToken") && strings.Contains(cmp.Or(r.FormValue("state"), m.State), m.State)
		for key := range filter {
			matches = matches && m.Metadata[key] == filter.Get(key)
		}
		if m.Token = ""; matches {
			page = append(page, m)
		}
	}
	size, _ := strconv.Atoi(r.FormValue("limit")) // none is the default
	if size = min(cmp.Or(size, 100), cmp.Or(s.opts.PageSize, 100)); len(page) > size {
		page = page[:size]
		w.Header().Set("X-Next-Token", page[size-1].ID)
	}
	answer(w, http.StatusOK, page)
}

func (s *Server) destroy(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	m := s.machines[r.PathValue("id")]
	delete(s.machines, r.PathValue("id"))
	s.mu.Unlock()
	if m == nil {
		refuse(w, http.StatusNotFound, "no such sandbox")
	} else if err := m.box.Destroy(r.Context()); err != nil {
		refuse(w, http.StatusInternalServerError, "%v", err)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

// change returns a handler that applies f to a sandbox, with the request's timeout. F gives the status.
func (s *Server) change(f func(*machine, time.Duration) int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := struct{ Timeout time.Duration }{300}
		_ = json.NewDecoder(r.Body).Decode(&req) // some have no body
		s.mu.Lock()
		defer s.mu.Unlock()
		status, m := http.StatusNotFound, s.machines[r.PathValue("id")]
		if m != nil {
			status = f(m, req.Timeout*time.Second)
		}
		switch {
		case status == http.StatusNoContent:
			w.WriteHeader(status)
		case status < http.StatusBadRequest:
			answer(w, status, m)
		default:
			refuse(w, status, "the sandbox does not exist, or is not in the state for that")
		}
	}
}

func renew(m *machine, timeout time.Duration) int {
	if m.State != "running" {
		return http.StatusNotFound
	}
	m.EndAt = time.Now().Add(timeout)
	return http.StatusNoContent
}

// pause only keeps requests from the sandbox.
func pause(m *machine, _ time.Duration) int {
	if m.State != "running" {
		return http.StatusConflict
	}
	m.State = "paused"
	return http.StatusNoContent
}

func resume(m *machine, timeout time.Duration) int {
	m.State, m.EndAt = "running", time.Now().Add(timeout)
	return http.StatusCreated
}
