package runner

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/eval/tamper"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// watcher follows what becomes of the agent's sandbox, from the Harness's first use of it to the end of its turn.
type watcher struct {
	mu sync.Mutex
	// base is nil if the sandbox has not been used since the last turn was saved. If it is marked, so is the start of
	// the agent's turn.
	base   *sandbox.Baseline
	marked bool
	err    error
}

// saves reports whether the try's agent is one whose turns are worth keeping.
func (y *try) saves() bool {
	j := y.job
	isCostly := j.Harness.Asks(abi.CapModel) || j.Harness.Asks(abi.CapSandbox)
	return isCostly && (j.Save == results.SaveChanges || j.Save == results.SaveSandbox)
}

// beforeUse is called as any plugin is about to use the agent's sandbox.
func (y *try) beforeUse(box *sandbox.Box) error {
	phase := y.remaining[0].phase
	isWatched := y.saves() || y.job.Provider.Has(abi.FeaturePrivateRoot) // where the verifier can be tampered with
	if y.isControl || !isWatched || phase != results.PhaseSetup && phase != results.PhaseAgent {
		return nil
	}
	w := &y.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.base != nil && (w.marked || phase == results.PhaseSetup) {
		return nil
	}
	defer y.timed(results.PhaseSave)()
	if w.base == nil {
		w.base, w.err = box.Mark(y.ctx, y.saves())
	} else if w.err == nil {
		w.err = box.MarkAgent(y.ctx, w.base)
	}
	w.marked = phase == results.PhaseAgent
	if err := y.watch(w.err); y.ctx.Err() != nil {
		return err
	}
	return nil
}

// timed counts the time until its result is called towards a phase, and not towards the stage under way.
func (y *try) timed(phase string) (stop func()) {
	resume, began := y.clock.Pause(0), time.Now()
	return func() {
		y.spend(phase, time.Since(began))
		resume()
	}
}

// grading is what a verifier has to be wary of, and what it has been seen to use.
type grading struct {
	// suspects are from all the turns so far.
	suspects  []results.Suspect
	lingering bool
	// words is nil if there are no suspects, and ran says that the verifier has run a command beside them.
	words *tamper.Words
	ran   bool
}

// hear notes text that the Benchmark sends to a sandbox as it grades.
func (c *caller) hear(texts ...abi.Data) {
	const most = 1 << 20
	if words := c.listener(); words != nil {
		for _, text := range texts {
			start, _ := blob.Bytes(text.Slice(0, most)) // what cannot be read cannot be sent either
			words.Hear(start)
		}
	}
}

func (c *caller) listener() *tamper.Words {
	if c.plugin != c.try.job.Benchmark || c.try.remaining[0].phase != results.PhaseVerify {
		return nil
	}
	return c.try.grading.words
}

func (c *caller) hearCommand(cmd *abi.Command) {
	if c.listener() != nil && !cmd.Chore {
		c.hear(abi.Text(strings.Join(cmd.Args(), " ")))
		c.try.mu.Lock()
		defer c.try.mu.Unlock()
		c.try.grading.ran = true
	}
}

// hearTree reads the start of each of the first files.
func (c *caller) hearTree(ctx context.Context, fsys fs.FS, top string) {
	const maxFiles, most = 1000, 256 << 10
	words, files := c.listener(), 0
	if words == nil {
		return
	}
	_ = fs.WalkDir(fsys, top, func(name string, entry fs.DirEntry, err error) error { // the copy reports a failure
		if files++; err != nil || files > maxFiles {
			return fs.SkipAll
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		f, err := fsys.Open(name)
		if err == nil {
			start, _ := io.ReadAll(io.LimitReader(f, most))
			words.Hear(start)
			_ = f.Close()
		}
		return ctx.Err()
	})
}

// noteTampering flags a trial whose verifier has just run on something that the agent altered.
func (y *try) noteTampering(s stage) {
	const most = 20
	lines := y.offered.Tampered
	if g := &y.grading; g.ran {
		var concerned []results.Suspect
		for _, suspect := range g.suspects {
			if suspect.InWorkspace || !y.task.Steps[s.step].Apart {
				concerned = append(concerned, suspect)
			}
		}
		lines = append(tamper.Describe(concerned, g.words), lines...)
	}
	for _, line := range lines {
		if line = clip(line, maxMessage); len(y.tampered) < most && !slices.Contains(y.tampered, line) {
			y.tampered = append(y.tampered, line)
		}
		y.flag(results.FlagTampered)
	}
}
