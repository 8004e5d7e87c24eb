package abi

// Calls that every Environment answers, besides one of [CallStream] and [CallExec].
//
// The plugin keeps no state that matters: the host stores the handle that create
// returns and passes it back, perhaps from another process. Any call on a
// sandbox that no longer exists is [Gone], except destroy, which succeeds. A
// provider that cannot be reached is [Unreachable]. The host repeats a call
// whose error says Retry, unless it is a create that says Started.
const (
	CallCreate  = "create"  // SandboxSpec → Sandbox, ready for commands; on failure it leaves nothing behind
	CallDestroy = "destroy" // Handle → Empty; it ends every process in the sandbox
	CallList    = "list"    // Selector → Sandboxes
)

// Calls by which the host puts its daemon in a sandbox and talks to it. The daemon does all the rest:
// commands, timeouts and files. The plugin need only heed a command's arguments, variables, user and stdin.
//
// A stream starts the command and joins its stdin and stdout to the host, by [RequestExecAttach] or
// [RequestHTTPAttach]. The call lasts as long as the command does. Its exit code is 128+N if signal N ended it,
// and a connection that breaks is an error. An Environment that has put the daemon there itself starts that instead.
//
// With no stream, or one that is [Unsupported] for a sandbox, the host makes an exec for each exchange.
// What an exec has left running in a session of its own must live on.
const (
	CallStream = "stream" // Exec → ExecResult; with FeatureStream
	CallExec   = "exec"   // Exec → ExecResult
)

// Calls that only a host from before the daemon makes. A plugin that is to run there answers them, and exec in full.
const (
	CallUpload   = "upload"   // Upload → Empty
	CallDownload = "download" // Download → Data
)

// RequestDaemon gives an Environment the daemon as a file of the host's, for sandboxes that it can
// mount or copy that into. Run with no arguments, it says how to start it.
const RequestDaemon = "daemon" // Platform → Path

// Platform is a system and a processor, such as "linux/arm64". Empty is the host's own.
type Platform struct {
	Platform string `json:"platform,omitempty"`
}

// Calls that an Environment answers if it declares their [Feature].
const (
	CallBuild          = "build"           // Build → Image
	CallSetNetwork     = "set_network"     // SetNetwork → Empty
	CallRenew          = "renew"           // Renew → Empty
	CallPause          = "pause"           // Handle → Empty; files survive it, processes may not
	CallResume         = "resume"          // Handle → Empty
	CallSnapshot       = "snapshot"        // Handle → Snapshot of the files, volumes apart
	CallDeleteSnapshot = "delete_snapshot" // Snapshot → Empty; absent is fine
	CallDeleteVolume   = "delete_volume"   // Volume → Empty; absent is fine
	CallCopyShared     = "copy_shared"     // CopyShared → Copied
)

// CallProbe asks an Environment whether its provider works here, without
// creating a sandbox. The error says what to install or check. It is optional.
const CallProbe = "probe" // Empty → Probe

// CallSalvage asks for a directory of a sandbox that has stopped, as at a reboot,
// as a tar archive of its content. It is [Gone] if the provider has no files of
// the sandbox, NotFound if they lack the directory, and TooLarge. It is optional.
const CallSalvage = "salvage" // Download → Data

// CallDeleteImage asks an Environment to drop its copy of an image that it pulled, unless that is in use.
// It is optional.
const CallDeleteImage = "delete_image" // Image → Empty

// Calls that give the host evidence. Each is optional.
const (
	CallInspect = "inspect" // Handle → Condition; after a trial has failed
	CallResolve = "resolve" // Image → Image with its Digest; NotFound if the provider would have to pull it
)

// Condition is what a provider knows to have happened in a sandbox, which may
// have stopped since. What it does not know for certain, it leaves unset.
type Condition struct {
	// OutOfMemory says that a process was killed for the sandbox's own limit.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
	// KilledInside says that the sandbox was ended from within. An Environment
	// prevents that where it can, with a first process that ignores signals.
	KilledInside bool `json:"killed_inside,omitempty"`
	// Detail is the provider's own account of it, for the trial's record.
	Detail string `json:"detail,omitempty"`
}

