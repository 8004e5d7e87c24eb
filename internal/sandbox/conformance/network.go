package conformance

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// target is a URL that a sandbox can fetch under the public policy.
type target struct{ url, host string }

// fetch tries the URL $1 with whichever client the sandbox has.
//
//go:embed sh/fetch.sh
var fetch string

func reaches(ctx context.Context, box *sandbox.Box, url string) (bool, error) {
	res, err := box.Exec(ctx, abi.Command{Argv: []string{"/bin/sh", "-c", fetch, "sh", url}, TimeoutMS: 8000})
	return res.ExitCode == 0, err
}

// findTarget serves a page until ctx is done, at an address of this machine that
// sandboxes can reach: its loopback, the gateway of their network, or another of its own.
func (s *suite) findTarget(ctx context.Context) (target, error) {
	if s.Reach != "" {
		u, err := url.Parse(s.Reach)
		if err != nil {
			return target{}, err
		}
		return target{s.Reach, u.Hostname()}, nil
	}
	res, err := s.shared.Exec(ctx, abi.Command{Argv: []string{"cat", "/proc/net/route"}})
	if err != nil {
		return target{}, err
	}
	routes, err := blob.String(res.Stdout)
	if err != nil {
		return target{}, err
	}
	for _, address := range slices.Concat([]string{"127.0.0.1"}, gateways(routes), ownAddresses()) {
		// This fails for an address that is not this machine's, so no other is tried.
		listener, err := net.Listen("tcp", address+":0")
		if err != nil {
			continue
		}
		server := &http.Server{
			Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: time.Minute,
		}
		go func() { _ = server.Serve(listener) }() // it ends only when closed
		context.AfterFunc(ctx, func() { _ = server.Close() })
		found := target{fmt.Sprintf("http://%s/", listener.Addr()), address}
		if ok, err := reaches(ctx, s.shared, found.url); ok || err != nil {
			return found, err
		}
	}
	return target{}, nil
}

// ownAddresses returns a few of this machine's IPv4 addresses, since each that is tried in vain takes seconds.
func ownAddresses() (found []string) {
	all, _ := net.InterfaceAddrs() // there are then none to try
	for _, a := range all {
		if ip, ok := a.(*net.IPNet); ok && ip.IP.To4() != nil && !ip.IP.IsLoopback() && len(found) < 2 {
			found = append(found, ip.IP.String())
		}
	}
	return found
}

// gateways returns those of the default routes in the text of /proc/net/route.
func gateways(routes string) (found []string) {
	for line := range strings.Lines(routes) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "00000000" {
			if n, err := strconv.ParseUint(fields[2], 16, 32); err == nil && n != 0 {
				found = append(found,
					netip.AddrFrom4([4]byte(binary.LittleEndian.AppendUint32(nil, uint32(n)))).String())
			}
		}
	}
	return found
}

var (
	public    = abi.Network{}
	noNetwork = abi.Network{Mode: abi.NetworkNone}
)

func allow(host string) abi.Network {
	return abi.Network{Mode: abi.NetworkAllowlist, Hosts: []string{host}}
}

func networkChecks() []check {
	// A reserved name, which is only listed and never looked up.
	elsewhere := allow("paddock.invalid")
	return []check{
		{
			"no_network/blocks", func(t *trial) {
				t.policies(func(target) []abi.Network { return []abi.Network{noNetwork} })
			},
		},
		{
			"allowlist/allows", func(t *trial) {
				t.policies(func(to target) []abi.Network { return []abi.Network{allow(to.host)} })
			},
		},
		{
			"allowlist/blocks", func(t *trial) {
				t.policies(func(target) []abi.Network { return []abi.Network{elsewhere} })
			},
		},
		{"host_network/own-loopback", func(t *trial) {
			t.need(abi.FeatureHostNetwork)
			ours, err := os.Readlink("/proc/self/ns/net")
			if err != nil {
				t.skip("needs Linux")
			}
			t.create(func(spec *abi.SandboxSpec) { spec.Proxied = true })
			theirs := t.output(t.box.Exec(t.ctx, abi.Command{Shell: "readlink /proc/self/ns/net"})).stdout
			t.expect(theirs != ours+"\n", "a sandbox that is proxied shares this machine's network")
		}},
		{"set_network/closes-and-opens", func(t *trial) {
			t.policies(func(target) []abi.Network { return []abi.Network{public, noNetwork, public} })
		}},
		{"set_network/opens-and-closes", func(t *trial) {
			t.policies(func(target) []abi.Network { return []abi.Network{noNetwork, public, noNetwork} })
		}},
		{"set_network/allowlists", func(t *trial) {
			t.policies(func(to target) []abi.Network { return []abi.Network{elsewhere, allow(to.host), elsewhere} })
		}},
	}
}

// policies takes one sandbox through a sequence of them, and tries the target under each.
func (t *trial) policies(sequence func(target) []abi.Network) {
	all := sequence(target{})
	t.need(sandbox.Needs(&abi.SandboxSpec{Network: all[0], LaterNetworks: all[1:]})...)
	if !t.provider.Network("").IsPublic() {
		t.skip("needs network_policy to be public")
	}
	to, err := t.target()
	t.must(err)
	if to.url == "" {
		t.skip("sandboxes cannot reach this machine, or have no curl, python3 or wget; " +
			"name a URL that they can fetch with --reach")
	}
	open := func() bool {
		ok, err := reaches(t.ctx, t.box, to.url)
		t.must(err)
		return ok
	}
	t.eventually(open, "%s cannot be reached even under the public policy", to.url)

	all = sequence(to)
	t.box, err = t.tryCreate(func(spec *abi.SandboxSpec) { spec.Network, spec.LaterNetworks = all[0], all[1:] })
	if errors.Is(err, abi.BadSettings) {
		t.skip("the provider refuses the policy, as it must if it cannot enforce it: %v", err)
	}
	t.must(err)
	for i, n := range all {
		if i > 0 {
			t.must(t.box.SetNetwork(t.ctx, n))
		}
		if n.IsPublic() || len(n.Hosts) > 0 && n.Hosts[0] == to.host {
			t.eventually(open, "%s cannot be reached under policy %d, which allows it", to.url, i+1)
		} else {
			t.expect(!open(), "%s was reached under the policy %s", to.url, n.Mode)
		}
	}
}
