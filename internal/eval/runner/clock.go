package runner

import (
	"sync"
	"time"
)

// minPatience keeps a short limit from making an outage of an ordinary pause.
const minPatience = 5 * time.Second

// clock times one phase, so that a slow or failing service costs the agent
// nothing. It stands still while a sandbox is being created, and is a [model.Clock].
//
// Time that runs out during a request to a model is the agent's loss only if the
// model is still there. So the clock waits to hear: a word from the model ends the
// phase, a failure gives the request's time back, and a silence of half the limit
// is an outage.
type clock struct {
	limit time.Duration
	// now may run slower than the wall clock, which the alarm goes by.
	now    func() time.Time
	timeUp func()

	mu      sync.Mutex
	alarm   *time.Timer
	spent   time.Duration // until resumed
	resumed time.Time
	holds   int
	over    bool

	// asking counts the requests to a model that are under way. While there are
	// any, none has produced anything since heard, and outage is the latest's.
	asking int
	heard  time.Time
	outage func(silence time.Duration)
}

func startClock(limit time.Duration, now func() time.Time, timeUp func()) *clock {
	c := &clock{limit: limit, now: now, timeUp: timeUp, resumed: now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm = time.AfterFunc(limit, c.ring)
	return c
}

// isDue reports whether the time has run out, and the phase has yet to be ended. It needs c.mu.
func (c *clock) isDue() bool {
	return !c.over && c.holds == 0 && c.spent+c.now().Sub(c.resumed) >= c.limit
}

func (c *clock) end() {
	c.over = true
	c.timeUp()
}

func (c *clock) ring() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch silence, patience := c.now().Sub(c.heard), max(c.limit/2, minPatience); {
	case c.over || c.holds > 0: // it was held as the alarm went off
	case !c.isDue():
		c.alarm.Reset(max(c.limit-c.spent-c.now().Sub(c.resumed), time.Millisecond))
	case c.asking == 0:
		c.end()
	case silence < patience:
		c.alarm.Reset(patience - silence)
	default:
		c.outage(silence)
		c.end()
	}
}

// hold stops the clock until a matching release, and returns the time spent.
func (c *clock) hold() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds++; c.holds == 1 {
		c.alarm.Stop()
		c.spent += c.now().Sub(c.resumed)
	}
	return c.spent
}

func (c *clock) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds--; c.holds == 0 {
		c.resumed = c.now()
		c.heard = c.resumed
		c.alarm.Reset(c.limit - c.spent)
	}
}

// ask notes a request to a model, until done is called.
func (c *clock) ask(outage func(silence time.Duration)) (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asking++; c.asking == 1 {
		c.heard = c.now()
	}
	c.outage = outage
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.asking--; c.asking == 0 && c.isDue() {
			c.end()
		}
	}
}

// isOver reports whether the clock has ended its phase.
func (c *clock) isOver() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.over
}

func (c *clock) Excuse(lost time.Duration) (resume func()) {
	c.hold()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spent = max(0, c.spent-lost)
	return c.release
}

func (c *clock) Hear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heard = c.now(); c.isDue() {
		c.end()
	}
}
