package sandbox_test

import (
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func policy(text string) abi.Network {
	if text == abi.NetworkPublic || text == abi.NetworkNone {
		return abi.Network{Mode: text}
	}
	return abi.Network{Mode: abi.NetworkAllowlist, Hosts: strings.Fields(text)}
}

var tightenings = []struct{ a, b, want string }{
	{"public", "no-network", "no-network"},
	{"a.test", "no-network", "no-network"},
	{"public", "B.test. a.test a.test", "a.test b.test"},
	{"a.test", "b.test", ""},
	{"*.a.test", "x.a.test a.test xa.test *.y.a.test", "*.y.a.test x.a.test"},
	{"10.0.0.0/8", "10.1.0.0/16 10.2.3.4 11.0.0.1 0.0.0.0/0", "10.0.0.0/8 10.1.0.0/16 10.2.3.4"},
	{"*.0.1", "10.0.0.1", ""},
}

func TestTighten(t *testing.T) {
	for _, c := range tightenings {
		if got := sandbox.Tighten(policy(c.a), policy(c.b)); !sandbox.SameNetwork(got, policy(c.want)) {
			t.Errorf("%s and %s: got %v, want %s", c.a, c.b, got, c.want)
		}
	}
}

func FuzzTighten(f *testing.F) {
	for _, c := range tightenings {
		f.Add(c.a, c.b)
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		both := sandbox.Tighten(policy(a), policy(b))
		other := sandbox.Tighten(policy(b), policy(a))
		if both.Mode != other.Mode || len(both.Hosts) == 0 != (len(other.Hosts) == 0) {
			t.Errorf("the order matters: %v, %v", both, other)
		}
		if both.IsPublic() && (a != abi.NetworkPublic || b != abi.NetworkPublic) {
			t.Error("a restriction was lost")
		}
	})
}

func TestCheckHost(t *testing.T) {
	for host, good := range map[string]bool{
		"pypi.test": true, "*.a.test": true, "10.0.0.0/8": true, "::1": true, "A.Test.": true,
		"": false, "*": false, "a.*.test": false, "https://a.test": false, "a.test:443": false, "a.test/x": false,
		"10.0.0.1/8": false,
	} {
		if err := sandbox.CheckHost(host); (err == nil) != good {
			t.Errorf("%q: got %v", host, err)
		}
	}
}
