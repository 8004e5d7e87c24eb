package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// A sandbox with services is a group: containers, volumes and networks that all have one label. The networks have
// the sandbox's own labels too. They are made first and removed last, so whatever is left of a group is listed.
const (
	groupSuffix = "-group" // of its handle
	groupLabel  = "paddock.group"
)

func isGroup(handle string) bool { return strings.HasSuffix(handle, groupSuffix) }

type group struct {
	*docker
	handle string
	spec   *abi.SandboxSpec
}

// part returns the name of one of the group's services, networks or volumes. It is never a group's handle.
func (g *group) part(name string) string { return g.handle + "-" + name + "-1" }

func (g *group) container(service string) string {
	if service == abi.MainService {
		return g.handle
	}
	return g.part(service)
}

func (g *group) label() string { return "--label=" + groupLabel + "=" + g.handle }

func (d *docker) createGroup(ctx context.Context, box abi.Sandbox, spec *abi.SandboxSpec) (abi.Sandbox, error) {
	box.Handle, box.Services = box.Handle+groupSuffix, map[string]string{}
	g := &group{d, box.Handle, spec}
	err := g.makeNetworks(ctx)
	for i := 0; i < len(spec.Services) && err == nil; i++ {
		s := &spec.Services[i]
		if err = g.start(ctx, s); err != nil {
			failure := abi.AsError(err)
			failure.Message = "the service " + s.Name + ": " + failure.Message
			err = failure
		} else if s.Name != abi.MainService {
			box.Services[s.Name] = g.container(s.Name)
		}
	}
	for i := 0; i < len(spec.Services) && err == nil; i++ {
		err = g.await(ctx, abi.Await{Service: spec.Services[i].Name})
	}
	if err == nil {
		err = d.complete(ctx, &box, spec)
	}
	return box, d.undo(context.WithoutCancel(ctx), box.Handle, err)
}

// makeNetworks makes at least one. None leads out unless the policy is public and the operator has named no other.
func (g *group) makeNetworks(ctx context.Context) error {
	internal := map[string]bool{}
	for _, s := range g.spec.Services {
		for _, n := range s.Networks {
			internal[n.Network] = internal[n.Network] || n.Internal || !g.spec.Network.IsPublic() || g.Network != ""
		}
	}
	if len(internal) == 0 {
		internal["default"] = true
	}
	for name, isInternal := range internal {
		args := []string{"network", "create", g.label()}
		for key, value := range g.spec.Labels {
			args = append(args, "--label="+key+"="+value)
		}
		if isInternal {
			args = append(args, "--internal")
		}
		if isInternal && !g.isPodman() { // or this machine would have an address on it
			args = append(args, "--opt=com.docker.network.bridge.inhibit_ipv4=true")
		}
		if err := g.makeNetwork(ctx, append(args, "--", g.part(name))); err != nil {
			return err
		}
	}
	return nil
}

// makeNetwork waits for one of the daemon's address ranges, of which it has about 30 unless it is given more.
func (g *group) makeNetwork(ctx context.Context, args []string) error {
	for tries := 0; ; tries++ {
		_, err := g.do(context.WithoutCancel(ctx), args...)
		if !cli.Says(err, "non-overlapping ipv4 address pool", "fully subnetted") || tries == 300 {
			return err
		}
		if tries == 0 {
			guest.Warnf(ctx, "waiting for a free network; default-address-pools in Docker's daemon.json adds more")
		}
		if err := guest.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
	}
}

// start makes a container, gives it its networks and files, and starts it once those that it awaits are ready.
func (g *group) start(ctx context.Context, s *abi.Service) error {
	// The daemon goes on with a subcommand whose client has gone, so only the waits are cut short.
	name, lasting := g.container(s.Name), context.WithoutCancel(ctx)
	create, image, err := g.creator(s)
	for _, m := range s.Mounts {
		if m.Type == abi.MountVolume && err == nil {
			_, err = g.do(lasting, "volume", "create", g.label(), "--", g.part(m.Source))
			err = cli.Unless(err, "already exists")
		}
	}
	if err != nil {
		return err
	}
	if _, err = g.run(lasting, create); g.Pull && lacksImage(err) {
		if err = g.pull(ctx, image, cmp.Or(s.Platform, g.spec.Platform)); err == nil {
			_, err = g.run(lasting, create)
		}
	}
	err = g.retryUnlimited(lasting, &create, err)
	for i := 1; i < len(s.Networks) && err == nil; i++ {
		args := append([]string{"network", "connect"}, aliases("--alias=", s, s.Networks[i])...)
		_, err = g.do(lasting, append(args, "--", g.part(s.Networks[i].Network), name)...)
	}
	leadsOut := slices.ContainsFunc(s.Networks, func(n abi.Membership) bool { return !n.Internal })
	if g.Network != "" && g.spec.Network.IsPublic() && leadsOut && err == nil {
		_, err = g.do(lasting, "network", "connect", "--", g.Network, name)
	}
	for _, m := range s.Mounts {
		if m.Type == abi.MountCopy && err == nil {
			_, err = g.run(lasting, abi.Process{Argv: []string{"cp", "--", "-", name + ":/"}, Stdin: m.Archive})
		}
	}
	for i := 0; i < len(s.Awaits) && err == nil; i++ {
		err = g.await(ctx, s.Awaits[i])
	}
	if err == nil {
		_, err = g.do(lasting, "start", "--", name)
	}
	return cmp.Or(err, ctx.Err())
}

