package abi

// CallAnalyze is the call that an Analyzer answers, for a trial that has ended. With [CapModel], it may ask the
// judge, and the host then marks its findings as model-labelled.
const CallAnalyze = "analyze" // Review → Findings

// Review is a finished trial.
type Review struct {
	TaskID  string `json:"task_id"`
	Attempt int    `json:"attempt"`
	// Score is absent if the trial is an error.
	Score *float64 `json:"score,omitempty"`
	Flags []string `json:"flags,omitempty"`
	// Steps are those of its trajectory, as far as the first 16 MiB of that.
	Steps []Said `json:"steps,omitempty"`
}

// Said is a step of a trajectory.
type Said struct {
	// Step is its number, from 1.
	Step int `json:"step"`
	// Source is "system", "user" or "agent".
	Source    string   `json:"source"`
	Text      Data     `json:"text,omitzero"`
	Reasoning Data     `json:"reasoning,omitzero"`
	Calls     []Called `json:"calls,omitempty"`
}

// Called is a tool call, and what came of it.
type Called struct {
	Name      string `json:"name"`
	Arguments Data   `json:"arguments,omitzero"` // JSON
	Result    Data   `json:"result,omitzero"`
	IsError   bool   `json:"is_error,omitempty"`
}

// Findings are what an Analyzer has to say of a trial. The host keeps the first 100.
type Findings struct {
	Findings []Finding `json:"findings,omitempty"`
}

// Finding is one of them.
type Finding struct {
	// Name is a short word for its kind, by which reports count and filter.
	Name string `json:"name"`
	// Step is the one that shows it.
	Step   int    `json:"step"`
	Detail string `json:"detail,omitempty"`
}
