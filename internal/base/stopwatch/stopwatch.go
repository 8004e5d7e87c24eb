// Package stopwatch times an agent's work, so that a slow or failing service costs it nothing.
//
// Time that runs out while a service is awaited is the agent's loss only if the service is
// still there. So the watch waits to hear: a word from the service ends the work, a failure
// gives the request's time back, and a silence of half the limit is an outage.
package stopwatch

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrTimeUp is the cause of a context whose time has been spent.
var ErrTimeUp = errors.New("time is up")

// minSilence keeps a short limit from making an outage of an ordinary pause.
const minSilence = 5 * time.Second

// Watch ends a context when a limit is spent. The nil Watch has no limit.
type Watch struct {
	limit  time.Duration
	now    func() time.Time
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	alarm   *time.Timer
	spent   time.Duration // until resumed
	resumed time.Time
	pauses  int
	over    bool

	// awaited counts the requests that are under way. While there are any, none has
	// produced anything since heard, and outage is the latest's.
	awaited int
	heard   time.Time
	outage  func(silence time.Duration) error
}

// Start returns a running watch, which must be stopped, and the context that it ends. Now may
// run slower than the wall clock.
func Start(ctx context.Context, limit time.Duration, now func() time.Time) (context.Context, *Watch) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &Watch{limit: limit, now: now, cancel: cancel, resumed: now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.alarm = time.AfterFunc(limit, w.ring)
	return ctx, w
}

// isDue reports whether the time has run out, and the context has yet to be ended. It needs w.mu.
func (w *Watch) isDue() bool {
	return !w.over && w.pauses == 0 && w.spent+w.now().Sub(w.resumed) >= w.limit
}

func (w *Watch) end(cause error) {
	w.over = true
	w.cancel(cause)
}

func (w *Watch) ring() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch silence, longest := w.now().Sub(w.heard), max(w.limit/2, minSilence); {
	case w.over || w.pauses > 0: // it was paused as the alarm went off
	case !w.isDue():
		w.alarm.Reset(max(w.limit-w.spent-w.now().Sub(w.resumed), time.Millisecond))
	case w.awaited == 0:
		w.end(ErrTimeUp)
	case silence < longest:
		w.alarm.Reset(longest - silence)
	default:
		w.end(w.outage(silence))
	}
}

// Stop ends the context, and returns the time that was spent.
func (w *Watch) Stop() time.Duration {
	w.Pause(0)
	w.cancel(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.spent
}

// Pause gives back some time that was lost, and counts no more until resume is called.
func (w *Watch) Pause(lost time.Duration) (resume func()) {
	if w == nil {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauses == 0 {
		w.alarm.Stop()
		w.spent += w.now().Sub(w.resumed)
	}
	w.pauses++
	w.spent = max(0, w.spent-lost)
	return w.resume
}

func (w *Watch) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauses--
	if w.pauses == 0 {
		w.resumed = w.now()
		w.heard = w.resumed
		w.alarm.Reset(w.limit - w.spent)
	}
}

// Await notes a request to a service, until done is called. If the time runs out on its
// silence, outage gives the context's cause.
func (w *Watch) Await(outage func(silence time.Duration) error) (done func()) {
	if w == nil {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaited == 0 {
		w.heard = w.now()
	}
	w.awaited++
	w.outage = outage
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.awaited--
		if w.awaited == 0 && w.isDue() {
			w.end(ErrTimeUp)
		}
	}
}

// Heard notes that the service has produced something. A keep-alive does not count.
func (w *Watch) Heard() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard = w.now()
	if w.isDue() {
		w.end(ErrTimeUp)
	}
}

// IsOver reports whether the time has run out.
func (w *Watch) IsOver() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.over
}
