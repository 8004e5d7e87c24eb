package report

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

type object = map[string]any

// Harbor writes each run as a job of Harbor's in a directory of jobs, and returns their names. It replaces a job that
// it wrote before from the same run, and nothing else.
func Harbor(ctx context.Context, jobs string, runs ...*stats.Run) (names []string, err error) {
	if err := os.MkdirAll(jobs, 0o755); err != nil {
		return nil, abi.Errorf(abi.BadSettings, "--out: %v", err)
	}
	for _, run := range runs {
		dir, err := filepath.Abs(run.Dir)
		if err != nil {
			return nil, err
		}
		job := harborJob{Run: run, name: filepath.Base(dir) + "__" + results.Slug(run.Results.Run.ID)}
		if err := job.replace(ctx, jobs); err != nil {
			return nil, fmt.Errorf("%s: %w", run.Dir, err)
		}
		names = append(names, job.name)
	}
	return names, nil
}

type harborJob struct {
	*stats.Run
	name  string
	files results.Files
	// dir is where it is written, and final where it will be.
	dir, final string
}

func (j *harborJob) replace(ctx context.Context, jobs string) (err error) {
	if j.files, err = results.OpenFiles(j.Dir); err != nil {
		return err
	}
	defer j.files.Close()
	if j.final, err = filepath.Abs(filepath.Join(jobs, j.name)); err != nil {
		return err
	}
	j.dir = j.final + ".new"
	if err = disk.RemoveAll(j.dir); err == nil {
		err = j.write(ctx)
	}
	if err == nil {
		err = disk.RemoveAll(j.final)
	}
	if err != nil {
		return errors.Join(err, disk.RemoveAll(j.dir))
	}
	return os.Rename(j.dir, j.final)
}

func (j *harborJob) source() string { return cmp.Or(j.Dataset, j.Benchmark) }

func (j *harborJob) agent() object {
	agent := object{"name": j.Harness}
	if model := j.Models[abi.RoleAgent]; model != "" {
		agent["model_name"] = model
	}
	return agent
}

func (j *harborJob) write(ctx context.Context) error {
	rewards, errored := map[string]map[string][]string{}, map[string][]string{}
	ended := j.Results.Run.Created
	err := eachTrial(j.Run, func(t *results.Trial) error {
		name := results.Slug(t.TaskID) + "__" + strconv.Itoa(t.Attempt)
		for reward, value := range harborRewards(t) {
			if rewards[reward] == nil {
				rewards[reward] = map[string][]string{}
			}
			rewards[reward][exact(&value)] = append(rewards[reward][exact(&value)], name)
		}
		if code := string(t.Failure().Code); t.Status == results.StatusError {
			errored[code] = append(errored[code], name)
		}
		if t.Ended().After(ended) {
			ended = t.Ended()
		}
		return j.writeTrial(ctx, t, name)
	})
	if err != nil {
		return err
	}
	// Harbor's mean counts an error as 0.
	metrics := []object{{"mean": j.MeanErrorsAsZero}}
	if j.MeanUntampered != nil {
		metrics = append(metrics, object{"mean_untampered": j.MeanUntampered})
	}
	key := strings.ReplaceAll(j.Harness+"__"+j.Models[abi.RoleAgent]+"__"+j.source(), "____", "__")
	result := object{
		"id": uuid(j.Results.Run.ID), "started_at": j.Results.Run.Created, "updated_at": ended,
		"n_total_trials": j.Planned,
		"stats": object{
			"n_completed_trials": j.Scored + j.Errored, "n_errored_trials": j.Errored, "n_running_trials": j.Running,
			"n_pending_trials": j.Pending - j.Running, "n_retries": j.Retries,
			"n_input_tokens": j.Spent.InputTokens, "n_cache_tokens": j.Spent.CachedTokens,
			"n_output_tokens": j.Spent.OutputTokens, "cost_usd": j.Spent.CostUSD,
			"evals": object{key: object{
				"n_trials": j.Scored, "n_errors": j.Errored, "metrics": metrics, "reward_stats": rewards,
				"exception_stats": errored,
			}},
		},
	}
	if j.Pending == 0 {
		result["finished_at"] = ended
	}
	config := object{"job_name": j.name, "agents": []object{j.agent()}, "datasets": []object{{"path": j.source()}}}
	return errors.Join(writeJSON(j.dir, "config.json", config), writeJSON(j.dir, "result.json", result))
}

