package main

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/schollz/progressbar/v3"

	"github.com/paddock-run/paddock/host"
)

// progress shows a bar on a terminal, and elsewhere a plain line now and then.
type progress struct {
	out *terminal
	log zerolog.Logger
	// hidesScores is for trials of which some are meant to fail.
	hidesScores bool

	mu                              sync.Mutex
	expected, done, passed, errored int
	// sum is of the scores, and dollars of the costs that are known. Without a price, only tokens are shown.
	sum, dollars float64
	tokens       int64
	printed      time.Time
}

const lineEvery = 5 * time.Second

// newProgress also keeps a closed pipe from ending the process, which has
// sandboxes to destroy from here on: Ctrl-C ends "| tee" first.
func (c *cli) newProgress() *progress {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return &progress{out: c.stderr, log: c.log}
}

func (p *progress) started(trials int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expected, p.printed = p.expected+trials, time.Now()
	if !p.out.showsBar || trials == 0 {
		return
	}
	p.out.mu.Lock()
	defer p.out.mu.Unlock()
	// A bar that has been full is never drawn again.
	if p.out.bar == nil || p.out.bar.IsFinished() {
		p.out.bar = progressbar.NewOptions(p.expected,
			progressbar.OptionSetWriter(p.out.file), progressbar.OptionShowCount(), progressbar.OptionSetWidth(10),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetRenderBlankState(true))
	}
	p.out.bar.ChangeMax(p.expected)
	_ = p.out.bar.Set(p.done) // there is nowhere to report a failure
}

func (p *progress) recorded(t *host.Trial) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	switch {
	case t.Error != nil:
		p.errored++
	case *t.Score >= 1:
		p.passed++
	}
	tally := fmt.Sprintf("%d passed, %d errored", p.passed, p.errored)
	if p.hidesScores {
		tally = fmt.Sprintf("%d errored", p.errored)
	} else if p.out.showsBar {
		tally = p.add(t, tally)
	}
	if p.out.showsBar {
		p.out.mu.Lock()
		defer p.out.mu.Unlock()
		p.out.bar.Describe(tally)
		_ = p.out.bar.Set(p.done) // there is nowhere to report a failure
	} else if p.done == p.expected || time.Since(p.printed) >= lineEvery {
		p.printed = time.Now()
		p.log.Info().Msgf("%d/%d trials: %s", p.done, p.expected, tally)
	}
}

// add counts a trial's score and cost, and returns the tally with those so far.
func (p *progress) add(t *host.Trial, tally string) string {
	if t.Score != nil {
		p.sum += *t.Score
	}
	for _, u := range t.Usage {
		p.tokens += u.InputTokens + u.OutputTokens
		p.dollars += *cmp.Or(u.CostUSD, new(0.0))
	}
	if scored := p.done - p.errored; scored > 0 {
		tally = fmt.Sprintf("score %.3f, %s", p.sum/float64(scored), tally)
	}
	switch {
	case p.dollars >= 0.1:
		return fmt.Sprintf("%s, $%.2f", tally, p.dollars)
	case p.dollars > 0:
		return fmt.Sprintf("%s, $%.4f", tally, p.dollars)
	case p.tokens > 0:
		return fmt.Sprintf("%s, %.1fk tokens", tally, float64(p.tokens)/1e3)
	}
	return tally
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
