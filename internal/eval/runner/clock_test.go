package runner

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestClockTellsAnOutageFromASlowAgent(t *testing.T) {
	// Each step comes so many seconds into a phase that has 100.
	type step struct {
		at   int
		what string
	}
	for want, steps := range map[string][]step{
		"up at 100":                   {{0, "ask"}, {90, "hear"}, {90, "done"}},
		"up at 101":                   {{0, "ask"}, {60, "hear"}, {99, "hear"}, {101, "hear"}},
		"up at 120":                   {{80, "ask"}, {120, "done"}},
		"silent 100 s, and up at 100": {{0, "ask"}},
		"silent 50 s, and up at 145":  {{95, "ask"}, {110, "ask"}},
		"silent 50 s, and up at 110":  {{0, "ask"}, {60, "hear"}},
		"up at 130":                   {{80, "ask"}, {110, "lose 30"}, {115, "hear"}, {115, "done"}},
		"silent 50 s, and up at 160":  {{80, "ask"}, {110, "lose 30"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, said := time.Now(), make(chan string, 8)
			c := startClock(100*time.Second, time.Now, func() { said <- fmt.Sprint("up at ", time.Since(began).Seconds()) })
			var done func()
			for _, s := range steps {
				time.Sleep(time.Until(began.Add(time.Duration(s.at) * time.Second)))
				switch s.what {
				case "ask":
					done = c.ask(func(silence time.Duration) { said <- fmt.Sprint("silent ", silence.Seconds(), " s, and ") })
				case "hear":
					c.Hear()
				case "lose 30":
					c.Excuse(30 * time.Second)()
				case "done":
					done()
				}
			}
			time.Sleep(time.Hour)
			got := ""
			for len(said) > 0 {
				got += <-said
			}
			if got != want || !c.isOver() {
				t.Errorf("%v: got %q, want %q", steps, got, want)
			}
		})
	}
}
