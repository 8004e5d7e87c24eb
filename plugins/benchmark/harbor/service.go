package main

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// harmless are the keys of a service that change nothing which a trial could see.
var harmless = []string{
	"expose", "labels", "logging", "pull_policy", "stdin_open", "stop_grace_period", "stop_signal", "attach", "develop",
}

func (c *composer) service(name string, t *table) abi.Service {
	s := abi.Service{
		Name: name, Image: t.text("image"), Platform: t.text("platform"), Workdir: t.text("working_dir"),
		User: t.text("user"), Hostname: t.text("hostname"), Init: t.flag("init"), Terminal: t.flag("tty"),
		Restart: !slices.Contains([]string{"", "no", "false"}, t.text("restart")),
		Command: t.words("command"), Entrypoint: t.words("entrypoint"), SharedMemoryMB: t.megabytes("shm_size"),
		Resources: readLimits(t), Health: readCheck(t.table("healthcheck")), Awaits: readAwaits(t),
		Powers: abi.Powers{
			Privileged: t.flag("privileged"), Capabilities: t.texts("cap_add"), Devices: t.texts("devices"),
			SecurityOptions: t.texts("security_opt"), Ports: readPorts(t),
		},
	}
	if s.Entrypoint == nil && t.values["entrypoint"] != nil {
		s.Entrypoint = []string{""}
	}
	c.readBuild(t, &s)
	c.readVariables(t, &s)
	c.readNetworks(t, &s)
	c.readMounts(t, &s)
	if s.Image == "" && s.BuildDir == "" && name != abi.MainService {
		t.problemf("image", "it is required, with no build")
	}
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		if !slices.Contains(t.asked, key) && !slices.Contains(harmless, key) && !strings.HasPrefix(key, "x-") {
			c.lacks(fmt.Sprintf("Compose's %.40s", key))
		}
	}
	return s
}

func (c *composer) readBuild(t *table, s *abi.Service) {
	if context, isText := t.get("build").(string); isText {
		t.values["build"] = map[string]any{"context": context}
	}
	build := t.table("build")
	if !build.exists() {
		return
	}
	dir, ok := c.inside(cmp.Or(build.text("context"), "."))
	if !ok || strings.Contains(dir, ":") {
		c.lacks("a build from outside the task")
	}
	s.BuildDir = c.path(dir)
	s.Recipe = abi.Recipe{File: build.text("dockerfile"), Target: build.text("target"), Args: build.pairs("args")}
	if s.Recipe.File = strings.TrimPrefix(s.Recipe.File, "./"); s.Recipe.File == "Dockerfile" {
		s.Recipe.File = ""
	}
	if climbs(s.Recipe.File) || build.get("dockerfile_inline") != nil || build.get("additional_contexts") != nil {
		c.lacks("a build from outside its context")
	}
}

// readVariables takes a value that is wholly one of the user's variables as task.toml does.
func (c *composer) readVariables(t *table, s *abi.Service) {
	if file, isText := t.get("env_file").(string); isText {
		t.values["env_file"] = []any{file}
	}
	s.Env = map[string]string{}
	for _, file := range t.tables("env_file", "path") {
		maps.Copy(s.Env, c.envFile(file.need("path"), file.text("required") != "false"))
	}
	asked := map[string]string{}
	for key, text := range t.pairs("environment") {
		inner := strings.TrimPrefix(text, "${")
		name := inner[:nameLength(inner)]
		_, isKnown := c.values[name]
		if !isKnown && inner != text && closing(text[1:]) == len(text)-2 && strings.Count(text, "$") == 1 {
			fallback, hasFallback := strings.CutPrefix(strings.TrimPrefix(inner[len(name):], ":"), "-")
			if asked[key] = "${" + name + "}"; hasFallback {
				asked[key] = "${" + name + ":-" + fallback
			}
			continue
		}
		s.Env[key], _ = c.expand("", text).(string)
	}
	vars := c.variables(asked)
	c.refuse(vars.Refusals)
	maps.Copy(s.Env, vars.Plain)
	s.SecretEnv = vars.Secret
}

func (c *composer) readNetworks(t *table, s *abi.Service) {
	var aliases []string
	for _, name := range []string{t.text("container_name"), s.Hostname} {
		if name != "" {
			aliases = append(aliases, name)
		}
	}
	joined := t.named("networks")
	switch mode := t.text("network_mode"); mode {
	case "none":
		return
	case "host":
		s.Powers.HostNetwork = true
		return
	case "", "bridge", "default":
	default:
		c.lacks(fmt.Sprintf("Compose's network_mode %.40q", mode))
	}
	if len(joined.values) == 0 {
		joined.values = map[string]any{"default": nil}
	}
	for _, name := range slices.Sorted(maps.Keys(joined.values)) {
		declared, own := c.networks.table(name), joined.table(name)
		if declared.flag("external") || declared.get("ipam") != nil || own.get("ipv4_address") != nil {
			c.lacks("a network that is external, or has fixed addresses")
		}
		s.Networks = append(s.Networks, abi.Membership{
			Network: name, Internal: declared.flag("internal"), Aliases: append(own.texts("aliases"), aliases...),
		})
	}
}

