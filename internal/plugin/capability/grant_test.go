package capability

import (
	"net/url"
	"reflect"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

func TestOnlyTheGrantedOriginsAreReached(t *testing.T) {
	ask := abi.Ask{
		Name: abi.CapHTTP, Values: []string{"https://API.invalid", "https://*.wiki.invalid", "http://[2001:db8::1]:*"},
	}
	g, err := Resolve(&abi.Manifest{Capabilities: []abi.Ask{ask}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"https://api.INVALID:443/x": true,
		"https://a.b.wiki.invalid":  true,
		"http://[2001:DB8::1]:81":   true,

		"http://api.invalid":                      false,
		"https://api.invalid:444":                 false,
		"https://api.invalid@other.invalid":       false,
		"https://notwiki.invalid":                 false,
		"https://ap\u0130.invalid":                false,
		"https://a.w\u0130ki.invalid":             false,
		"https://[2001:db8::2%25.wiki.invalid]":   false,
		"https://[2001:db8::2%25a.wiki.invalid]/": false,
	} {
		u, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		if _, granted := g.reach(u); granted != want {
			t.Errorf("%s: granted is %v", address, granted)
		}
	}
}

func TestAParameterGivesTheScheme(t *testing.T) {
	m := &abi.Manifest{Capabilities: []abi.Ask{{Name: abi.CapHTTP, Param: "address", Scheme: "protocol"}}}
	for _, c := range []struct {
		address  string
		protocol any
		want     origin
	}{
		{"api.invalid", nil, origin{scheme: "http", port: "80"}},
		{"api.invalid", "https", origin{scheme: "https", port: "443"}},
		{"api.invalid:8080", "HTTPS", origin{scheme: "https", port: "8080"}},
		{"https://api.invalid", "http", origin{scheme: "https", port: "443"}},
		{"api.invalid", "https://other.invalid/", origin{scheme: "http", port: "80"}},
	} {
		g, err := Resolve(m, map[string]any{"address": c.address, "protocol": c.protocol})
		c.want.host = "api.invalid"
		if err != nil || !reflect.DeepEqual(g.origins, []origin{c.want}) {
			t.Errorf("%s with %v: got %+v, %v", c.address, c.protocol, g, err)
		}
	}
}
