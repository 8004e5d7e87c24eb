package main

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

// creator returns the subcommand that makes a service's container, and the image that it needs.
func (g *group) creator(s *abi.Service) (create abi.Process, image string, err error) {
	// Any service is made as a sandbox would be, and then has its own options laid over those.
	operator, spec, command := *g.docker, *g.spec, s.Command
	if s.Name != abi.MainService {
		operator.User, operator.KeepEntrypoint, operator.EnvVariables = "", true, nil
		spec = abi.SandboxSpec{Image: s.Image, Platform: s.Platform, Env: s.Env, Resources: s.Resources}
	} else if command == nil {
		command = []string{"/bin/sh", "-c", container.Idle}
	}
	spec.Network, operator.Network = abi.Network{}, ""
	if create, err = operator.starter(g.container(s.Name), &spec); err != nil {
		return create, "", err
	}
	image = cmp.Or(spec.Snapshot, spec.Image)
	args := slices.Concat([]string{"create", g.label()}, create.Argv[2:slices.Index(create.Argv, "--")],
		g.networkOptions(s), settings(s), powers(s.Powers))
	for _, m := range s.Mounts {
		isRelative := !path.IsAbs(m.Path) || m.Type == abi.MountHost && !path.IsAbs(m.Source)
		if isRelative || strings.Contains(m.Path+m.Source, ":") {
			return create, "", abi.Errorf(abi.StartFailed, "a mount needs absolute paths with no colon, not %q", m.Path)
		}
		mode := map[bool]string{true: ":ro"}[m.ReadOnly]
		switch m.Type {
		case abi.MountVolume:
			args = append(args, "--volume="+g.part(m.Source)+":"+m.Path+mode)
		case abi.MountHost:
			args = append(args, "--volume="+m.Source+":"+m.Path+mode)
		case abi.MountMemory:
			args = append(args, "--tmpfs="+m.Path)
		}
	}
	if len(s.Entrypoint) > 0 {
		args, command = append(args, "--entrypoint="+s.Entrypoint[0]), slices.Concat(s.Entrypoint[1:], command)
	}
	create.Argv = slices.Concat(args, []string{"--", image}, command)
	return create, image, nil
}

func (g *group) networkOptions(s *abi.Service) []string {
	switch {
	case s.Powers.HostNetwork:
		return []string{"--network=host"}
	case len(s.Networks) == 0:
		return []string{"--network=none"}
	}
	args := append(aliases("--network-alias=", s, s.Networks[0]), "--network="+g.part(s.Networks[0].Network))
	if !g.spec.Network.IsPublic() { // or the daemon would ask outside for the names that it does not know
		args = append(args, "--dns=127.0.0.1")
	}
	return args
}

func aliases(option string, s *abi.Service, on abi.Membership) (args []string) {
	for _, name := range append([]string{s.Name}, on.Aliases...) {
		args = append(args, option+name)
	}
	return args
}

func settings(s *abi.Service) (args []string) {
	option := func(name, value string) { args = withOption(args, name, value) }
	option("workdir", s.Workdir)
	option("hostname", s.Hostname)
	option("shm-size", strconv.FormatInt(s.SharedMemoryMB<<20, 10))
	if s.User != "" {
		args = append(args, "--user="+s.User)
	}
	flags := map[string]bool{"--init": s.Init, "--tty": s.Terminal, "--restart=on-failure:20": s.Restart}
	for flag, isSet := range flags {
		if isSet {
			args = append(args, flag)
		}
	}
	switch h := s.Health; {
	case h == nil:
	case h.Shell == "":
		args = append(args, "--no-healthcheck")
	default:
		option("health-cmd", h.Shell)
		option("health-retries", strconv.FormatInt(h.Retries, 10))
		for name, ms := range map[string]int64{
			"interval": h.IntervalMS, "timeout": h.TimeoutMS, "start-period": h.StartPeriodMS,
		} {
			if ms > 0 { // Podman does not take 0 for its default
				args = append(args, fmt.Sprintf("--health-%s=%dms", name, ms))
			}
		}
	}
	return args
}

// powers takes those that the host has let through.
func powers(p abi.Powers) (args []string) {
	if p.Privileged {
		args = append(args, "--privileged")
	}
	for name, values := range map[string][]string{
		"cap-add": p.Capabilities, "device": p.Devices, "security-opt": p.SecurityOptions,
	} {
		for _, value := range values {
			args = withOption(args, name, value)
		}
	}
	for _, port := range p.Ports {
		if colons := strings.Count(port, ":"); colons < 2 {
			port = "127.0.0.1" + "::"[colons:] + port
		}
		args = append(args, "--publish="+port)
	}
	return args
}
