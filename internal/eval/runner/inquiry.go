package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/results"
)

// inquiry is a [blame.Trial]: it gives the evidence about one stage of a try.
type inquiry struct {
	try          *try
	stage        stage
	began, ended time.Time
	first        blame.Outcome
}

// decide carries out a stage, and returns an error unless the trial can go on to a score.
func (y *try) decide(ctx context.Context, s stage) error {
	q := &inquiry{try: y, stage: s, began: time.Now()}
	q.first = y.attemptStage(s)
	q.ended = time.Now()
	if ctx.Err() != nil && q.first.Err != nil || errors.Is(q.first.Err, errUnfinished) || isUnusable(q.first.Err) {
		return q.first.Err
	}
	ruling := blame.Judge(ctx, q, q.first)
	if ctx.Err() != nil && !q.first.Passed && len(y.slots) > 0 {
		return context.Cause(ctx) // the sandboxes may not have been examined
	}
	y.flag(ruling.Flags...)
	for _, finding := range ruling.Evidence {
		y.record.Evidence = append(y.record.Evidence, clip(s.phase+": "+finding, maxMessage))
	}
	if slices.Contains(ruling.Flags, blame.FlagExhaustedMachine) || hasCode(ruling.Err, blame.Exhausted) {
		y.vacateAll(false) // to make room, for this trial's own record too
	}
	switch {
	case ruling.Err != nil:
		return ruling.Err
	case ruling.Forfeit:
		y.forfeit(s)
	case s.phase == results.PhaseVerify:
		y.acceptVerdict(s)
	}
	return nil
}

// forfeit ends the trial as the agent's failure. If that kept a step from
// starting, the steps before it keep what they earned, short of a pass.
func (y *try) forfeit(s stage) {
	if s.phase != results.PhasePrepare || y.verdict.Score >= 1 {
		y.verdict, y.record.Forfeit = abi.Verdict{Rewards: map[string]float64{"reward": 0}}, true
	}
	y.verdict.Stop = true
}

// attemptStage carries out a stage once.
func (y *try) attemptStage(s stage) blame.Outcome {
	y.takeSigns()
	err := y.switchNetworks()
	if err == nil {
		err = y.runStage(s)
	}
	o := blame.Outcome{Kind: blame.Other, Err: err, Passed: err == nil}
	if err == nil && s.phase == results.PhaseVerify {
		o.Score, o.Passed = y.offered.Score, y.offered.Score >= 1
	}
	if !o.Passed && err == nil {
		y.read(y.offered.Log)
	}
	signs, commands := y.takeSigns()
	o.Signs = signs
	switch {
	case s.step == 0 && (s.phase == results.PhasePrepare || s.phase == results.PhaseSetup),
		s.phase == results.PhaseAgent && y.replays(s.step):
		o.Kind = blame.BeforeAgent
	case commands == 0, y.ctx.Err() != nil, err != nil && y.task.Judged:
	case s.phase == results.PhaseVerify:
		o.Kind = blame.Verify
	case s.phase == results.PhasePrepare:
		o.Kind = blame.Prepare
	}
	return o
}

// saw notes how a command of the Benchmark's ended.
func (y *try) saw(res abi.ExecResult) {
	y.mu.Lock()
	y.commands++
	y.signs.TimedOut = y.signs.TimedOut || res.TimedOut
	y.mu.Unlock()
	y.read(res.Stdout, res.Stderr)
}

// read looks for signs at both ends of some output, where installers and test runners speak.
func (y *try) read(outputs ...abi.Data) {
	const end = 32 << 10
	for _, output := range outputs {
		if size := output.Len(); size > 2*end {
			output = abi.Join(output.Slice(0, end), abi.Text("\n"), output.Slice(size-end, size))
		}
		text, _ := blob.String(output) // what cannot be read shows nothing
		y.mu.Lock()
		y.signs.Read(text)
		y.mu.Unlock()
	}
}

// takeSigns returns what has been seen since it was last called.
func (y *try) takeSigns() (signs blame.Signs, commands int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	signs, commands = y.signs, y.commands
	y.signs, y.commands = blame.Signs{}, 0
	return signs, commands
}

func (q *inquiry) Shortage() (resource string, own bool) {
	lacked, own := q.try.tenant.Shortage()
	return string(lacked), own
}

func (q *inquiry) Repeat(ctx context.Context) blame.Outcome {
	machine.AwaitRoom(ctx)
	if q.try.offered.Log.Len() > 0 {
		q.try.files.write("first-"+q.try.logName(q.stage, q.try.offered), q.try.offered.Log)
	}
	q.try.flag(q.try.offered.Flags...)
	q.try.again = true
	defer func() { q.try.again = false }()
	return q.try.attemptStage(q.stage)
}
