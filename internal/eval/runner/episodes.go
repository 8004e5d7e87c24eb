package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Episodes are trials that are made as they are asked for. It is safe for concurrent use.
type Episodes struct {
	run    *Execution
	ctx    context.Context
	tasks  map[string]plannedTask
	places sandbox.Limiter
	// mu orders additions to underWay and the wait for it.
	mu       sync.Mutex
	underWay sync.WaitGroup
}

type plannedTask struct {
	results.Task
	trial trial // with no attempt yet
}

// Serve is Run for a job that is OnDemand. It gives ready the Episodes, which last until ctx is done.
func (e *Execution) Serve(ctx context.Context, plan *Plan, ready func(*Episodes)) error {
	defer e.onlookers.inform(e.Dir)()
	s := &Episodes{run: e, ctx: ctx, tasks: map[string]plannedTask{}, places: make(sandbox.Limiter, e.Job.Concurrency)}
	for _, pg := range plan.pages {
		for _, c := range pg.chosen {
			task := plan.Tasks[c.inPlan]
			blank := trial{task: &pg.tasks[c.inPage], index: pg.first + c.inPage, note: c.note}
			s.tasks[task.ID] = plannedTask{task, blank}
		}
	}
	ready(s)
	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay.Wait()
	return e.Dir.Err()
}

var errClosed = abi.Errorf(abi.Canceled, "the rollouts were closed")

// Check returns [abi.NotFound] for a task that is not among those planned.
func (s *Episodes) Check(taskID string) error {
	if _, ok := s.tasks[taskID]; !ok {
		return abi.Errorf(abi.NotFound, "there is no task %.200q%s", taskID,
			text.Suggest(taskID, slices.Sorted(maps.Keys(s.tasks))))
	}
	return nil
}

// Attempt waits for room, and makes one more at a task. Agent is nil unless it takes the Harness's place.
//
// Once it has begun there is a record, which has an error in place of a score if the attempt was cut short.
// The sandboxes go after it has returned.
func (s *Episodes) Attempt(ctx context.Context, taskID string, agent Agent) (*results.Trial, error) {
	if err := s.Check(taskID); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(s.ctx, func() { stop(errClosed) })
	t, recorded := s.tasks[taskID].trial, make(chan *results.Trial, 1)
	t.stop, t.agent, t.recorded = stop, agent, func(r *results.Trial) { recorded <- r }
	var failure error
	attempt := func() {
		defer close(recorded)
		defer stop(nil)
		defer unlink()
		failure = s.attempt(ctx, &t)
	}
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return nil, errClosed
	}
	s.underWay.Go(attempt)
	s.mu.Unlock()
	if record := <-recorded; record != nil {
		return record, nil
	}
	return nil, cmp.Or(failure, s.run.Dir.Err())
}

func (s *Episodes) attempt(ctx context.Context, t *trial) error {
	e := s.run
	leave, err := s.places.Enter(ctx)
	if err != nil {
		return context.Cause(ctx)
	}
	defer leave()
	if err := cmp.Or(context.Cause(ctx), e.Dir.Err(), e.Job.Models.exhausted()); err != nil {
		return err
	}
	if t.attempt, err = e.Dir.AddAttempt(s.tasks[t.task.ID].Task); err != nil {
		return err
	}
	t.begin()
	e.carryOut(ctx, t)
	if t.record.Status != "" {
		return nil
	}
	// Nothing will resume it, so it is not left as one that has yet to be run.
	why := abi.AsError(cmp.Or(context.Cause(ctx), e.Job.Models.exhausted(), errUnfinished))
	r := &t.record
	r.Status, r.Rewards, r.Flags = results.StatusError, map[string]float64{}, []string{}
	r.Error = &results.Error{
		Code: why.Code, Phase: cmp.Or(t.failedIn, results.PhaseCreate), Message: clip(why.Message, maxMessage),
	}
	r.Seconds, r.Started = seconds(time.Since(r.Started)), r.Started.UTC().Truncate(time.Millisecond)
	e.record(t, r)
	return nil
}
