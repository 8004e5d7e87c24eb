// Package web has the rules by which Paddock's servers keep other sites' pages, and other users, out.
package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// dataPolicy keeps anything from a sandbox inert, should a browser ever show it.
const dataPolicy = "default-src 'none'; frame-ancestors 'none'; sandbox"

// Guard gives a reply the headers that every one has. It returns [abi.Denied] for a request that another site's page
// could have made a browser send. Hosts are the names, besides localhost, by which the server may be reached.
func Guard(w http.ResponseWriter, r *http.Request, hosts []string) error {
	header := w.Header()
	header.Set("Content-Security-Policy", dataPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch origin := r.Header.Get("Origin"); {
	case !knowsHost(r, hosts):
		return abi.Errorf(abi.Denied,
			"this server is not known as %.100q; if it should be, start it with --allow-host", r.Host)
	case origin != "" && !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host):
		return abi.Errorf(abi.Denied, "requests from pages of %.100q are refused", origin)
	}
	return nil
}

// knowsHost accepts no name that a stranger's DNS could point here.
func knowsHost(r *http.Request, hosts []string) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	if strings.EqualFold(host, "localhost") ||
		slices.ContainsFunc(hosts, func(h string) bool { return strings.EqualFold(h, host) }) {
		return true
	}
	address, err := netip.ParseAddr(host)
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return err == nil && (address.IsLoopback() || local != nil && !local.IP.IsLoopback())
}

// NoToken is the code of a request that lacks the server's.
const NoToken abi.Code = "bad_token"

// Authorize returns [NoToken] unless a request bears a token.
func Authorize(w http.ResponseWriter, r *http.Request, token string) error {
	scheme, borne, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(borne)), sha256.Sum256([]byte(token))
	if !strings.EqualFold(scheme, "Bearer") || borne == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		w.Header().Set("WWW-Authenticate", `Bearer realm="paddock"`)
		return abi.Errorf(NoToken, `the request needs the header "Authorization: Bearer" with the server's token`)
	}
	return nil
}
