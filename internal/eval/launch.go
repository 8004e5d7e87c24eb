package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Launch is several runs that share an Evaluator, and so its limits on each
// Environment and model. They also share one budget.
type Launch []*Launched

// Launched is one run of a Launch, and what has become of it.
type Launched struct {
	// Name is its directory's.
	Name string
	Request
	Preview Preview
	// Summary is nil until it has run, and if it could not start.
	Summary *stats.Summary
	Err     error

	listed   config.Request
	prepared *Prepared
}

// ReadLaunch lays each request of a launch file over base, which gives what a file cannot. Its
// Attempts and Concurrency, unless they are zero, override the file's.
func ReadLaunch(file string, base Request) (l Launch, err error) {
	requests, err := config.ReadLaunch(file)
	var together sandbox.Limiter
	if len(requests) > 0 && requests[0].Together > 0 && base.Concurrency == 0 {
		together = make(sandbox.Limiter, requests[0].Together)
	}
	for _, r := range requests {
		req := base
		req.together = together
		req.Benchmark, req.Harness, req.Environment = r.Benchmark.Choice, r.Harness.Choice, r.Environment.Choice
		req.Model, req.Judge = r.Model.Choice, r.Judge.Choice
		req.Attempts = cmp.Or(base.Attempts, r.Attempts)
		req.Concurrency = cmp.Or(base.Concurrency, r.Concurrency)
		if base.Out != "" {
			req.Out = filepath.Join(base.Out, r.Name)
		}
		l = append(l, &Launched{Name: r.Name, Request: req, listed: r})
	}
	return l, errors.Join(err, checkIsNoRun(base.Out))
}

// preparingAtOnce bounds the memory that compiling plugins takes.
const preparingAtOnce = 4

// Prepare checks every run, and that each can go on from what its directory holds.
// It fails if the settings of any are wrong. A run that fails in another way, as
// when its data set cannot be fetched, only has its Err set.
func (l Launch) Prepare(ctx context.Context, e *Evaluator) error {
	c, err := e.Plugins.Config()
	if err != nil {
		return err
	}
	l.each(preparingAtOnce, func(r *Launched) (err error) {
		if err := c.CheckInheritance(r.listed); err != nil {
			return err
		}
		if r.prepared, err = e.Prepare(ctx, r.Request); err == nil {
			r.Preview, err = r.prepared.Preview()
		}
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := l.Err(); errors.Is(err, abi.BadSettings) || errors.Is(err, abi.Unauthorized) {
		return err
	}
	var prepared []*Prepared
	for _, r := range l {
		if r.prepared != nil {
			prepared = append(prepared, r.prepared)
		}
	}
	shareBudget(prepared...)
	return nil
}

// shareBudget gives runs that were asked to keep to the same budget one between them.
func shareBudget(runs ...*Prepared) {
	for _, p := range runs {
		p.job.Models.Budget = runs[0].job.Models.Budget
	}
}

// Run carries out the prepared runs, so many at once and in order, each in
// out/NAME. One that fails has its Err set, and does not stop the rest.
func (l Launch) Run(ctx context.Context, out string, atOnce int) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return abi.Errorf(abi.BadSettings, "make the launch's directory: %v", err)
	}
	l.each(atOnce, func(r *Launched) (err error) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.prepared.Out = filepath.Join(out, r.Name)
		r.prepared.job.Log = r.prepared.job.Log.With().Str("request", r.Name).Logger()
		r.Summary, err = r.prepared.Run(ctx)
		switch spent := errors.Is(err, abi.LimitReached); {
		case spent && r.Summary != nil && r.Summary.Scored == r.Summary.Planned:
			err = nil // it was another run that the budget cut short
		case err != nil && !spent && ctx.Err() == nil:
			r.prepared.evaluator.Log.Error().Msgf("request %s has stopped; any others go on", r.Name)
		}
		r.prepared.Close()
		return err
	})
	return nil
}

// Close frees the plugins of the runs that were prepared and not carried out.
func (l Launch) Close() {
	for _, r := range l {
		if r.prepared != nil {
			r.prepared.Close()
		}
	}
}

// each calls f for the runs that have not failed, and keeps its errors.
func (l Launch) each(atOnce int, f func(*Launched) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, r := range l {
		if r.Err == nil {
			group.Go(func() error {
				r.Err = f(r)
				return nil
			})
		}
	}
	_ = group.Wait() // none returns an error
}

// Err joins the runs' errors. One that several share, as from the defaults, is told once.
func (l Launch) Err() error {
	var errs []error
	for i, r := range l {
		same := func(other *Launched) bool { return other.Err != nil && other.Err.Error() == r.Err.Error() }
		if r.Err == nil || slices.ContainsFunc(l[:i], same) {
			continue
		}
		var names []string
		for _, other := range l[i:] {
			if same(other) {
				names = append(names, other.Name)
			}
		}
		who := "request " + r.Name
		if len(names) > 1 {
			who = "requests " + text.Abridge(names)
		}
		if strings.Contains(r.Err.Error(), "\n") {
			errs = append(errs, fmt.Errorf("%s:\n%w", who, r.Err))
		} else {
			errs = append(errs, fmt.Errorf("%s: %w", who, r.Err))
		}
	}
	return errors.Join(errs...)
}
