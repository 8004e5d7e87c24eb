package network

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestIsPublic(t *testing.T) {
	private := strings.Fields(
		`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1
		224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::10.0.0.1 fe80::1%eth0 fd00::1 64:ff9b::a00:1 2002:a00:1::`)
	own, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range own {
		private = append(private, netip.MustParsePrefix(a.String()).Addr().String())
	}
	for _, a := range private {
		if IsPublic(netip.MustParseAddr(a)) {
			t.Errorf("%s is taken to be public", a)
		}
	}
	for _, a := range []string{"198.51.100.7", "::ffff:198.51.100.7", "2001:db8::7", "64:ff9b::c633:6407"} {
		if !IsPublic(netip.MustParseAddr(a)) {
			t.Errorf("%s is taken to be private", a)
		}
	}
}
