package runner

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/results"
)

// dirControl holds a control's files, among those of the trial that ran it.
const dirControl = "control"

// controls lets trials that fail together share a control.
type controls struct {
	mu     sync.Mutex
	latest map[controlKey]*control
}

type controlKey struct {
	taskID   string
	stage    stage
	withheld bool
}

// control is under way until done is closed.
type control struct {
	done   chan struct{}
	ended  time.Time
	result blame.Control
	err    error
}

// share returns the result of a control that is under way, or of the latest if it
// serves, or else of run.
func (cs *controls) share(
	key controlKey, serves func(*control) bool, run func() (blame.Control, error),
) (blame.Control, error) {
	cs.mu.Lock()
	c := cs.latest[key]
	if c != nil && (c.ended.IsZero() || serves(c)) {
		cs.mu.Unlock()
		<-c.done
		return c.result, c.err
	}
	c = &control{done: make(chan struct{})}
	if cs.latest == nil {
		cs.latest = map[controlKey]*control{}
	}
	cs.latest[key] = c
	cs.mu.Unlock()

	result, err := run()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.result, c.err, c.ended = result, err, time.Now()
	close(c.done)
	return result, err
}

// serves reports whether a control that has ended speaks of the time of the stage.
// One that passed cannot vouch for a download that failed after it.
func (q *inquiry) serves(c *control) bool {
	if q.first.Download != "" && c.result.Download == "" {
		return c.ended.After(q.ended)
	}
	return c.ended.After(q.began)
}

func (q *inquiry) Control(ctx context.Context) (blame.Control, error) {
	y := q.try
	defer func(began time.Time) { y.spend(results.PhaseControl, time.Since(began)) }(time.Now())
	// A reference solution that hangs cannot vouch for itself.
	withheld := y.solved.Load() && q.first.TimedOut && q.first.Download == ""
	return y.run.controls.share(controlKey{y.task.ID, q.stage, withheld}, q.serves, func() (blame.Control, error) {
		failure := clip(q.first.String(), maxNames)
		y.logAt(zerolog.InfoLevel, q.stage.phase).Msgf("running a control, to see whose fault it is that %s", failure)
		machine.AwaitRoom(ctx)
		c := y.run.blankTry(ctx, y.trial)
		c.isControl, c.withheld = true, withheld
		c.files.run, c.files.dir = y.run.Dir, path.Join(y.files.dir, dirControl)
		c.transcript = newTranscript(c)
		defer c.close()
		result, err := c.runControl(q.stage)
		c.refusals.seal()
		if c.files.used.Load() {
			y.files.used.Store(true)
		}
		return result, err
	})
}

// runControl goes through the stages as far as last, with the reference solution for an agent.
func (y *try) runControl(last stage) (blame.Control, error) {
	for ; ; y.remaining = y.remaining[1:] {
		s := y.remaining[0]
		if s.phase == results.PhaseSetup {
			continue
		}
		o := y.attemptStage(s)
		if lacked, _ := y.tenant.Shortage(); lacked != "" && !o.Passed {
			return blame.Control{}, abi.Errorf(blame.Exhausted, "the machine ran out of %s", lacked)
		}
		switch {
		case y.ctx.Err() != nil:
			return blame.Control{}, context.Cause(y.ctx)
		case s == last && !blame.IsTransient(o.Err) && !blame.IsFatal(o.Err):
			return blame.Control{Outcome: o, Solved: y.solved.Load(), Withheld: y.withheld}, nil
		case o.Err != nil:
			return blame.Control{}, fmt.Errorf("%s: %w", s.phase, o.Err)
		case s.phase == results.PhaseVerify:
			y.acceptVerdict(s)
		}
	}
}

// applySolution is a control's agent. With no solution, it leaves the sandbox untouched.
func (y *try) applySolution(ctx context.Context, s stage) error {
	if y.withheld {
		return nil
	}
	var answer abi.Answer
	err := y.call(ctx, y.job.Benchmark, abi.CallSolve, y.brief(s), &answer)
	y.answer = answer.Answer
	if errors.Is(err, abi.Unsupported) {
		return nil
	}
	y.solved.Store(true)
	return err
}
