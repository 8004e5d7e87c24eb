package main

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// settings is a task.toml, with old spellings turned into new ones.
type settings struct {
	name        string
	environment environment
	solutionEnv map[string]string
	finalOnly   bool
	// top has the task's own agent, verifier and artifacts, which steps inherit.
	top   stepSettings
	steps []stepSettings
	// unsupported names the features in it that Paddock lacks.
	unsupported []string
}

type environment struct {
	image, workdir string
	skillsDir      string
	servers        []abi.MCPServer
	buildMS        int64
	resources      abi.Resources
	env            map[string]string
	network        abi.Network
	health         *healthcheck
}

// phase is what [agent] and [verifier] have in common.
type phase struct {
	timeoutMS int64
	user      string
	network   *abi.Network
}

type stepSettings struct {
	name            string
	agent, verifier phase
	verifierEnv     map[string]string
	mode            string
	environment     *environment // the verifier's
	collect         []hook
	artifacts       []artifact
	health          *healthcheck
	minReward       map[string]float64
}

// The modes of a verifier.
const (
	modeShared   = "shared"
	modeSeparate = "separate"
)

func readSettings(t *table) *settings {
	s := &settings{}
	if task := t.table("task"); task.exists() {
		s.name = task.need("name")
	}
	if t.get("agents") != nil || t.get("regrade_from_seat_record") != nil {
		s.lacks("several agents")
	}
	s.environment = s.readEnvironment(t.table("environment"))
	s.solutionEnv = readEnv(t.table("solution"))
	s.finalOnly = t.choice("multi_step_reward_strategy", "mean", "final") == "final"
	s.top = s.readStep(t)
	for _, st := range t.tables("steps", "") {
		step := s.readStep(st)
		step.name, step.health, step.minReward = st.need("name"), readHealth(st), readMinReward(st)
		if strings.Contains(step.name, "/") || step.name == "." || step.name == ".." {
			st.expected("name", "the name of a directory in steps/")
		}
		if slices.ContainsFunc(s.steps, func(other stepSettings) bool {
			return strings.EqualFold(other.name, step.name)
		}) {
			st.problemf("name", "%.60q is used twice", step.name)
		}
		s.steps = append(s.steps, step)
	}
	return s
}

func (s *settings) lacks(feature string) {
	if !slices.Contains(s.unsupported, feature) {
		s.unsupported = append(s.unsupported, feature)
	}
}

func (s *settings) readEnvironment(t *table) environment {
	e := environment{
		image: t.text("docker_image"), workdir: t.text("workdir"), buildMS: t.millis("build_timeout_sec", 600),
		env: readEnv(t), health: readHealth(t),
		resources: abi.Resources{
			CPUs: t.number("cpus", 0), MemoryMB: readSize(t, "memory"), StorageMB: readSize(t, "storage"),
			GPUs: int(t.count("gpus", 0)),
		},
	}
	e.skillsDir = t.text("skills_dir")
	if climbs(e.workdir) {
		t.expected("workdir", "a path with no ..")
	}
	if t.choice("os", "linux", "windows") == "windows" {
		s.lacks("Windows")
	}
	for _, server := range t.tables("mcp_servers", "") {
		e.servers = append(e.servers, readServer(server))
	}
	if t.get("tpu") != nil {
		s.lacks("a TPU")
	}
	online := typed[bool](t, "allow_internet", "true or false")
	if n := readNetwork(t); n != nil {
		e.network = *n
	} else if !online && t.get("allow_internet") != nil {
		e.network.Mode = abi.NetworkNone
	}
	return e
}

func (s *settings) readStep(t *table) stepSettings {
	verifier := t.table("verifier")
	step := stepSettings{
		agent: readPhase(t.table("agent")), verifier: readPhase(verifier), verifierEnv: readEnv(verifier),
		mode: verifier.choice("environment_mode", modeShared, modeSeparate),
	}
	if own := verifier.table("environment"); own.exists() {
		if step.mode == modeShared {
			verifier.problemf("environment", `it cannot go with environment_mode = "shared"`)
		}
		step.mode, step.environment = modeSeparate, new(s.readEnvironment(own))
	}
	for _, c := range verifier.tables("collect", "") {
		step.collect = append(step.collect, hook{
			Command: c.need("command"), User: c.text("user"), TimeoutMS: c.millis("timeout_sec", 60),
			Service: readService(c),
		})
	}
	for _, a := range t.tables("artifacts", "source") {
		step.artifacts = append(step.artifacts, readArtifact(a))
	}
	return step
}

