package opensandboxtest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/paddock-run/paddock/internal/testing/opensandboxtest/execd"
)

const (
	execdPort    = "44772"
	egressPort   = "18080"
	egressHeader = "OPENSANDBOX-EGRESS-AUTH"
)

// Policy is a sandbox's network policy.
type Policy struct {
	DefaultAction string `json:"defaultAction"`
	Egress        []Rule `json:"egress"`
}

// Rule allows or denies one host.
type Rule struct {
	Action string `json:"action"`
	Target string `json:"target"`
}

func (p *Policy) offline() bool {
	return p != nil && p.DefaultAction != "allow" && !slices.Contains(p.Egress, Rule{"allow", "127.0.0.1"})
}

func (s *Server) endpoint(w http.ResponseWriter, r *http.Request, b *sandbox) {
	port := r.PathValue("port")
	view := object{"endpoint": r.Host + "/sandboxes/" + b.ID + "/proxy/" + port}
	if r.FormValue("use_server_proxy") != "true" {
		if b.direct == nil {
			published := http.NewServeMux()
			published.HandleFunc("/proxy/{port}/{path...}", func(w http.ResponseWriter, r *http.Request) {
				r.SetPathValue("id", b.ID)
				s.mu.Lock()
				s.faults.count(OpDirect)
				if r.Header.Get("OPEN-SANDBOX-API-KEY") != "" {
					s.faults.count(OpDirectWithKey)
				}
				s.mu.Unlock()
				s.proxy(w, r)
			})
			b.direct = httptest.NewServer(published)
		}
		view["endpoint"] = b.direct.Listener.Addr().String() + "/proxy/" + port
	}
	if port == egressPort && b.Policy != nil {
		view["headers"] = object{egressHeader: b.egressToken}
	}
	reply(w, http.StatusOK, view)
}

// proxy serves a request for a port in a sandbox.
func (s *Server) proxy(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("port") == egressPort {
		s.disturb(OpPolicy, s.locked(s.policy), w, r)
		return
	}
	op := map[string]Op{
		"command": OpCommand, "files/upload": OpUpload, "files/download": OpDownload,
	}[r.PathValue("path")]
	if r.Header.Get("Upgrade") != "" {
		op = OpSocket
	}
	s.disturb(cmp.Or(op, OpOther), s.forward, w, r)
}

func unreachable(w http.ResponseWriter) {
	refuse(w, http.StatusBadGateway, "GENERAL::UNKNOWN_ERROR",
		"Could not connect to the backend sandbox: All connection attempts failed")
}

func proxyFailed(w http.ResponseWriter) {
	refuse(w, http.StatusInternalServerError, "GENERAL::UNKNOWN_ERROR", "An internal error occurred in the proxy: ")
}

func (s *Server) forward(w http.ResponseWriter, r *http.Request) {
	var b *sandbox
	var was sandbox
	s.locked(func(_ http.ResponseWriter, _ *http.Request, found *sandbox) {
		b, was = found, *found
		b.booting = false
	})(w, r)
	if b == nil {
		return
	}
	switch _, exited := b.process.Exited(); {
	case exited:
		refuse(w, http.StatusInternalServerError, "DOCKER::NETWORK_MODE_ENDPOINT_UNAVAILABLE",
			"Container is running but has no assigned IP address.")
		return
	case was.booting && s.opts.Newer:
		w.Header().Set("OpenSandbox-Wake", "expired")
		refuse(w, http.StatusServiceUnavailable, "GATEWAY::WAKE_TIMEOUT", "The sandbox is still being restored.")
		return
	case was.booting, was.Image == DeafImage, r.PathValue("port") != execdPort:
		unreachable(w)
		return
	case was.Paused:
		<-was.thawed
	}

	out := r.Clone(r.Context())
	out.RequestURI, out.Close = "", false
	out.URL.Scheme, out.URL.Host, out.URL.Path = "http", "execd", "/"+r.PathValue("path")
	if out.Header.Get("Upgrade") == "" {
		out.Header.Del("Connection")
	}
	if was.Policy.offline() && s.opts.Egress != EgressDNS {
		out.Header.Set(execd.OfflineHeader, "true")
	}
	// Or the reply would close the request's body under the transport.
	_ = http.NewResponseController(w).EnableFullDuplex()
	resp, err := b.process.RoundTrip(out)
	if err != nil {
		proxyFailed(w)
		return
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		s.splice(w, resp)
		return
	}
	for name, values := range resp.Header {
		w.Header()[name] = values
	}
	w.WriteHeader(resp.StatusCode)
	// When the daemon dies, a response with no length ends as if nothing were wrong.
	for buf := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = resp.Body.Read(buf)
		if _, err := w.Write(buf[:n]); err != nil {
			return
		}
		_ = http.NewResponseController(w).Flush()
	}
}

// splice passes a WebSocket on. A writer with a fault cannot be taken over, and so loses the reply.
func (s *Server) splice(w http.ResponseWriter, resp *http.Response) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	s.mu.Lock()
	s.sockets[client] = true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sockets, client)
		_ = client.Close()
	}()
	backend, head := resp.Body.(io.ReadWriteCloser), *resp
	if head.Body = nil; head.Write(client) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, buffered)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}

// policy is the egress sidecar, which exists only if the create had a policy.
func (s *Server) policy(w http.ResponseWriter, r *http.Request, b *sandbox) {
	view := object{"status": "ok", "enforcementMode": cmp.Or(s.opts.Egress, EgressFirewall)}
	switch {
	case b.Policy == nil:
		unreachable(w)
		return
	case r.Header.Get(egressHeader) != b.egressToken:
		http.Error(w, "unauthorized", http.StatusUnauthorized)
		return
	case r.Method == http.MethodGet:
		view["policy"] = b.Policy
	case r.Method == http.MethodPost:
		next := new(Policy)
		if err := json.NewDecoder(r.Body).Decode(next); err != nil {
			http.Error(w, "invalid policy: "+err.Error(), http.StatusBadRequest)
			return
		}
		if next.offline() != b.Policy.offline() {
			b.tell(execd.RewirePath)
		}
		b.Policy = next
	default:
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
		return
	}
	reply(w, http.StatusOK, view)
}
