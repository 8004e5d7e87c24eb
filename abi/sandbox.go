package abi

// Requests of [CapSandbox], by which a Benchmark or a Harness works in its
// trial's sandboxes. Each is created on first use. The empty name is the
// agent's, and the only one that a Harness can reach. Relative paths start at
// the workspace.
const (
	RequestSandboxInfo     = "sandbox.info"     // SandboxName → SandboxInfo
	RequestSandboxExec     = "sandbox.exec"     // SandboxExec → ExecResult
	RequestSandboxUpload   = "sandbox.upload"   // SandboxUpload → Empty
	RequestSandboxDownload = "sandbox.download" // SandboxDownload → Data
	RequestSandboxCopy     = "sandbox.copy"     // SandboxCopy → Empty; needs CapFile on the source
	RequestSandboxTransfer = "sandbox.transfer" // SandboxTransfer → Empty; for Benchmarks
	RequestSandboxCollect  = "sandbox.collect"  // SandboxCollect → Empty
	RequestSandboxTool     = "sandbox.tool"     // Part, a tool call → Message, its result; in the agent's sandbox
	RequestSandboxDestroy  = "sandbox.destroy"  // SandboxName → Empty; for Benchmarks that are done with one early
)

// RequestSandboxKeepShell gives the agent's tools, from now on in this trial, a shell that keeps its
// directory and variables from one "execute" to the next.
const RequestSandboxKeepShell = "sandbox.keep_shell" // Empty → Empty

// Requests of [CapSandbox] for a command that is talked to as it runs. One that still runs when its call ends is
// canceled.
const (
	RequestSandboxStart  = "sandbox.start"  // SandboxExec → Running; the command's own Stdin is not used
	RequestSandboxFeed   = "sandbox.feed"   // Feed → Empty, once the command has taken it, or has ended
	RequestSandboxFollow = "sandbox.follow" // Running → Data, more of its stdout; empty once it has ended
	RequestSandboxStop   = "sandbox.stop"   // Running → ExecResult, with no stdout; it cancels one that still runs
)

// Running is a command that has been started.
type Running struct {
	ID int `json:"id"`
}

// Feed is more of its stdin.
type Feed struct {
	ID   int  `json:"id"`
	Data Data `json:"data"`
}

// SandboxName names one of the trial's sandboxes.
type SandboxName struct {
	Sandbox string `json:"sandbox,omitempty"`
}

// SandboxInfo describes it.
type SandboxInfo struct {
	Workspace string    `json:"workspace"`
	Features  []Feature `json:"features,omitempty"`
}

// SandboxExec runs a command, with WORKSPACE set. A Harness's commands run as
// the step's user, except during setup.
type SandboxExec struct {
	Sandbox string  `json:"sandbox,omitempty"`
	Command Command `json:"command"`
	// SecretEnv needs CapReveal. The values enter no argument list and no guest.
	SecretEnv map[string]Secret `json:"secret_env,omitempty"`
}

// SandboxUpload writes files.
type SandboxUpload struct {
	Sandbox string `json:"sandbox,omitempty"`
	Files   []File `json:"files"`
}

// SandboxDownload reads a file.
type SandboxDownload struct {
	Sandbox string `json:"sandbox,omitempty"`
	Path    string `json:"path"`
	// MaxBytes makes a longer file [TooLarge]. Zero is 1 GiB.
	MaxBytes int64 `json:"max_bytes,omitempty"`
}

// SandboxCopy copies a host file to Path, or a host directory's content into it.
type SandboxCopy struct {
	Sandbox string `json:"sandbox,omitempty"`
	Source  string `json:"source"`
	Path    string `json:"path"`
	// Omit and Follow hold paths relative to a directory: entries to leave out,
	// and links to copy as what they lead to. Other links stay links.
	Omit   []string `json:"omit,omitempty"`
	Follow []string `json:"follow,omitempty"`
	// User, for Benchmarks, is who writes and owns a directory's content.
	User string `json:"user,omitempty"`
}

// SandboxCollect saves a file or directory of the sandbox among the trial's files.
type SandboxCollect struct {
	Sandbox string `json:"sandbox,omitempty"`
	Path    string `json:"path"`
	// As is the relative path to save it under.
	As string `json:"as"`
	// Exclude holds tar patterns of entries to leave out.
	Exclude []string `json:"exclude,omitempty"`
}

// SandboxTransfer copies a file or directory from one of the trial's sandboxes
// to the same path in another.
type SandboxTransfer struct {
	From    string   `json:"from,omitempty"`
	To      string   `json:"to,omitempty"`
	Path    string   `json:"path"`
	Exclude []string `json:"exclude,omitempty"`
	// User is who reads and writes a directory, or with Confine a file too.
	User string `json:"user,omitempty"`
	// Confine leaves out special files and the links that lead out of Path, and
	// clears set-id bits and others' right to write. A Path that is a link to a
	// file is then NotFound.
	Confine bool `json:"confine,omitempty"`
}
