package abi

// MainService is the name of the [Service] that is the sandbox itself.
const MainService = "main"

// ServicePrefix and a service's name make the name by which a Benchmark reaches that service of the agent's sandbox.
// One that has stopped is [NotFound].
const ServicePrefix = "service:"

// Service is a container that lives and dies with a sandbox, on networks that are theirs alone. Each reaches
// the others by their names. It has the sandbox's network policy, which then cannot change.
//
// The one named [MainService] adds to the sandbox's own spec, and has no image, limits, directory or variables.
type Service struct {
	Name     string `json:"name"`
	Image    string `json:"image,omitempty"`
	Platform string `json:"platform,omitempty"`
	// BuildDir, Recipe and SecretEnv are as in [TaskSandbox]. The host turns them into Image and Env.
	BuildDir  string            `json:"build_dir,omitempty"`
	Recipe    Recipe            `json:"recipe,omitzero"`
	SecretEnv map[string]Secret `json:"secret_env,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	// Entrypoint and Command replace the image's. An Entrypoint of one empty text is none.
	Entrypoint []string  `json:"entrypoint,omitempty"`
	Command    []string  `json:"command,omitempty"`
	Workdir    string    `json:"workdir,omitempty"`
	User       string    `json:"user,omitempty"`
	Hostname   string    `json:"hostname,omitempty"`
	Resources  Resources `json:"resources,omitzero"`
	// SharedMemoryMB is the size of /dev/shm. Init gives it a first process that reaps, Terminal one for its command,
	// and Restart has it started again if it fails.
	SharedMemoryMB int64   `json:"shared_memory_mb,omitempty"`
	Init           bool    `json:"init,omitempty"`
	Terminal       bool    `json:"terminal,omitempty"`
	Restart        bool    `json:"restart,omitempty"`
	Mounts         []Mount `json:"mounts,omitempty"`
	// Networks are those that it is on, which may be none.
	Networks []Membership `json:"networks,omitempty"`
	// Health replaces the image's check. Create returns once every service that has one passes it.
	Health *Health `json:"health,omitempty"`
	// Awaits holds what must be so of services before this starts. Those come earlier in the list.
	Awaits []Await `json:"awaits,omitempty"`
	// Powers need the operator's consent, as do mounts of the type [MountHost]. The host sees to that.
	Powers Powers `json:"powers,omitzero"`
}

// Recipe says how to build an image, if not by the last stage of the file Dockerfile.
type Recipe struct {
	File   string            `json:"file,omitempty"`
	Target string            `json:"target,omitempty"`
	Args   map[string]string `json:"args,omitempty"`
}

// IsPlain reports whether r says nothing.
func (r Recipe) IsPlain() bool { return r.File == "" && r.Target == "" && len(r.Args) == 0 }

// The types of [Mount].
const (
	MountVolume = "volume" // Source is a name, by which one sandbox's services share it
	MountMemory = "memory"
	MountCopy   = "copy" // Source is a granted host path. The Environment gets it as Archive
	MountHost   = "host" // Source is a path on the machine that has the containers
)

// Mount is what a service has at a path when it starts.
type Mount struct {
	Type     string `json:"type"`
	Source   string `json:"source,omitempty"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Archive is a tar archive to unpack at the root, once the other mounts are there.
	Archive Data `json:"archive,omitzero"`
}

// Membership is a service's of a network. One that is Internal leads nowhere else, whatever the policy.
type Membership struct {
	Network  string   `json:"network"`
	Internal bool     `json:"internal,omitempty"`
	Aliases  []string `json:"aliases,omitempty"`
}

// Health is a check that is made again and again. With no Shell, there is none. A zero takes the provider's default.
type Health struct {
	Shell         string `json:"shell,omitempty"`
	IntervalMS    int64  `json:"interval_ms,omitempty"`
	TimeoutMS     int64  `json:"timeout_ms,omitempty"`
	StartPeriodMS int64  `json:"start_period_ms,omitempty"`
	Retries       int64  `json:"retries,omitempty"`
}

// What may be awaited of a service.
const (
	AwaitStarted   = "started"
	AwaitHealthy   = "healthy"
	AwaitSucceeded = "succeeded" // it has exited with 0
)

// Await is one of those.
type Await struct {
	Service string `json:"service"`
	Until   string `json:"until"`
}

// Powers are what a container does not have by default.
type Powers struct {
	Privileged      bool     `json:"privileged,omitempty"`
	Capabilities    []string `json:"capabilities,omitempty"`
	Devices         []string `json:"devices,omitempty"`
	SecurityOptions []string `json:"security_options,omitempty"`
	HostNetwork     bool     `json:"host_network,omitempty"`
	// Ports are published, each as [[ADDRESS:]HOST:]PORT[/PROTOCOL]. With no address, that is on loopback.
	Ports []string `json:"ports,omitempty"`
}
