package abi

// Calls that a Harness answers.
const (
	CallPlan    = "plan"    // PlanQuery → Plan; before the run, with FeaturePlan
	CallSetup   = "setup"   // Empty → Empty; once a trial, with FeatureSetup
	CallProgram = "program" // Empty → Program; before the run, with FeatureProgram
	// CallRun works on one step. When its time is up it is canceled, and must
	// stop its agent; whatever Answer it still returns is graded.
	CallRun = "run" // Assignment → Answer
)

// Features of a Harness that say which tasks it can be given.
const (
	FeatureHistory    Feature = "history"    // its agent continues Assignment.History
	FeatureVision     Feature = "vision"     // its agent is shown Assignment.Images
	FeaturePromptless Feature = "promptless" // it reads no prompt, and so needs no task's history or skills
)

// Requests for a Harness.
const (
	RequestSolve = "solution.apply" // Empty → Answer; the Benchmark solves this step; needs CapSolution
)

// RequestSave keeps files among the trial's own, at relative paths. A Benchmark
// or a Harness may make it at any point of a trial.
const RequestSave = "trial.save" // Files → Empty

// TaskRef identifies a task without giving anything away.
type TaskRef struct {
	ID    string `json:"id"`
	Index int    `json:"index"` // position among all the Benchmark's tasks, from 0
}

// PlanQuery lists some of the tasks that are about to be run.
type PlanQuery struct {
	Tasks []TaskRef `json:"tasks"`
}

// Plan is for a Harness that can make only so many attempts at a task.
type Plan struct {
	// Attempts has a number for each task of the query. Zero leaves it out of the run.
	Attempts []int `json:"attempts"`
	// Digests, if given, has for each task a value that changes when the
	// Harness's own input for it does. It joins the trial's identity.
	Digests []string `json:"digests,omitempty"`
	// Notes, if given, has for each task a text that comes back in its Assignments.
	// The instance that runs a trial may not be the one that planned it.
	Notes []string `json:"notes,omitempty"`
	// Problems stop the run before it starts.
	Problems []string `json:"problems,omitempty"`
}

// Assignment is all that a Harness is told.
type Assignment struct {
	Task    TaskRef `json:"task"`
	Attempt int     `json:"attempt"`        // from 1
	Step    int     `json:"step,omitempty"` // from 0
	Prompt  Data    `json:"prompt,omitzero"`
	// Images go with Prompt, with FeatureVision.
	Images []Part `json:"images,omitempty"`
	// History is what was said before Prompt, with FeatureHistory. It has no
	// system message, and a result for each tool call.
	History []Message `json:"history,omitempty"`
	// HasMCP says that the task or the operator has servers for the agent, with FeatureMCP.
	HasMCP bool `json:"has_mcp,omitempty"`
	// Note is the task's, from the Harness's own Plan.
	Note string `json:"note,omitempty"`
	// TimeoutMS is how long it has. Zero is no limit.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
}

// Question returns the message that puts the assignment to a model.
func (a Assignment) Question() Message {
	return Message{From: FromUser, Parts: append(Say(FromUser, a.Prompt).Parts, a.Images...)}
}

// Flags for the ways in which an agent ends early. Such a trial is still graded.
const (
	FlagAgentTimeout    = "agent_timeout"
	FlagAgentFailed     = "agent_failed" // its program exited non-zero
	FlagLimitReached    = "limit_reached"
	FlagContextOverflow = "context_overflow"
)

// Answer is what an agent says at its end. Its work may instead be in the sandbox.
type Answer struct {
	Answer Data     `json:"answer,omitzero"`
	Flags  []string `json:"flags,omitempty"`
}
