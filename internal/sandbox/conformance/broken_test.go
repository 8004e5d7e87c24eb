package conformance_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/conformance"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

type (
	invoke = func(ctx context.Context, method string, in, out any) error
	// A defect makes a sound adapter into one with a mistake.
	defect func(next invoke) invoke
)

// What a daemon is asked passes through a defect too, as these methods.
const (
	runs  = "runs"  // abi.Exec → abi.ExecResult
	files = "files" // fileCall
)

type (
	fileCall struct {
		line.Call
		handle string
	}
	optionsKey struct{}
	routed     struct {
		sandbox.Daemon
		handle string
		invoke invoke
	}
)

func (r routed) Run(ctx context.Context, cmd abi.Command, o line.Options) (res abi.ExecResult, err error) {
	err = r.invoke(context.WithValue(ctx, optionsKey{}, o), runs, abi.Exec{Handle: r.handle, Command: cmd}, &res)
	return res, err
}

func (r routed) Call(ctx context.Context, c line.Call) error {
	return r.invoke(ctx, files, fileCall{c, r.handle}, nil)
}

// fault is a mistake that an adapter, an image or the daemon could make, and the checks that must catch it.
type fault struct {
	name   string
	defect defect
	caught string
	// claims are features that the adapter declares, and does not have.
	claims []abi.Feature
}

// on changes what one method does. Call passes the request on, and stores the reply.
func on[In, Out any](
	method string, f func(ctx context.Context, in In, out *Out, call func(context.Context, In) error) error,
) defect {
	return func(next invoke) invoke {
		return func(ctx context.Context, called string, in, out any) error {
			if called != method {
				return next(ctx, called, in, out)
			}
			reply, _ := out.(*Out)
			return f(ctx, in.(In), reply, func(ctx context.Context, in In) error { return next(ctx, called, in, out) })
		}
	}
}

func before[In any](method string, change func(*In)) defect {
	return on(method, func(ctx context.Context, in In, _ *any, call func(context.Context, In) error) error {
		change(&in)
		return call(ctx, in)
	})
}

func after[Out any](method string, change func(*Out)) defect {
	return on(method, func(ctx context.Context, in any, out *Out, call func(context.Context, any) error) error {
		err := call(ctx, in)
		if err == nil {
			change(out)
		}
		return err
	})
}

// ignore answers a method with success, and does nothing.
func ignore(method string) defect {
	return on(method, func(context.Context, any, *any, func(context.Context, any) error) error { return nil })
}

// recode gives the errors of one code another.
func recode(from, to abi.Code) defect {
	return func(next invoke) invoke {
		return func(ctx context.Context, method string, in, out any) error {
			err := next(ctx, method, in, out)
			if err != nil && abi.AsError(err).Code == from {
				return abi.Errorf(to, "%v", err)
			}
			return err
		}
	}
}

func both(a, b defect) defect { return func(next invoke) invoke { return a(b(next)) } }

func command(change func(*abi.Command)) defect {
	return before(runs, func(e *abi.Exec) {
		e.Command.Env = maps.Clone(e.Command.Env)
		change(&e.Command)
	})
}

// wrapped runs each command, which is "$@", by a script.
func wrapped(script string) defect {
	return command(func(c *abi.Command) {
		c.Argv, c.Shell = append([]string{"/bin/sh", "-c", script, "sh"}, c.Args()...), ""
	})
}

func spec(change func(*abi.SandboxSpec)) defect { return before(abi.CallCreate, change) }

func TestEveryCheckHasAFault(t *testing.T) {
	t.Parallel()
	var caught []string
	for _, f := range slices.Concat(localFaults(), bwrapFaults(), dockerFaults()) {
		caught = append(caught, strings.Fields(f.caught)...)
	}
	names := conformance.Names()
	for _, name := range names {
		if !slices.Contains(caught, name) {
			t.Errorf("no broken adapter shows that %s can fail", name)
		}
	}
	slices.Sort(names)
	if len(slices.Compact(names)) != len(names) {
		t.Error("two checks have one name")
	}
}

func TestBrokenAdapters(t *testing.T) {
	t.Parallel()
	for id, faults := range map[string][]fault{
		"local": localFaults(), "bwrap": bwrapFaults(), "docker": dockerFaults(),
	} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			if id != "local" {
				paddocktest.Long(t)
			}
			h := paddocktest.NewHome(t)
			sound := h.Provider(h.Use(id).Choice())
			// Most of the time goes in waiting, so all run at once.
			done := make(chan struct{})
			for _, f := range faults {
				go func() {
					t.Run(f.name, func(t *testing.T) { f.try(t, h, sound) })
					done <- struct{}{}
				}()
			}
			for range faults {
				<-done
			}
		})
	}
}

func (f fault) try(t *testing.T, h *paddocktest.Home, sound *sandbox.Provider) {
	running, plugin := *sound.Running, *sound.Plugin
	running.Plugin, plugin.Features = &plugin, slices.Concat(plugin.Features, f.claims)
	broken, err := sandbox.NewProvider(&running, strings.ReplaceAll(f.name, " ", "-"),
		new(sandbox.Limiters), h.App().Log)
	paddocktest.Must(t, err)
	if slices.Contains(f.claims, abi.FeatureImages) {
		broken.Settings.Image = "any:1"
	}
	whole, daemon := broken.Invoke, broken.Daemon
	broken.Daemons = sound.Daemons
	if f.defect != nil {
		changed := f.defect(func(ctx context.Context, method string, in, out any) (err error) {
			switch method {
			case runs:
				e := in.(abi.Exec)
				o, _ := ctx.Value(optionsKey{}).(line.Options)
				*out.(*abi.ExecResult), err = daemon(abi.Sandbox{Handle: e.Handle}).Run(ctx, e.Command, o)
			case files:
				err = daemon(abi.Sandbox{Handle: in.(fileCall).handle}).Call(ctx, in.(fileCall).Call)
			default:
				err = whole(ctx, method, in, out)
			}
			return err
		})
		broken.Invoke = changed
		broken.Daemon = func(s abi.Sandbox) sandbox.Daemon { return routed{daemon(s), s.Handle, changed} }
	}
	t.Cleanup(func() {
		defer broken.Lines.Close()
		broken.Invoke = whole
		_, err := broken.Sweep(context.Background(), nil, nil)
		paddocktest.Must(t, err)
	})
	r, err := conformance.Run(t.Context(), broken, t.TempDir(),
		conformance.Options{Only: strings.Fields(f.caught), Patience: 4 * time.Second})
	if r == nil {
		t.Fatal(err)
	}
	for _, result := range r.Checks {
		t.Logf("%s %s: %.200s", result.Name, result.Status, result.Detail)
		if result.Status != conformance.Failed {
			t.Errorf("%s did not catch it", result.Name)
		}
	}
}
