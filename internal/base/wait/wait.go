// Package wait sleeps and backs off, in ways that a context can cut short.
package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep reports false if ctx is done first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff spaces the tries at something that fails. Each pause is twice the last, up to Max.
type Backoff struct{ First, Max time.Duration }

// Pause returns the one that follows so many failures. Up to half of it is left out at
// random, so that those who failed together do not come back together.
func (b Backoff) Pause(failures int) time.Duration {
	pause := min(b.First<<min(max(failures-1, 0), 20), b.Max)
	return pause - rand.N(pause/2)
}

// Sleep sleeps for the Pause, and reports false if ctx is done first.
func (b Backoff) Sleep(ctx context.Context, failures int) bool { return Sleep(ctx, b.Pause(failures)) }

// Seconds converts a setting to a duration, without overflow.
func Seconds(s float64) time.Duration { return time.Duration(min(s, 1<<32) * float64(time.Second)) }
