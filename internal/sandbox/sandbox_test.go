package sandbox_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// scripted returns a Provider with features, whose calls go to answer instead of a plugin.
func scripted(
	t *testing.T, local *sandbox.Provider, answer func(method string, in, out any) error, features ...abi.Feature,
) *sandbox.Provider {
	running, plugin := *local.Running, *local.Plugin
	running.Plugin, plugin.Features = &plugin, features
	p, err := sandbox.NewProvider(&running, "here", new(sandbox.Limiters), local.Server.Log)
	pt.Must(t, err)
	p.Invoke = func(_ context.Context, method string, in, out any) error { return answer(method, in, out) }
	p.Daemon = func(abi.Sandbox) sandbox.Daemon { return scriptedDaemon{answer: answer} }
	return p
}

type scriptedDaemon struct {
	sandbox.Daemon
	answer func(method string, in, out any) error
}

func (d scriptedDaemon) Run(_ context.Context, cmd abi.Command, _ line.Options) (abi.ExecResult, error) {
	return abi.ExecResult{}, d.answer(paddockd.OpRun, cmd, nil)
}

func (d scriptedDaemon) Call(_ context.Context, c line.Call) error { return d.answer(c.Op, c, nil) }

// TestProvider shares one loaded plugin among its cases.
func TestProvider(t *testing.T) {
	local := pt.NewHome(t).Provider(pt.Choose("local", nil))
	for name, test := range map[string]func(*testing.T, *sandbox.Provider){
		"retries": testRetries, "lost create": testLostCreate, "lease": testLease, "list": testListIsFiltered,
		"build": testBuildOnce,
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, local) }) })
	}
	box := pt.Box(t, local)
	t.Run("bad commands", func(t *testing.T) { testBadCommands(t, box) })
	t.Run("copy out", func(t *testing.T) { testCopyOut(t, box) })
	t.Run("secrets", func(t *testing.T) { testSecretsStayOutOfMessages(t, local) })
}

func testRetries(t *testing.T, local *sandbox.Provider) {
	for _, c := range []struct {
		failure        abi.Error
		execs, uploads int
	}{
		{abi.Error{Code: abi.Unreachable, Retry: true}, 8, 8},
		{abi.Error{Code: abi.Unreachable, Retry: true, Started: true}, 1, 8},
		{abi.Error{Code: abi.Gone}, 1, 1},
	} {
		calls := map[string]int{}
		box := scripted(t, local, func(method string, _, _ any) error {
			calls[method]++
			return &c.failure
		}).Attach(abi.Sandbox{})
		_, execErr := box.Exec(t.Context(), abi.Command{Shell: "true"})
		uploadErr := box.Upload(t.Context(), abi.File{Path: "f"})
		if calls[paddockd.OpRun] != c.execs || calls[paddockd.OpWrite] != c.uploads ||
			!errors.Is(execErr, c.failure.Code) || !errors.Is(uploadErr, c.failure.Code) {
			t.Errorf("%+v: got %v, %v and %v, want %d execs and %d uploads",
				c.failure, calls, execErr, uploadErr, c.execs, c.uploads)
		}
	}
}

func testLostCreate(t *testing.T, local *sandbox.Provider) {
	var made []abi.Sandbox
	var calls []string
	p := scripted(t, local, func(method string, in, out any) error {
		calls = append(calls, method)
		switch method {
		case abi.CallCreate:
			made = append(made, abi.Sandbox{Handle: "lost", Labels: in.(abi.SandboxSpec).Labels})
			return &abi.Error{Code: abi.Unreachable, Retry: true, Started: true}
		case abi.CallList:
			out.(*abi.Sandboxes).Sandboxes = made
		}
		return nil
	})
	_, err := p.Create(t.Context(), abi.SandboxSpec{})
	if got := strings.Join(calls, " "); got != "create list destroy" || !errors.Is(err, sandbox.ErrUncertain) {
		t.Errorf("got the calls %q and %v, want the sandbox swept and some doubt left", got, err)
	}
}

func testLease(t *testing.T, local *sandbox.Provider) {
	const lease = 10 * time.Minute
	expires, renewals := time.Now().Add(lease), 0
	p := scripted(t, local, func(_ string, in, _ any) error {
		if time.Now().After(expires) {
			t.Error("the sandbox expired")
		}
		renewals++
		if renewals%3 == 0 {
			return abi.Errorf(abi.Unreachable, "an outage that the test made")
		}
		expires = time.Now().Add(time.Duration(in.(abi.Renew).TTLMS) * time.Millisecond)
		return nil
	}, abi.FeatureRenew)
	stop := p.Attach(abi.Sandbox{ExpiresMS: expires.UnixMilli()}).KeepAlive()
	time.Sleep(time.Hour)
	stop()
	if time.Now().After(expires) || renewals > 20 {
		t.Errorf("after %d renewals, %v are left", renewals, time.Until(expires))
	}
}

