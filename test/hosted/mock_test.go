// Package hosted_test holds the ABI to the shape of the hosted sandbox providers,
// with a mock of one and an adapter for it.
package hosted_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin/process"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const (
	domain     = "hosted.localhost"
	signingKey = "signing-key-of-the-mock"
)

// mock is a provider whose API takes signed requests, and whose sandboxes each
// have a subdomain and a token. It runs real commands, on this machine.
type mock struct {
	URL string
	CA  string // in PEM

	dir    string
	runner process.Runner
	boxes  sync.Map // id to *box
	stops  sync.Map // a command's id to its context.CancelFunc
}

type box struct {
	ID     string            `json:"id"`
	Home   string            `json:"home"`
	Labels map[string]string `json:"labels"`
	token  string
}

func startMock(t *testing.T, dir string) *mock {
	m := &mock{dir: dir}
	api, inside := http.NewServeMux(), http.NewServeMux()
	api.HandleFunc("POST /sandboxes", m.create)
	api.HandleFunc("GET /sandboxes", func(w http.ResponseWriter, _ *http.Request) { reply(w, m.live()) })
	api.HandleFunc("GET /sandboxes/{id}", func(w http.ResponseWriter, r *http.Request) { m.find(w, r.PathValue("id")) })
	api.HandleFunc("DELETE /sandboxes/{id}", func(w http.ResponseWriter, r *http.Request) {
		if b := m.find(w, r.PathValue("id")); b != nil {
			if err := m.destroy(b); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		}
	})
	inside.HandleFunc("POST /commands/{id}", m.exec)
	inside.HandleFunc("POST /commands/{id}/stop", func(_ http.ResponseWriter, r *http.Request) {
		if stop, ok := m.stops.Load(r.PathValue("id")); ok {
			stop.(context.CancelFunc)()
		}
	})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName == domain {
			if !isSigned(r) {
				http.Error(w, "bad signature", http.StatusUnauthorized)
				return
			}
			api.ServeHTTP(w, r)
		} else if b := m.find(w, subdomain(r)); b != nil {
			if r.Header.Get("Authorization") != "Bearer "+b.token {
				http.Error(w, "bad token", http.StatusUnauthorized)
				return
			}
			inside.ServeHTTP(w, r)
		}
	}))
	var certificate tls.Certificate
	certificate, m.CA = issue(t)
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}}, true
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // a client that lacks the CA is one of the cases
	server.StartTLS()
	m.URL = strings.Replace(server.URL, "127.0.0.1", domain, 1)
	t.Cleanup(func() {
		for _, b := range m.live() {
			t.Errorf("the sandbox %s was left; destroying it: %v", b.ID, m.destroy(b))
		}
		server.Close()
	})
	return m
}

// issue returns a certificate for the domain and its subdomains, and the private CA that signed it.
func issue(t *testing.T) (tls.Certificate, string) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	paddocktest.Must(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	paddocktest.Must(t, err)
	expiry := time.Now().Add(24 * time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "mock CA"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, &caKey.PublicKey, caKey)
	paddocktest.Must(t, err)
	leaf, err := x509.CreateCertificate(rand.Reader,
		&x509.Certificate{DNSNames: []string{domain, "*." + domain}, NotAfter: expiry}, ca, &key.PublicKey, caKey)
	paddocktest.Must(t, err)
	return tls.Certificate{
		Certificate: [][]byte{leaf}, PrivateKey: key,
	}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER}))
}

func subdomain(r *http.Request) string {
	id, _, _ := strings.Cut(r.Host, ".")
	return id
}

func isSigned(r *http.Request) bool {
	body, err := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	r.Body = io.NopCloser(bytes.NewReader(body))
	mac := hmac.New(sha256.New, []byte(signingKey))
	mac.Write(fmt.Appendf(nil, "%s\n%s\n%s\n%x", r.Method, r.URL.Path, r.Header.Get("X-Date"), sha256.Sum256(body)))
	return err == nil && r.Header.Get("X-Signature") == hex.EncodeToString(mac.Sum(nil))
}

