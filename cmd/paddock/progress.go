package main

import (
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// progress shows a bar on a terminal, and elsewhere a plain line now and then.
type progress struct {
	out *terminal

	mu                              sync.Mutex
	expected, done, passed, errored int
	printed                         time.Time
}

// The first errors are shown as they happen. All are in the records.
const (
	maxErrorsShown = 20
	lineEvery      = 5 * time.Second
)

// newProgress also keeps a closed pipe from ending the process, which has
// sandboxes to destroy from here on: Ctrl-C ends "| tee" first.
func (c *cli) newProgress() *progress {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return &progress{out: c.stderr}
}

func (p *progress) Expect(trials int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expected, p.printed = p.expected+trials, time.Now()
	if !p.out.interactive || trials == 0 {
		return
	}
	p.out.mu.Lock()
	defer p.out.mu.Unlock()
	// A bar that has been full is never drawn again.
	if p.out.bar == nil || p.out.bar.IsFinished() {
		p.out.bar = progressbar.NewOptions(p.expected,
			progressbar.OptionSetWriter(p.out.file), progressbar.OptionShowCount(), progressbar.OptionSetWidth(24),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	}
	p.out.bar.ChangeMax(p.expected)
	_ = p.out.bar.Set(p.done) // there is nowhere to report a failure
}

func (p *progress) Recorded(t *results.Trial) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch p.done++; {
	case t.Error != nil:
		if p.errored++; p.errored <= maxErrorsShown {
			p.out.println(text.Line(fmt.Sprintf("error: task %s, attempt %d: %s in %s: %s", t.TaskID, t.Attempt, t.Error.Code, t.Error.Phase, t.Error.Message)))
		}
	case *t.Score >= 1:
		p.passed++
	}
	tally := fmt.Sprintf("%d passed, %d errored", p.passed, p.errored)
	if p.out.interactive {
		p.out.mu.Lock()
		defer p.out.mu.Unlock()
		p.out.bar.Describe(tally)
		_ = p.out.bar.Set(p.done) // there is nowhere to report a failure
	} else if p.done == p.expected || time.Since(p.printed) >= lineEvery {
		p.printed = time.Now()
		p.out.println(fmt.Sprintf("%d/%d trials: %s", p.done, p.expected, tally))
	}
}

// close takes the bar away.
func (p *progress) close() {
	p.out.mu.Lock()
	defer p.out.mu.Unlock()
	if p.out.bar != nil {
		_ = p.out.bar.Clear()
		p.out.bar = nil
	}
}