// harborRewards always has "reward", which is the one that Harbor shows.
func harborRewards(t *results.Trial) map[string]float64 {
	if t.Status == results.StatusError {
		return nil
	}
	rewards := map[string]float64{"reward": *t.Score}
	maps.Copy(rewards, t.Rewards)
	return rewards
}

func (j *harborJob) writeTrial(ctx context.Context, t *results.Trial, name string) error {
	task, _ := j.Results.Task(t.TaskID)
	spent := stats.Spent{}.With(map[string]results.Usage{"": t.Usage[results.PhaseAgent]})
	config := object{
		"task": object{"path": t.TaskID, "source": j.source()}, "trial_name": name, "agent": j.agent(),
		"job_id": uuid(j.Results.Run.ID),
	}
	agent := object{"name": j.Harness, "version": j.Results.Run.Harness.Version}
	if model := j.Models[abi.RoleAgent]; model != "" {
		agent["model_info"] = object{"name": model}
	}
	result := object{
		"id": uuid(j.Results.Run.ID + name), "task_name": t.TaskID, "trial_name": name, "source": j.source(),
		"trial_uri": (&url.URL{Scheme: "file", Path: filepath.Join(j.final, name)}).String(),
		"task_id":   object{"path": t.TaskID}, "task_checksum": task.Digest, "config": config, "agent_info": agent,
		"started_at": t.Started, "finished_at": t.Ended(),
		"agent_result": object{
			"n_input_tokens": spent.InputTokens, "n_cache_tokens": spent.CachedTokens,
			"n_output_tokens": spent.OutputTokens, "cost_usd": spent.CostUSD,
			"metadata": object{"flags": t.Flags, "tampered": t.Tampered},
		},
	}
	// A record has how long each phase took, and not when it began.
	at := t.Started
	for _, span := range [][]string{
		{"environment_setup", results.PhaseCreate, results.PhasePrepare}, {"agent_setup", results.PhaseSetup},
		{"agent_execution", results.PhaseAgent}, {"verifier", results.PhaseVerify},
	} {
		began := at
		for _, phase := range span[1:] {
			at = at.Add(time.Duration(t.Phases[phase] * float64(time.Second)))
		}
		result[span[0]] = object{"started_at": began, "finished_at": at}
	}
	dir := filepath.Join(j.dir, name)
	if failure := t.Failure(); t.Status == results.StatusError {
		result["exception_info"] = object{
			"exception_type": failure.Code, "exception_message": failure.Message, "occurred_at": t.Ended(),
			"exception_traceback": "in the phase " + failure.Phase + ": " + failure.Message,
		}
	} else {
		result["verifier_result"] = object{"rewards": harborRewards(t)}
	}
	if err := errors.Join(writeJSON(dir, "config.json", config), writeJSON(dir, "result.json", result)); err != nil {
		return err
	}
	return j.copyFiles(ctx, t, dir)
}

// copyFiles puts a trial's where Harbor has their like. The first to have a name keeps it.
func (j *harborJob) copyFiles(ctx context.Context, t *results.Trial, dir string) error {
	moves := [][2]string{
		{results.FileTrajectory, "agent/trajectory.json"}, {"images", "agent/images"}, {"agent", "agent"},
		{"verifier", "verifier"}, {results.FileVerifier, "verifier/test-stdout.txt"}, {"artifacts", "artifacts"},
	}
	for n := 2; j.files.Has(t.Dir, fmt.Sprintf("trajectory-%d.json", n)); n++ {
		name := fmt.Sprintf("trajectory-%d.json", n)
		moves = append(moves, [2]string{name, "agent/" + name})
	}
	for _, move := range moves {
		if err := j.files.Copy(ctx, t.Dir, move[0], dir, move[1]); err != nil {
			return err
		}
	}
	return nil
}

func writeJSON(dir, name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err = cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), append(text, '\n'), 0o644)
}

// uuid returns one of version 8 that is always the same for a name.
func uuid(name string) string {
	b := sha256.Sum256([]byte(name))
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}
