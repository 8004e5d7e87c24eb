package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/eval/tamper"
	"github.com/paddock-run/paddock/internal/results"
)

// trial is one attempt at one task, across its retries.
type trial struct {
	task           *abi.Task
	index, attempt int
	note           string // the Harness's, from its plan
	record         results.Trial
	pulls          *pulls
	// notBefore is when the saved work that a try may use begins, and carried says that the record has its usage.
	notBefore time.Time
	carried   bool
	// lacksSnapshots says that one which was saved has proved to be of no use.
	lacksSnapshots bool
	// stop ends the run, or of episodes only this one, for what would fail any trial.
	stop context.CancelCauseFunc
	// Of an episode, recorded is told of the record, and agent, if set, takes the Harness's place.
	// That has been given so many turns.
	recorded func(*results.Trial)
	agent    Agent
	turns    int
	// failedIn is the phase in which its last try failed.
	failedIn string
}

func (t *trial) begin() {
	t.record = results.Trial{TaskID: t.task.ID, Attempt: t.attempt, Started: time.Now(), Phases: map[string]float64{}}
}

// try is one go at a trial, with sandboxes of its own.
type try struct {
	job   *Job
	run   *Execution
	trial *trial
	// task and record are the trial's.
	task   *abi.Task
	record *results.Trial

	// ctx ends when the run does, or when the try has failed beyond doubt.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	files      files
	transcript *transcript
	refusals   refusals
	// remaining starts with the stage under way, which clock times.
	remaining []stage
	clock     *stopwatch.Watch
	tenant    *machine.Tenant
	// isControl says that the reference solution takes the agent's place, unless it
	// is withheld. again says that the stage is being repeated.
	isControl, withheld, again bool
	// solved says that the reference solution has been applied.
	solved atomic.Bool

	// inherited is nil unless saved work takes the agent's place, and work until a turn is saved.
	inherited *inheritance
	work      *results.Work
	watcher   watcher
	grading   grading
	tampered  []string
	// visiting says that a person is to look around, and nothing is recorded. Kept is then any sandbox of the trial's
	// own that is to be entered.
	visiting bool
	kept     *abi.Sandbox
	// phase is that of the stage under way, for onlookers.
	phase atomic.Value

	answer abi.Data
	// verdict stands, and offered is the latest, which has yet to be ruled on.
	verdict, offered abi.Verdict
	steps            []results.Step

	mu       sync.Mutex
	flags    []string
	slots    map[string]*slot
	images   []results.Image
	failedIn string
	// signs are from so many commands of the Benchmark's, in the stage under way.
	signs    blame.Signs
	commands int
	// bridge is nil except while an agent program has MCP servers.
	bridge atomic.Pointer[bridge]
}

func (e *Execution) newTry(ctx context.Context, t *trial) *try {
	y := e.blankTry(ctx, t)
	y.files.begin(e.Dir, t.task.ID, t.attempt)
	y.transcript = newTranscript(y)
	return y
}

// blankTry returns a try that has yet to be given its files and its transcript.
func (e *Execution) blankTry(ctx context.Context, t *trial) *try {
	ctx, cancel := context.WithCancelCause(ctx)
	// Its neighbours cannot go on until it has gone. Go keeps a stopped timer for a while, and the
	// clock's refers to the tenant, so that must not refer to the try and the files of its blobs.
	evict := func(r machine.Resource) { cancel(abi.Errorf(blame.Exhausted, "it was ended to free %s", r)) }
	return &try{
		job: e.Job, run: e, trial: t, task: t.task, record: &t.record, ctx: ctx, cancel: cancel,
		remaining: e.Job.stages(t.task), tenant: &machine.Tenant{Evict: evict}, slots: map[string]*slot{},
	}
}

// logAt starts a line of the log that is about a phase of this try.
func (y *try) logAt(level zerolog.Level, phase string) *zerolog.Event {
	return y.job.Log.WithLevel(level).Str("task", y.task.ID).Int("attempt", y.trial.attempt).Str("phase", phase)
}

// fail ends the try with err, whatever its plugins go on to make of that. A lost
// sandbox must not reach a model as a command's output, or become a score of 0.
func (y *try) fail(phase string, err error) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.ctx.Err() == nil {
		y.failedIn = phase
		y.cancel(err)
	}
}

// carryOut goes through the stages, and returns why the try has no score, if it has
// none. ctx is the run's, since a failure is looked into after the try's has ended.
func (y *try) carryOut(ctx context.Context) error {
	defer y.transcript.end()
	defer y.refusals.seal()
	defer machine.AwaitRoom(ctx)
	defer y.run.onlookers.follow(y)()
	if err := y.inherit(ctx); err != nil {
		y.failedIn = results.PhaseRestore
		return err
	}
	return y.advance(ctx, 0)
}

// advance goes through all the stages but the last so many.
func (y *try) advance(ctx context.Context, spared int) error {
	for ; len(y.remaining) > spared && !y.verdict.Stop; y.remaining = y.remaining[1:] {
		s, flags := y.remaining[0], len(y.flags)
		if y.skips(s) {
			continue
		}
		isAgents := s.phase == results.PhaseSetup || s.phase == results.PhaseAgent && !y.replays(s.step)
		if isAgents {
			y.files.makeWay()
		}
		y.files.inTurn.Store(isAgents)
		y.phase.Store(s.phase)
		if err := y.decide(ctx, s); err != nil {
			y.failedIn = cmp.Or(y.failedIn, s.phase)
			if s.phase == results.PhaseAgent && !isAgents {
				y.failedIn = results.PhaseRestore
			}
			return err
		}
		if s.phase == results.PhaseAgent && isAgents && !y.verdict.Stop {
			y.phase.Store(results.PhaseSave)
			y.endTurn(s, flags)
		}
	}
	return nil
}

