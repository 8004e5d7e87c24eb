package main

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const composeFile = "docker-compose.yaml"

// composer reads a Compose file. What it cannot honour makes the task one that is refused, and is never passed over.
type composer struct {
	*loader
	// dir is the task's directory that has the file.
	dir    string
	file   settingsFile
	values map[string]string
	// networks and volumes are the file's own sections.
	networks, volumes *table
}

// logsPrefix starts what stands for a directory of Harbor's on the host, which is a volume here.
const logsPrefix = "paddock-logs-"

// compose lays the file in dir over a sandbox. Its main service is that sandbox.
func (l *loader) compose(dir string, box *abi.TaskSandbox) {
	c := &composer{loader: l, dir: dir}
	c.values = c.envFile(".env", false)
	maps.Copy(c.values, box.Env)
	maps.Copy(c.values, map[string]string{
		"CONTEXT_DIR": ".", "MAIN_IMAGE_NAME": "", "PREBUILT_IMAGE_NAME": box.Image, "TEST_DIR": testsDir,
		"CPUS": fmt.Sprint(box.Resources.CPUs), "MEMORY": fmt.Sprint(box.Resources.MemoryMB, "M"),
		"ENV_VERIFIER_LOGS_PATH": verifierLogs, "ENV_AGENT_LOGS_PATH": agentLogs, "ENV_ARTIFACTS_PATH": artifactsDir,
		"HOST_VERIFIER_LOGS_PATH": logsPrefix + "verifier", "HOST_AGENT_LOGS_PATH": logsPrefix + "agent",
		"HOST_ARTIFACTS_PATH": logsPrefix + "artifacts",
	})
	name := path.Join(dir, composeFile)
	top := c.read(name)
	if top.get("include") != nil {
		c.lacks("Compose's include")
	}
	c.networks, c.volumes = top.table("networks"), top.table("volumes")
	section, byName := top.table("services"), map[string]abi.Service{}
	for _, service := range slices.Sorted(maps.Keys(section.values)) {
		if t := section.table(service); t.get("profiles") == nil { // which nothing turns on
			byName[service] = c.service(service, t)
		}
	}
	if _, ok := byName[abi.MainService]; !ok {
		byName[abi.MainService] = c.service(abi.MainService, section.table(abi.MainService))
	}
	c.mergeMain(box, byName)
	if len(byName) > 1 || !isPlain(byName[abi.MainService]) {
		box.Services = c.inOrder(section, byName)
	}
	for _, problem := range c.file.problems {
		l.problemf(name, "%s", problem)
	}
	if dir == "environment" {
		l.task.Start.Files[dir] = l.path(dir)
	}
}

func (c *composer) read(name string) *table {
	keys := []string{"services", "networks", "volumes", "include"}
	page, err := guest.Records(c.ctx, abi.RecordQuery{Path: c.path(name), Whole: true, Values: keys})
	values := map[string]any{}
	for _, record := range page.Records {
		for key, raw := range record.Values {
			var v value
			c.check(v.UnmarshalJSON(raw))
			values[key] = c.expand(key, v.any)
		}
	}
	c.check(err)
	return c.file.table("", values)
}

// expand interpolates each text, but for a service's variables, which may ask for the user's.
func (c *composer) expand(key string, value any) any {
	switch v := value.(type) {
	case string:
		text, missing := interpolate(v, c.values)
		if missing != "" {
			c.refuse([]string{"its Compose file needs your variable " + missing + " outside an environment"})
			return v
		}
		return text
	case []any:
		for i := range v {
			v[i] = c.expand(key, v[i])
		}
	case map[string]any:
		for name := range v {
			if name != "environment" || key == "services" {
				v[name] = c.expand(name, v[name])
			}
		}
	}
	return value
}

// inside returns the task's name for a path that the file gives, unless that leads out of the task.
func (c *composer) inside(name string) (string, bool) {
	joined := path.Join(c.dir, name)
	return joined, !path.IsAbs(name) && !strings.HasPrefix(name, "~") && !climbs(joined)
}

func (c *composer) envFile(name string, isRequired bool) map[string]string {
	name, ok := c.inside(name)
	if !ok || !c.has(name) {
		if isRequired {
			c.problemf(path.Join(c.dir, composeFile), "the env_file %s is not among the task's files", name)
		}
		return map[string]string{}
	}
	content, err := guest.ReadFile(c.ctx, c.path(name), 1<<20)
	text, readErr := guest.Read(c.ctx, content)
	c.check(cmp.Or(err, readErr))
	return parseEnvFile(text)
}

