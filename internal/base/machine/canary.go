package machine

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// The machine is starved while a thread that wants to run gets less than
// minShare of a core. That is measured for window in each period, on suspicion.
const (
	minShare = 0.5
	window   = 40 * time.Millisecond
	period   = time.Second
)

// canary finds out whether the machine is starved. The load alone cannot tell: in
// a container it is that of other people's processors, and it hides a quota.
type canary struct {
	measured time.Time
	starved  bool
}

// check is told how late a sleep has just ended.
func (c *canary) check(late time.Duration) {
	if time.Since(c.measured) < period {
		return
	}
	running, _ := watched.proc.load()
	if !c.starved && late < window/2 && running <= int64(2*runtime.NumCPU()) {
		return
	}
	share := measureShare()
	c.measured, c.starved = time.Now(), share < minShare
	if c.starved {
		fair.starve(1-share, watched.hog())
	} else {
		fair.starve(0, nil)
	}
}

// measureShare spins for a moment, and returns the part of a core that it got.
func measureShare() float64 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began, before := time.Now(), threadTime()
	used := time.Duration(0)
	for time.Since(began) < window {
		used = threadTime() - before
	}
	spun := time.Since(began)
	if used <= 0 || spun > window+maxGap {
		return 1 // there is no such clock, or it was suspended, which the heartbeat counts
	}
	return float64(used) / float64(spun)
}

func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // zero is dealt with
	return time.Duration(t.Nano())
}
