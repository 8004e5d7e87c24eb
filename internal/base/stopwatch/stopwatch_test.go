package stopwatch

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchTellsAnOutageFromASlowAgent(t *testing.T) {
	// Each step comes so many seconds into a phase that has 100.
	type step struct {
		at   int
		what string
	}
	for want, steps := range map[string][]step{
		"time is up at 100":   {{0, "ask"}, {90, "hear"}, {90, "done"}},
		"time is up at 101":   {{0, "ask"}, {60, "hear"}, {99, "hear"}, {101, "hear"}},
		"time is up at 120":   {{80, "ask"}, {120, "done"}},
		"silent 100 s at 100": {{0, "ask"}},
		"silent 50 s at 145":  {{95, "ask"}, {110, "ask"}},
		"silent 50 s at 110":  {{0, "ask"}, {60, "hear"}},
		"time is up at 130":   {{80, "ask"}, {110, "lose 30"}, {115, "hear"}, {115, "done"}},
		"silent 50 s at 160":  {{80, "ask"}, {110, "lose 30"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, ended := time.Now(), make(chan string, 1)
			ctx, w := Start(t.Context(), 100*time.Second, time.Now)
			context.AfterFunc(ctx, func() {
				ended <- fmt.Sprint(context.Cause(ctx), " at ", time.Since(began).Seconds())
			})
			var done func()
			for _, s := range steps {
				time.Sleep(time.Until(began.Add(time.Duration(s.at) * time.Second)))
				switch s.what {
				case "ask":
					done = w.Await(func(silence time.Duration) error {
						return fmt.Errorf("silent %v s", silence.Seconds())
					})
				case "hear":
					w.Heard()
				case "lose 30":
					w.Pause(30 * time.Second)()
				case "done":
					done()
				}
			}
			if got := <-ended; got != want || !w.IsOver() {
				t.Errorf("%v: got %q, want %q", steps, got, want)
			}
		})
	}
}
