package host_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

var must = paddocktest.Must

func open(t *testing.T) *host.Host {
	paddocktest.NewHome(t).Enter()
	h, err := host.Open(host.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return h
}

func TestSession(t *testing.T) {
	sessions, err := open(t).Sessions(t.Context(), host.Choice{Name: "local"}, nil)
	must(t, err)
	s, err := sessions.Open("a")
	must(t, err)
	sh := func(line string) host.Command { return host.Command{Argv: []string{"sh", "-c", line}} }

	cmd := sh(`cat; printf "$V" >&2; exit 3`)
	cmd.Stdin, cmd.Env = strings.NewReader("\x00\xff"), map[string]string{"V": "v"}
	if r, err := s.Exec(t.Context(), cmd); err != nil || r.ExitCode != 3 || string(r.Stdout) != "\x00\xff" ||
		string(r.Stderr) != "v" || r.Lost {
		t.Errorf("got %+v, %v", r, err)
	}
	cmd = sh("sleep 600")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Exec(ctx, cmd); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, abi.Timeout) {
		t.Errorf("got %v, want the context's error", err)
	}
	cmd.Timeout = time.Microsecond
	if r, err := s.Exec(t.Context(), cmd); err != nil || !r.TimedOut {
		t.Errorf("got %+v, %v", r, err)
	}

	r, err := s.Exec(t.Context(), sh(`printf %s "$PWD"`))
	must(t, err)
	must(t, os.RemoveAll(filepath.Dir(string(r.Stdout))))
	if lost, err := s.Download(t.Context(), "f", new(bytes.Buffer)); !lost || !errors.Is(err, abi.NotFound) {
		t.Errorf("got %v, %v; want a loss and no such file", lost, err)
	}
	if infos, err := sessions.List(t.Context()); err != nil || len(infos) != 1 || infos[0].State != "running" {
		t.Errorf("got %+v, %v", infos, err)
	}
	must(t, s.Close(t.Context()))
}

func TestErrorsAndClose(t *testing.T) {
	h := open(t)
	const planted = "a-planted-token"
	sessions, err := h.Sessions(t.Context(),
		host.Choice{Name: "local", Params: map[string]any{"env_variables": map[string]any{"HF_TOKEN": planted}}}, nil)
	must(t, err)
	s, err := sessions.Open("a")
	must(t, err)
	_, err = s.Download(t.Context(), planted, io.Discard)
	coded, ok := errors.AsType[*abi.Error](err)
	if !ok || coded.Code != abi.NotFound || strings.Contains(err.Error()+coded.Message, planted) {
		t.Errorf("got %v", err)
	}
	if _, err := s.Upload(t.Context(), "f", iotest.ErrReader(io.ErrNoProgress)); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v, want the reader's error", err)
	}

	ended := make(chan error)
	go func() {
		_, err := s.Exec(t.Context(),
			host.Command{Argv: []string{"sh", "-c", ": >began; exec sleep 600"}, Timeout: math.MaxInt64})
		ended <- err
	}()
	_, err = s.Exec(t.Context(),
		host.Command{Argv: []string{"sh", "-c", "until [ -e began ]; do sleep 0.05; done"}, Timeout: 2 * time.Minute})
	must(t, err)
	must(t, h.Close())
	_, after := h.Sessions(t.Context(), host.Choice{Name: "local"}, nil)
	if during := <-ended; !errors.Is(during, abi.Canceled) || !errors.Is(after, abi.Canceled) {
		t.Errorf("got %v during Close and %v after it", during, after)
	}
}

func TestBadSettings(t *testing.T) {
	h := open(t)
	_, openErr := host.Open(host.Options{ConfigFile: "missing.yaml"})
	_, sessionsErr := h.Sessions(t.Context(), host.Choice{Name: "local"}, map[string]any{"idle_second": 1})
	_, envErr := h.Sessions(t.Context(), host.Choice{}, nil)
	_, runErr := h.Run(t.Context(),
		host.Evaluation{Benchmark: host.Choice{Name: "tsks"}, Harness: host.Choice{Name: "nop"}})
	for want, err := range map[string]error{
		"missing.yaml": openErr, `"idle_seconds"`: sessionsErr, "need an Environment": envErr, `"tasks"`: runErr,
	} {
		if !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want bad settings with %s", err, want)
		}
	}
}

// The examples are built from a module of their own, as a user's program is. It
// takes this one's requirements, so that they are kept in one place.
func TestExamples(t *testing.T) {
	paddocktest.Long(t)
	home, root := paddocktest.NewHome(t), paddocktest.Root()
	must(t, os.CopyFS(home.Dir, os.DirFS(filepath.Join(root, "examples", "library"))))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		must(t, err)
		home.Write(name, string(text))
	}
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr = home.Dir, append(home.Environ(), "GOWORK=off"), t.Output()
		output, err := cmd.Output()
		must(t, err)
		return string(output)
	}
	const module = "github.com/paddock-run/paddock"
	run("go", "mod", "edit", "-module=example.com/user", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	run("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", "bin/", "./...")
	paddocktest.Contains(t, run("bin/evaluate", "-env", "local"), "passed 2 of 2")
	paddocktest.Contains(t, run("bin/session", "-env", "local"), "apple\npear\n")
}
