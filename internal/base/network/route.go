package network

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/proxy"
)

// Route is the way to one server, for a party that is not trusted to choose it.
type Route struct {
	// Addresses are all that is dialled, unless the way leads Through the operator's proxy. Then there may be none.
	Addresses []netip.Addr
	Through   *url.URL

	target *url.URL
	// tls is the operator's, with any client certificate, and so is only for Through.
	tls *tls.Config
}

// Find looks a server up, and notes the proxy that a transport has for it.
func Find(ctx context.Context, t *http.Transport, target *url.URL) (r Route, err error) {
	r = Route{target: target, tls: t.TLSClientConfig}
	if r.Through, err = t.Proxy(&http.Request{URL: target}); err != nil {
		return r, err
	}
	r.Addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", target.Hostname())
	for i, a := range r.Addresses {
		r.Addresses[i] = a.Unmap()
	}
	// Behind a proxy, often only that can look names up. It might read 0x7f.1 as an address, but no domain ends so.
	top := target.Hostname()[strings.LastIndex(strings.TrimRight(target.Hostname(), "."), ".")+1:]
	if r.Through != nil && strings.IndexAny(top, "0123456789") != 0 {
		return r, nil
	}
	return r, err
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// Transport returns one for a request to the server.
func (r Route) Transport() *http.Transport {
	t := &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 1 << 20}
	if r.Through != nil && r.target.Scheme == "http" { // many proxies tunnel only to the port 443
		t.Proxy, t.DialContext, t.TLSClientConfig = http.ProxyURL(r.Through), dial, r.tls
		return t
	}
	t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return r.Dial(ctx) }
	return t
}

// Dial connects to the server.
func (r Route) Dial(ctx context.Context) (conn net.Conn, err error) {
	if r.Through != nil {
		return r.dialThrough(ctx, net.JoinHostPort(r.target.Hostname(), portOf(r.target)))
	}
	err = errors.New("it has no address")
	for i, a := range r.Addresses {
		dialer := net.Dialer{Timeout: time.Minute}
		if i < len(r.Addresses)-1 { // another may be quicker
			dialer.Timeout = 5 * time.Second
		}
		if conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(a.String(), portOf(r.target))); err == nil {
			break
		}
	}
	return conn, err
}

func (r Route) dialThrough(ctx context.Context, address string) (net.Conn, error) {
	if strings.HasPrefix(r.Through.Scheme, "socks") {
		socks, err := proxy.FromURL(r.Through, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(r.Through.Hostname(), portOf(r.Through)))
	if err != nil {
		return nil, err
	}
	if r.Through.Scheme == "https" {
		config := cmp.Or(r.tls.Clone(), &tls.Config{})
		config.ServerName, config.NextProtos = r.Through.Hostname(), nil
		conn = tls.Client(conn, config)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	req := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{},
	}
	if user := r.Through.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization",
			"Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	_ = req.Write(conn) // the read fails too
	answer := bufio.NewReader(conn)
	res, err := http.ReadResponse(answer, req) //nolint:bodyclose // its body is the tunnel
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %s", res.Status)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return tunnel{conn, answer}, nil
}

// tunnel is a connection that has been read through a buffer.
type tunnel struct {
	net.Conn
	r *bufio.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.r.Read(p) }

// special are ranges that package netip takes for public: "this network", carriers' and clouds' own, Azure's
// metadata service, site-local addresses, and those that hold an IPv4 address and are not in use.
var special = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("168.63.129.16/32"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("fec0::/10"),
	netip.MustParsePrefix("::/96"), netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("64:ff9b:1::/48"),
}

// translated addresses end in an IPv4 one, for networks that have only IPv6.
var translated = netip.MustParsePrefix("64:ff9b::/96")

// IsPublic reports whether an address is on the public internet, and is not this machine's.
func IsPublic(a netip.Addr) bool {
	if a = a.Unmap().WithZone(""); translated.Contains(a) {
		a = netip.AddrFrom4([4]byte(a.AsSlice()[12:]))
	}
	if !a.IsGlobalUnicast() || a.IsPrivate() ||
		slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(a) }) {
		return false
	}
	own, err := net.InterfaceAddrs()
	return err == nil && !slices.ContainsFunc(own, func(o net.Addr) bool {
		prefix, _ := netip.ParsePrefix(o.String())
		return prefix.Addr() == a
	})
}