func readService(t *table) service {
	if name := t.text("service"); name != abi.MainService {
		return service(name)
	}
	return ""
}

func readServer(t *table) abi.MCPServer {
	s := abi.MCPServer{Name: t.need("name")}
	s.Transport = t.choice("transport", "http", abi.MCPHTTP, abi.MCPSSE, abi.MCPStdio)
	s.Transport = cmp.Or(map[string]string{"http": abi.MCPHTTP, "": abi.MCPSSE}[s.Transport], s.Transport)
	if s.Transport == abi.MCPStdio {
		s.Command, s.Args = t.need("command"), t.words("args")
	} else {
		s.URL, s.Headers = t.need("url"), t.pairs("headers")
	}
	return s
}

func readArtifact(t *table) artifact {
	a := artifact{Source: t.need("source"), Destination: t.text("destination"), Exclude: t.texts("exclude")}
	if a.Service = readService(t); climbs(a.Source) || a.Service != "" && !path.IsAbs(a.Source) {
		t.expected("source", "a path with no .., which for a service is absolute")
	}
	if climbs(a.Destination) || path.IsAbs(a.Destination) || path.Clean(a.Destination) == manifestName {
		t.expected("destination", "a relative path with no .., other than "+manifestName)
	}
	a.Destination = path.Join(".", cmp.Or(a.Destination, a.Source))
	return a
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func readPhase(t *table) phase {
	return phase{timeoutMS: t.millis("timeout_sec", 0), user: t.text("user"), network: readNetwork(t)}
}

// readNetwork returns nil if the table sets no policy.
func readNetwork(t *table) *abi.Network {
	n := abi.Network{Mode: t.choice("network_mode", abi.NetworkPublic, abi.NetworkNone, abi.NetworkAllowlist)}
	for _, host := range t.texts("allowed_hosts") {
		n.Hosts = append(n.Hosts, strings.TrimRight(strings.ToLower(strings.TrimSpace(host)), "."))
	}
	switch {
	case n.Hosts != nil && n.Mode != abi.NetworkAllowlist:
		t.problemf("allowed_hosts", `it needs network_mode = "allowlist"`)
	case n.Mode == "":
		return nil
	}
	return &n
}

// readSize reads NAME_mb, or its old spelling NAME.
func readSize(t *table, name string) int64 {
	mb, text := t.count(name+"_mb", 0), t.text(name)
	if text == "" {
		return mb
	}
	old, ok := parseSize(text)
	if !ok {
		t.expected(name, `a number and G, M or K, such as "2G"`)
	} else if mb != 0 && mb != old {
		t.problemf(name, "%.20q is not the %d of %s_mb", text, mb, name)
	}
	return old
}

func parseSize(text string) (mb int64, ok bool) {
	for suffix, scale := range map[string]float64{"G": 1024, "M": 1, "K": 1.0 / 1024} {
		if digits, found := strings.CutSuffix(strings.ToUpper(strings.TrimSpace(text)), suffix); found {
			if n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); err == nil && n >= 0 && n < 1e12 {
				return int64(n * scale), true
			}
		}
	}
	return 0, false
}

func readEnv(parent *table) map[string]string {
	t, env := parent.table("env"), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(t.values)) {
		env[name] = t.text(name)
		if !abi.IsVariableName(name) {
			t.problemf(name, "it cannot be the name of a variable")
		}
	}
	return env
}

func readHealth(parent *table) *healthcheck {
	t := parent.table("healthcheck")
	if !t.exists() {
		return nil
	}
	return &healthcheck{
		Command: t.need("command"), IntervalMS: t.millis("interval_sec", 5), TimeoutMS: t.millis("timeout_sec", 30),
		StartPeriodMS: t.millis("start_period_sec", 0), StartIntervalMS: t.millis("start_interval_sec", 5),
		Retries: min(t.count("retries", 3), 1e6),
	}
}

func readMinReward(t *table) map[string]float64 {
	const key = "min_reward"
	values, ok := t.get(key).(map[string]any)
	if !ok && t.get(key) != nil {
		values = map[string]any{mainReward: t.get(key)}
	}
	least := map[string]float64{}
	for name, value := range values {
		if least[name], ok = toNumber(value); !ok {
			t.expected(key, "a number, or a table of numbers")
			return nil
		}
	}
	return least
}
