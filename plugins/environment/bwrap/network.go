package main

import (
	"context"
	"errors"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// network is how a sandbox is connected: in one of these ways, or by the helper of that name, which carries its
// packets as an ordinary program would and keeps it from the host's loopback.
type network string

const (
	closed network = "none"
	shared network = "shared"
)

// findHelpers prints those that are installed, if they can work here.
const findHelpers = `for helper in slirp4netns pasta; do
	command -v $helper >/dev/null && [ -w /dev/net/tun ] && unshare --map-current-user --net true && echo $helper
done; :`

// connect starts a sandbox with the best network that works.
func (b *bwrap) connect(ctx context.Context, handle string, spec *abi.SandboxSpec, start func(network) error) error {
	if !spec.Network.IsPublic() {
		return start(closed)
	}
	if b.helpers == nil {
		found, err := host(ctx, "", findHelpers)
		if err != nil {
			return err
		}
		b.helpers = append([]string{}, strings.Fields(guest.Excerpt(ctx, found.Stdout))...)
	}
	for _, helper := range b.helpers {
		failure := start(network(helper))
		if !errors.Is(failure, abi.StartFailed) {
			return failure
		}
		if _, err := guest.Signal(ctx, handle, "KILL"); err != nil {
			return err
		}
		b.warnOnce(ctx, "a sandbox did not start with "+helper+", so it goes without: ", failure.Error())
	}
	if spec.Proxied {
		return start(closed)
	}
	b.warnOnce(ctx, "the sandbox shares this machine's network, with the services on its loopback; ",
		"install slirp4netns or pasta to give each its own")
	return start(shared)
}

func (b *bwrap) warnOnce(ctx context.Context, what, detail string) {
	if _, repeated := b.warned.LoadOrStore(what, true); !repeated {
		guest.Warnf(ctx, "%s%s", what, detail)
	}
}
