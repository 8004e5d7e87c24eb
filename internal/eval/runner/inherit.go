package runner

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/results"
)

// The codes of saved work that is not graded.
const (
	// NotRegradable is for work that cannot be put back as its verifier would have found it.
	NotRegradable abi.Code = "not_regradable"
	// TaskChanged is for work on another prompt, or from another starting state.
	TaskChanged abi.Code = "task_changed"
)

func isUnusable(err error) bool { return hasCode(err, NotRegradable, TaskChanged) }

// Source is a run whose agents' work a job grades again. Such a job has no agent.
type Source struct {
	*results.Records
	// Untouched says that its Harness is known to have no way to a sandbox, but by the reference solution.
	Untouched bool
}

// has reports whether there is anything to say of a trial.
func (s *Source) has(taskID string, attempt int) bool {
	if s.IsRecorded(taskID, attempt) {
		return true
	}
	w, _, err := s.FindWork(taskID, attempt, nil, time.Time{})
	return w != nil || err != nil
}

// inheritance is saved work that takes the place of a try's agent, for as many steps as it has turns.
type inheritance struct {
	turns []results.Turn
	// isUnsaved says that the turn is made up from a record, of a trial that saved no work.
	isUnsaved bool
	// gap says why the agent's sandbox is not as the agent left it, if it is not. No verifier may then use it.
	gap string
	// probing says that the reference solution is being asked only whether it would use the sandbox.
	probing bool
	// snapshot is what the agent's sandbox is to be made from, if not its image.
	snapshot string
}

// replays reports whether a step's agent is replaced by saved work.
func (y *try) replays(step int) bool {
	return y.inherited != nil && (y.job.Source != nil || step < len(y.inherited.turns))
}

// inherit takes over the work of the source's trial, or else of an earlier try that failed in grading. The error is
// why the source's cannot be graded.
func (y *try) inherit(ctx context.Context) error {
	if y.job.Source != nil {
		y.inherited = &inheritance{}
		return y.inheritFromSource(ctx)
	}
	if !y.saves() || !y.run.Dir.Resumed && y.record.Retries == 0 && y.trial.notBefore.IsZero() {
		return nil
	}
	last, err := y.run.Dir.Standing(y.task.ID, y.trial.attempt)
	if err != nil {
		return nil
	}
	w, dir, _ := y.run.Dir.FindWork(y.task.ID, y.trial.attempt, last, y.trial.notBefore) // or it is made again
	if w == nil {
		return nil
	}
	y.logAt(zerolog.DebugLevel, results.PhaseRestore).Msgf("grading the work that is saved in %s", dir)
	y.inherited = &inheritance{}
	// A process that was killed recorded nothing of what it had paid.
	isRecorded := last != nil && last.Ended().Add(time.Millisecond).After(w.Saved)
	y.transcript.carry(w.Usage, w.Saved.Before(y.record.Started) && !isRecorded && !y.trial.carried)
	y.trial.carried = true
	return y.takeWork(ctx, y.run.Dir.Path, dir, w)
}

func (y *try) inheritFromSource(ctx context.Context) error {
	source := y.job.Source
	last, err := source.Standing(y.task.ID, y.trial.attempt)
	if err != nil {
		return abi.Errorf(NotRegradable, "its record cannot be read: %v", err)
	}
	w, dir, err := source.FindWork(y.task.ID, y.trial.attempt, last, time.Time{})
	switch {
	case err != nil:
		return abi.Errorf(NotRegradable, "its %s cannot be read: %v", results.FileWork, err)
	case last != nil && last.Forfeit && !y.visiting && slices.ContainsFunc(last.Flags, blame.IsWreck):
		return y.takeForfeit(ctx, last)
	case w != nil:
		return y.takeWork(ctx, source.Path, dir, w)
	case last == nil || last.Error != nil && last.Error.Phase != results.PhaseVerify:
		return abi.Errorf(NotRegradable, "its agent never finished a turn")
	}
	return y.takeRecord(ctx, last)
}

