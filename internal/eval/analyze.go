package eval

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/results"
)

// Analysis is an Analyzer's reading of a run.
type Analysis struct {
	Run      string
	Analyzer config.Choice
	// Judge and Model are as for a [Request]. A Judge with no Ref is the run's own.
	Judge, Model config.Choice
	Concurrency  int
}

// Analyzed counts the trials that an Analysis read, those that had been read before, and those that it failed on.
type Analyzed struct {
	Analyzer string        `json:"analyzer"`
	Read     int64         `json:"read"`
	Before   int64         `json:"read_before"`
	Failed   int64         `json:"failed"`
	Usage    results.Usage `json:"usage,omitzero"`
}

// reader is an Analyzer at work.
type reader struct {
	*plugin.Running
	files results.Files
	// judge is nil unless the Analyzer may ask one.
	judge *model.Client
	// settings is as for [results.Analysis].
	settings string
}

// Analyze reads the trials that the Analyzer has not yet read with these settings, and stores each one's findings
// as it goes.
func (e *Evaluator) Analyze(ctx context.Context, a Analysis) (done Analyzed, err error) {
	run, err := results.Read(a.Run)
	if err != nil {
		return done, err
	}
	r, err := e.startReader(ctx, a, run)
	if err != nil {
		return done, err
	}
	defer e.Plugins.Stop(r.Running)
	earlier, err := run.Analyses()
	if err != nil {
		return done, err
	}
	if r.files, err = results.OpenFiles(a.Run); err != nil {
		return done, err
	}
	defer r.files.Close()
	log, err := run.OpenFindings()
	if err != nil {
		return done, err
	}

	var mu sync.Mutex
	done.Analyzer = r.ID
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(a.Concurrency, 4))
	isOurs := func(old results.Analysis) bool { return old.Analyzer == r.ID && old.Settings == r.settings }
	listErr := run.Each(func(t *results.Trial, stands bool) error {
		if stands && slices.ContainsFunc(earlier.Of(t), isOurs) {
			done.Before++
		} else if stands {
			group.Go(func() error {
				found, err := r.read(ctx, t)
				mu.Lock()
				done.Usage = done.Usage.Add(found.Usage)
				mu.Unlock()
				switch {
				case err == nil:
					atomic.AddInt64(&done.Read, 1)
					return log.Append(found)
				case ctx.Err() != nil, blame.IsFatal(err), r.judge != nil && r.judge.Absent():
					return err
				case atomic.AddInt64(&done.Failed, 1) <= maxFailuresLogged:
					e.Log.Error().Str("task", t.TaskID).Int("attempt", t.Attempt).Msg(text.Line(err.Error()))
				}
				return nil
			})
		}
		return ctx.Err()
	})
	err = cmp.Or(group.Wait(), listErr)
	return done, errors.Join(err, log.Close())
}

const maxFailuresLogged = 20

func (e *Evaluator) startReader(ctx context.Context, a Analysis, run *results.Records) (r reader, err error) {
	configured, err := e.Plugins.Configure(abi.Analyzer, a.Analyzer)
	if err != nil {
		return r, err
	}
	grant, err := modelGrant(&configured)
	if err != nil {
		return r, err
	}
	described := results.Run{Identity: map[string]json.RawMessage{}}
	if grant.HasRole(abi.RoleJudge) {
		if a.Judge.Ref = cmp.Or(a.Judge.Ref, run.Run.Models[abi.RoleJudge]); a.Judge.Ref == "" {
			return r, abi.Errorf(abi.BadSettings, "the %s asks a model; name one with --judge-model", configured)
		}
		r.judge, err = e.modelClient(abi.RoleJudge, e.beside(Request{Model: a.Model}, a.Judge), &described)
	}
	if err := cmp.Or(err, identify(described.Identity, configured)); err != nil {
		return r, err
	}
	identity, _ := json.Marshal(described.Identity) // it is JSON already
	r.settings = fmt.Sprintf("%.8x", sha256.Sum256(identity))
	r.Running, err = e.Plugins.Start(ctx, configured)
	return r, err
}