// Probe describes a provider that works.
type Probe struct {
	// Detail is one line for people, such as a version.
	Detail string `json:"detail,omitempty"`
	// Lacks are declared features that this provider, as configured, cannot give.
	Lacks []Feature `json:"lacks,omitempty"`
}

// SandboxSpec says what sandbox to create.
type SandboxSpec struct {
	// Image is final: the host has already chosen among the task's, the
	// Environment's "image" parameter and the Benchmark's default.
	Image    string `json:"image,omitempty"`
	Platform string `json:"platform,omitempty"` // such as "linux/amd64"
	// Snapshot is started from instead of Image.
	Snapshot string `json:"snapshot,omitempty"`
	// Workdir is the absolute path wanted for the workspace. If it is empty the
	// Environment chooses, and with ImageWorkdir takes the image's own.
	Workdir      string `json:"workdir,omitempty"`
	ImageWorkdir bool   `json:"image_workdir,omitempty"`
	// Dirs are absolute directories that must be private and writable. An
	// Environment whose whole root is so can ignore them.
	Dirs []string `json:"dirs,omitempty"`
	// Env is for the sandbox's first process. The host adds it to each command itself.
	Env       map[string]string `json:"env,omitempty"`
	Resources Resources         `json:"resources,omitzero"`
	Volumes   []Volume          `json:"volumes,omitempty"`
	// Services start in order. If there are any, one is [MainService].
	Services []Service `json:"services,omitempty"`
	// Network is the policy to start under, and LaterNetworks those that
	// set_network may ask for. If the provider cannot enforce them all, create
	// fails with BadSettings: it never falls back to an open network.
	Network       Network   `json:"network,omitzero"`
	LaterNetworks []Network `json:"later_networks,omitempty"`
	// Proxied says that the host will carry the sandbox's HTTP. So it must not share the host's loopback, even if
	// that leaves it with no network.
	Proxied bool `json:"proxied,omitempty"`
	// Witness asks for a sandbox that runs nothing of its image's, and that any other can connect to unless its own
	// policy forbids that. Others are confirmed to be cut off by trying.
	Witness bool `json:"witness,omitempty"`
	// Hidden are absolute host paths, with no links in them, that an Environment
	// which shows any of the host's files must leave out.
	Hidden []string `json:"hidden,omitempty"`
	// MinLifetimeMS is how long the sandbox is needed, if the host knows.
	MinLifetimeMS int64 `json:"min_lifetime_ms,omitempty"`
	// Labels are legal Kubernetes labels. One, LabelCreate, is always there.
	Labels map[string]string `json:"labels,omitempty"`
}

// LabelCreate has a value that no other create is given, so a sandbox can be
// found when the reply to its create was lost.
const LabelCreate = "paddock.create"

// Resources are limits. Zero leaves one to the Environment. An MB is 2^20 bytes.
type Resources struct {
	CPUs      float64 `json:"cpus,omitempty"`
	MemoryMB  int64   `json:"memory_mb,omitempty"`
	StorageMB int64   `json:"storage_mb,omitempty"`
	GPUs      int     `json:"gpus,omitempty"`
}

