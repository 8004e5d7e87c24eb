package wasm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// guest is an instance's WebAssembly. Only the instance's owner touches it.
type guest struct {
	*instance
	plugin  *extism.Plugin
	stepCtx context.Context
	memory  arena
	printed printed
	trace   tracer
	// watchdog runs while the guest's own code does, and budget is what the step has left.
	watchdog *time.Timer
	resumed  time.Time
	budget   time.Duration
	// alarm is for the step that the guest has asked for.
	alarm *time.Timer
	input []byte // of the step under way
	setUp bool
	// broken is why the host trapped the guest, if it did.
	broken error
}

type guestKey struct{}

func startGuest(i *instance) (*guest, error) {
	g := &guest{instance: i, trace: tracer{log: i.module.config.Log}, alarm: time.NewTimer(math.MaxInt64)}
	g.stepCtx = context.WithValue(i.ctx, guestKey{}, g)
	limit := i.module.config.StepLimit
	// Failing the calls from here frees their callers even if the guest cannot be stopped.
	g.watchdog = time.AfterFunc(limit, func() {
		i.fail(fmt.Errorf("it computed for more than %v without returning", limit))
	})
	defer g.watchdog.Stop()

	var err error
	g.plugin, err = i.module.code.Instance(experimental.WithMemoryAllocator(g.stepCtx, &g.memory),
		extism.PluginInstanceConfig{
			ModuleConfig: wazero.NewModuleConfig().WithStdout(&g.printed).WithStderr(&g.printed).
				WithSysWalltime().WithSysNanotime().WithRandSource(rand.Reader).WithNanosleep(g.sleep),
		})
	if err != nil {
		return g, fmt.Errorf("it could not start: %w", err)
	}
	g.plugin.SetLogger(func(_ extism.LogLevel, line string) { _, _ = g.printed.Write([]byte(line + "\n")) })
	return g, nil
}

func (g *guest) close() {
	g.trace.flush()
	g.alarm.Stop()
	if g.plugin != nil {
		_ = g.plugin.Close(context.Background()) // it holds nothing but memory
	}
	g.memory.release()
}

func (g *guest) sleep(ns int64) { wait.Sleep(g.ctx, time.Duration(ns)) }

func (g *guest) resume() {
	g.resumed = time.Now()
	g.watchdog.Reset(g.budget)
}

func (g *guest) suspend() {
	g.watchdog.Stop()
	g.budget -= time.Since(g.resumed)
}

// step enters the guest, which may go through any number of steps by host_step before it returns.
func (g *guest) step() error {
	if err := g.awaitInput(); err != nil {
		return err
	}
	g.resume()
	status, output, err := g.plugin.CallWithContext(g.stepCtx, "step", g.input)
	g.suspend()
	switch {
	case g.ctx.Err() != nil:
		return context.Cause(g.ctx)
	case g.broken != nil:
		return g.broken
	case err != nil || status != 0 || len(output) == 0:
		return g.explain(status, err, g.takePrinted())
	}
	return g.takeOutput(output)
}

// awaitInput begins a step, once there is cause for one.
func (g *guest) awaitInput() error {
	events, err := g.next(g.alarm.C)
	if err != nil {
		return err
	}
	config := &g.module.config
	var setup *abi.Setup
	if !g.setUp || config.MaxCalls == 1 {
		setup, g.setUp = &config.Setup, true
	}
	g.input, err = appendInput(g.input[:0], setup, events)
	if len(events) > 0 {
		g.trace.toGuest("input", g.input)
	}
	g.budget = config.StepLimit
	return err
}

// takeOutput ends a step.
func (g *guest) takeOutput(message []byte) error {
	g.takePrinted()
	var out abi.Output
	if err := decode(message, &out); err != nil {
		return err
	}
	if len(out.Actions) > 0 {
		g.trace.fromGuest("output", message, out.Actions...)
	}
	g.trace.flush()
	if out.WakeMS > 0 {
		g.alarm.Reset(wire.Millis(out.WakeMS))
	} else {
		g.alarm.Stop()
	}
	return g.act(out.Actions)
}

func (g *guest) takePrinted() string {
	printed := g.printed.take()
	if printed != "" {
		g.module.config.Log.Debug().Msg(printed)
	}
	return printed
}

// explain words a step that did not return a message.
func (g *guest) explain(status uint32, err error, printed string) error {
	if strings.Contains(printed, "out of memory") {
		return fmt.Errorf("it ran out of memory, whose limit is %d MiB", g.module.config.MemoryMiB)
	}
	cause := fmt.Sprintf("it ended with status %d and no message", status)
	if err != nil {
		cause, _, _ = strings.Cut(err.Error(), "\n") // a stack trace follows
	}
	if line, _, _ := strings.Cut(printed, "\n"); line != "" {
		cause += fmt.Sprintf(", after printing %.200q", line)
	}
	return errors.New(cause)
}

// printed keeps the start of what a guest prints during one step.
type printed struct{ buf []byte }

func (p *printed) Write(b []byte) (int, error) {
	const limit = 4 << 10
	p.buf = append(p.buf, b[:min(len(b), limit-len(p.buf))]...)
	return len(b), nil
}

func (p *printed) take() string {
	text := string(bytes.TrimSpace(p.buf))
	p.buf = p.buf[:0]
	return text
}
