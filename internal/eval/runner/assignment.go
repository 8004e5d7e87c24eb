package runner

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval/skills"
	"github.com/paddock-run/paddock/internal/model/atif"
	"github.com/paddock-run/paddock/internal/results"
)

// checkAssignments refuses a task that gives its agent something which the Harness would drop.
func (j *Job) checkAssignments(task *abi.Task) error {
	if j.Harness.Has(abi.FeaturePromptless) {
		return nil
	}
	for _, step := range task.Steps {
		if step.SkillsDir != "" && !j.Harness.Asks(abi.CapSandbox) {
			return abi.Errorf(abi.Unsupported, "it has skills in its sandbox, which the %s cannot reach", j.Harness)
		}
		if step.HistoryFile != "" && !j.Harness.Has(abi.FeatureHistory) {
			return abi.Errorf(abi.Unsupported, "it continues an earlier conversation, and the %s lacks the feature %s",
				j.Harness, abi.FeatureHistory)
		}
		if step.Images != nil && j.Harness.Asks(abi.CapModel) && !j.Harness.Has(abi.FeatureVision) &&
			!j.Harness.Asks(abi.CapSandbox) {
			return abi.Errorf(abi.Unsupported, "it has images, and the %s lacks the feature %s",
				j.Harness, abi.FeatureVision)
		}
		if step.MCPServers != nil && j.Harness.Asks(abi.CapModel) && !j.Harness.Has(abi.FeatureMCP) {
			return abi.Errorf(abi.Unsupported, "it has MCP servers, and the %s lacks the feature %s",
				j.Harness, abi.FeatureMCP)
		}
		if _, err := j.history(step); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) history(step abi.Step) (messages []abi.Message, err error) {
	if step.HistoryFile == "" {
		return nil, nil
	}
	err = j.Benchmark.Server.Read(step.HistoryFile, func(fsys fs.FS, name string) (err error) {
		messages, err = atif.ReadHistory(fsys, name)
		return err
	})
	if err != nil {
		return nil, abi.Errorf(abi.BadSettings, "%s: %s: %v", j.Benchmark, step.HistoryFile, err)
	}
	return messages, nil
}

// runAgent has the Harness work on a step.
func (y *try) runAgent(ctx context.Context, s stage, limit time.Duration, answer *abi.Answer) error {
	step := y.task.Steps[s.step]
	assignment := abi.Assignment{
		Task: abi.TaskRef{ID: y.task.ID, Index: y.trial.index}, Attempt: y.trial.attempt, Step: s.step,
		Prompt: step.Prompt, Note: y.trial.note, TimeoutMS: limit.Milliseconds(),
		HasMCP: y.job.Harness.Has(abi.FeatureMCP) && y.job.mcpServers(step) != nil,
	}
	if !y.job.Harness.Has(abi.FeaturePromptless) {
		notice, err := y.skillsNotice(ctx, step)
		if err != nil {
			return err
		}
		if notice != "" {
			assignment.Prompt = abi.Join(step.Prompt, abi.Text(notice))
		}
		if err := y.giveImages(ctx, step, &assignment); err != nil {
			return err
		}
		if assignment.History, err = y.job.history(step); err != nil {
			return err
		}
	}
	y.transcript.prompt(assignment.Prompt)
	if y.trial.agent != nil {
		return y.lend(ctx, assignment, answer)
	}
	return y.call(ctx, y.job.Harness, abi.CallRun, assignment, answer)
}

func (y *try) skillsNotice(ctx context.Context, step abi.Step) (string, error) {
	if step.SkillsDir == "" {
		return "", nil
	}
	box, err := y.box("")
	if err != nil {
		return "", err
	}
	notice, err := skills.Notice(ctx, box.As(step.User), step.SkillsDir)
	return notice, y.watch(err)
}

// giveImages puts them in the workspace, and says so, for an agent that cannot be shown them.
func (y *try) giveImages(ctx context.Context, step abi.Step, to *abi.Assignment) error {
	if y.job.Harness.Has(abi.FeatureVision) {
		to.Images = step.Images
		return nil
	}
	if step.Images == nil || !y.job.Harness.Asks(abi.CapSandbox) {
		return nil
	}
	box, err := y.box("")
	if err != nil {
		return err
	}
	notice, files := "\n\nThe task comes with these images:", make([]abi.File, len(step.Images))
	for i, image := range step.Images {
		name := fmt.Sprintf("image-%d.%s", i+1, results.Slug(strings.TrimPrefix(image.MediaType, "image/")))
		notice, files[i] = notice+" "+box.Abs(name), abi.File{Path: name, Data: image.Data}
	}
	to.Prompt = abi.Join(to.Prompt, abi.Text(notice))
	return y.watch(box.As(step.User).Upload(ctx, files...))
}
