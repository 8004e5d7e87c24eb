// Package opensandboxtest is an OpenSandbox server for tests. It runs real
// commands on real files, each sandbox in Linux namespaces of its own, and copies
// the awkward details of a recorded server: lossy output events, the one-second
// tail, variables expanded in paths, limits that are silently ignored.
//
// Every image is the host's system directories, read-only, under a private root.
// The only network is the host's: a policy that denies by default takes it away
// from new commands unless it allows 127.0.0.1, and a change ends the WebSockets' processes. Resource limits are
// checked and
// recorded, not enforced. Commands can run as other users only if the test runs
// as root.
package opensandboxtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest/execd"
)

// Images with a behaviour of their own. Any other name can be pulled.
const (
	// MissingImage cannot be pulled.
	MissingImage = "registry.test/missing:1"
	// PrivateImage needs RegistryUser and RegistryPassword.
	PrivateImage     = "registry.test/private:1"
	RegistryUser     = "puller"
	RegistryPassword = "pull-me-5d41402a"
	// DeafImage starts, but its daemon never answers.
	DeafImage = "registry.test/deaf:1"
)

// Egress is how a server enforces network policies.
type Egress string

// The ways to enforce a policy. The zero value means EgressFirewall.
const (
	EgressFirewall Egress = "dns+nft" // names and addresses are blocked
	EgressDNS      Egress = "dns"     // addresses still connect
	EgressRefused  Egress = "refused" // a create with a policy is a 400
	EgressIgnored  Egress = "ignored" // the policy is dropped without a word
)

// Options configure a [Server]. The zero value is the recorded server, with no key.
type Options struct {
	APIKey string
	// Newer acts as the server that the Go SDK v1.2.1 describes: creates start
	// as Pending, the proxy checks the key and may ask for a resend, events are
	// framed with "data:" and carry exit codes, and resource requests count.
	Newer  bool
	Egress Egress
	// NoBash acts as if no image had bash, which execd's WebSockets need.
	NoBash bool
	// HostPaths are the directories under which host volumes are allowed.
	HostPaths []string
	// CreateDelay is how long a create blocks.
	CreateDelay time.Duration
}

// Server is a running test server.
type Server struct {
	// URL is the server's root address, on loopback.
	URL string

	opts Options
	dir  string
	api  http.ServeMux

	mu          sync.Mutex
	sandboxes   map[string]*sandbox
	snapshots   map[string]*snapshot
	serial      int
	creating    int
	peakCreates int
	faults      faults
	sockets     map[net.Conn]bool
}

// Sandbox describes a live sandbox as the server understood it.
type Sandbox struct {
	ID, Image  string
	Entrypoint []string
	Metadata   map[string]string
	Env        map[string]string
	// Limits leaves out the values that the recorded server silently ignores.
	Limits, Requests map[string]string
	Platform         string
	Policy           *Policy
	Paused           bool
	ExpiresAt        time.Time
	// Root is the directory on the host that holds the sandbox's own files.
	Root string
}

// unusable says why this machine cannot run sandboxes, if so.
var unusable = sync.OnceValue(func() error {
	dir, err := os.MkdirTemp("", "osb")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	root := filepath.Join(dir, "0")
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	process, err := execd.Start(execd.Config{Root: root})
	if err == nil {
		process.Kill()
	}
	return err
})

// Start returns a server that stops, with all its sandboxes, when the test ends.
// It skips the test where namespaces are not available.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	if err := unusable(); err != nil {
		t.Skipf("the OpenSandbox test server cannot run here: %v", err)
	}
	// Not t.TempDir: its names can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "osb")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{
		opts: opts, dir: dir, sandboxes: map[string]*sandbox{}, snapshots: map[string]*snapshot{},
		sockets: map[net.Conn]bool{},
	}
	s.routes()
	front := httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = front.URL
	t.Cleanup(func() {
		s.killAll() // releases the requests that Close waits for
		front.CloseClientConnections()
		front.Close()
		s.killAll() // creates that were under way
		if err := disk.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Live returns the sandboxes that exist, oldest first.
func (s *Server) Live() []Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	var live []Sandbox
	for _, b := range s.oldestFirst() {
		live = append(live, b.Sandbox)
	}
	return live
}

// PeakCreates returns the most creates that were ever under way at once.
func (s *Server) PeakCreates() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peakCreates
}

// Kill removes a sandbox as its expiry would, and reports whether it existed.
func (s *Server) Kill(id string) bool {
	s.mu.Lock()
	b := s.sandboxes[id]
	delete(s.sandboxes, id)
	s.mu.Unlock()
	if b != nil {
		b.destroy()
	}
	return b != nil
}

func (s *Server) killAll() {
	for _, b := range s.Live() {
		s.Kill(b.ID)
	}
}

// oldestFirst needs s.mu.
func (s *Server) oldestFirst() []*sandbox {
	return slices.SortedFunc(maps.Values(s.sandboxes), func(a, b *sandbox) int { return a.created.Compare(b.created) })
}

// newDir makes a directory with a short name.
func (s *Server) newDir() (string, error) {
	s.mu.Lock()
	s.serial++
	dir := filepath.Join(s.dir, fmt.Sprint(s.serial))
	s.mu.Unlock()
	return dir, os.Mkdir(dir, 0o755)
}

// serve checks the key and routes a request. Every route works with and without /v1.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	r.URL.Path, r.URL.RawPath = strings.TrimPrefix(r.URL.Path, "/v1"), ""
	key := r.Header.Get("OPEN-SANDBOX-API-KEY")
	switch {
	case s.opts.APIKey == "" || key == s.opts.APIKey,
		strings.Contains(r.URL.Path, "/proxy/") && !s.opts.Newer:
		s.api.ServeHTTP(w, r)
	case key == "":
		refuse(w, http.StatusUnauthorized, "MISSING_API_KEY", "Authentication credentials are missing.")
	default:
		refuse(w, http.StatusUnauthorized, "INVALID_API_KEY",
			"Authentication credentials are invalid. Check your API key and try again.")
	}
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func refuse(w http.ResponseWriter, status int, code, format string, args ...any) {
	reply(w, status, object{"code": code, "message": fmt.Sprintf(format, args...)})
}