// takeWork copies the agent's files, so that this try's directory is whole by itself.
func (y *try) takeWork(ctx context.Context, run, dir string, w *results.Work) error {
	prompts, start, err := y.run.digests(ctx, y.task)
	switch {
	case err != nil:
		return abi.Errorf(NotRegradable, "the task's files cannot be read: %v", err)
	case prompts != w.Prompts:
		err = abi.Errorf(TaskChanged, "the task's prompt has changed since its agent was given it")
	case start != w.Start:
		err = abi.Errorf(TaskChanged, "the task's starting state has changed since its agent was given it")
	}
	if err := y.unlessVisiting(err); err != nil {
		return err
	}
	y.work, y.inherited.turns = w, slices.Clone(w.Turns)
	y.noteAgent(w.AnsweredBy)
	names := slices.Clone(w.Files)
	for _, turn := range w.Turns {
		names = append(names, turn.AnswerFile, turn.Archive, turn.Diff)
	}
	return y.files.adopt(ctx, run, dir, append(names, results.FileWork))
}

// noteAgent records the models that did the work.
func (y *try) noteAgent(models []string) {
	if models != nil {
		y.record.AnsweredBy = map[string][]string{abi.RoleAgent: models}
	}
}

// agentFiles are those of a trial that saved no list of them.
var agentFiles = []string{results.FileTrajectory, "images", "agent"}

// takeForfeit keeps the score of an agent that wrecked its sandbox, which no verifier can change.
func (y *try) takeForfeit(ctx context.Context, last *results.Trial) error {
	y.flag(last.Flags...)
	y.record.Evidence, y.answer = last.Evidence, abi.Text(last.Answer)
	y.forfeit(stage{})
	return y.files.adopt(ctx, y.job.Source.Path, last.Dir, agentFiles)
}

// takeRecord makes do with the answer, which is enough if the verifier needs no more.
func (y *try) takeRecord(ctx context.Context, last *results.Trial) error {
	source := y.job.Source
	if len(y.task.Steps) > 1 && !source.Run.UsedSolution {
		return abi.Errorf(NotRegradable, "the task has several steps, and the run kept no work of the earlier ones")
	}
	files, err := results.OpenFiles(source.Path)
	if err != nil {
		return err
	}
	defer files.Close()
	if err := y.unlessVisiting(checkPrompt(files, last.Dir, y.task.Steps[0])); err != nil {
		return err
	}
	turn := results.Turn{
		Answer: last.Answer, Masked: strings.Contains(last.Answer, secret.Masked),
		Flags: slices.DeleteFunc(slices.Clone(last.Flags), func(flag string) bool { return !isAgents(flag) }),
	}
	if file, _, err := files.Open(last.Dir, results.FileAnswer); err == nil {
		turn.AnswerFile = results.FileAnswer
		_ = file.Close()
	} else if len(last.Answer) >= maxAnswer && slices.Contains(last.Flags, flagFilesLost) ||
		!errors.Is(err, fs.ErrNotExist) {
		return abi.Errorf(NotRegradable, "only the start of its answer can be read")
	}
	if !source.Untouched {
		turn.Gap = "the run kept nothing of what the agent changed in its sandbox"
	}
	y.inherited.turns, y.inherited.isUnsaved = slices.Repeat([]results.Turn{turn}, len(y.task.Steps)), true
	y.noteAgent(last.AnsweredBy[abi.RoleAgent])
	return y.files.adopt(ctx, source.Path, last.Dir, append(slices.Clip(agentFiles), turn.AnswerFile))
}

// isAgents reports whether a flag tells of the agent's turn, and not of its grading.
func isAgents(flag string) bool {
	return slices.Contains([]string{
		abi.FlagAgentTimeout, abi.FlagAgentFailed, abi.FlagLimitReached, abi.FlagContextOverflow, abi.FlagRefused,
		abi.FlagOutputCut,
	}, flag)
}

// checkPrompt sees that a trajectory has a step's prompt.
func checkPrompt(files results.Files, dir string, step abi.Step) error {
	prompt, err := blob.String(step.Prompt)
	if err != nil {
		return err
	}
	prompt = strings.TrimSpace(secret.Mask(prompt))
	for said, err := range files.Steps(dir, results.FileTrajectory) {
		switch {
		case err != nil:
			return abi.Errorf(NotRegradable, "its trajectory cannot be read, to see what it was asked: %v", err)
		case said.Source == "user" && strings.TrimSpace(string(said.Message)) == prompt:
			return nil
		}
	}
	return abi.Errorf(TaskChanged, "the task's prompt is not the one in the trajectory")
}

// unlessVisiting lets a person look at what no verifier may grade.
func (y *try) unlessVisiting(err error) error {
	if y.visiting && isUnusable(err) {
		y.job.Log.Warn().Msgf("this is not quite as the agent left it: %v", err)
		return nil
	}
	return err
}
