// Package network makes the HTTP connections that plugins and models share.
package network

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Settings are the operator's.
type Settings struct {
	Proxy      string   `json:"proxy"`
	NoProxy    string   `json:"no_proxy"`
	CAFiles    []string `json:"ca_files"`
	ClientCert string   `json:"client_cert"`
	ClientKey  string   `json:"client_key"`
}

// Descriptors returns how many files the process may have open.
func Descriptors() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<20))
}

// NewTransport returns a transport whose requests wait rather than use up the
// process's descriptors.
func NewTransport(s Settings) (*http.Transport, error) {
	config, err := s.tls()
	if err != nil {
		return nil, err
	}
	proxies := httpproxy.FromEnvironment()
	if s.Proxy != "" {
		if !strings.Contains(s.Proxy, "://") {
			s.Proxy = "http://" + s.Proxy
		}
		// Package httpproxy would take one that it cannot read for none, and connect directly.
		through, err := url.Parse(s.Proxy)
		if err != nil || through.Hostname() == "" ||
			!slices.Contains([]string{"http", "https", "socks5", "socks5h"}, through.Scheme) {
			return nil, errors.New(
				"http.proxy: expected an http, https or socks5 URL, with any special character in its password escaped")
		}
		proxies.HTTPProxy, proxies.HTTPSProxy = s.Proxy, s.Proxy
	}
	if s.NoProxy != "" {
		proxies.NoProxy = s.NoProxy
	}
	proxyFor := proxies.ProxyFunc()
	connections := Descriptors() * 11 / 20
	return &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		DialContext:         dial,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: time.Minute,
		ForceAttemptHTTP2:   true,
		MaxConnsPerHost:     connections,
		MaxIdleConnsPerHost: connections,
		// Many servers drop an idle connection after 5 s. A request that crossed
		// with that could not be told from one that was carried out.
		IdleConnTimeout:        4 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}, nil
}

// dial takes every name under "localhost" for loopback, as RFC 6761 asks and
// Go's resolver does not.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	if host, port, err := net.SplitHostPort(address); err == nil && strings.HasSuffix(host, ".localhost") {
		address = net.JoinHostPort("localhost", port)
	}
	return (&net.Dialer{Timeout: time.Minute}).DialContext(ctx, network, address)
}

func (s Settings) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(s.CAFiles) > 0 {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
	}
	for _, name := range s.CAFiles {
		pem, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("http.ca_files: %w", err)
		}
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("http.ca_files: %s holds no PEM certificate", name)
		}
	}
	if s.ClientCert != "" {
		certificate, err := tls.LoadX509KeyPair(s.ClientCert, cmp.Or(s.ClientKey, s.ClientCert))
		if err != nil {
			return nil, fmt.Errorf("http.client_cert: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// ErrIdle ends an exchange in which no byte moved for too long.
var ErrIdle = errors.New("no data arrived in time")

// Watchdog cancels an exchange that stalls.
type Watchdog struct {
	timer *time.Timer // nil if there is no limit
	limit time.Duration
}

// Watch calls cancel with [ErrIdle] once limit passes with no progress. Zero is no limit.
func Watch(limit time.Duration, cancel context.CancelCauseFunc) Watchdog {
	if limit <= 0 {
		return Watchdog{}
	}
	return Watchdog{time.AfterFunc(limit, func() { cancel(ErrIdle) }), limit}
}

// Stop ends the watch.
func (w Watchdog) Stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// Reader counts each read of r as progress.
func (w Watchdog) Reader(r io.Reader) io.Reader {
	if w.timer == nil {
		return r
	}
	return watched{r, w}
}

type watched struct {
	r io.Reader
	Watchdog
}

func (w watched) Read(p []byte) (int, error) {
	defer w.timer.Reset(w.limit)
	return w.r.Read(p)
}

// Untrusted reports whether err is a certificate's, which no retry will mend.
func Untrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}
