package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// failing makes a method fail so many times before it works.
func failing(g guest, method string, times int, code abi.Code) {
	works := g[method]
	g[method] = func(ctx context.Context, in any, requests wire.Mux) (any, error) {
		if times > 0 {
			times--
			return nil, abi.Errorf(code, "it failed")
		}
		return works(ctx, in, requests)
	}
}

// working is an agent that runs a command, and then takes its time.
func working(d time.Duration) func(context.Context, wire.Mux) error {
	return func(ctx context.Context, requests wire.Mux) error {
		err := execute(ctx, requests, "work")
		wait.Sleep(ctx, d)
		return cmp.Or(err, ctx.Err())
	}
}

func TestWhatBecomesOfAFailure(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*world)
		want    string
		stop    error
	}{
		"none": {func(*world) {}, "1, 1", nil},
		"a start that fails once": {
			func(w *world) { failing(w.env, abi.CallCreate, 1, abi.StartFailed) }, "1 again, 1", nil,
		},
		"a start that keeps failing": {
			func(w *world) { failing(w.env, abi.CallCreate, 3, abi.StartFailed) },
			"start_failed in create again again, 1", nil,
		},
		"a bad key": {func(w *world) { failing(w.env, abi.CallCreate, 1, abi.Unauthorized) }, "", abi.Unauthorized},
		"a lost sandbox that the agent passes over": {func(w *world) {
			failing(w.env, abi.CallExec, 1, abi.Gone)
			w.agent(func(ctx context.Context, requests wire.Mux) error {
				_ = execute(ctx, requests, "work")
				return nil
			})
		}, "1 again, 1", nil},
		"an agent that runs out of time": {
			func(w *world) { w.agent(working(2 * time.Hour)) }, "0 agent_timeout, 0 agent_timeout", nil,
		},
		"an agent that needs all its time but the sandbox's": {
			func(w *world) { w.agent(working(time.Hour - time.Second)) }, "1, 1", nil,
		},
		"a verifier that hangs for the reference too": {func(w *world) {
			w.benchmark[abi.CallSolve] = w.harness[abi.CallRun]
			w.benchmark[abi.CallVerify] = func(ctx context.Context, _ any, requests wire.Mux) (any, error) {
				return nil, working(time.Hour)(ctx, requests)
			}
		}, "verifier_failed in verify, verifier_failed in verify", nil},
		"a verifier that hangs for the agent alone": {func(w *world) {
			w.benchmark[abi.CallSolve] = func(context.Context, any, wire.Mux) (any, error) { return abi.Answer{}, nil }
			w.benchmark[abi.CallVerify] = func(ctx context.Context, in any, requests wire.Mux) (any, error) {
				if in.(abi.Trial).Answer.Len() == 0 {
					return abi.Verdict{Score: 1}, nil
				}
				return nil, working(time.Hour)(ctx, requests)
			}
		}, "0 verifier_timeout, 0 verifier_timeout", nil},
	} {
		for _, warm := range []int{0, 1} {
			t.Run(fmt.Sprint(name, ", warm ", warm), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					// With a warm trial beside it, which of two would meet the failure is chance.
					tasks, want := 2-warm, strings.Split(c.want, ", ")[0]
					if warm == 0 {
						want = c.want
					}
					w := newWorld(t, tasks)
					w.job.Retries, w.job.Warm = 2, warm
					c.arrange(w)
					trials, _, err := w.run(t.Context())
					if got := spelled(trials); got != want || !errors.Is(err, c.stop) {
						t.Errorf("got %q and %v, want %q and %v", got, err, want, c.stop)
					}
				})
			})
		}
	}
}

func TestConcurrencyAndWarmSandboxes(t *testing.T) {
	// Each of six trials takes a minute for its sandbox, and two for its agent.
	for _, c := range []struct{ concurrency, warm, minutes int }{{1, 0, 18}, {2, 0, 9}, {1, 1, 13}, {2, 2, 7}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 6)
			w.job.Concurrency, w.job.Warm = c.concurrency, c.warm
			w.agent(working(2 * time.Minute))
			trials, took, err := w.run(t.Context())
			w.must(err)
			if took != time.Duration(c.minutes)*time.Minute || w.made != 6 || w.mostLive != c.concurrency+c.warm {
				t.Errorf("%+v: it took %v, and made %d sandboxes, %d at once", c, took, w.made, w.mostLive)
			}
			for _, trial := range trials {
				if c.warm > 0 && trial.Seconds != 120 {
					t.Errorf("%+v: a trial counts %g s, and so its wait", c, trial.Seconds)
				}
			}
		})
	}
}

func TestNoSandboxExpiresInUse(t *testing.T) {
	for name, c := range map[string]struct {
		features []abi.Feature
		made     int
	}{"by renewal": {[]abi.Feature{abi.FeatureRenew}, 2}, "by a new one": {nil, 3}} {
		synctest.Test(t, func(t *testing.T) {
			w, create := newWorld(t, 2, c.features...), guest{}
			var expiries sync.Map
			create[abi.CallCreate] = w.env[abi.CallCreate]
			w.env[abi.CallCreate] = func(ctx context.Context, in any, _ wire.Mux) (any, error) {
				var made abi.Sandbox
				err := create.Call(ctx, abi.CallCreate, in, &made, nil)
				made.ExpiresMS = time.Now().UnixMilli() + in.(abi.SandboxSpec).MinLifetimeMS
				expiries.Store(made.Handle, made.ExpiresMS)
				return made, err
			}
			w.env[abi.CallRenew] = func(_ context.Context, in any, _ wire.Mux) (any, error) {
				expiries.Store(in.(abi.Renew).Handle, time.Now().UnixMilli()+in.(abi.Renew).TTLMS)
				return nil, nil
			}
			w.env[abi.CallExec] = func(_ context.Context, in any, _ wire.Mux) (any, error) {
				if expiry, _ := expiries.Load(in.(abi.Exec).Handle); time.Now().UnixMilli() > expiry.(int64) {
					return nil, abi.Errorf(abi.Gone, "it has expired")
				}
				return abi.ExecResult{}, nil
			}
			w.job.Warm = 1
			w.agent(func(ctx context.Context, requests wire.Mux) error {
				return cmp.Or(working(55*time.Minute)(ctx, requests), execute(ctx, requests, "more"))
			})
			trials, _, err := w.run(t.Context())
			if got := spelled(trials); got != "1, 1" || err != nil || w.made != c.made {
				t.Errorf("%s: got %q and %v, from %d sandboxes", name, got, err, w.made)
			}
		})
	}
}

func TestAnInterruptRecordsOnlyWhatHadFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 5)
		w.job.Warm = 2
		w.agent(working(2 * time.Minute))
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute+30*time.Second)
		defer cancel()
		if trials, _, err := w.run(ctx); spelled(trials) != "1" || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %q and %v", spelled(trials), err)
		}
	})
}
