package sandbox

import (
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/paddock-run/paddock/abi"
)

var serviceName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`) })

// CheckServices refuses, as [abi.Unsupported], those that ask for more than the operator allows.
func (p *Provider) CheckServices(spec *abi.SandboxSpec) error {
	for _, s := range spec.Services {
		names, mountsHost := []string{s.Name}, false
		for _, n := range s.Networks {
			names = append(append(names, n.Network), n.Aliases...)
		}
		for _, m := range s.Mounts {
			if mountsHost = mountsHost || m.Type == abi.MountHost; m.Type == abi.MountVolume {
				names = append(names, m.Source)
			}
		}
		// A name with a slash or a colon in it could be taken for a host's path, or another's network.
		for _, name := range names {
			if !serviceName().MatchString(name) {
				return abi.Errorf(abi.Unsupported, "%.80q cannot name a service, a network or a volume", name)
			}
		}
		powers := s.Powers
		privileges := slices.Concat(powers.Capabilities, powers.Devices, powers.SecurityOptions)
		for _, ask := range []struct {
			isMade bool
			what   string
		}{
			{mountsHost, "mount_host_paths"}, {powers.Privileged || len(privileges) > 0, "have_privileges"},
			{powers.HostNetwork, "use_host_network"}, {len(powers.Ports) > 0, "publish_ports"},
		} {
			if ask.isMade && p.Has(abi.FeatureServices) && !slices.Contains(p.Settings.TasksMay, ask.what) {
				return abi.Errorf(abi.Unsupported, "its service %s needs your consent; if you trust the data set, "+
					"pass -E tasks_may=%s", s.Name, ask.what)
			}
		}
		if powers.HostNetwork && !spec.Network.IsPublic() {
			return abi.Errorf(abi.Unsupported, "its service %s is on the host's network, which no policy binds", s.Name)
		}
	}
	return nil
}

// Service returns one of the sandbox's, or nil.
func (b *Box) Service(name string) *Box {
	handle, ok := b.Services[name]
	if !ok {
		return nil
	}
	return b.provider.Attach(abi.Sandbox{Handle: handle, Workspace: "/"})
}

// handles returns the sandbox's, and its services'.
func (b *Box) handles() []string {
	return slices.AppendSeq([]string{b.Handle}, maps.Values(b.Services))
}