// Volume is named storage that is made on first use and outlives its sandboxes.
type Volume struct {
	Name     string `json:"name"` // lower-case letters, digits and hyphens
	Path     string `json:"path,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// The modes of a [Network].
const (
	NetworkPublic    = "public"
	NetworkNone      = "no-network"
	NetworkAllowlist = "allowlist"
)

// Network is a policy for outgoing traffic. The zero Network is public.
type Network struct {
	Mode string `json:"mode,omitempty"`
	// Hosts, for an allowlist, are names, "*.domain", addresses or CIDR ranges.
	Hosts []string `json:"hosts,omitempty"`
}

// IsPublic reports whether n restricts nothing.
func (n Network) IsPublic() bool { return n.Mode == "" || n.Mode == NetworkPublic }

// The states of a [Sandbox].
const (
	StatePending = "pending"
	StateRunning = "running"
	StatePaused  = "paused"
	StateStopped = "stopped" // it will run nothing more, but has yet to be destroyed
)

// Sandbox is one that exists.
type Sandbox struct {
	// Handle is all that the plugin needs to find the sandbox again. It is shown
	// to people and stored in run directories, so it holds no secret. Create and
	// list give the same one.
	Handle string `json:"handle"`
	// Workspace is the absolute path that commands start in. After create, the
	// host makes the directory unless WorkspaceMade. List may leave it empty.
	Workspace     string `json:"workspace,omitempty"`
	WorkspaceMade bool   `json:"workspace_made,omitempty"`
	// State and Labels are needed only from list.
	State  string            `json:"state,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// CreatedMS and ExpiresMS count from the Unix epoch. Zero is unknown, or never.
	CreatedMS int64 `json:"created_ms,omitempty"`
	ExpiresMS int64 `json:"expires_ms,omitempty"`
	// The rest are read only from create. ImageDigest identifies the content of the
	// image that the sandbox really started from, and MemoryMB is its limit, if any.
	ImageDigest string    `json:"image_digest,omitempty"`
	MemoryMB    int64     `json:"memory_mb,omitempty"`
	Footprint   Footprint `json:"footprint,omitzero"`
	// Services holds, by name, a handle for each but the main one. It serves only for a stream or an exec.
	Services map[string]string `json:"services,omitempty"`
	// Address is the IP address at which other sandboxes reach a witness.
	Address string `json:"address,omitempty"`
	// Pulled says that the image had to be fetched for it.
	Pulled bool `json:"pulled,omitempty"`
	// Identity is the host's note of the default user, taken before any agent could lie about it.
	// A plugin leaves it empty.
	Identity string `json:"identity,omitempty"`
}

// Footprint says where a sandbox on the host's own machine can be found. When the
// machine runs out of something, the host measures there who took it.
type Footprint struct {
	// Dir is the host directory that holds the files which the sandbox writes.
	Dir string `json:"dir,omitempty"`
	// Its processes are those that descend from one with this [Process] Tag, and
	// those whose control group has Cgroup in its name.
	Tag    string `json:"tag,omitempty"`
	Cgroup string `json:"cgroup,omitempty"`
}

// Handle names a sandbox.
type Handle struct {
	Handle string `json:"handle"`
}

// Selector asks for the sandboxes, in any state, that have all these labels.
type Selector struct {
	Labels map[string]string `json:"labels,omitempty"`
}

