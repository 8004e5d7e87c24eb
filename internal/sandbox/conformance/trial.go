package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// trial is one check under way. Like a test's Fatal, its methods end the check
// at a failure, and so are for the check's own goroutine.
type trial struct {
	*suite
	ctx      context.Context
	box      *sandbox.Box
	cleanups []func(context.Context) error
}

// ending is the panic that ends a check early.
type ending struct{ status, detail string }

func attempt(f func()) (end ending) {
	defer func() {
		if r := recover(); r != nil {
			var ok bool
			if end, ok = r.(ending); !ok {
				panic(r)
			}
		}
	}()
	f()
	return ending{status: Passed}
}

func (t *trial) skip(format string, args ...any) {
	panic(ending{Skipped, fmt.Sprintf(format, args...)})
}

func (t *trial) expect(ok bool, format string, args ...any) {
	if !ok {
		panic(ending{Failed, fmt.Sprintf(format, args...)})
	}
}

func (t *trial) must(err error) { t.expect(err == nil, "%v", err) }

// refused expects an error with a code.
func (t *trial) refused(what string, err error, code abi.Code) {
	t.expect(err != nil, "%s: succeeded, want the error %s", what, code)
	t.expect(errors.Is(err, code), "%s: the error is %s (%v), want %s", what, abi.AsError(err).Code, err, code)
}

// equal shows where two strings first differ.
func (t *trial) equal(what, got, want string) {
	if got == want {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	from := max(0, at-20)
	t.expect(false, "%s: got %d bytes, want %d; from byte %d, got %.60q, want %.60q",
		what, len(got), len(want), from, got[from:], want[from:])
}

func (t *trial) has(f abi.Feature) bool { return t.provider.Has(f) && !slices.Contains(t.lacks, f) }

// need skips the check unless the Environment has the features.
func (t *trial) need(features ...abi.Feature) {
	for _, f := range features {
		if !t.has(f) {
			t.skip("needs the feature %s", f)
		}
	}
}

func (t *trial) cleanup(f func(context.Context) error) { t.cleanups = append(t.cleanups, f) }

// tryCreate makes a sandbox that is destroyed when the check ends.
func (t *trial) tryCreate(change func(*abi.SandboxSpec)) (*sandbox.Box, error) {
	box, err := t.owner.Create(t.ctx, t.spec(change))
	if err == nil {
		t.cleanup(func(ctx context.Context) error { return t.owner.Destroy(ctx, box) })
	}
	return box, err
}

// create makes such a sandbox, and turns the check to it.
func (t *trial) create(change func(*abi.SandboxSpec)) *sandbox.Box {
	box, err := t.tryCreate(change)
	t.must(err)
	t.box = box
	return box
}

// enter turns the check to a new directory in its sandbox, and returns its path.
func (t *trial) enter() string {
	box := *t.box
	box.Workspace = path.Join(box.Workspace, unique())
	t.sh("mkdir " + abi.Quote(box.Workspace))
	t.box = &box
	return box.Workspace
}

// hostDir returns a new directory on the host.
func (t *trial) hostDir() string {
	dir, err := os.MkdirTemp("", "paddock-check-")
	t.must(err)
	t.cleanup(func(context.Context) error { return disk.RemoveAll(dir) })
	return dir
}

// output is a result with its streams read.
type output struct {
	abi.ExecResult
	stdout, stderr string
}

func (t *trial) read(d abi.Data) string {
	text, err := blob.String(d)
	t.must(err)
	return text
}

func (t *trial) output(res abi.ExecResult, err error) output {
	t.must(err)
	return output{res, t.read(res.Stdout), t.read(res.Stderr)}
}

func (t *trial) exec(cmd abi.Command) output { return t.output(t.box.Exec(t.ctx, cmd)) }

// ok runs a command that must succeed.
func (t *trial) ok(cmd abi.Command) output {
	out := t.exec(cmd)
	t.expect(out.ExitCode == 0, "%.80q: exit code %d, want 0; stderr: %.300q",
		cmd.Args()[len(cmd.Args())-1], out.ExitCode, out.stderr)
	return out
}

// sh runs a line that must succeed, and returns its stdout with the ends trimmed.
func (t *trial) sh(line string) string {
	return strings.TrimSpace(t.ok(abi.Command{Shell: line}).stdout)
}

// holds reports whether a line succeeds.
func (t *trial) holds(line string) bool { return t.exec(abi.Command{Shell: line}).ExitCode == 0 }

func (t *trial) upload(name, content string) {
	t.must(t.box.Upload(t.ctx, abi.File{Path: name, Data: blob.FromString(content)}))
}

func (t *trial) download(name string) string {
	content, err := t.box.Download(t.ctx, name, 0)
	t.must(err)
	return t.read(content)
}

// eventually waits for a condition, and fails with the message if it never holds.
func (t *trial) eventually(condition func() bool, format string, args ...any) {
	for tries, deadline := 0, time.Now().Add(t.Patience); ; tries++ {
		late := time.Now().After(deadline)
		if condition() {
			return
		}
		t.expect(!late && sandbox.Backoff.Sleep(t.ctx, min(tries, 3)), format, args...)
	}
}

// start runs a command in the background, and returns once it has made the file
// "ready". Wait returns how it ended.
func (t *trial) start(cmd abi.Command) (cancel func(), wait func() (abi.ExecResult, error)) {
	ctx, cancel := context.WithCancel(t.ctx)
	var res abi.ExecResult
	var err error
	done, box := make(chan struct{}), t.box
	go func() {
		defer close(done)
		res, err = box.Exec(ctx, cmd)
	}()
	t.cleanup(func(context.Context) error { cancel(); <-done; return nil })
	t.eventually(func() bool {
		return t.holds("test -e ready")
	}, "a command did not start, or cannot be seen by another")
	return cancel, func() (abi.ExecResult, error) { <-done; return res, err }
}

// everyByte has each value many times, and each beside many others.
func everyByte() string {
	var all bytes.Buffer
	for step := 1; step < 32; step += 2 {
		for i := range 256 {
			all.WriteByte(byte(i * step))
		}
	}
	return all.String()
}

// noise returns bytes in which nothing repeats.
func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return string(b)
}
