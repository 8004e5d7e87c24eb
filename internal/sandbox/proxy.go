package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/network"
)

// Proxy is the HTTP proxy by which a sandbox with no network of its own reaches what a policy allows.
// A connection ends with its request's context.
type Proxy struct {
	Provider *Provider
	Policy   abi.Network
	// Refused is told of each request that the proxy will not carry.
	Refused func(error)
}

// ProxyVariables have programs use the proxy at an address for all but the sandbox's own loopback and services.
func ProxyVariables(address string, services ...string) map[string]string {
	own := strings.Join(append([]string{"localhost,127.0.0.1,::1,0.0.0.0"}, services...), ",")
	proxy := "http://" + address
	return map[string]string{
		"http_proxy": proxy, "HTTP_PROXY": proxy, "https_proxy": proxy, "HTTPS_PROXY": proxy,
		"no_proxy": own, "NO_PROXY": own, "NODE_USE_ENV_PROXY": "1",
	}
}

// ErrPrivate marks the refusal of an address that is not on the public internet.
var ErrPrivate = errors.New("name it in private_hosts to allow it")

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target := &url.URL{Scheme: cmp.Or(r.URL.Scheme, "https"), Host: r.URL.Host}
	route, err := p.route(r.Context(), target)
	switch {
	case errors.Is(err, abi.Denied):
		p.Refused(err)
		http.Error(w, "Paddock's proxy refused this: "+err.Error(), http.StatusForbidden)
	case err != nil:
		failProxy(w, r, err)
	case r.Method == http.MethodConnect:
		tunnel(w, r, route)
	default:
		(&httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
			Transport: route.Transport(), FlushInterval: -1, ErrorLog: quiet, ErrorHandler: failProxy,
		}).ServeHTTP(w, r)
	}
}

func failProxy(w http.ResponseWriter, _ *http.Request, _ error) {
	// The cause may name the host's own proxy, or its resolver.
	http.Error(w, "Paddock's proxy could not connect", http.StatusBadGateway)
}

// route returns the way to a target, or [abi.Denied]. Its addresses are those that were checked, so a name
// cannot lead elsewhere by the time that it is dialled.
func (p *Proxy) route(ctx context.Context, target *url.URL) (network.Route, error) {
	host := normalHost(target.Hostname())
	// A name that is not allowed is not looked up either, since that would carry it out.
	if !p.Policy.IsPublic() && !anyCovers(p.Policy.Hosts, host) {
		return network.Route{}, abi.Errorf(abi.Denied, "the network policy does not allow %.200q", host)
	}
	transport, err := p.Provider.Transport()
	if err != nil {
		return network.Route{}, err
	}
	route, err := network.Find(ctx, transport, target)
	if err != nil {
		return route, err
	}
	// Whoever has a name under a wildcard chooses its address, so an allowlist's wildcards vouch for none.
	isWild := func(entry string) bool { return strings.HasPrefix(entry, "*.") }
	settings := p.Provider.Settings
	named := append(slices.DeleteFunc(slices.Clone(settings.AllowedHosts), isWild), settings.PrivateHosts...)
	if anyCovers(named, host) {
		return route, nil
	}
	route.Addresses = slices.DeleteFunc(route.Addresses, func(a netip.Addr) bool {
		if network.IsPublic(a) || anyCovers(named, a.String()) {
			return false
		}
		err = fmt.Errorf("%w: %w", abi.Errorf(abi.Denied, "%.200q is a private address, or this machine's", host),
			ErrPrivate)
		return true
	})
	if len(route.Addresses) > 0 && route.Through == nil {
		return route, nil
	}
	return route, err
}

func anyCovers(entries []string, host string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool { return covers(normalHost(entry), host) })
}

func tunnel(w http.ResponseWriter, r *http.Request, route network.Route) {
	far, err := route.Dial(r.Context())
	if err != nil {
		failProxy(w, r, err)
		return
	}
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = far.Close()
		return
	}
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer hangUp()
	defer context.AfterFunc(r.Context(), hangUp)()
	if _, err := fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	// Each end sees how far the other got.
	go func() {
		_, _ = blob.Copy(far, buffered)
		hangUp()
	}()
	_, _ = blob.Copy(near, far)
}
