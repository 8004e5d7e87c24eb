package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

func (req *Request) isDriven() bool { return req.onDemand && req.Harness.Ref == "" }

// PrepareRollouts is Prepare for [Prepared.Open]. With no Harness, each episode is given an agent of the caller's.
// A model is asked for token ids and log probabilities, unless the request says otherwise.
func (e *Evaluator) PrepareRollouts(ctx context.Context, req Request) (*Prepared, error) {
	if req.Attempts != 0 || req.Warm != 0 || req.Shard != (results.Shard{}) || req.Rerun != nil || req.Regrade != "" {
		return nil, abi.Errorf(abi.BadSettings, "rollouts take no attempts, warm, shard, rerun or regrade")
	}
	if req.Model.Ref != "" {
		// llama.cpp gives no log probabilities in a stream that has tools.
		params := map[string]any{"logprobs": true, "return_token_ids": true, "stream": false}
		asked, _ := config.Values("rollouts", map[string]any{"params": params}) // it is plain data
		req.Model.Layers = append([]config.Layer{asked}, req.Model.Layers...)
	}
	req.onDemand = true
	return e.Prepare(ctx, req)
}

// Models returns every one that the run may call.
func (p *Prepared) Models() (all []*model.Client) {
	m := p.job.Models
	for _, client := range append([]*model.Client{m.Agent, m.Judge}, m.Others...) {
		if client != nil {
			all = append(all, client)
		}
	}
	return all
}

// Rollouts is a run that stays open, and makes trials as they are asked for. It is safe for concurrent use.
type Rollouts struct {
	*runner.Episodes
	Dir   string
	Tasks []results.Task
	// Concurrency is how many episodes are under way at once. More wait.
	Concurrency int
	// IsDriven says that each episode needs an agent of the caller's.
	IsDriven bool

	stop context.CancelFunc
	// done is closed once the rest are set.
	done    chan struct{}
	summary *stats.Summary
	err     error
}

// Open starts rollouts that were prepared, and takes over closing those. They last until Close, or ctx is done.
func (p *Prepared) Open(ctx context.Context) (*Rollouts, error) {
	ctx, stop := context.WithCancel(ctx)
	r := &Rollouts{
		Tasks: p.Plan.Tasks, Concurrency: p.job.Concurrency, IsDriven: p.isDriven(),
		stop: stop, done: make(chan struct{}),
	}
	ready := make(chan *runner.Episodes)
	go func() {
		defer close(r.done)
		defer stop()
		defer p.Close()
		r.summary, r.err = p.inDirectory(ctx, func(e *runner.Execution) error {
			return e.Serve(ctx, p.Plan, func(s *runner.Episodes) { ready <- s })
		})
	}()
	select {
	case r.Episodes = <-ready:
		r.Dir = p.Out
		return r, nil
	case <-r.done:
		return nil, r.err
	}
}

// Close ends the episodes under way, destroys their sandboxes, and writes the summary.
func (r *Rollouts) Close() (*stats.Summary, error) {
	r.stop()
	r.Wait()
	return r.summary, r.err
}

// Wait returns once they have been closed.
func (r *Rollouts) Wait() { <-r.done }

// Episode is one that has ended.
type Episode struct {
	Trial *results.Trial `json:"trial"`
	// Trajectories has the agent's under "trajectory.json", and any that it refers to under their own names.
	Trajectories map[string]json.RawMessage `json:"trajectories"`
}

// maxTrajectories bounds those of one Episode.
const maxTrajectories = 1 << 30

// Attempt is [runner.Episodes.Attempt], with the trajectories.
func (r *Rollouts) Attempt(ctx context.Context, taskID string, agent runner.Agent) (e Episode, err error) {
	if r.IsDriven != (agent != nil) {
		return e, abi.Errorf(abi.Invalid, "rollouts have either a Harness or an agent of the caller's")
	}
	if e.Trial, err = r.Episodes.Attempt(ctx, taskID, agent); err != nil || e.Trial.Dir == "" {
		return e, err
	}
	files, err := results.OpenFiles(r.Dir)
	if err != nil {
		return e, err
	}
	defer files.Close()
	entries, err := os.ReadDir(filepath.Join(r.Dir, e.Trial.Dir))
	e.Trajectories = map[string]json.RawMessage{}
	left := int64(maxTrajectories)
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, "trajectory") || filepath.Ext(name) != ".json" {
			continue
		}
		file, size, openErr := files.Open(e.Trial.Dir, name)
		if openErr != nil {
			return e, openErr
		}
		if left -= size; left < 0 {
			err = abi.Errorf(abi.TooLarge, "the trajectories in %s are over %d MiB", e.Trial.Dir, maxTrajectories>>20)
		} else if content, readErr := io.ReadAll(file); json.Valid(content) {
			e.Trajectories[name], err = content, cmp.Or(err, readErr)
		}
		_ = file.Close() // it was only read
	}
	return e, err
}
