package main

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// policy is what a sandbox's egress sidecar enforces.
type policy struct {
	DefaultAction string `json:"defaultAction"`
	Egress        []rule `json:"egress"`
}

type rule struct {
	Action string `json:"action"`
	Target string `json:"target"`
}

// policyOf also denies the resolvers' addresses, unless n allows them. The sidecar
// would leave them open on every port, though it needs no rule to ask them itself.
func policyOf(n abi.Network, resolvers []netip.Addr) *policy {
	p := &policy{DefaultAction: "deny", Egress: []rule{}}
	if n.IsPublic() {
		p.DefaultAction = "allow"
		return p
	}
	if n.Mode != abi.NetworkAllowlist {
		n.Hosts = nil
	}
	for _, host := range n.Hosts {
		p.Egress = append(p.Egress, rule{"allow", host})
	}
	for _, resolver := range resolvers {
		if !slices.ContainsFunc(n.Hosts, func(host string) bool { return covers(host, resolver) }) {
			p.Egress = append(p.Egress, rule{"deny", resolver.String()})
		}
	}
	return p
}

func covers(host string, address netip.Addr) bool {
	if prefix, err := netip.ParsePrefix(host); err == nil {
		return prefix.Contains(address)
	}
	named, err := netip.ParseAddr(host)
	return err == nil && named == address
}

const resolversScript = `found=; while read -r key address _ || [ -n "$key" ]; ` +
	`do [ "$key" != nameserver ] || found="$found $address"; done </etc/resolv.conf; echo paddock resolvers $found`

// findResolvers reads the sandbox's resolvers once, since a command could edit the file.
func (b *box) findResolvers(ctx context.Context) ([]netip.Addr, error) {
	b.server.mu.Lock()
	resolvers := b.resolvers
	b.server.mu.Unlock()
	if resolvers != nil {
		return resolvers, nil
	}
	answer, err := b.ask(ctx, resolversScript, nil)
	if err != nil {
		return nil, err
	}
	resolvers = []netip.Addr{}
	for word := range strings.FieldsSeq(answer) {
		if address, err := netip.ParseAddr(word); err == nil && !address.IsLoopback() && !address.IsUnspecified() {
			resolvers = append(resolvers, address.WithZone(""))
		}
	}
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	b.resolvers = resolvers
	return resolvers, nil
}

const cannotEnforce = `to restrict the network the server needs an egress image and egress mode "dns+nft", on a ` +
	`runtime that can run the sidecar; ` +
	"otherwise keep network_policy, run_network_policy and verifier_network_policy public"

// sidecarReply is the answer to a request on /policy.
type sidecarReply struct {
	EnforcementMode string
	Policy          policy
}

// check refuses a sidecar that filters only names, and lets any address through.
func (r *sidecarReply) check() error {
	if !slices.Contains(strings.Split(r.EnforcementMode, "+"), "nft") {
		return abi.Errorf(abi.BadSettings,
			"the network policy cannot be enforced: in egress mode %q the server does not block addresses; %s",
			brief(r.EnforcementMode), cannotEnforce)
	}
	return nil
}

func (b *box) askSidecar(ctx context.Context, method string, body any) (reply sidecarReply, err error) {
	sidecar, err := b.endpoint(ctx, egressPort)
	if err != nil {
		return reply, err
	}
	res, err := b.send(ctx, sidecar.request(method, "/policy", body))
	if err == nil {
		err = guest.ReadJSON(ctx, res.Body, &reply)
	}
	return reply, err
}

// checkEnforced asks the sidecar itself, as a server may accept a policy and drop it.
func (b *box) checkEnforced(ctx context.Context, want *policy) error {
	var reply sidecarReply
	err := poll(ctx, min(b.server.ReadyTimeout, 15), func() (err error) {
		reply, err = b.askSidecar(ctx, "GET", nil)
		return err
	})
	switch r := refused(err); {
	case r.status != 0 && !errors.Is(err, abi.Gone):
		return abi.Errorf(abi.BadSettings,
			"the network policy cannot be enforced: the sandbox has no egress sidecar that answers (%s); %s",
			r.says(), cannotEnforce)
	case err != nil:
		return err
	case reply.Policy.DefaultAction != want.DefaultAction:
		return abi.Errorf(abi.BadSettings,
			"the network policy cannot be enforced: the sidecar's default is %q, not %q; %s",
			brief(reply.Policy.DefaultAction), want.DefaultAction, cannotEnforce)
	}
	return reply.check()
}

func (s *server) SetNetwork(ctx context.Context, n abi.SetNetwork) error {
	b, err := s.box(ctx, n.Handle)
	if err != nil {
		return err
	}
	return b.setNetwork(ctx, n.Network)
}

func (b *box) setNetwork(ctx context.Context, n abi.Network) error {
	resolvers, err := b.findResolvers(ctx)
	if err != nil {
		return err
	}
	reply, err := b.askSidecar(ctx, "POST", policyOf(n, resolvers))
	if err != nil {
		return err
	}
	return reply.check()
}