func (y *try) runStage(s stage) error {
	limit := y.job.limit(y.task, s)
	ctx, clock := stopwatch.Start(y.ctx, limit, y.tenant.Now)
	y.clock = clock

	var err error
	var answer abi.Answer
	y.offered = abi.Verdict{}
	switch s.phase {
	case results.PhasePrepare:
		err = y.call(ctx, y.job.Benchmark, abi.CallPrepare, y.brief(s), nil)
	case results.PhaseSetup:
		err = y.call(ctx, y.job.Harness, abi.CallSetup, abi.Empty{}, nil)
	case results.PhaseAgent:
		switch {
		case y.isControl:
			err = y.applySolution(ctx, s)
		case y.replays(s.step):
			err = y.replay(ctx, s)
		default:
			err = y.runAgent(ctx, s, limit, &answer)
		}
	case results.PhaseVerify:
		y.grading.words, y.grading.ran = tamper.Listen(y.grading.suspects), false
		err = y.call(ctx, y.job.Benchmark, abi.CallVerify, y.brief(s), &y.offered)
	}
	if spent := clock.Stop(); s.phase == results.PhaseAgent && y.replays(s.step) {
		y.spend(results.PhaseRestore, spent)
	} else {
		y.spend(s.phase, spent)
	}

	timeUp := context.Cause(ctx) == stopwatch.ErrTimeUp
	if clock.IsOver() && !timeUp { // a model fell silent
		y.fail(s.phase, context.Cause(ctx))
	}
	switch {
	case y.ctx.Err() != nil:
		return context.Cause(y.ctx) // what a canceled plugin returns is not to be graded
	case s.phase == results.PhaseAgent && (y.isControl || y.replays(s.step)):
		return err
	case s.phase == results.PhaseAgent:
		return y.takeAnswer(answer, err, timeUp)
	case timeUp:
		y.signs.TimedOut = true
		err = fmt.Errorf("%s took longer than its limit of %v", s.phase, limit)
	case err == nil && s.phase == results.PhaseVerify:
		err = y.checkVerdict(s)
	}
	if err == nil || blame.IsFatal(err) || blame.IsTransient(err) {
		return err
	}
	code := map[string]abi.Code{
		results.PhasePrepare: abi.PrepareFailed, results.PhaseSetup: abi.SetupFailed,
		results.PhaseVerify: abi.VerifierFailed,
	}[s.phase]
	return abi.Errorf(code, "%v", err)
}

// spend adds to the time of a phase. A control's is counted whole, by the try that waits for it.
func (y *try) spend(phase string, d time.Duration) {
	if y.isControl {
		return
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	y.record.Phases[phase] = seconds(d + wait.Seconds(y.record.Phases[phase]))
}

func seconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }

// brief is what the Benchmark is told.
func (y *try) brief(s stage) abi.Trial {
	brief := abi.Trial{TaskID: y.task.ID, Step: s.step, Fields: y.task.Fields}
	if s.phase == results.PhaseVerify {
		brief.Answer, brief.Again, brief.Lingering = y.answer, y.again, y.grading.lingering
		for _, step := range y.steps {
			brief.Earlier = append(brief.Earlier, step.Rewards)
		}
	}
	return brief
}

// takeAnswer sorts the ways in which an agent ends into those that are graded and errors.
func (y *try) takeAnswer(answer abi.Answer, err error, timeUp bool) error {
	y.answer = y.transcript.answer(answer.Answer)
	y.flag(answer.Flags...)
	switch {
	case timeUp && (err == nil || hasCode(err, abi.Canceled, abi.Timeout)):
		y.flag(abi.FlagAgentTimeout)
	case hasCode(err, abi.LimitReached):
		y.flag(abi.FlagLimitReached)
	case hasCode(err, abi.ContextOverflow):
		y.flag(abi.FlagContextOverflow)
	default:
		return err
	}
	return nil
}

func (y *try) flag(flags ...string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, flag := range flags {
		if flag = clip(flag, maxNames); len(y.flags) < maxNames && !slices.Contains(y.flags, flag) {
			y.flags = append(y.flags, flag)
		}
	}
}

// logName returns the name of the file for a verdict's log.
func (y *try) logName(s stage, v abi.Verdict) string {
	if s.step < len(y.task.Steps)-1 && !v.Stop {
		return fmt.Sprintf("step-%d-%s", s.step+1, results.FileVerifier)
	}
	return results.FileVerifier
}

// checkVerdict saves the log of the verdict that is offered, and completes its rewards.
func (y *try) checkVerdict(s stage) error {
	v := &y.offered
	if v.Log.Len() > 0 {
		y.files.write(y.logName(s, *v), v.Log)
	}
	if len(v.Rewards) == 0 {
		v.Rewards = map[string]float64{"reward": v.Score}
	}
	if len(v.StepRewards) == 0 {
		v.StepRewards = v.Rewards
	}
	// Sums of larger numbers would overflow.
	const maxReward = 1e100
	for _, rewards := range []map[string]float64{v.Rewards, v.StepRewards, {"score": v.Score}} {
		for name := range maps.Keys(rewards) {
			if len(rewards) > maxNames || len(name) > maxNames || math.Abs(rewards[name]) > maxReward {
				return fmt.Errorf("the limits are %d rewards, names of %[1]d bytes and values within %g",
					maxNames, maxReward)
			}
		}
	}
	return nil
}

func (y *try) acceptVerdict(s stage) {
	y.flag(y.offered.Flags...)
	y.noteTampering(s)
	y.verdict = y.offered
	y.steps = append(y.steps, results.Step{Name: y.task.Steps[s.step].Name, Rewards: y.offered.StepRewards})
}
