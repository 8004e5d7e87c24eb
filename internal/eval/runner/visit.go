package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Visit is a person's look at one trial of the job's Source.
type Visit struct {
	Attempt int
	// Kept, if set, is the trial's own sandbox, which is entered as it is. Otherwise one is rebuilt.
	Kept *abi.Sandbox
	// Enter is given the sandbox, as the agent's user. The directory tools has the command "verify".
	Enter func(ctx context.Context, box *sandbox.Box, tools string) error
}

// Visit brings the plan's first task to where its agent's last turn ended. It records nothing.
func (e *Execution) Visit(ctx context.Context, plan *Plan, v Visit) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer machine.Watch()()
	tasks, err := e.Job.load(ctx, plan, &plan.pages[0])
	if err != nil {
		return err
	}
	t := &trial{task: &tasks[plan.pages[0].chosen[0].inPage], attempt: v.Attempt, stop: stop}
	t.begin()
	err = e.visit(ctx, t, v)
	if t.lacksSnapshots {
		err = e.visit(ctx, t, v)
	}
	return err
}

func (e *Execution) visit(ctx context.Context, t *trial, v Visit) error {
	y := e.newTry(ctx, t)
	defer y.close()
	y.visiting, y.kept = true, v.Kept
	if err := y.inherit(ctx); err != nil && v.Kept == nil {
		return err
	}
	last := stage{results.PhaseVerify, min(max(len(y.inherited.turns), 1), len(y.task.Steps)) - 1}
	spared := len(y.remaining) - slices.Index(y.remaining, last)
	if v.Kept != nil {
		y.remaining = y.remaining[len(y.remaining)-spared:]
		if turns := y.inherited.turns; turns != nil {
			turn := turns[last.step]
			y.answer, _ = y.readSaved(turn.AnswerFile, turn.Answer) // the sandbox is what matters
		}
	} else if err := y.advance(ctx, spared); err != nil {
		return err
	}
	if err := y.switchNetworks(); err != nil {
		return err
	}
	y.clock = nil
	box, err := y.box("")
	if err != nil {
		return err
	}
	tools, err := installVerify(ctx, box)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(y.ctx)
	var server sync.WaitGroup
	server.Go(func() { y.serveVerify(serving, box, tools, v.Kept != nil) })
	err = v.Enter(ctx, box.As(y.task.Steps[y.remaining[0].step].User), tools)
	stop()
	y.cancel(nil)
	server.Wait()
	_, _ = box.Script(context.WithoutCancel(ctx), abi.Command{Shell: `rm -rf "$1"`}, tools) // it may have been wrecked
	return err
}

// verifyScript asks the host by one pipe, and hears its status from another.
const verifyScript = `#!/bin/sh
# Runs the task's verifier here, and prints its log and its score. The status is 0 for a pass.
cd "${0%/*}" && echo >asked && read -r status <answered && cat said && exit "$status"
`

func installVerify(ctx context.Context, box *sandbox.Box) (dir string, err error) {
	res, err := box.Script(ctx, abi.Command{
		Stdin: abi.Text(verifyScript),
		Shell: `cd "$(mktemp -d "${TMPDIR:-/tmp}/.paddock-visit.XXXXXX")" && cat >verify && ` +
			`mkfifo -m 666 asked answered && chmod 755 . verify && pwd`,
	})
	if err != nil {
		return "", fmt.Errorf("install the command verify: %w", err)
	}
	dir, err = blob.String(res.Stdout)
	return strings.TrimSpace(dir), err
}

// serveVerify runs the verifier whenever the sandbox asks, until ctx is done or the sandbox fails.
func (y *try) serveVerify(ctx context.Context, box *sandbox.Box, tools string, again bool) {
	for y.again = again; ; y.again = true {
		if _, err := box.Script(ctx, abi.Command{Shell: `read -r _ <"$1/asked"`}, tools); err != nil {
			return
		}
		said, status := y.verifyAloud()
		err := box.Upload(ctx, abi.File{Path: path.Join(tools, "said"), Data: said, Mode: 0o644})
		if err != nil {
			status = "2"
		}
		if _, err := box.Script(ctx, abi.Command{Shell: `echo "$2" >"$1/answered"`}, tools, status); err != nil {
			return
		}
	}
}

func (y *try) verifyAloud() (said abi.Data, status string) {
	o := y.attemptStage(y.remaining[0])
	// A verifier's own sandbox would not see what is changed next.
	for _, name := range slices.Sorted(maps.Keys(y.slots)) {
		if name != "" {
			y.vacate(y.slots[name], false)
		}
	}
	log, err := blob.String(y.offered.Log)
	if log != "" && !strings.HasSuffix(log, "\n") {
		log += "\n"
	}
	line, status := fmt.Sprintf("score %g", o.Score), "1"
	switch err = errors.Join(o.Err, err); {
	case err != nil:
		line, status = "the verifier gave no score: "+text.Safe(err.Error()), "2"
	case o.Passed:
		status = "0"
	}
	return blob.FromString(secret.Mask(log + line + "\n")), status
}