func (c *composer) readMounts(t *table, s *abi.Service) {
	if one, isText := t.get("tmpfs").(string); isText {
		t.values["tmpfs"] = []any{one}
	}
	for _, place := range t.texts("tmpfs") {
		place, _, _ = strings.Cut(place, ":")
		s.Mounts = append(s.Mounts, abi.Mount{Type: abi.MountMemory, Path: place})
	}
	for _, v := range t.tables("volumes", "short") {
		m := abi.Mount{Type: abi.MountVolume, Source: v.text("source"), Path: v.text("target")}
		m.ReadOnly = v.flag("read_only")
		switch parts := strings.Split(v.text("short"), ":"); {
		case len(parts) > 1:
			m.Source, m.Path = parts[0], parts[1]
			m.ReadOnly = len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro")
		case parts[0] != "":
			m.Path = parts[0]
		}
		inTask, isInside := c.inside(m.Source)
		switch declared := c.volumes.table(m.Source); {
		case v.text("type") == "tmpfs":
			m.Type = abi.MountMemory
		case m.Source == "":
			m.Source = hashName(s.Name + m.Path)
		case declared.flag("external") || declared.get("driver_opts") != nil:
			c.lacks("a volume that is external, or has a driver's options")
		case !strings.ContainsAny(m.Source[:1], "./~") && v.text("type") != "bind" || isLogs(m):
		case isInside:
			s.Mounts = append(s.Mounts, c.copyOf(inTask, m.Path)...)
			continue
		default:
			m.Type = abi.MountHost
		}
		s.Mounts = append(s.Mounts, m)
	}
}

// copyOf stands in for a mount of the task's own files, so that no trial can change the data set. A directory is
// a volume, which the services that mount it share.
func (c *composer) copyOf(name, at string) (mounts []abi.Mount) {
	info, err := guest.Stat(c.ctx, c.path(name))
	if err != nil || info.Type == abi.TypeDirectory {
		mounts = append(mounts, abi.Mount{Type: abi.MountVolume, Source: hashName(name), Path: at})
	}
	if errors.Is(err, abi.NotFound) || !c.check(err) { // Compose makes an empty directory
		return mounts
	}
	return append(mounts, abi.Mount{Type: abi.MountCopy, Source: c.path(name), Path: at})
}

func hashName(text string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // a hash never fails
	return fmt.Sprintf("paddock-%x", hash.Sum64())
}

func readLimits(t *table) abi.Resources {
	resources := t.table("deploy").table("resources")
	limits := resources.table("limits")
	r := abi.Resources{
		CPUs:     cmp.Or(limits.number("cpus", 0), t.number("cpus", 0)),
		MemoryMB: cmp.Or(limits.megabytes("memory"), t.megabytes("mem_limit")),
	}
	for _, device := range resources.table("reservations").tables("devices", "") {
		count, _ := toNumber(device.get("count"))
		r.GPUs += max(1, int(count))
	}
	return r
}

func readCheck(t *table) *abi.Health {
	if !t.exists() {
		return nil
	}
	h := &abi.Health{
		IntervalMS: t.duration("interval"), TimeoutMS: t.duration("timeout"), StartPeriodMS: t.duration("start_period"),
		Retries: t.count("retries", 0),
	}
	line, isText := t.get("test").(string)
	switch test := t.words("test"); {
	case t.flag("disable"):
	case isText:
		h.Shell = line
	case test == nil:
		return nil
	case test[0] == "CMD":
		h.Shell = abi.Quote(test[1:]...)
	case test[0] == "CMD-SHELL":
		h.Shell = strings.Join(test[1:], " ")
	case test[0] != "NONE":
		t.expected("test", "a list that starts with CMD, CMD-SHELL or NONE")
	}
	return h
}

var conditions = map[string]string{
	"service_started": abi.AwaitStarted, "service_healthy": abi.AwaitHealthy,
	"service_completed_successfully": abi.AwaitSucceeded,
}

func readAwaits(t *table) (awaits []abi.Await) {
	others := t.named("depends_on")
	for _, name := range slices.Sorted(maps.Keys(others.values)) {
		until := conditions[others.table(name).choice("condition", slices.Sorted(maps.Keys(conditions))...)]
		awaits = append(awaits, abi.Await{Service: name, Until: cmp.Or(until, abi.AwaitStarted)})
	}
	return awaits
}

func readPorts(t *table) (ports []string) {
	for i, item := range t.list("ports") {
		long, isLong := item.(map[string]any)
		if !isLong {
			ports = append(ports, fmt.Sprint(item))
			continue
		}
		p := t.file.table(fmt.Sprintf("%sports[%d].", t.name, i), long)
		ports = append(ports, cmp.Or(p.text("host_ip"), "127.0.0.1")+":"+p.text("published")+":"+p.need("target")+
			"/"+cmp.Or(p.text("protocol"), "tcp"))
	}
	return ports
}
