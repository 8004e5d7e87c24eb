// Package machine watches the machine that the host runs on, for what is no
// agent's fault: time in which it was suspended or starved, and resources that it
// ran out of.
//
// There is one machine, so the state is the process's. Outside [Watch], no time
// is lost and nothing runs out. A system with no /proc shows only suspension and
// full disks.
package machine

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/base/wait"
)

// tick is no multiple of a control group's period of 100 ms, so that a process
// which is being throttled wakes late.
const tick = 130 * time.Millisecond

var (
	fair    clock
	watched = newSurvey("/")

	watchers struct {
		sync.Mutex
		count int
		stop  func()
	}
)

// Watch watches the machine until stop is called. Calls may overlap.
func Watch() (stop func()) {
	watchers.Lock()
	defer watchers.Unlock()
	watchers.count++
	if watchers.count == 1 {
		watchers.stop = start()
	}
	return func() {
		watchers.Lock()
		defer watchers.Unlock()
		watchers.count--
		if watchers.count == 0 {
			watchers.stop()
		}
	}
}

func start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	every := func(f func(late time.Duration)) {
		loops.Go(func() {
			for began := time.Now(); wait.Sleep(ctx, tick); began = time.Now() {
				f(time.Since(began) - tick)
			}
		})
	}
	fair.start()
	// Each has a loop of its own, so that slow work is not taken for a suspension.
	every(func(time.Duration) { fair.advance() })
	every(func(time.Duration) { watched.take(0) })
	every(new(canary).check)
	return func() {
		cancel()
		loops.Wait()
		fair.stop()
		watched.forget()
	}
}
