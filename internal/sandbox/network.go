package sandbox

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// Network returns the operator's policy in a mode. The empty mode is network_policy's.
func (p *Provider) Network(mode string) abi.Network {
	return Tighten(abi.Network{},
		abi.Network{Mode: cmp.Or(mode, p.Settings.NetworkPolicy), Hosts: p.Settings.AllowedHosts})
}

// Enforcement is how a trial's sandbox is held to a policy.
type Enforcement struct {
	Policy abi.Network
	// Own is the policy that the Environment applies, and Proxied says that a [Proxy] gives the rest.
	Own     abi.Network
	Proxied bool
}

// Enforce returns how to apply each of the policies that one sandbox has in turn. A [Proxy] stands in for
// whatever the Environment cannot do itself, if that can at least cut the sandbox off.
// With isFixed, as for a sandbox that has services, it cannot change the policy itself.
func (p *Provider) Enforce(policies []abi.Network, isFixed bool) []Enforcement {
	changes := slices.ContainsFunc(policies, func(n abi.Network) bool { return !SameNetwork(n, policies[0]) })
	all := make([]Enforcement, len(policies))
	for i, n := range policies {
		all[i] = Enforcement{Policy: n, Own: n}
		switch {
		case !p.Has(abi.FeatureNoNetwork):
		case changes && (isFixed || !p.Has(abi.FeatureSetNetwork)),
			n.Mode == abi.NetworkAllowlist && !p.Has(abi.FeatureAllowlist):
			all[i].Own, all[i].Proxied = abi.Network{Mode: abi.NetworkNone}, n.Mode != abi.NetworkNone
		default:
			all[i].Proxied = n.IsPublic() && p.Has(abi.FeatureHostNetwork)
		}
	}
	return all
}

func (p *Provider) checkNetworks() (problems []abi.Problem) {
	listed := false
	for field, mode := range map[string]string{
		"network_policy": p.Settings.NetworkPolicy, "run_network_policy": p.Settings.RunNetworkPolicy,
		"verifier_network_policy": p.Settings.VerifierNetworkPolicy,
	} {
		listed = listed || mode == abi.NetworkAllowlist
		if err := p.Require(
			Needs(&abi.SandboxSpec{Network: p.Enforce([]abi.Network{{Mode: mode}}, false)[0].Own})...); err != nil {
			problems = append(problems,
				abi.Problem{Field: field, Message: fmt.Sprintf("%s cannot be enforced: %v", mode, err)})
		}
	}
	for field, hosts := range map[string][]string{
		"allowed_hosts/": p.Settings.AllowedHosts, "private_hosts/": p.Settings.PrivateHosts,
	} {
		for i, host := range hosts {
			if err := CheckHost(host); err != nil {
				problems = append(problems, abi.Problem{Field: field + strconv.Itoa(i), Message: err.Error()})
			}
		}
	}
	if len(p.Settings.AllowedHosts) > 0 && !listed {
		problems = append(problems,
			abi.Problem{Field: "allowed_hosts", Message: `restricts nothing unless a network policy is "allowlist"`})
	}
	return problems
}

func normalHost(host string) string {
	return strings.TrimRight(strings.ToLower(strings.TrimSpace(host)), ".")
}

// addresses returns the range that a host stands for, if it is not a name.
func addresses(host string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(host)
	return prefix, err == nil && prefix == prefix.Masked()
}

// CheckHost refuses what cannot be an entry of an allowlist.
func CheckHost(host string) error {
	name := strings.TrimPrefix(normalHost(host), "*.")
	_, ok := addresses(normalHost(host))
	if ok || name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == "" {
		return nil
	}
	return fmt.Errorf("%q is not a host name, *.domain, address or CIDR range; leave out any scheme, port and path",
		host)
}

func covers(wide, narrow string) bool {
	if w, ok := addresses(wide); ok {
		n, ok := addresses(narrow)
		return ok && w.Bits() <= n.Bits() && w.Contains(n.Addr())
	}
	_, isAddress := addresses(narrow)
	return wide == narrow || !isAddress && strings.HasPrefix(wide, "*.") && strings.HasSuffix(narrow, wide[1:])
}

// Tighten returns the policy that allows only what both allow, in a form that
// is equal for equal policies.
func Tighten(a, b abi.Network) abi.Network {
	var hosts []string
	switch {
	case a.IsPublic() && b.IsPublic():
		return abi.Network{}
	case a.Mode == abi.NetworkNone || b.Mode == abi.NetworkNone:
		return abi.Network{Mode: abi.NetworkNone}
	case a.IsPublic():
		a = b
	case b.IsPublic():
		b = a
	}
	for _, x := range a.Hosts {
		for _, y := range b.Hosts {
			switch x, y := normalHost(x), normalHost(y); {
			case covers(x, y):
				hosts = append(hosts, y)
			case covers(y, x):
				hosts = append(hosts, x)
			}
		}
	}
	slices.Sort(hosts)
	return abi.Network{Mode: abi.NetworkAllowlist, Hosts: slices.Compact(hosts)}
}

// SameNetwork compares two results of [Tighten].
func SameNetwork(a, b abi.Network) bool { return a.Mode == b.Mode && slices.Equal(a.Hosts, b.Hosts) }
