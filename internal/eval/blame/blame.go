// Package blame decides whose fault it is that a trial did not pass.
//
// A score is a statement about the agent. So a failure of the machine, the network
// or a service must be an error, and a failure of the agent's must be a score,
// however it shows. The rules are here and nowhere else. They ask a [Trial] for
// evidence only as they need it, since some of it is costly.
package blame

import (
	"context"
	"fmt"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// Exhausted is the code of a trial that failed while the machine was out of something.
const Exhausted abi.Code = "machine_exhausted"

// The flags of a failure that the evidence puts on the agent.
const (
	FlagExhaustedMachine = "exhausted_machine"
	FlagOutOfMemory      = "out_of_memory"
	FlagBrokeSandbox     = "broke_sandbox"
	FlagVerifierTimeout  = "verifier_timeout"
	FlagTestsNotStarted  = "tests_not_started"
	FlagStoppedEarly     = "stopped_early"
)

// Kind is a kind of stage.
type Kind int

const (
	// BeforeAgent is any stage before the agent's first turn.
	BeforeAgent Kind = iota
	// Other is the agent's turn, or a later stage that a control cannot test: it ran
	// no command, or the host ended it for a lost sandbox or model.
	Other
	// Verify and Prepare are the Benchmark's commands on what the agent has left.
	Verify
	Prepare
)

// Outcome is how a stage ended.
type Outcome struct {
	Kind Kind
	// Err is nil if the stage did its job. Passed says that nothing is left to
	// explain, and Score is that of a verdict.
	Err    error
	Passed bool
	Score  float64
	Signs
}

// Damage is what was done to a trial's sandboxes from inside.
type Damage struct {
	// OutOfMemory says that something was killed for a sandbox's own limit.
	OutOfMemory bool
	// Wrecked says how a sandbox came to be of no more use, if one did.
	Wrecked string
}

// Control is the same stage on new sandboxes, after the reference solution. With
// none to be had, it is not Solved, and the sandboxes are untouched.
type Control struct {
	Outcome
	Solved bool
	// Withheld says that the solution was left out because the trial had applied it.
	Withheld bool
}

// Trial gives evidence about a stage that has just ended.
type Trial interface {
	// Shortage names what the machine ran out of while the trial was on it, if
	// anything, and says whether the trial had taken most of that.
	Shortage() (resource string, own bool)
	// Damage examines the sandboxes. It need look for a wreck only after a failure.
	Damage(ctx context.Context, failed bool) Damage
	// Control returns an error if the control could not get as far as the stage.
	Control(context.Context) (Control, error)
	// Repeat carries the stage out again, on the same sandboxes.
	Repeat(context.Context) Outcome
}

// Ruling is what a stage comes to.
type Ruling struct {
	// Err makes the trial an error. Otherwise the stage's last verdict stands, and
	// if it gave none, the trial is Forfeit: it ends here, as the agent's failure.
	Err     error
	Forfeit bool
	Flags   []string
	// Evidence is what was found, for the trial's record.
	Evidence []string
}

// Judge rules on a stage.
func Judge(ctx context.Context, t Trial, o Outcome) Ruling {
	j := judge{trial: t}
	if !j.settle(ctx, o) {
		j.control(ctx, o)
	}
	return j.Ruling
}

type judge struct {
	trial Trial
	Ruling
}

func (j *judge) note(format string, args ...any) {
	j.Evidence = append(j.Evidence, fmt.Sprintf(format, args...))
}

// convict makes an outcome the agent's.
func (j *judge) convict(o Outcome, flags ...string) {
	j.Forfeit, j.Flags = o.Err != nil, append(j.Flags, flags...)
	if o.Err != nil {
		j.note("it ended with: %v", o.Err)
	}
}

// settle rules on an outcome, unless that takes a control.
func (j *judge) settle(ctx context.Context, o Outcome) (settled bool) {
	if o.Passed || IsFatal(o.Err) || hasCode(o.Err, abi.ModelUnavailable) {
		j.Err = o.Err
		return true
	}
	switch resource, own := j.trial.Shortage(); {
	case resource != "" && own && o.Kind != BeforeAgent:
		j.note("the machine ran out of %s, and this trial had taken most of it", resource)
		j.convict(o, FlagExhaustedMachine)
		return true
	case resource != "":
		j.Err = abi.Errorf(Exhausted, "the machine ran out of %s during the trial, and %s", resource, o)
		return true
	case o.Kind == BeforeAgent:
		j.Err = o.Err
		return true
	}

	damage := j.trial.Damage(ctx, o.Err != nil)
	if damage.OutOfMemory && !slices.Contains(j.Flags, FlagOutOfMemory) {
		j.note("a process was killed for the sandbox's limit on memory")
		j.Flags = append(j.Flags, FlagOutOfMemory)
	}
	switch {
	case damage.Wrecked != "":
		j.note("%s", damage.Wrecked)
		j.convict(o, FlagBrokeSandbox)
	case o.Kind == Other || IsTransient(o.Err) || !o.isSuspect():
		j.Err = o.Err
	default:
		return false
	}
	return true
}

// control rules on a stage that timed out, or whose tests may never have started.
func (j *judge) control(ctx context.Context, o Outcome) {
	j.note("%s", o)
	c, err := j.trial.Control(ctx)
	if err != nil {
		j.Err = fmt.Errorf("%s, and a control could not tell why: %w", o, err)
		return
	}
	confirmed := c.confirms(o)
	j.note("%s", c)

	if c.allowsRepeat(o, confirmed) {
		o = j.trial.Repeat(ctx)
		j.note("on a second go, %s", o)
		if j.settle(ctx, o) {
			return
		}
	}
	switch {
	case confirmed && o.Kind == Prepare:
		j.Err = abi.Errorf(abi.PrepareFailed, "%s; %s", o, c)
	case confirmed:
		j.Err = abi.Errorf(abi.VerifierFailed, "%s; %s", o, c)
	default:
		j.Forfeit, j.Flags = o.Err != nil, append(j.Flags, o.flags(c)...)
	}
}

// isSuspect reports whether a failure may be other than a verdict on the work.
func (o Outcome) isSuspect() bool {
	return o.Err != nil || o.TimedOut || o.Download != "" || o.Missing != "" && !o.TestsRan
}

// confirms reports whether the control shows that no agent could have got through.
func (c Control) confirms(o Outcome) bool {
	switch {
	case c.Solved && c.Err == nil && !c.TimedOut && c.Score > 0:
		return false // a reference may be worth less than 1
	case c.Solved:
		return !c.Passed && c.isSuspect()
	case c.Withheld:
		return c.TimedOut
	case o.Kind == Prepare:
		return true // an untouched sandbox is no more ready for a later step
	case o.Download != "" && c.Download != "" && !o.TestsRan:
		return true
	}
	return o.Err != nil && !o.TimedOut && c.Err != nil
}

// allowsRepeat reports whether the stage is to have a second go, in case an outage
// has passed. Tests that have started get none: that would be a second chance.
func (c Control) allowsRepeat(o Outcome, confirmed bool) bool {
	switch {
	case o.TestsRan:
		return false
	case o.Download != "":
		return true
	case o.TimedOut, o.Err == nil:
		return c.Solved && !confirmed
	}
	return !confirmed
}

// flags are those of a suspect outcome that has turned out to be the agent's.
func (o Outcome) flags(c Control) []string {
	switch {
	case o.Kind == Prepare:
		return []string{FlagStoppedEarly}
	case o.TimedOut && o.Err != nil:
		return []string{FlagVerifierTimeout}
	case o.Err != nil, !o.TimedOut && !o.TestsRan && (c.Solved || o.Download != ""):
		return []string{FlagTestsNotStarted}
	}
	return nil // a verdict has the Benchmark's own flag for a timeout
}

// String says in a clause how the stage ended.
func (o Outcome) String() string {
	switch {
	case o.Passed:
		return "it passed"
	case o.Download != "":
		return fmt.Sprintf("a download failed (%s)", o.Download)
	case o.Err != nil:
		return o.Err.Error()
	case o.TimedOut:
		return "the verifier timed out"
	case o.Missing != "" && !o.TestsRan:
		return fmt.Sprintf("the verifier lacked a tool (%s)", o.Missing)
	}
	return fmt.Sprintf("it scored %g", o.Score)
}

// String says in a clause how the control ended.
func (c Control) String() string {
	if c.Solved {
		return "in a control with the reference solution, " + c.Outcome.String()
	}
	return "in a control on an untouched sandbox, " + c.Outcome.String()
}
