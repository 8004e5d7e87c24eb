package abi

// Calls that a Benchmark answers. A trial is: prepare, the Harness's setup, and
// then for each step the Harness's run and verify. Each later step may have a
// prepare of its own.
const (
	CallTasks   = "tasks"   // TaskQuery → TaskPage; bad data is BadSettings, with the place
	CallPrepare = "prepare" // Trial → Empty; only for a Step that says Prepare
	CallSolve   = "solve"   // Trial → Answer; does what a perfect agent would; optional
	CallVerify  = "verify"  // Trial → Verdict
)

// TaskQuery asks for the page at Cursor. The first is at "".
type TaskQuery struct {
	Cursor string `json:"cursor,omitempty"`
}

// TaskPage is some tasks, in a stable order. Next is empty on the last page.
type TaskPage struct {
	Tasks []Task `json:"tasks,omitempty"`
	Next  string `json:"next,omitempty"`
	// Problems are mistakes in the data set, each with its place. Any stops the
	// run before it starts, and all are reported together.
	Problems []string `json:"problems,omitempty"`
}

// Task is one problem to solve.
type Task struct {
	ID string `json:"id"`
	// Digest changes when anything in the task that affects its result does.
	Digest string `json:"digest"`
	// Where says where the task is defined, such as "tasks.jsonl:7".
	Where string `json:"where,omitempty"`
	// Sandbox is the agent's, and Others are those that only the Benchmark uses.
	Sandbox TaskSandbox            `json:"sandbox,omitzero"`
	Others  map[string]TaskSandbox `json:"others,omitempty"`
	// Needs are features of the Environment, besides those that the rest implies.
	Needs []Feature `json:"needs,omitempty"`
	// Unsupported says why the task cannot be run, if it cannot.
	Unsupported string `json:"unsupported,omitempty"`
	Steps       []Step `json:"steps"`
	// NoSandbox says that the Benchmark's own calls for this task touch none.
	NoSandbox bool `json:"no_sandbox,omitempty"`
	// Judged says that verify will ask the judge model.
	Judged bool `json:"judged,omitempty"`
	// Hidden are host files with the task's tests or answers that no parameter
	// names. No sandbox shows them.
	Hidden []string `json:"hidden,omitempty"`
	// Fields come back in each Trial. No Harness sees them.
	Fields map[string]Data `json:"fields,omitempty"`
	// Start says what prepare puts before the agent, so that saved work can be graded again once the rest of the
	// task has changed. Without it, a task that has a prepare must keep its Digest.
	Start *Start `json:"start,omitempty"`
	// Metadata is what tasks are chosen and scores broken down by. A list or a map is written as JSON.
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Start names what a task's starting state is made of, besides its Sandbox.
type Start struct {
	// Fields are names of the task's own.
	Fields []string `json:"fields,omitempty"`
	// Files are granted host files or directories, each under a name that stays the same if the data set moves.
	Files map[string]string `json:"files,omitempty"`
}

// TaskSandbox is what a task may say about a sandbox. It can tighten the
// operator's network policy and never loosen it.
type TaskSandbox struct {
	// Image is the task's own. BuildDir, used if there is none, is a granted host
	// directory with a Dockerfile, less what its .dockerignore names.
	// DefaultImage is the last resort.
	Image          string `json:"image,omitempty"`
	BuildDir       string `json:"build_dir,omitempty"`
	Recipe         Recipe `json:"recipe,omitzero"`
	BuildTimeoutMS int64  `json:"build_timeout_ms,omitempty"`
	DefaultImage   string `json:"default_image,omitempty"`
	Platform       string `json:"platform,omitempty"`
	// Workdir, if relative, lies under the Environment's default workspace.
	Workdir      string            `json:"workdir,omitempty"`
	ImageWorkdir bool              `json:"image_workdir,omitempty"`
	Dirs         []string          `json:"dirs,omitempty"`
	Env          map[string]string `json:"env,omitempty"`
	// SecretEnv is given to every command, and needs CapReveal.
	SecretEnv map[string]Secret `json:"secret_env,omitempty"`
	// Resources are left out on an Environment that cannot limit them, except GPUs.
	Resources Resources `json:"resources,omitzero"`
	Network   Network   `json:"network,omitzero"`
	// Services are as in [SandboxSpec].
	Services []Service `json:"services,omitempty"`
}

// Step is one prompt and its grading. A zero timeout takes the host's default.
type Step struct {
	Name    string `json:"name,omitempty"`
	Prompt  Data   `json:"prompt,omitzero"`
	Prepare bool   `json:"prepare,omitempty"`
	// Images are parts of the type [PartImage] that go with Prompt. A Harness without FeatureVision finds them as
	// files in its workspace. One that has a model and no sandbox is refused the task.
	Images []Part `json:"images,omitempty"`
	// HistoryFile is a granted host file in ATIF: a conversation that Prompt
	// continues. A Harness without FeatureHistory is refused the task.
	HistoryFile string `json:"history_file,omitempty"`
	// SkillsDir is a directory of the agent's sandbox. The host adds the name,
	// description and path of each */SKILL.md in it to Prompt. A Harness
	// without CapSandbox is refused the task.
	SkillsDir string `json:"skills_dir,omitempty"`
	// MCPServers give the agent more tools.
	MCPServers []MCPServer `json:"mcp_servers,omitempty"`
	// User is who the agent's commands run as.
	User             string `json:"user,omitempty"`
	PrepareTimeoutMS int64  `json:"prepare_timeout_ms,omitempty"`
	AgentTimeoutMS   int64  `json:"agent_timeout_ms,omitempty"`
	VerifyTimeoutMS  int64  `json:"verify_timeout_ms,omitempty"`
	// Apart says that verify takes only files from the agent's sandbox, and runs nothing of the task's there.
	Apart bool `json:"apart,omitempty"`
	// AgentNetwork and VerifyNetwork replace the sandbox's own policy for that phase.
	AgentNetwork  *Network `json:"agent_network,omitempty"`
	VerifyNetwork *Network `json:"verify_network,omitempty"`
}

// Trial tells a Benchmark which step of which task to work on.
type Trial struct {
	TaskID string          `json:"task_id"`
	Step   int             `json:"step,omitempty"` // from 0
	Fields map[string]Data `json:"fields,omitempty"`
	// Answer and Earlier, the rewards of the steps before, are for verify.
	Answer  Data                 `json:"answer,omitzero"`
	Earlier []map[string]float64 `json:"earlier,omitempty"`
	// Again says that verify has been called for this step before, and that its
	// tests may not have started. The sandboxes are as that call left them, and
	// its flags stand.
	Again bool `json:"again,omitempty"`
	// Lingering says that processes from the agent's turn, or from before, may still run in its sandbox.
	Lingering bool `json:"lingering,omitempty"`
}

// Verdict grades a trial so far. The last one stands.
//
// A candidate that hangs or crashes under test gets a low score. A verifier that
// could not run gives no Verdict, but the error [VerifierFailed].
type Verdict struct {
	// Score is finite. A trial passes with 1 or more.
	Score float64 `json:"score"`
	// Rewards default to the Score, named "reward".
	Rewards map[string]float64 `json:"rewards,omitempty"`
	// StepRewards are this step's own, if they differ from the trial's.
	StepRewards map[string]float64 `json:"step_rewards,omitempty"`
	// Flags are short names for things that a reader of the score should know.
	Flags []string `json:"flags,omitempty"`
	// Tampered names the files of the verifier's that the agent may have changed, each with a reason.
	Tampered []string `json:"tampered,omitempty"`
	// Stop skips the remaining steps.
	Stop bool `json:"stop,omitempty"`
	// Log is the verifier's output, kept among the trial's files.
	Log Data `json:"log,omitzero"`
}
