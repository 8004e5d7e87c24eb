package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/eval/layer"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/results"
)

// flagSolvedAgain marks a regraded trial of the reference solution, which is today's, since that run saved no work.
const flagSolvedAgain = "solved_again"

// skips reports whether saved work makes a stage needless.
func (y *try) skips(s stage) bool {
	switch {
	case !y.replays(s.step):
		return false
	case s.phase == results.PhaseSetup:
		return y.replays(len(y.task.Steps) - 1)
	case s.phase == results.PhasePrepare:
		return y.snapshotOf(s.step) != ""
	}
	return false
}

// snapshotOf returns the snapshot that a step's sandbox is to be made from, if any.
func (y *try) snapshotOf(step int) string {
	if turns := y.inherited.turns; step < len(turns) && !y.trial.lacksSnapshots && y.job.Provider != nil {
		return turns[step].Snapshot
	}
	return ""
}

// replay takes the place of the agent.
func (y *try) replay(ctx context.Context, s stage) (err error) {
	in := y.inherited
	if s.step >= len(in.turns) {
		return abi.Errorf(NotRegradable, "the trial now goes on to step %d, which its agent never took", s.step+1)
	}
	turn := &in.turns[s.step]
	if turn.Masked {
		if err := y.unlessVisiting(abi.Errorf(NotRegradable, "a secret was masked in its answer")); err != nil {
			return err
		}
	}
	if y.answer, err = y.readSaved(turn.AnswerFile, turn.Answer); err != nil {
		return abi.Errorf(NotRegradable, "its answer cannot be read: %v", err)
	}
	y.flag(turn.Flags...)
	y.grading.suspects = append(y.grading.suspects, turn.Suspects...)
	switch {
	case in.isUnsaved && y.job.Source.Run.UsedSolution:
		return y.solveAgain(ctx, s)
	case in.isUnsaved && y.job.Source.Run.Save == "": // the first release left a model's reasoning in
		y.answer = model.Separate(abi.Say(abi.FromAssistant, y.answer)).Text()
	}
	return y.restore(s, turn)
}

// readSaved returns one of the try's files, or with no name a text.
func (y *try) readSaved(name, text string) (abi.Data, error) {
	if name == "" {
		return blob.FromString(text), nil
	}
	file, err := y.files.open(name)
	if err != nil {
		return abi.Data{}, err
	}
	defer func() { _ = file.Close() }()
	return blob.Read(file, 4<<30)
}

// solveAgain rebuilds the sandbox of a trial of the reference solution. The first release's is not known to be
// today's, so it is only asked whether it needs a sandbox at all.
func (y *try) solveAgain(ctx context.Context, s stage) error {
	if y.task.NoSandbox {
		return nil
	}
	y.inherited.probing = y.job.Source.Run.Save == "" && !y.visiting
	err := y.call(ctx, y.job.Benchmark, abi.CallSolve, y.brief(s), new(abi.Answer))
	if y.inherited.probing {
		y.inherited.probing = false
		return nil
	}
	if y.slots[""] != nil {
		y.flag(flagSolvedAgain)
	}
	y.endTurn(s, len(y.flags))
	return err
}

// admit keeps plugins from an agent's sandbox that is not as the agent left it.
func (y *try) admit() error {
	switch in := y.inherited; {
	case in == nil:
	case in.probing:
		in.gap = "the run kept nothing of what its Harness changed in the sandbox"
		return abi.Errorf(abi.Denied, "%s", in.gap)
	case in.gap != "":
		err := abi.Errorf(NotRegradable, "its sandbox cannot be rebuilt: %s", in.gap)
		y.fail(results.PhaseRestore, err)
		return err
	}
	return nil
}

// restore puts the agent's sandbox back. If it cannot, only a verifier that turns out to need that is refused.
func (y *try) restore(s stage, turn *results.Turn) error {
	in, snapshot := y.inherited, y.snapshotOf(s.step)
	gap := turn.Gap
	if snapshot != "" {
		gap = ""
	}
	if turn.Services != nil && !y.task.Steps[s.step].Apart {
		gap = "it left running " + text.Abridge(turn.Services)
	}
	switch {
	case gap != "" && y.visiting:
		_ = y.unlessVisiting(abi.Errorf(NotRegradable, "%s", gap))
	case gap != "":
		in.gap = gap
	}
	if in.gap != "" || y.job.Provider == nil || y.task.NoSandbox && !y.visiting || turn.Archive+snapshot == "" {
		return nil
	}
	if snapshot != "" {
		return y.restoreSnapshot(snapshot)
	}
	box, err := y.box("")
	if err != nil {
		return err
	}
	defer y.timed(results.PhaseRestore)() // which is no part of the agent's time
	file, err := y.files.open(turn.Archive)
	if err == nil {
		var archive abi.Data
		if archive, err = layer.Unzip(file); errors.Join(err, file.Close()) == nil {
			err = y.watch(box.Restore(y.ctx, archive))
		}
	}
	if err != nil && !blame.IsTransient(err) && !blame.IsFatal(err) {
		return abi.Errorf(NotRegradable, "its changes cannot be put back: %v", err)
	}
	return err
}

// restoreSnapshot starts the agent's sandbox afresh. If the snapshot has gone, the next try does without.
func (y *try) restoreSnapshot(snapshot string) error {
	if s := y.slots[""]; s != nil {
		y.vacate(s, false)
	}
	y.inherited.snapshot = snapshot
	_, err := y.box("")
	if hasCode(err, abi.StartFailed, abi.Unsupported, abi.BadSettings) {
		y.trial.lacksSnapshots = true
		y.job.Log.Warn().Msgf("doing without the snapshot %s: %v", snapshot, err)
	}
	return err
}

// checkImages refuses a new sandbox for saved work, if that did not start from what the agent's did.
func (y *try) checkImages(s *slot) error {
	if y.inherited == nil || y.work == nil || y.inherited.snapshot != "" || y.kept != nil {
		return nil
	}
	isCompared := y.work.Image == ""
	for _, was := range y.work.Images {
		isCompared = isCompared || !was.Built
		isSame := func(is results.Image) bool { return is.Digest == was.Digest }
		if !was.Built && !slices.ContainsFunc(y.images, isSame) {
			return abi.Errorf(TaskChanged, "the task's starting state has changed: its image was %s (%s)",
				was.Name, was.Digest)
		}
	}
	if !isCompared && s.spec.Image != y.work.Image {
		return abi.Errorf(TaskChanged, "the task's starting state has changed: its image was %q, and is now %q",
			y.work.Image, s.spec.Image)
	}
	return nil
}