// Matches reports whether a sandbox with these labels is asked for.
func (s Selector) Matches(labels map[string]string) bool {
	for key, want := range s.Labels {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// Sandboxes is the answer to a Selector.
type Sandboxes struct {
	Sandboxes []Sandbox `json:"sandboxes,omitempty"`
}

// DefaultMaxOutput is the cap on each stream of a [Command] that sets none.
const DefaultMaxOutput = 10 << 20

// Command is something to run in a sandbox. It ends when its first process
// exits, even if a child still holds its output; what it started lives on.
type Command struct {
	// Exactly one of Argv and Shell is set. Shell is a line for "sh -c". As in a
	// shell, a program that is missing exits 127 and one that cannot run 126.
	Argv  []string `json:"argv,omitempty"`
	Shell string   `json:"shell,omitempty"`
	// Cwd is NotFound if it is missing. An Environment always gets an absolute one.
	Cwd string            `json:"cwd,omitempty"`
	Env map[string]string `json:"env,omitempty"`
	// User is a name, a uid or "uid:gid". Empty is the sandbox's default.
	User  string `json:"user,omitempty"`
	Stdin Data   `json:"stdin,omitzero"`
	// A timeout, like a cancel, ends the whole process group, or with LeaderOnly
	// the first process alone: TERM, then KILL. Either gives a result, not an
	// error, and only once those processes are gone. Zero is no limit.
	TimeoutMS  int64 `json:"timeout_ms,omitempty"`
	LeaderOnly bool  `json:"leader_only,omitempty"`
	// SpareServices ends an agent program, and leaves its services to be graded: what has left the group,
	// has outlived its parent, or is a shell's background job. An Environment is never sent it.
	SpareServices bool `json:"spare_services,omitempty"`
	// Chore says that a Benchmark's command is housekeeping, and no part of the verifier, so that the programs which
	// it names are not taken for the verifier's. An Environment is never sent it.
	Chore bool `json:"chore,omitempty"`
	// MaxOutput caps each stream. Of a longer one, the last MaxOutput/2 bytes
	// are kept and the rest of the cap is filled from its start.
	MaxOutput int64 `json:"max_output,omitempty"`
}

// Args returns Argv, or the arguments that run Shell.
func (c *Command) Args() []string {
	if len(c.Argv) > 0 {
		return c.Argv
	}
	return []string{"/bin/sh", "-c", c.Shell}
}

// OutputCap returns MaxOutput or its default.
func (c *Command) OutputCap() int64 {
	if c.MaxOutput > 0 {
		return c.MaxOutput
	}
	return DefaultMaxOutput
}

// Cut applies the command's cap to a whole stream, and counts what it left out.
func (c *Command) Cut(stream Data) (kept Data, omitted int64) {
	size, limit := stream.Len(), c.OutputCap()
	if size <= limit {
		return stream, 0
	}
	return Join(stream.Slice(0, limit-limit/2), stream.Slice(size-limit/2, size)), size - limit
}

// Exec runs a Command in a sandbox.
type Exec struct {
	Handle  string  `json:"handle"`
	Command Command `json:"command"`
}

// The exit codes that the host reports for a command that was ended for it.
const (
	ExitTimedOut = 124
	ExitCanceled = 130
)

// ExecResult is how a command ended.
type ExecResult struct {
	// ExitCode is 128+N after signal N.
	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out,omitempty"`
	Canceled bool `json:"canceled,omitempty"`
	Stdout   Data `json:"stdout,omitzero"`
	Stderr   Data `json:"stderr,omitzero"`
	// StdoutOmitted and StderrOmitted count the bytes cut from the middle.
	StdoutOmitted int64 `json:"stdout_omitted,omitempty"`
	StderrOmitted int64 `json:"stderr_omitted,omitempty"`
}

// Upload writes regular files, at absolute paths, for the sandbox's default
// user. A path that is a directory is [IsDirectory].
type Upload struct {
	Handle string `json:"handle"`
	Files  []File `json:"files"`
}

// Download reads a regular file at an absolute path, following links. It may
// be [NotFound], [IsDirectory] or, past MaxBytes, [TooLarge].
type Download struct {
	Handle   string `json:"handle"`
	Path     string `json:"path"`
	MaxBytes int64  `json:"max_bytes"`
}

// Build makes an image from a Dockerfile.
type Build struct {
	// Context is a tar archive with the Dockerfile at its top.
	Context Data `json:"context"`
	// Digest identifies the context's content, for caching.
	Digest   string `json:"digest"`
	Platform string `json:"platform,omitempty"`
	Recipe   Recipe `json:"recipe,omitzero"`
}

// Image names an image for [SandboxSpec].
type Image struct {
	Image string `json:"image"`
	// Digest, from resolve, is the ImageDigest that a new [Sandbox] would have.
	Digest string `json:"digest,omitempty"`
}

// SetNetwork changes a sandbox's policy before it returns.
type SetNetwork struct {
	Handle  string  `json:"handle"`
	Network Network `json:"network"`
}

// Renew moves a sandbox's expiry to TTLMS from now. Repeats do not add up.
type Renew struct {
	Handle string `json:"handle"`
	TTLMS  int64  `json:"ttl_ms"`
}

// Snapshot names a snapshot for [SandboxSpec].
type Snapshot struct {
	Snapshot string `json:"snapshot"`
}

// CopyShared offers an Environment the chance to copy a host file, or the
// content of a host directory, to Path from storage that the sandbox shares.
type CopyShared struct {
	Handle string `json:"handle"`
	Source string `json:"source"`
	Path   string `json:"path"`
}

// Copied says whether it did. If not, the host copies from the path From in the
// sandbox or, with none, uploads the source.
type Copied struct {
	Copied bool   `json:"copied"`
	From   string `json:"from,omitempty"`
}
