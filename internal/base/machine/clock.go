package machine

import (
	"sync"
	"time"
)

// A gap in the heartbeat of more than maxGap is a suspension.
const maxGap = tick + 400*time.Millisecond

// clock adds up the time that the machine has failed to give.
type clock struct {
	mu   sync.Mutex
	beat time.Time // zero while the machine is not watched
	lost time.Duration
	// loss is the part of each moment that is lost to starvation, and hog is the
	// tenant that causes that, if one does.
	loss float64
	hog  *Tenant
}

func (c *clock) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beat = time.Now()
}

func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beat, c.loss, c.hog = time.Time{}, 0, nil
}

func (c *clock) starve(loss float64, hog *Tenant) {
	c.advance()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loss, c.hog = loss, hog
}

// advance returns all the time lost so far. Whoever calls it first after a
// suspension accounts for that, so no timer can ring ahead of the heartbeat.
func (c *clock) advance() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beat.IsZero() {
		return c.lost
	}
	now := time.Now()
	gap := now.Sub(c.beat)
	c.beat = now
	if gap > maxGap {
		c.lost += gap
		return c.lost
	}
	starved := time.Duration(c.loss * float64(gap))
	c.lost += starved
	if c.hog != nil {
		c.hog.caused.Add(int64(starved))
	}
	return c.lost
}

func (c *clock) now() time.Time {
	lost := c.advance()
	return time.Now().Add(-lost)
}

// After is like [time.After], but does not count the time that the machine loses.
// Calling stop frees the timer.
func After(d time.Duration) (due <-chan struct{}, stop func()) { return fair.after(d) }

func (c *clock) after(d time.Duration) (<-chan struct{}, func()) {
	due, began := make(chan struct{}), c.now()
	var mu sync.Mutex
	var timer *time.Timer // nil once stopped
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(d, func() {
		mu.Lock()
		defer mu.Unlock()
		left := d - c.now().Sub(began)
		switch {
		case timer == nil:
		case left > 0:
			timer.Reset(max(left, time.Millisecond))
		default:
			close(due)
		}
	})
	return due, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
	}
}