// mergeMain moves to the sandbox all of the main service that any Environment can give.
func (c *composer) mergeMain(box *abi.TaskSandbox, byName map[string]abi.Service) {
	main := byName[abi.MainService]
	switch {
	case main.BuildDir != "" && (box.Image == "" || c.ForceBuild):
		box.Image, box.BuildDir, box.Recipe = "", main.BuildDir, main.Recipe
	case main.Image != "" && box.BuildDir == "":
		box.Image = main.Image
	}
	box.BuildTimeoutMS = c.scale(c.environment.buildMS)
	box.Platform, box.Workdir = main.Platform, cmp.Or(box.Workdir, main.Workdir)
	box.Resources.CPUs = cmp.Or(box.Resources.CPUs, main.Resources.CPUs)
	box.Resources.MemoryMB = cmp.Or(box.Resources.MemoryMB, main.Resources.MemoryMB)
	box.Resources.GPUs = cmp.Or(box.Resources.GPUs, main.Resources.GPUs)
	for name, value := range main.Env {
		if _, isTaken := box.Env[name]; !isTaken && box.SecretEnv[name].Name == "" {
			box.Env[name] = value
		}
	}
	for name, value := range main.SecretEnv {
		if _, isTaken := box.Env[name]; !isTaken {
			box.SecretEnv[name] = cmp.Or(box.SecretEnv[name], value)
		}
	}
	main.Image, main.BuildDir, main.Recipe, main.Platform, main.Workdir = "", "", abi.Recipe{}, "", ""
	main.Env, main.SecretEnv, main.Resources, main.Terminal, main.Restart = nil, nil, abi.Resources{}, false, false
	if line := strings.Join(main.Command, " "); slices.Contains(idlers, strings.TrimPrefix(line, "sh -c ")) {
		main.Command = nil
	}
	if len(main.Networks) == 0 && !main.Powers.HostNetwork && len(byName) == 1 {
		box.Network, main.Networks = abi.Network{Mode: abi.NetworkNone}, []abi.Membership{{Network: "default"}}
	}

	// The sandbox has the directories of logs already. They need to be volumes only if another service shares them.
	main.Mounts = slices.DeleteFunc(main.Mounts, isLogs)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, m := range byName[name].Mounts {
			shared := abi.Mount{Type: m.Type, Source: m.Source}
			shared.Path = "/logs/" + strings.TrimPrefix(m.Source, logsPrefix)
			isThere := slices.ContainsFunc(main.Mounts, func(m abi.Mount) bool { return m.Path == shared.Path })
			if name != abi.MainService && isLogs(m) && !isThere {
				main.Mounts = append(main.Mounts, shared)
			}
		}
	}
	byName[abi.MainService] = main
}

// idlers are commands that only keep a container up, as every Environment does by itself.
var idlers = []string{"sleep infinity", "tail -f /dev/null"}

func isLogs(m abi.Mount) bool {
	return m.Type == abi.MountVolume && strings.HasPrefix(m.Source, logsPrefix)
}

// isPlain reports whether the main service asks for nothing that a sandbox alone lacks.
func isPlain(main abi.Service) bool {
	if len(main.Networks) == 1 && !main.Networks[0].Internal {
		main.Networks = nil
	}
	return guest.JSON(main).Text == guest.JSON(abi.Service{Name: main.Name}).Text
}

// inOrder puts each service after those that it awaits.
func (c *composer) inOrder(section *table, byName map[string]abi.Service) (ordered []abi.Service) {
	isPlaced := func(a abi.Await) bool {
		return slices.ContainsFunc(ordered, func(s abi.Service) bool { return s.Name == a.Service })
	}
	for names := slices.Sorted(maps.Keys(byName)); len(names) > 0; {
		next := slices.IndexFunc(names, func(name string) bool {
			return !slices.ContainsFunc(byName[name].Awaits, func(a abi.Await) bool { return !isPlaced(a) })
		})
		if next < 0 {
			section.problemf(names[0], "its depends_on leads in a circle, or to no service")
			break
		}
		ordered, names = append(ordered, byName[names[next]]), slices.Delete(names, next, next+1)
	}
	return ordered
}
