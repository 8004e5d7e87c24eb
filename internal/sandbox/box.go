package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Limits on what comes out of a sandbox.
const (
	DefaultMaxDownload = 1 << 30
	maxOutput          = 4 << 30
)

// Box is one sandbox. Relative paths start at its workspace. Its methods are
// safe for concurrent use once its fields are set.
type Box struct {
	abi.Sandbox
	// Env, Secrets and User apply to every command, unless that says otherwise.
	Env, Secrets map[string]string
	User         string
	// KeepsShell is for [Box.InShell].
	KeepsShell bool

	provider *Provider
}

// Provider returns the Environment that the sandbox belongs to.
func (b *Box) Provider() *Provider { return b.provider }

// As returns the same sandbox with another default user. Empty is the image's.
func (b *Box) As(user string) *Box {
	other := *b
	other.User = user
	return &other
}

// With returns the same sandbox, whose commands get these variables too.
func (b *Box) With(env map[string]string) *Box {
	with := *b
	with.Env = merged(b.Env, env)
	return &with
}

// Abs returns a path in the sandbox as an absolute one.
func (b *Box) Abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(cmp.Or(b.Workspace, "/"), name)
}

// Exec runs a command, with WORKSPACE set. A non-zero exit, a timeout and a
// cancel once it has started are results, not errors.
func (b *Box) Exec(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	return b.Run(ctx, cmd, line.Options{})
}

// WithSecrets adds to a command's variables. None of those enters an argument list, or a plugin.
func WithSecrets(cmd abi.Command, secrets map[string]string) abi.Command {
	cmd.Env = merged(cmd.Env, secrets)
	return cmd
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// Run is Exec with options. A command that may have started is never sent again.
func (b *Box) Run(ctx context.Context, cmd abi.Command, o line.Options) (res abi.ExecResult, err error) {
	cmd.Env = merged(map[string]string{"WORKSPACE": b.Workspace}, b.Env, b.Secrets, cmd.Env)
	cmd.Cwd = b.Abs(cmd.Cwd)
	cmd.User = cmp.Or(cmd.User, b.User)
	cmd.MaxOutput = min(cmd.MaxOutput, maxOutput)
	if err := cmp.Or(check(&cmd), b.checkUser(cmd.User)); err != nil {
		return res, err
	}
	err = b.provider.persist(ctx, "a command", true, func() (err error) {
		res, err = b.daemon().Run(ctx, cmd, o)
		return err
	})
	switch {
	case res.TimedOut:
		res.ExitCode = abi.ExitTimedOut
	case res.Canceled:
		res.ExitCode = abi.ExitCanceled
	}
	return res, err
}

func (b *Box) daemon() Daemon { return b.provider.Daemon(b.Sandbox) }

// Call has the daemon work on files, as the Box's user.
func (b *Box) Call(ctx context.Context, c line.Call) error {
	c.User = b.User
	if err := b.checkUser(c.User); err != nil {
		return err
	}
	return b.provider.persist(ctx, c.Op, c.Once, func() error { return b.daemon().Call(ctx, c) })
}

// Place returns a path in the sandbox as the daemon takes it.
func (b *Box) Place(name string) paddockd.Place {
	return paddockd.Place{Path: paddockd.Raw(b.Abs(name))}
}

// Dial joins conn to a port as the sandbox reaches it, until the server there has closed its side. The empty host is
// its loopback.
func (b *Box) Dial(ctx context.Context, host string, port uint16, conn io.ReadWriter) error {
	to := paddockd.Dial{Host: host, Port: port}
	return b.provider.persist(ctx, "a connection", true, func() error { return b.daemon().Dial(ctx, to, conn) })
}

func (b *Box) checkUser(user string) error {
	if user == "" {
		return nil
	}
	return b.provider.Require(abi.FeatureUsers)
}

// maxArgument is what Linux allows one argument or variable, less room for a wrapper.
const maxArgument = 120 << 10

// check refuses alike what systems would each refuse in their own way.
func check(cmd *abi.Command) error {
	if (len(cmd.Argv) > 0) == (cmd.Shell != "") {
		return abi.Errorf(abi.Invalid, "a command needs either argv or a shell line")
	}
	words := append(slices.Clip(cmd.Args()), cmd.Cwd, cmd.User)
	for name, value := range cmd.Env {
		words = append(words, value)
		if !abi.IsVariableName(name) {
			return abi.Errorf(abi.Invalid, "%.60q cannot be the name of a variable", name)
		}
	}
	for _, word := range words {
		if len(word) > maxArgument {
			return abi.Errorf(abi.TooLarge,
				"an argument or a variable can have at most %d KiB; pass more on stdin or in a file", maxArgument>>10)
		}
		if strings.ContainsRune(word, 0) || !utf8.ValidString(word) {
			return abi.Errorf(abi.Invalid, "arguments and variables must be UTF-8, with no NUL")
		}
	}
	return nil
}

// Script runs a shell line of the host's own from "/", with args as $1 and so
// on. Any exit but 0 is an error.
func (b *Box) Script(ctx context.Context, cmd abi.Command, args ...string) (abi.ExecResult, error) {
	cmd.Argv, cmd.Shell, cmd.Cwd = append([]string{"/bin/sh", "-c", cmd.Shell, "sh"}, args...), "", "/"
	res, err := b.Exec(ctx, cmd)
	switch {
	case err != nil:
	case res.Canceled:
		err = abi.AsError(cmp.Or(ctx.Err(), context.Canceled))
	case res.ExitCode != 0:
		err = abi.Errorf(abi.Internal, "exit status %d: %s", res.ExitCode, blob.Excerpt(res.Stderr))
	}
	return res, err
}

// MakeWorkspace makes the workspace, as root if the default user cannot.
func (b *Box) MakeWorkspace(ctx context.Context) error {
	req := paddockd.MakeDir{Place: b.Place(""), Claim: true}
	if err := b.Call(ctx, line.Call{Op: paddockd.OpMakeDir, Body: req}); err != nil {
		return fmt.Errorf("make the workspace: %w", err)
	}
	return nil
}

// Release ends this process's commands in a sandbox that it has done with. Services live on.
func (b *Box) Release() {
	for _, handle := range b.handles() {
		b.provider.Lines.Release(handle,
			&abi.Error{Code: abi.Canceled, Message: "the sandbox was let go", Started: true})
	}
}

// destroyLimit bounds a destroy, which outlasts its caller's context.
const destroyLimit = 2 * time.Minute

// Destroy ends the sandbox, even if ctx is done.
func (b *Box) Destroy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), destroyLimit)
	defer cancel()
	for _, handle := range b.handles() {
		b.provider.Lines.Abandon(handle,
			&abi.Error{Code: abi.Gone, Message: "the sandbox " + b.Handle + " was destroyed", Started: true})
	}
	err := b.provider.call(ctx, abi.CallDestroy, abi.Handle{Handle: b.Handle}, nil)
	// Destroying twice is harmless, so any failure is worth one more try.
	if err != nil && !abi.AsError(err).Retry && Backoff.Sleep(ctx, 1) {
		err = b.provider.call(ctx, abi.CallDestroy, abi.Handle{Handle: b.Handle}, nil)
	}
	if err != nil {
		return fmt.Errorf("destroy the sandbox %s: %w", b.Handle, err)
	}
	return nil
}