// await with no Until waits for a service to pass any check that it has, or to have done its work.
func (g *group) await(ctx context.Context, a abi.Await) error {
	for a.Until != abi.AwaitStarted {
		c, err := g.details(ctx, g.container(a.Service))
		if err != nil {
			return err
		}
		health, trouble := "", ""
		if c.State.Health != nil {
			health = c.State.Health.Status
		}
		switch hasEnded := c.State.Status == "exited"; {
		case hasEnded && c.State.ExitCode == 0 && a.Until != abi.AwaitHealthy:
			return nil
		case hasEnded:
			trouble = fmt.Sprintf("has exited with the status %d", c.State.ExitCode)
		case a.Until == abi.AwaitSucceeded:
		case health == "unhealthy":
			trouble = "keeps failing its health check"
		case health == "" && a.Until == abi.AwaitHealthy:
			trouble = "is awaited as healthy, and has no health check"
		case health != "starting":
			return nil
		default:
			g.checkHealth(ctx, &c)
		}
		if trouble != "" {
			return abi.Errorf(abi.StartFailed, "%s %s: %s", a.Service, trouble, g.lastWords(ctx, a.Service))
		}
		if err := guest.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) lastWords(ctx context.Context, service string) string {
	argv := []string{string(g.Program), "logs", "--tail=20", "--", g.container(service)}
	res, _ := guest.Run(ctx, abi.Process{Argv: argv, TimeoutMS: 10_000}) // they only help to explain
	return cmp.Or(guest.Excerpt(ctx, abi.Join(res.Stdout, res.Stderr)), "it said nothing")
}

func (d *docker) destroyGroup(ctx context.Context, handle string) error {
	for _, kind := range []struct{ list, remove []string }{
		{[]string{"ps", "--all"}, []string{"rm", "--force", "--volumes", "--"}},
		{[]string{"volume", "ls"}, []string{"volume", "rm", "--force", "--"}},
		{[]string{"network", "ls"}, []string{"network", "rm", "--"}},
	} {
		ids, err := d.do(ctx, append(kind.list, "--quiet", "--filter=label="+groupLabel+"="+handle)...)
		if err == nil && ids != "" {
			_, err = d.do(ctx, append(kind.remove, strings.Fields(ids)...)...)
		}
		if err != nil { // as when another is removing them too
			return &abi.Error{Code: abi.Unreachable, Message: err.Error(), Retry: !errors.Is(err, abi.Canceled)}
		}
	}
	return nil
}

// listGroups returns by handle those that have a network, as they are if they have no main container.
func (d *docker) listGroups(ctx context.Context, s abi.Selector, filters []string) (map[string]abi.Sandbox, error) {
	ids, err := d.do(ctx, append([]string{"network", "ls", "--quiet"}, filters...)...)
	if err != nil || ids == "" {
		return nil, err
	}
	args := append([]string{"network", "inspect", "--format", "{{json .Labels}}", "--"}, strings.Fields(ids)...)
	printed, err := d.run(ctx, abi.Process{Argv: args, TimeoutMS: 100_000})
	if err = cli.Unless(err, "no such network", "not found"); err != nil { // the rest are still described
		return nil, err
	}
	lines, err := guest.Read(ctx, printed)
	groups := map[string]abi.Sandbox{}
	for line := range strings.Lines(lines) {
		var labels map[string]string
		_ = guest.ReadJSON(ctx, abi.Text(line), &labels) // a blank line has none
		if handle := labels[groupLabel]; isGroup(handle) && s.Matches(labels) {
			groups[handle] = abi.Sandbox{Handle: handle, State: abi.StatePending, Labels: labels}
		}
	}
	return groups, err
}
