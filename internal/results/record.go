package results

import (
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// The statuses of a [Trial].
const (
	StatusScored = "scored"
	StatusError  = "error"
)

// The phases of a trial.
const (
	PhaseCreate  = "create"
	PhasePrepare = "prepare"
	PhaseSetup   = "setup"
	PhaseAgent   = "agent"
	PhaseSave    = "save"    // of the agent's work
	PhaseRestore = "restore" // of saved work, in place of the agent
	PhaseVerify  = "verify"
	PhaseControl = "control" // the same task with the reference solution, to test a suspicion
)

// Trial is a line of trials.jsonl. The last one for a task and attempt stands.
type Trial struct {
	Format  int    `json:"format"`
	TaskID  string `json:"task_id"`
	Attempt int    `json:"attempt"` // from 1
	Status  string `json:"status"`
	// Score is null for an error. A trial passes with 1 or more.
	Score   *float64           `json:"score"`
	Rewards map[string]float64 `json:"rewards"`
	Flags   []string           `json:"flags"`
	Error   *Error             `json:"error,omitempty"`
	// Forfeit says that the score is 0 because the agent left nothing that could be graded.
	Forfeit bool `json:"forfeit,omitempty"`
	// Evidence is what the host found when it looked into a failure.
	Evidence []string `json:"evidence,omitempty"`
	// Tampered names the files by which the agent altered the verifier, each with a reason.
	Tampered []string `json:"tampered,omitempty"`
	// Steps is given for a task of more than one.
	Steps []Step `json:"steps,omitempty"`
	// Answer is the start of the agent's. A long one is whole in the file "answer.txt".
	Answer string `json:"answer,omitempty"`
	// Retries counts the tries before this one that ended in an infrastructure error.
	Retries int    `json:"retries,omitempty"`
	Image   string `json:"image,omitempty"`
	// Images are all that it used, if the Environment gives digests.
	Images []Image `json:"images,omitempty"`
	// Kept are the handles of sandboxes left running on purpose.
	Kept []string `json:"kept,omitempty"`
	// Snapshots are those that the provider took for it.
	Snapshots []string `json:"snapshots,omitempty"`

	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Phases holds the seconds spent in each, and Usage what was used in each.
	// Both include the retries.
	Phases map[string]float64 `json:"phases,omitempty"`
	Usage  map[string]Usage   `json:"usage,omitempty"`
	// AnsweredBy holds, by role, the servers' own names for the models that answered.
	AnsweredBy map[string][]string `json:"answered_by,omitempty"`
	// Dir holds the trial's files, if it has any. It is relative to the run directory.
	Dir string `json:"dir,omitempty"`
}

// The names of a trial's files that reports know.
const (
	FileTrajectory = "trajectory.json"
	FileAnswer     = "answer.txt"
	FileVerifier   = "verifier.log"
	FileJudge      = "judge-trajectory.json" // what the judge was asked, and said
)

// FlagTampered marks a trial whose agent altered the programs that its verifier runs, or what they load.
const FlagTampered = "tampered"

// Ended returns when the trial did.
func (t *Trial) Ended() time.Time {
	return t.Started.Add(time.Duration(t.Seconds * float64(time.Second)))
}

// Passed reports whether it has a score of 1 or more.
func (t *Trial) Passed() bool { return t.Status == StatusScored && t.Score != nil && *t.Score >= 1 }

// Untampered returns its score, which is at most 0 if it is flagged as tampered, or nil for an error.
func (t *Trial) Untampered() *float64 {
	if t.Score != nil && *t.Score > 0 && slices.Contains(t.Flags, FlagTampered) {
		return new(0.0)
	}
	return t.Score
}

// Error is why a trial has no score.
type Error struct {
	Code    abi.Code `json:"code"`
	Phase   string   `json:"phase"`
	Message string   `json:"message"`
}

// Step is the outcome of one step.
type Step struct {
	Name    string             `json:"name,omitempty"`
	Rewards map[string]float64 `json:"rewards"`
}

// Failure returns why an errored trial has no score, even if its record does not say.
func (t *Trial) Failure() Error {
	if t.Error == nil {
		return Error{Code: abi.Internal, Message: "the record gives no cause"}
	}
	return *t.Error
}
