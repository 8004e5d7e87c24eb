package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/model/atif"
)

// relayed records and judges the requests that an agent program makes in one turn.
type relayed struct {
	*modelCall
	server   *model.Relay
	requests sync.WaitGroup
	threads  model.Threads

	// The rest are guarded by the transcript's lock.
	abi.Relayed
	// asides are the trajectories of the threads after the first, by number.
	asides map[int]*trajectory
	// failure is that of a request after which the program has had no reply. It decides the trial only if
	// the program could not do without that request: because it is vital, or since the program failed.
	failure error
	vital   bool
	// broken counts the replies in a row that broke off.
	broken int
}

// maxAsides bounds a trial's files of other conversations. Further ones join the trajectory.
const maxAsides = 1000

// patience is how long a program must have waited for its giving up to be the model's doing.
const patience = 5 * time.Second

// pass is [modelCall.send] for a program's request.
func (r *relayed) pass(ctx context.Context, call *model.Call) {
	// The request is recorded while the model works on it.
	heard := make(chan *model.Thread, 1)
	go func() { heard <- r.hear(call) }()
	isFirst, err := r.admit()
	if err != nil {
		r.threads.Release(<-heard, nil)
		r.stop(err) // a program that was only refused might ask for ever
		call.Finish(err)
		return
	}
	began := time.Now()
	reply, err := call.Pass(ctx, r.clock, isFirst)
	if err == nil && r.clock.IsOver() { // the program must not answer with this
		err = context.Canceled
	}
	thread := <-heard
	if err == nil {
		if err = call.Inspect(ctx, r.clock, thread, &reply); errors.Is(err, abi.BadSettings) {
			r.try.fail(r.phase, err)
		}
	}
	r.record(call, thread, reply, err)
	switch vital := thread.Number == 1 || len(call.Tools()) > 0; {
	case err == nil, r.ctx.Err() != nil:
	case ctx.Err() == nil:
		r.judge(call, err, vital)
	case call.Failure() != nil: // it gave up while the host was trying again
		r.noteFailure(call.Failure(), true)
	case len(reply.Message.Parts) == 0 && time.Since(began) > patience:
		r.noteFailure(abi.Errorf(abi.ModelUnavailable, "the program gave up on the model %s, which had produced "+
			"nothing for %v", call.Client.Model, time.Since(began).Round(time.Second)), false)
	}
	call.Finish(err)
}

// admit counts a turn, unless a limit or the budget is spent.
func (r *relayed) admit() (isFirst bool, err error) {
	if _, err := r.client(abi.RoleAgent); err != nil {
		return false, err
	}
	r.transcript.mu.Lock()
	defer r.transcript.mu.Unlock()
	if err = r.checkLimits(); err == nil {
		r.transcript.spent.Turns++
	}
	return !r.answered, err
}

// hear records what is new in a request, and returns its thread.
func (r *relayed) hear(call *model.Call) *model.Thread {
	news := r.threads.Take(call)
	r.transcript.mu.Lock()
	defer r.transcript.mu.Unlock()
	j, name := r.trajectoryFor(news.Thread)
	j.SetTools(call.Tools())
	for i, m := range slices.Concat(news.Copied, news.Messages) {
		j.add(atif.Entry{
			Message: m, Time: time.Now(), Copied: i < len(news.Copied), Extra: atif.Extra{Conversation: name},
		})
	}
	r.try.files.note(j.Flush())
	return news.Thread
}

// trajectoryFor returns where a thread is recorded, and its name if it shares that file.
func (r *relayed) trajectoryFor(thread *model.Thread) (j *trajectory, conversation string) {
	t := r.transcript
	switch {
	case thread.Number == 1:
		return &t.agent, ""
	case r.asides[thread.Number] != nil:
	case t.asides == maxAsides:
		return &t.agent, fmt.Sprint(thread.Number)
	default:
		t.asides++
		j = &trajectory{Writer: r.try.newTrajectory(fmt.Sprintf("trajectory-%d.json", t.asides+1), r.plugin, nil)}
		j.Agent, r.asides[thread.Number] = t.agent.Agent, j
		t.agent.Refer(j.Name)
	}
	return r.asides[thread.Number], ""
}

func (r *relayed) record(call *model.Call, thread *model.Thread, reply model.Reply, err error) {
	r.transcript.mu.Lock()
	defer r.transcript.mu.Unlock()
	j, name := r.trajectoryFor(thread)
	r.finish(j, call.Client, abi.ModelSend{Role: abi.RoleAgent, Conversation: name}, reply, err)
	if main := &r.transcript.agent; j != main { // whose totals are the trial's
		main.Count(reply.Usage, call.Client.Prices.Cost(reply.Usage))
		r.try.files.note(main.Flush())
	}
	if err != nil {
		if len(reply.Message.Parts) == 0 || call.IsBroken() { // as when the host tries again
			r.transcript.spent.Turns--
		}
		r.threads.Release(thread, nil)
		return
	}
	r.threads.Release(thread, &reply.Message)
	r.Replies, r.failure, r.vital, r.broken = r.Replies+1, nil, false, 0
	if text := reply.Message.Text(); text.Len() > 0 {
		r.Last = text
	}
}

// judge ends the try for a failure that the program can do nothing about. It may get past any other,
// as by shortening its history or doing without a feature.
func (r *relayed) judge(call *model.Call, err error, vital bool) {
	isOutage := errors.Is(err, abi.ModelUnavailable)
	broken := r.noteFailure(err, vital || isOutage)
	switch {
	case call.Client.Absent():
		r.try.trial.stop(err)
	case errors.Is(err, abi.Unauthorized), isOutage && (!call.IsBroken() || broken > call.Client.MaxRetries):
		r.try.fail(r.phase, err)
	}
}

// noteFailure returns how many requests in a row have failed.
func (r *relayed) noteFailure(err error, vital bool) int {
	r.transcript.mu.Lock()
	defer r.transcript.mu.Unlock()
	if vital || !r.vital {
		r.failure, r.vital = err, vital
	}
	r.broken++
	return r.broken
}

// turnedAway notes a request that never reached the model, which explains a program that has had no reply.
func (r *relayed) turnedAway(err error) {
	r.try.refused(err)
	r.transcript.mu.Lock()
	defer r.transcript.mu.Unlock()
	if r.Replies == 0 && (r.failure == nil || errors.Is(r.failure, abi.SetupFailed)) {
		r.failure = abi.Errorf(abi.SetupFailed, "%v", err)
	}
}

// conclude returns how the turn ended, given what the Harness has made of it.
func (r *relayed) conclude(answer *abi.Answer, err error) error {
	if cause := context.Cause(r.ctx); errors.Is(cause, abi.LimitReached) && (err == nil || hasCode(err, abi.Canceled)) {
		return cause
	}
	failed := slices.Contains(answer.Flags, abi.FlagAgentFailed) || hasCode(err, abi.SetupFailed)
	if r.failure == nil || !r.vital && !failed {
		return err
	}
	answer.Flags = slices.DeleteFunc(answer.Flags, func(flag string) bool { return flag == abi.FlagAgentFailed })
	if hasCode(err, abi.SetupFailed, abi.Canceled, abi.ModelUnavailable) {
		return r.failure
	}
	return cmp.Or(err, r.failure)
}