// Limits on what is kept of one trial's findings.
const (
	maxFindings = 100
	maxName     = 60
	maxDetail   = 2000
)

func (r *reader) read(ctx context.Context, t *results.Trial) (results.Analysis, error) {
	a := results.Analysis{
		TaskID: t.TaskID, Attempt: t.Attempt, Started: t.Started, Analyzer: r.ID, Settings: r.settings,
	}
	review, err := r.review(t)
	if err != nil {
		return a, err
	}
	requests := wire.Mux{}
	if r.judge != nil {
		wire.Handle(requests, abi.RequestModelSend, (&consultation{judge: r.judge, analysis: &a}).send)
	}
	var found abi.Findings
	if err := r.Call(ctx, abi.CallAnalyze, review, &found, requests); err != nil {
		return a, fmt.Errorf("%s: %w", r.Running, err)
	}
	for _, f := range found.Findings[:min(len(found.Findings), maxFindings)] {
		isShown := slices.ContainsFunc(review.Steps, func(s abi.Said) bool { return s.Step == f.Step })
		if f.Name == "" || !isShown {
			return a, fmt.Errorf("the %s gave a finding with no name, or at a step that the trial lacks", r.Running)
		}
		f.Name, f.Detail = text.Hyphenate(f.Name, "_.", maxName), fmt.Sprintf("%.*s", maxDetail, f.Detail)
		a.Findings = append(a.Findings, f)
	}
	return a, nil
}

func (r *reader) review(t *results.Trial) (abi.Review, error) {
	review := abi.Review{TaskID: t.TaskID, Attempt: t.Attempt, Score: t.Score, Flags: t.Flags}
	for step, err := range r.files.Steps(t.Dir, results.FileTrajectory) {
		switch {
		case errors.Is(err, results.ErrLong), errors.Is(err, fs.ErrNotExist):
			return review, nil
		case err != nil:
			return review, fmt.Errorf("read its trajectory: %w", err)
		}
		said := abi.Said{
			Step: step.ID, Source: step.Source, Text: blob.FromString(string(step.Message)),
			Reasoning: blob.FromString(step.Reasoning),
		}
		for _, call := range step.Calls {
			called := abi.Called{Name: call.Name, Arguments: blob.FromBytes(call.Arguments)}
			for _, result := range step.Observation.Results {
				if result.Call == call.ID {
					called.Result, called.IsError = blob.FromString(string(result.Content)), result.Extra.IsError
				}
			}
			said.Calls = append(said.Calls, called)
		}
		review.Steps = append(review.Steps, said)
	}
	return review, nil
}

// consultation serves one call's requests of the judge, one at a time.
type consultation struct {
	judge    *model.Client
	analysis *results.Analysis

	mu            sync.Mutex
	conversations map[string]*model.Conversation
}

func (c *consultation) send(ctx context.Context, req abi.ModelSend) (abi.ModelReply, error) {
	const maxCalls = 64
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case req.Role != abi.RoleJudge || req.Tools != nil:
		return abi.ModelReply{}, abi.Errorf(abi.Denied, "an Analyzer can ask only the judge, and with no tools")
	case c.analysis.Usage.Calls >= maxCalls:
		return abi.ModelReply{}, abi.Errorf(abi.LimitReached, "an Analyzer can ask %d times about a trial", maxCalls)
	case c.conversations == nil:
		c.conversations = map[string]*model.Conversation{}
	}
	v := c.conversations[req.Conversation]
	if v == nil {
		v = c.judge.Converse(nil)
		v.Derived, c.conversations[req.Conversation] = true, v // a trajectory that is too long says nothing of the rest
	}
	if err := v.Add(req.Messages); err != nil {
		return abi.ModelReply{}, err
	}
	reply, err := v.Ask(ctx, nil)
	u := reply.Usage
	c.analysis.Model = cmp.Or(reply.Model, c.judge.Model)
	c.analysis.Usage = c.analysis.Usage.Add(results.UsageOf(1, u, c.judge.Prices.Cost(u)))
	return reply.ModelReply, err
}