func testListIsFiltered(t *testing.T, local *sandbox.Provider) {
	p := scripted(t, local, func(method string, _, out any) error {
		if method == abi.CallList {
			out.(*abi.Sandboxes).Sandboxes = []abi.Sandbox{
				{Handle: "ours", Labels: map[string]string{sandbox.LabelInstallation: "here"}},
				{Handle: "theirs", Labels: map[string]string{sandbox.LabelInstallation: "elsewhere"}},
				{Handle: "unlabelled"},
			}
		}
		return nil
	})
	if destroyed, err := p.Sweep(t.Context(), nil, nil); err != nil || !slices.Equal(destroyed, []string{"ours"}) {
		t.Errorf("destroyed %v, %v", destroyed, err)
	}
}

func testBuildOnce(t *testing.T, local *sandbox.Provider) {
	var builds atomic.Int32
	p := scripted(t, local, func(_ string, _, out any) error {
		builds.Add(1)
		time.Sleep(time.Hour)
		out.(*abi.Image).Image = "built"
		return nil
	}, abi.FeatureBuilds)
	// Each waits for the one build, but no longer than its own limit.
	for _, limit := range []time.Duration{2 * time.Hour, 2 * time.Hour, time.Minute} {
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			image, _, err := p.Build(ctx, fstest.MapFS{"Dockerfile": {}}, ".", "", abi.Recipe{})
			if (image == "built") != (limit > time.Hour) {
				t.Errorf("within %v, got %q, %v", limit, image, err)
			}
		}()
		synctest.Wait()
	}
	time.Sleep(3 * time.Hour)
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func testBadCommands(t *testing.T, box *sandbox.Box) {
	for name, c := range map[string]struct {
		cmd  abi.Command
		want abi.Code
	}{
		"nothing":   {abi.Command{}, abi.Invalid},
		"both":      {abi.Command{Shell: "true", Argv: []string{"true"}}, abi.Invalid},
		"NUL":       {abi.Command{Shell: "echo \x00"}, abi.Invalid},
		"not UTF-8": {abi.Command{Shell: "echo \xff"}, abi.Invalid},
		"name":      {abi.Command{Shell: "true", Env: map[string]string{"A;B": ""}}, abi.Invalid},
		"too long":  {abi.Command{Shell: strings.Repeat(" ", 121<<10)}, abi.TooLarge},
		"user":      {abi.Command{Shell: "true", User: "root"}, abi.Unsupported},
	} {
		if _, err := box.Exec(t.Context(), c.cmd); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func testCopyOut(t *testing.T, box *sandbox.Box) {
	_, err := box.Script(t.Context(), abi.Command{
		Shell: `cd "$WORKSPACE"; echo text >tool; chmod +x tool; mkdir sparse; ` +
			`dd if=/dev/null of=sparse/f bs=1024 seek=9000`,
	})
	pt.Must(t, err)
	dest := filepath.Join(t.TempDir(), "new", "tool")
	pt.Must(t, box.CopyOut(t.Context(), sandbox.Take{Path: "tool"}, dest, nil))
	if info, err := os.Stat(dest); err != nil || info.Size() != 5 || info.Mode()&0o100 == 0 {
		t.Errorf("got %v, %v, want an executable file", info, err)
	}
	for take, want := range map[*sandbox.Take]abi.Code{
		{Path: "missing"}: abi.NotFound, {Path: "tool", MaxBytes: 4}: abi.TooLarge,
		{Path: "sparse", MaxBytes: 1 << 20}: abi.TooLarge,
	} {
		if err := box.CopyOut(t.Context(), *take, t.TempDir()+"/out", nil); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %s", take, err, want)
		}
	}
}

func testSecretsStayOutOfMessages(t *testing.T, local *sandbox.Provider) {
	const value = "hunter2-5f4dcc3b"
	p, err := local.Without(abi.FeatureStream)
	pt.Must(t, err)
	defer p.Lines.Close()
	box := pt.Box(t, local)
	var messages atomic.Int32
	p.Invoke = func(ctx context.Context, _ string, in, out any) (err error) {
		cmd := in.(abi.Exec).Command
		if stdin, _ := blob.String(cmd.Stdin); strings.Contains(pt.JSON(in)+stdin, value) {
			t.Errorf("the plugin was sent %s", pt.JSON(in))
		}
		messages.Add(1)
		*out.(*abi.ExecResult), err = box.Exec(ctx, cmd)
		return err
	}
	res, err := p.Attach(box.Sandbox).Exec(t.Context(),
		sandbox.WithSecrets(abi.Command{Shell: "echo $KEY"}, map[string]string{"KEY": value}))
	if said := blob.Excerpt(res.Stdout); err != nil || said != value || messages.Load() == 0 {
		t.Errorf("got %q, %v, after %d messages", said, err, messages.Load())
	}
}
