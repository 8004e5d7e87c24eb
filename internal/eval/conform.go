package eval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
)

// finding is the result of a check that began at start.
func finding(name string, start time.Time, err error) conformance.Result {
	r := conformance.Result{Name: name, Status: conformance.Passed, Seconds: time.Since(start).Seconds()}
	if err != nil {
		r.Status, r.Detail = conformance.Failed, err.Error()
	}
	return r
}

// ConformBenchmark checks a request's Benchmark on its first few tasks. The
// request's Harness must do nothing, and solver must apply the reference
// solution. The error is for settings that keep the checks from starting.
func (e *Evaluator) ConformBenchmark(
	ctx context.Context, req Request, solver config.Choice, tasks int,
) ([]conformance.Result, error) {
	// Each plan has an instance of its own, as a resumed run or a shard would.
	start := time.Now()
	var plans [2][]results.Task
	var findings []conformance.Result
	for i := range plans {
		p, err := e.Prepare(ctx, req)
		if err != nil {
			return unstarted("lists its tasks", start, err)
		}
		plans[i], findings = p.Plan.Tasks, []conformance.Result{refusesUnknown(ctx, p.job.Benchmark)}
		p.Close()
	}
	var unstable error
	if !reflect.DeepEqual(plans[0], plans[1]) {
		unstable = errors.New(
			"a second listing had other ids, digests or order, so a run could be neither resumed nor sharded")
	}
	findings = append(findings, finding("lists the same tasks each time", start, unstable))

	req.Benchmark = with(req.Benchmark, "limit", tasks)
	idle, _ := e.try(ctx, "grades an agent that does nothing, and fails it", req,
		func(score float64) bool { return score < 1 })

	req.Harness = solver
	solved, trials := e.try(ctx, "passes its reference solutions", req, func(score float64) bool { return score >= 1 })
	hasSolution := func(t *results.Trial) bool { return t.Error == nil || t.Error.Code != abi.Unsupported }
	if len(trials) > 0 && !slices.ContainsFunc(trials, hasSolution) {
		solved.Status, solved.Detail = conformance.Skipped, "it has none"
	}
	return append(findings, idle, solved), nil
}

// ConformHarness checks a request's Harness on the Benchmark's first few tasks.
// The error is for settings that keep the checks from starting.
func (e *Evaluator) ConformHarness(ctx context.Context, req Request, tasks int) ([]conformance.Result, error) {
	req.Benchmark = with(req.Benchmark, "limit", tasks)
	start := time.Now()
	p, err := e.Prepare(ctx, req)
	if err != nil {
		return unstarted("starts and plans", start, err)
	}
	findings := []conformance.Result{refusesUnknown(ctx, p.job.Harness)}
	p.Close()
	anyScore := func(float64) bool { return true }
	graded, _ := e.try(ctx, "brings each trial to grading", req, anyScore)

	// This is long enough for a call to start, and too short for an agent to finish.
	req.Harness = with(req.Harness, "agent_timeout_seconds", 0.05)
	stopped, trials := e.try(ctx, "stops when its time is up", req, anyScore)
	wasStopped := func(t *results.Trial) bool { return slices.Contains(t.Flags, abi.FlagAgentTimeout) }
	if stopped.Status == conformance.Passed && !slices.ContainsFunc(trials, wasStopped) {
		stopped.Status, stopped.Detail = conformance.Skipped, "it had finished within 50 ms"
	}
	return append(findings, graded, stopped), nil
}

// unstarted tells the plugin's failure from the user's.
func unstarted(check string, start time.Time, err error) ([]conformance.Result, error) {
	if errors.Is(err, abi.BadSettings) || errors.Is(err, abi.Unauthorized) {
		return nil, err
	}
	return []conformance.Result{finding(check, start, err)}, nil
}

// with returns a choice with one more setting.
func with(c config.Choice, name string, value any) config.Choice {
	layer, _ := config.Values("the check", map[string]any{name: value}) // a number has an encoding
	c.Layers = append(slices.Clip(c.Layers), layer)
	return c
}

// refusesUnknown checks what lets the ABI grow.
func refusesUnknown(ctx context.Context, p *plugin.Running) conformance.Result {
	start := time.Now()
	err := p.Call(ctx, "no_such_method", abi.Empty{}, nil, nil)
	switch {
	case errors.Is(err, abi.Unsupported):
		err = nil
	case err == nil:
		err = errors.New("it gave a result")
	default:
		err = fmt.Errorf("it said %s: %w", abi.AsError(err).Code, err)
	}
	return finding(`answers an unknown method with "unsupported"`, start, err)
}

// try checks that each trial of a small run gets a score that is wanted.
func (e *Evaluator) try(
	ctx context.Context, check string, req Request, wanted func(score float64) bool,
) (conformance.Result, []*results.Trial) {
	start := time.Now()
	trials, err := e.sample(ctx, req)
	return finding(check, start, errors.Join(err, firstUnwanted(trials, wanted))), trials
}

// sample carries out a small run, and keeps nothing of it but the records.
func (e *Evaluator) sample(ctx context.Context, req Request) (trials []*results.Trial, err error) {
	if req.Out, err = os.MkdirTemp("", "paddock-check-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, disk.RemoveAll(req.Out)) }()
	p, err := e.Prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if _, err := p.Run(ctx); err != nil {
		return nil, err
	}
	records, err := results.Read(req.Out)
	if err != nil {
		return nil, err
	}
	err = records.Each(func(t *results.Trial, stands bool) error {
		if stands {
			trials = append(trials, t)
		}
		return nil
	})
	return trials, err
}

// firstUnwanted describes the first trial that has no score, or not one that is wanted.
func firstUnwanted(trials []*results.Trial, wanted func(score float64) bool) error {
	for _, t := range trials {
		switch {
		case t.Error != nil:
			return fmt.Errorf("task %s: %s in %s: %s", t.TaskID, t.Error.Code, t.Error.Phase, t.Error.Message)
		case !wanted(*t.Score):
			return fmt.Errorf("task %s scored %g", t.TaskID, *t.Score)
		}
	}
	return nil
}
