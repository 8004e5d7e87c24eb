package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/eval/layer"
	"github.com/paddock-run/paddock/internal/eval/tamper"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// endTurn comes between an agent's turn and its grading. It looks at what the agent has left, and saves that if the
// turn cost something. Nothing that goes wrong here fails the trial: a sandbox that is lost, the verifier finds so.
func (y *try) endTurn(s stage, earlierFlags int) {
	w := &y.watcher
	if w.base == nil && !y.saves() {
		return
	}
	defer func(began time.Time) { y.spend(results.PhaseSave, time.Since(began)) }(time.Now())
	turn := results.Turn{Flags: slices.Clone(y.flags[earlierFlags:])}
	if slot := y.slots[""]; w.base != nil && slot.box != nil {
		err := w.err
		if err == nil {
			err = y.examineTurn(s, slot.box, w.base, &turn)
		}
		if err != nil {
			turn.Gap = clip("its changes could not be saved: "+err.Error(), maxMessage)
			y.logAt(zerolog.DebugLevel, results.PhaseSave).Msg(turn.Gap)
		}
		y.grading.lingering = turn.Services != nil || err != nil
		y.takeSnapshot(slot.box, &turn)
	}
	w.base, w.marked = nil, false
	y.grading.suspects = append(y.grading.suspects, turn.Suspects...)
	if !y.saves() || y.ctx.Err() != nil {
		return
	}
	// A shortage may have spoiled the turn, and then a retry or a resume must run the agent again.
	if lacked, _ := y.tenant.Shortage(); lacked == "" {
		y.saveTurn(s, turn)
	}
}

func (y *try) examineTurn(s stage, box *sandbox.Box, base *sandbox.Baseline, turn *results.Turn) (err error) {
	if turn.Services, err = box.Processes(y.ctx, base); err != nil {
		return err
	}
	for i, line := range turn.Services {
		turn.Services[i] = clip(line, maxNames)
	}
	for _, name := range slices.Sorted(maps.Keys(box.Services)) {
		turn.Services = append(turn.Services, "the service "+name)
	}
	changes, err := box.Changes(y.ctx, base)
	if err != nil {
		return err
	}
	gather := func(files []paddockd.Raw, limit int64) (abi.Data, error) {
		return box.Gather(y.ctx, changes, files, limit)
	}
	turn.Suspects, err = tamper.Find(changes,
		func(files []paddockd.Raw) (abi.Data, error) { return gather(files, tamper.MaxGathered) })
	if err != nil || !y.saves() {
		return err
	}
	l := layer.Layer{Changes: changes, Sample: base.Sample, Gather: gather, MaxBytes: y.job.MaxSaved}
	if turn.Changes, turn.Changed = l.Summary(); len(changes.List) == 0 && changes.Missed == "" {
		return nil
	}
	saved, err := l.Pack(y.ctx)
	if err != nil {
		return err
	}
	turn.Gap = clip(saved.Gap, maxMessage)
	if saved.Archive.Len() > 0 {
		turn.Archive = y.saveFile(s, ".tar.gz", saved.Archive, turn)
	}
	if saved.Diff != "" {
		turn.Diff = y.saveFile(s, ".diff", blob.FromString(secret.Mask(saved.Diff)), turn)
	}
	return nil
}

// saveFile returns the name of a file of the turn's, whose content has been masked.
func (y *try) saveFile(s stage, extension string, content abi.Data, turn *results.Turn) string {
	name := fmt.Sprintf("%s-%d%s", results.PrefixWork, s.step+1, extension)
	if err := y.files.put(name, blob.Open(content)); err != nil {
		y.files.note(err)
		turn.Gap = "its files could not be written"
	}
	return name
}

func (y *try) takeSnapshot(box *sandbox.Box, turn *results.Turn) {
	if !y.saves() || y.job.Save != results.SaveSandbox {
		return
	}
	var err error
	if turn.Snapshot, err = y.run.Sandboxes.Snapshot(y.ctx, box); err != nil {
		y.flag(flagNoSnapshot)
		y.logAt(zerolog.WarnLevel, results.PhaseSave).Msgf("could not take a snapshot: %v", err)
		return
	}
	y.record.Snapshots = append(y.record.Snapshots, turn.Snapshot)
}

// flagNoSnapshot marks a trial of which the provider failed to take one.
const flagNoSnapshot = "snapshot_failed"

// saveTurn adds a turn to the try's work, and writes that.
func (y *try) saveTurn(s stage, turn results.Turn) {
	const maxInline = 64 << 10
	answer, masked, err := layer.Mask(blob.Open(y.answer))
	y.files.note(err)
	turn.Masked = masked
	if text, _ := blob.String(answer.Slice(0, maxInline)); answer.Len() <= maxInline && utf8.ValidString(text) {
		turn.Answer = text
	} else {
		turn.AnswerFile = y.saveFile(s, ".answer", answer, &turn)
	}
	if y.work == nil {
		y.work = y.newWork()
	}
	w := y.work
	w.Saved, w.Turns = time.Now().UTC(), append(w.Turns, turn)
	y.transcript.record(func(j *trajectory) {
		j.settle()
		y.files.note(j.Flush())
		w.Usage, w.AnsweredBy = y.transcript.used, y.record.AnsweredBy[abi.RoleAgent]
	})
	w.Files = y.files.agents()
	text, err := json.Marshal(w.Masked())
	if err == nil {
		err = y.files.replace(results.FileWork, text)
	}
	y.files.note(err)
}

func (y *try) newWork() *results.Work {
	w := &results.Work{Format: results.Format, Images: slices.Clone(y.images)}
	if slot := y.slots[""]; slot != nil && !slot.built {
		w.Image = slot.spec.Image
	}
	// A digest that could not be taken matches none.
	w.Prompts, w.Start, _ = y.run.digests(context.WithoutCancel(y.ctx), y.task)
	return w
}
