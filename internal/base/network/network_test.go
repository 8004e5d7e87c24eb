package network

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// It makes no request.
func TestProxyIsUsedOrRefused(t *testing.T) {
	for proxy, want := range map[string]string{
		"proxy.test:3128":                "http://proxy.test:3128",
		"socks5://me:a%25b@proxy.test:1": "socks5://me:a%25b@proxy.test:1",
		"http://me:100%sure@proxy.test":  "http.proxy: expected",
		"http://proxy.test:port":         "http.proxy: expected",
		"ftp://proxy.test":               "http.proxy: expected",
	} {
		transport, err := NewTransport(Settings{Proxy: proxy, NoProxy: "other.test"})
		got := fmt.Sprint(err)
		if err == nil {
			through, _ := transport.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: "model.test"}})
			got = fmt.Sprint(through)
		}
		if !strings.HasPrefix(got, want) || strings.Contains(got, "sure") {
			t.Errorf("%s: got %s, want %s", proxy, got, want)
		}
	}
}