func reply(w http.ResponseWriter, v any) { _, _ = io.WriteString(w, paddocktest.JSON(v)) }

func (m *mock) live() []*box {
	boxes := []*box{}
	for _, b := range m.boxes.Range {
		boxes = append(boxes, b.(*box))
	}
	return boxes
}

func (m *mock) find(w http.ResponseWriter, id string) *box {
	if b, ok := m.boxes.Load(id); ok {
		return b.(*box)
	}
	http.Error(w, "no such sandbox", http.StatusNotFound)
	return nil
}

const tokenPrefix = "sandbox-token-"

func (m *mock) create(w http.ResponseWriter, r *http.Request) {
	b := &box{token: tokenPrefix + rand.Text()}
	err := json.NewDecoder(r.Body).Decode(b)
	b.ID = strings.ToLower(rand.Text())
	b.Home = filepath.Join(m.dir, b.ID)
	if err == nil {
		err = os.Mkdir(b.Home, 0o700)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.boxes.Store(b.ID, b)
	reply(w, map[string]string{"id": b.ID, "home": b.Home, "token": b.token})
}

func (m *mock) destroy(b *box) error {
	m.boxes.Delete(b.ID)
	if _, err := m.runner.Signal(context.Background(), b.Home, "KILL"); err != nil {
		return err
	}
	return disk.RemoveAll(b.Home)
}

// exec goes on after a hang-up, as a provider's commands do.
func (m *mock) exec(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Options abi.Command
		Stdin   []byte
	}
	b := m.find(w, subdomain(r))
	if b == nil {
		return
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	cmd := req.Options
	if info, err := os.Stat(cmd.Cwd); err != nil || !info.IsDir() {
		http.Error(w, "no such directory: "+cmd.Cwd, http.StatusUnprocessableEntity)
		return
	}
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.Home}
	for name, value := range cmd.Env {
		env = append(env, name+"="+value)
	}
	ctx, stop := context.WithCancel(context.Background())
	m.stops.Store(r.PathValue("id"), stop)
	defer m.stops.Delete(r.PathValue("id"))
	w.(http.Flusher).Flush()

	res, err := m.runner.Run(ctx, &abi.Process{
		Argv: append([]string{"/bin/sh", "-c", `exec "$@"`, "sh"}, cmd.Argv...), Dir: cmd.Cwd, Tag: b.Home,
		Stdin: abi.Data{Bytes: req.Stdin}, TimeoutMS: cmd.TimeoutMS, LeaderOnly: cmd.LeaderOnly, MaxOutput: 1 << 30,
	}, env)
	if _, exists := m.boxes.Load(b.ID); !exists {
		writeFrames(w, 'G', strings.NewReader("gone"))
	} else if err == nil {
		writeFrames(w, 'O', blob.Open(res.Stdout))
		writeFrames(w, 'E', blob.Open(res.Stderr))
		writeFrames(w, 'X', strings.NewReader(
			paddocktest.JSON(abi.ExecResult{ExitCode: res.ExitCode, TimedOut: res.TimedOut, Canceled: res.Canceled})))
	}
}

// writeFrames writes frames of a type byte, a length of four, and base64.
func writeFrames(w http.ResponseWriter, kind byte, content io.Reader) {
	chunk := make([]byte, 100_000) // not a multiple of 3, so that padding falls inside a stream
	for {
		n, _ := io.ReadFull(content, chunk)
		if n == 0 {
			return
		}
		frame := base64.StdEncoding.AppendEncode(
			binary.BigEndian.AppendUint32([]byte{kind}, uint32(base64.StdEncoding.EncodedLen(n))), chunk[:n])
		// The cut falls inside the header. A client that has gone needs nothing more.
		_, _ = w.Write(frame[:3])
		w.(http.Flusher).Flush()
		_, _ = w.Write(frame[3:])
	}
}
