package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/blob"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/secret"
	"github.com/paddock-run/paddock/internal/store"
)

// Limits that keep a record short.
const (
	maxAnswer  = 1 << 10
	maxMessage = 2 << 10
	maxNames   = 256 // of rewards, and of flags
)

// trial is one attempt at one task, across its retries.
type trial struct {
	*Execution
	task           *abi.Task
	index, attempt int
	note           string // the Harness's, from its plan
	record         store.Trial
}

func (t *trial) begin() {
	t.record = store.Trial{TaskID: t.task.ID, Attempt: t.attempt, Started: time.Now(), Phases: map[string]float64{}}
}

// try is one go at a trial, with sandboxes of its own.
type try struct {
	*trial
	// ctx ends when the run does, or when the try has failed beyond doubt.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	files      files
	transcript *transcript
	// remaining starts with the stage under way, which clock times.
	remaining []stage
	clock     *clock

	answer  abi.Data
	verdict abi.Verdict
	steps   []store.Step
	flags   []string

	mu       sync.Mutex
	slots    map[string]*slot
	failedIn string
}

func (t *trial) newTry(ctx context.Context) *try {
	y := &try{trial: t, remaining: t.stages(t.task), slots: map[string]*slot{}}
	y.ctx, y.cancel = context.WithCancelCause(ctx)
	y.files.begin(t.Dir, t.task.ID, t.attempt)
	y.transcript = newTranscript(y)
	return y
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

// run goes through the stages, and returns why the try has no score, if it has none.
func (y *try) run() error {
	defer y.transcript.end()
	for ; len(y.remaining) > 0 && !y.verdict.Stop; y.remaining = y.remaining[1:] {
		s := y.remaining[0]
		err := y.switchNetworks(s)
		if err == nil {
			err = y.runStage(s)
		}
		if err != nil {
			y.fail(s.phase, err)
			return context.Cause(y.ctx)
		}
	}
	return nil
}

var errTimeUp = errors.New("time is up")

func (y *try) runStage(s stage) error {
	limit := y.limit(y.task, s)
	ctx, cancel := context.WithCancelCause(y.ctx)
	defer cancel(nil)
	y.clock = startClock(limit, func() { cancel(errTimeUp) })

	var err error
	var answer abi.Answer
	var verdict abi.Verdict
	switch s.phase {
	case store.PhasePrepare:
		err = y.call(ctx, y.Benchmark, abi.CallPrepare, y.brief(s), nil)
	case store.PhaseSetup:
		err = y.call(ctx, y.Harness, abi.CallSetup, abi.Empty{}, nil)
	case store.PhaseAgent:
		err = y.runAgent(ctx, s, limit, &answer)
	case store.PhaseVerify:
		err = y.call(ctx, y.Benchmark, abi.CallVerify, y.brief(s), &verdict)
	}
	y.spend(s.phase, y.clock.hold())

	timeUp := context.Cause(ctx) == errTimeUp
	switch {
	case y.ctx.Err() != nil:
		return context.Cause(y.ctx) // what a canceled plugin returns is not to be graded
	case s.phase == store.PhaseAgent:
		return y.takeAnswer(answer, err, timeUp)
	case timeUp:
		err = fmt.Errorf("%s took longer than its limit of %v", s.phase, limit)
	case err == nil && s.phase == store.PhaseVerify:
		err = y.takeVerdict(s, verdict)
	}
	if err == nil || isFatal(err) || isTransient(err) {
		return err
	}
	code := map[string]abi.Code{store.PhasePrepare: abi.PrepareFailed, store.PhaseSetup: abi.SetupFailed, store.PhaseVerify: abi.VerifierFailed}[s.phase]
	return abi.Errorf(code, "%v", err)
}

func (y *try) spend(phase string, d time.Duration) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.record.Phases[phase] = seconds(d + plugin.Seconds(y.record.Phases[phase]))
}

func seconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }

// brief is what the Benchmark is told.
func (y *try) brief(s stage) abi.Trial {
	brief := abi.Trial{TaskID: y.task.ID, Step: s.step, Fields: y.task.Fields}
	if s.phase == store.PhaseVerify {
		brief.Answer = y.answer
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

func (y *try) takeVerdict(s stage, v abi.Verdict) error {
	if v.Log.Len() > 0 {
		name := store.FileVerifier
		if s.step < len(y.task.Steps)-1 && !v.Stop {
			name = fmt.Sprintf("step-%d-%s", s.step+1, name)
		}
		y.files.write(name, v.Log)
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
				return fmt.Errorf("the limits are %d rewards, names of %[1]d bytes and values within %g", maxNames, maxReward)
			}
		}
	}
	y.flag(v.Flags...)
	y.verdict, y.steps = v, append(y.steps, store.Step{Name: y.task.Steps[s.step].Name, Rewards: v.StepRewards})
	return nil
}

// conclude returns the trial's record, with this try as its last.
func (y *try) conclude(failure error) *store.Trial {
	r := &y.record
	r.Status, r.Score, r.Rewards = store.StatusScored, &y.verdict.Score, y.verdict.Rewards
	if failure != nil {
		r.Status, r.Score, r.Rewards = store.StatusError, nil, map[string]float64{}
		r.Error = &store.Error{Code: abi.AsError(failure).Code, Phase: y.failedIn, Message: clip(failure.Error(), maxMessage)}
	}
	if len(y.task.Steps) > 1 {
		r.Steps = y.steps
	}
	// More than is kept, so that no secret is cut in two before it is masked.
	start, _ := blob.String(y.answer.Slice(0, 8*maxAnswer))
	if r.Answer = clip(start, maxAnswer); y.answer.Len() > maxAnswer {
		y.files.write(store.FileAnswer, y.answer)
	}
	for _, name := range slices.Sorted(maps.Keys(y.slots)) {
		if s := y.slots[name]; s.box != nil && y.Keep {
			r.Kept = append(r.Kept, s.box.Handle)
		}
	}
	if s := y.slots[""]; s != nil {
		r.Image = s.image
	}
	if y.files.lost.Load() {
		y.flag(flagFilesLost)
	}
	if y.files.used.Load() {
		r.Dir = y.files.dir
	}
	slices.Sort(y.flags)
	r.Flags, r.Seconds, r.Started = append([]string{}, y.flags...), seconds(time.Since(r.Started)), r.Started.UTC().Truncate(time.Millisecond)
	return r
}

// clip returns the start of s as valid text with no secret.
func clip(s string, length int) string {
	s = secret.Mask(s)
	return strings.ToValidUTF8(s[:min(len(s), length)], "\uFFFD")
}