// SetNetwork changes the sandbox's policy to one that its spec named.
func (b *Box) SetNetwork(ctx context.Context, n abi.Network) error {
	return b.provider.callWith(ctx, abi.FeatureSetNetwork, abi.CallSetNetwork,
		abi.SetNetwork{Handle: b.Handle, Network: n}, nil)
}

// Renew moves the expiry to ttl from now. Call it before Pause, never after:
// some servers fail a sandbox that is renewed while paused.
func (b *Box) Renew(ctx context.Context, ttl time.Duration) error {
	return b.provider.callWith(ctx, abi.FeatureRenew, abi.CallRenew,
		abi.Renew{Handle: b.Handle, TTLMS: ttl.Milliseconds()}, nil)
}

// Pause suspends the sandbox. Its files survive; its processes may not.
func (b *Box) Pause(ctx context.Context) error {
	if err := b.provider.Require(abi.FeaturePause); err != nil {
		return err
	}
	b.Release()
	return b.provider.call(ctx, abi.CallPause, abi.Handle{Handle: b.Handle}, nil)
}

// Resume undoes Pause.
func (b *Box) Resume(ctx context.Context) error {
	return b.provider.callWith(ctx, abi.FeaturePause, abi.CallResume, abi.Handle{Handle: b.Handle}, nil)
}

// Snapshot saves the sandbox's files, and returns the name to start another from.
func (b *Box) Snapshot(ctx context.Context) (string, error) {
	var saved abi.Snapshot
	err := b.provider.callWith(ctx, abi.FeatureSnapshots, abi.CallSnapshot, abi.Handle{Handle: b.Handle}, &saved)
	return saved.Snapshot, err
}
