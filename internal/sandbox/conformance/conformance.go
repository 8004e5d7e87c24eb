// Package conformance checks that an Environment keeps the contract of
// [abi.CallCreate], so that a Benchmark or Harness gives the same result on it
// as on any other.
//
// The checks need a POSIX sh and the tools that busybox has. They pass or fail
// by what happens, not by how long it takes, so they hold on a busy machine.
package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
)

// The statuses of a [Result].
const (
	Passed  = "passed"
	Failed  = "failed"
	Skipped = "skipped"
)

// Result is how one check ended.
type Result struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	// Detail says why it failed or was skipped.
	Detail  string  `json:"detail,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Report is how they all did.
type Report struct {
	Format      int      `json:"format"`
	Environment string   `json:"environment"`
	Passed      int      `json:"passed"`
	Failed      int      `json:"failed"`
	Skipped     int      `json:"skipped"`
	Checks      []Result `json:"checks"`
}

// Options adjust a run of the suite.
type Options struct {
	// Only, if set, selects checks by name, or by the group before the slash.
	Only []string
	// Reach is a URL that a sandbox can fetch under the public policy. Without
	// one, the network is checked only if sandboxes can reach this machine.
	Reach string
	// OverExec has the host do without a stream, as it would for an Environment that has none.
	OverExec bool
	// Patience is how long to wait for what should already be so. The default is
	// 20 seconds. A whole check may take fifteen times that.
	Patience time.Duration
	// Done is told of each result, one at a time.
	Done func(Result)
}

// check is one named part of the contract.
type check struct {
	name string
	run  func(*trial)
}

// The checks that run alone, before and after the rest.
const (
	firstCheck = "lifecycle/create"
	lastCheck  = "lifecycle/nothing-left"
)

func checks() []check {
	return slices.Concat(
		[]check{{firstCheck, checkCreate}},
		lineChecks(), streamChecks(), commandChecks(), processChecks(), fileChecks(), directoryChecks(),
		lifecycleChecks(),
		featureChecks(), networkChecks(),
		[]check{{lastCheck, checkNothingLeft}},
	)
}

// Names lists the checks.
func Names() (names []string) {
	for _, c := range checks() {
		names = append(names, c.name)
	}
	return names
}

func selected(only []string) ([]check, error) {
	matches := func(name, pattern string) bool { return name == pattern || strings.HasPrefix(name, pattern+"/") }
	all := checks()
	for _, pattern := range only {
		if !slices.ContainsFunc(all, func(c check) bool { return matches(c.name, pattern) }) {
			return nil, abi.Errorf(abi.BadSettings, "there is no check, or group of checks, named %q", pattern)
		}
	}
	return slices.DeleteFunc(all, func(c check) bool {
		return len(only) > 0 &&
			!slices.ContainsFunc(only, func(pattern string) bool { return matches(c.name, pattern) })
	}), nil
}

// labelSuite marks the sandboxes of one run of the suite.
const labelSuite = "paddock.check"

// suite is what the checks of one run share.
type suite struct {
	Options
	provider *sandbox.Provider
	owner    *ledger.Owner
	id       string
	lacks    []abi.Feature
	// shared is the sandbox of the checks that need none of their own.
	shared *sandbox.Box
	// broken is why there is none.
	broken error
	target func() (target, error)
}

// Run checks an Environment. Its sandboxes are recorded under state, for gc to
// find if the process is killed. A check that fails is not an error; settings or
// a provider that let no check run are.
func Run(ctx context.Context, p *sandbox.Provider, state string, o Options) (_ *Report, err error) {
	due, err := selected(o.Only)
	if err != nil {
		return nil, err
	}
	if err := p.CheckImage(new(p.DefaultSpec())); err != nil {
		return nil, err
	}
	if o.OverExec {
		if p, err = overExec(p); err != nil {
			return nil, err
		}
		defer p.Close()
	}
	probe, err := p.Probe(ctx)
	if err != nil {
		return nil, fmt.Errorf("the %s does not work here: %w", p, err)
	}
	o.Patience = cmp.Or(o.Patience, 20*time.Second)
	s := &suite{
		Options: o, provider: p, owner: ledger.NewOwner(state, p, "plugin check"), id: unique(), lacks: probe.Lacks,
	}
	defer func() { err = errors.Join(err, s.owner.Close(ctx), ctx.Err()) }()
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	s.target = sync.OnceValues(func() (target, error) { return s.findTarget(serving) })

	s.shared, s.broken = s.owner.Create(ctx, s.spec(nil))
	if errors.Is(s.broken, abi.BadSettings) || errors.Is(s.broken, abi.Unauthorized) {
		return nil, s.broken
	}
	return s.runAll(ctx, due), nil
}

func (s *suite) runAll(ctx context.Context, due []check) *Report {
	report := &Report{Format: 1, Environment: s.provider.ID, Checks: make([]Result, len(due))}
	var mu sync.Mutex
	run := func(i int) {
		result := s.run(ctx, due[i])
		mu.Lock()
		defer mu.Unlock()
		report.Checks[i] = result
		*map[string]*int{Passed: &report.Passed, Failed: &report.Failed, Skipped: &report.Skipped}[result.Status]++
		if s.Done != nil {
			s.Done(result)
		}
	}
	stopLease := func() {}
	if s.shared != nil {
		stopLease = s.shared.KeepAlive()
	}
	var group errgroup.Group
	group.SetLimit(4)
	last := slices.IndexFunc(due, func(c check) bool { return c.name == lastCheck })
	for i := range due {
		if i != last {
			group.Go(func() error { run(i); return nil })
		}
	}
	_ = group.Wait() // the report has every outcome
	stopLease()
	if s.shared != nil {
		_ = s.owner.Destroy(ctx, s.shared) // the last check, or else the owner, reports one that is left
	}
	if last >= 0 {
		run(last)
	}
	return report
}

func (s *suite) run(ctx context.Context, c check) (result Result) {
	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, 15*s.Patience)
	defer cancel()
	t := &trial{suite: s, ctx: limited, box: s.shared}
	end := attempt(func() {
		switch {
		case ctx.Err() != nil:
			t.skip("interrupted")
		case s.broken != nil && (c.name == firstCheck || len(s.Only) > 0):
			t.must(s.broken)
		case s.broken != nil && c.name != lastCheck:
			t.skip("no sandbox could be created")
		}
		c.run(t)
	})
	switch {
	case end.status != Failed:
	case ctx.Err() != nil:
		end = ending{Skipped, "interrupted"}
	case limited.Err() != nil:
		end.detail = fmt.Sprintf("did not finish in %v: %s", 15*s.Patience, end.detail)
	}
	for _, cleanup := range slices.Backward(t.cleanups) {
		if err := cleanup(context.WithoutCancel(ctx)); err != nil && end.status != Failed {
			end = ending{Failed, "clean up: " + err.Error()}
		}
	}
	return Result{c.name, end.status, end.detail, time.Since(began).Round(time.Millisecond).Seconds()}
}

// spec returns the Environment's default sandbox, as changed by change.
func (s *suite) spec(change func(*abi.SandboxSpec)) abi.SandboxSpec {
	spec := s.provider.DefaultSpec()
	spec.Labels = map[string]string{labelSuite: s.id}
	if change != nil {
		change(&spec)
	}
	return spec
}

// unique returns a word that is good in any name.
func unique() string { return "c" + strings.ToLower(rand.Text()[:12]) }

// Check is [Run] on an Environment that has yet to be started.
func Check(ctx context.Context, providers *sandbox.Providers, env config.Choice, o Options) (*Report, error) {
	provider, err := providers.Open(ctx, env)
	state, stateErr := providers.Home.State()
	if err := cmp.Or(err, stateErr); err != nil {
		return nil, err
	}
	return Run(ctx, provider, state, o)
}
