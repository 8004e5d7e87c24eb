package paddocktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin"
)

// binary builds the command. It is kept by checkout, so that a later test
// package finds it up to date and links nothing.
var binary = sync.OnceValues(func() (string, error) {
	name := filepath.Join(cacheDir(), "bin", plugin.Sources{Root(): nil}.Digest(), "paddock")
	lock, err := disk.WaitLock(context.Background(), name+".lock", disk.Exclusive)
	if err != nil {
		return "", err
	}
	defer lock.Release()
	build := exec.Command("go", "build", "-buildvcs=false", "-o", name, "./cmd/paddock")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return name, nil
})

// Binary returns the path of the built command.
func Binary(t testing.TB) string {
	t.Helper()
	name, err := binary()
	Must(t, err)
	return name
}

// goCache is Go's own cache, which would otherwise move with XDG_CACHE_HOME.
var goCache = sync.OnceValue(func() string {
	output, _ := exec.Command("go", "env", "GOCACHE").Output()
	return strings.TrimSpace(string(output))
})

// Environ returns the variables of a process in this home.
func (h *Home) Environ() []string {
	env := []string{"GOCACHE=" + goCache(), plugin.NoGoTelemetry}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if _, ok := h.LookupEnv(name); ok {
			env = append(env, pair)
		}
	}
	for name, value := range h.Env {
		env = append(env, name+"="+value)
	}
	return env
}

// Enter gives the test's own process the variables of this home.
func (h *Home) Enter() {
	h.t.Setenv("GOCACHE", goCache())
	for name, value := range h.Env {
		h.t.Setenv(name, value)
	}
}

// Command returns the built command, ready to start in this home.
func (h *Home) Command(args ...string) *exec.Cmd {
	h.t.Helper()
	cmd := exec.CommandContext(h.t.Context(), Binary(h.t), args...)
	cmd.Dir, cmd.Env = h.Dir, h.Environ()
	return cmd
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Exec runs the built command, and fails the test unless it exits with status.
func (h *Home) Exec(status int, args ...string) Result {
	h.t.Helper()
	cmd := h.Command(args...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Must(h.t, err)
	}
	r := Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	if r.Status != status {
		h.t.Fatalf("paddock %q: exit status %d, want %d\n%s%s", args, r.Status, status, r.Stdout, r.Stderr)
	}
	return r
}

// Contains fails the test unless text has each of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}
