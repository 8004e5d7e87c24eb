package abi

// Requests of [CapExec]. A program that is not installed is [Unsupported], and a
// missing Dir is [NotFound].
const (
	RequestExecRun    = "exec.run"    // Process → ProcessResult; when aborted, the result says Canceled
	RequestExecSpawn  = "exec.spawn"  // Process → Empty, once started; it has no streams and outlives the host
	RequestExecSignal = "exec.signal" // Signal → Signaled
)

// Requests of [CapExec] that a [CallStream] can make, once.
const (
	// The program's stdin, after Stdin, and its stdout are the host's.
	RequestExecAttach = "exec.attach" // Process → ProcessResult, as for exec.run
	// It is for sandboxes whose commands are the host's own processes, and needs "/bin/sh" to be granted.
	// The daemon's code then runs inside the host, and gives each command the Env, Tag and Anchor.
	RequestExecServe = "exec.serve" // Process → Empty, at once
)

// Process is a host program to run in a session of its own, with the meaning
// that [Command] gives to the fields they share.
type Process struct {
	// Argv starts with a granted program, which the host looks up on its own PATH.
	Argv []string `json:"argv"`
	Dir  string   `json:"dir,omitempty"`
	// Env is added to the variables that the manifest names. There are no others.
	Env map[string]string `json:"env,omitempty"`
	// SecretEnv needs CapReveal.
	SecretEnv  map[string]Secret `json:"secret_env,omitempty"`
	Stdin      Data              `json:"stdin,omitzero"`
	TimeoutMS  int64             `json:"timeout_ms,omitempty"`
	MaxOutput  int64             `json:"max_output,omitempty"`
	LeaderOnly bool              `json:"leader_only,omitempty"`
	// Tag marks the process and its descendants for a later Signal, from any
	// process of Paddock. The mark is an inherited variable: it is a way to tidy
	// up, not a boundary.
	Tag string `json:"tag,omitempty"`
	// Anchor is a file that stands for a sandbox on the host. The reply is [Gone] if
	// it is missing before the program starts, or once the program has been killed.
	Anchor string `json:"anchor,omitempty"`
	// Until is for a program that relays a command elsewhere, and lasts as long
	// as anything holds that command's output. Once each stream has carried this
	// text and then ended its line, the host ends the program and replies. The
	// text and all that follows are left out of the output.
	Until string `json:"until,omitempty"`
}

// ProcessResult is how a Process ended.
type ProcessResult struct {
	ExecResult
	// Trailer is what followed Until on its line of stdout, if the host got that far.
	Trailer string `json:"trailer,omitempty"`
}

// Signal sends a signal to every live process that this plugin marked with Tag,
// and to the process groups that they lead.
type Signal struct {
	Tag string `json:"tag"`
	// Name is "KILL", "TERM", "INT", "STOP" or "CONT". Empty sends nothing and
	// only counts. After "KILL", the reply waits until the processes are gone.
	Name string `json:"name,omitempty"`
}

// Signaled says how many processes were found.
type Signaled struct {
	Count int `json:"count"`
}
