package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/script"
	"github.com/paddock-run/paddock/internal/base/blob"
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
	return b.ExecSecret(ctx, cmd, nil)
}

// ExecSecret is Exec with variables whose values enter no argument list and no message.
func (b *Box) ExecSecret(
	ctx context.Context, cmd abi.Command, secrets map[string]string,
) (res abi.ExecResult, err error) {
	env := map[string]string{"WORKSPACE": b.Workspace}
	maps.Copy(env, b.Env)
	maps.Copy(env, cmd.Env)
	hidden := map[string]string{}
	maps.Copy(hidden, b.Secrets)
	maps.DeleteFunc(hidden, func(name, _ string) bool { _, replaced := cmd.Env[name]; return replaced })
	maps.Copy(hidden, secrets)
	cmd.Env = env
	cmd.Cwd = b.Abs(cmd.Cwd)
	cmd.User = cmp.Or(cmd.User, b.User)
	cmd.MaxOutput = min(cmd.MaxOutput, maxOutput)
	if err := b.check(&cmd, hidden); err != nil {
		return res, err
	}
	if len(hidden) > 0 {
		line, _ := script.Line(script.Become(&abi.Command{Argv: cmd.Args(), Env: hidden})).Inline()
		cmd.Argv, cmd.Shell, cmd.Stdin = script.Reader(), "", abi.Join(blob.Opaque(line), cmd.Stdin)
	}
	if err := b.provider.call(ctx, abi.CallExec, abi.Exec{Handle: b.Handle, Command: cmd}, &res); err != nil {
		return abi.ExecResult{}, err
	}
	switch {
	case res.TimedOut:
		res.ExitCode = abi.ExitTimedOut
	case res.Canceled:
		res.ExitCode = abi.ExitCanceled
	}
	return res, nil
}

// maxArgument is what Linux allows one argument or variable, less room for a wrapper.
const maxArgument = 120 << 10

// check refuses alike what Environments would each refuse in their own way.
func (b *Box) check(cmd *abi.Command, secrets map[string]string) error {
	if (len(cmd.Argv) > 0) == (cmd.Shell != "") {
		return abi.Errorf(abi.Invalid, "a command needs either argv or a shell line")
	}
	words := append(slices.Clip(cmd.Args()), cmd.Cwd, cmd.User)
	for _, variables := range []map[string]string{cmd.Env, secrets} {
		for name, value := range variables {
			words = append(words, value)
			if !abi.IsVariableName(name) {
				return abi.Errorf(abi.Invalid, "%.60q cannot be the name of a variable", name)
			}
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
	if cmd.User != "" {
		return b.provider.Require(abi.FeatureUsers)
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

// makeWorkspace makes the workspace, as root if the default user cannot.
func (b *Box) makeWorkspace(ctx context.Context) error {
	res, err := b.Script(ctx,
		abi.Command{Shell: `[ -d "$1" ] || mkdir -p "$1" || { echo "$(id -u):$(id -g)"; exit 1; }`}, b.Workspace)
	if owner, _ := res.Stdout.Inline(); owner != "" && b.provider.Has(abi.FeatureUsers) {
		_, err = b.Script(ctx, abi.Command{User: "0", Shell: `mkdir -p "$1" && chown "$2" "$1"`}, b.Workspace,
			strings.TrimSpace(owner))
	}
	if err != nil {
		return fmt.Errorf("make the workspace %s: %w", b.Workspace, err)
	}
	return nil
}

// Download reads a file of at most maxBytes. Zero is [DefaultMaxDownload].
func (b *Box) Download(ctx context.Context, name string, maxBytes int64) (content abi.Data, err error) {
	req := abi.Download{
		Handle: b.Handle, Path: b.Abs(name), MaxBytes: min(cmp.Or(maxBytes, DefaultMaxDownload), maxOutput),
	}
	if err = b.provider.call(ctx, abi.CallDownload, req, &content); err == nil && content.Len() > req.MaxBytes {
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", req.Path, req.MaxBytes)
	}
	return content, err
}

// destroyLimit bounds a destroy, which outlasts its caller's context.
const destroyLimit = 2 * time.Minute

// Destroy ends the sandbox, even if ctx is done.
func (b *Box) Destroy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), destroyLimit)
	defer cancel()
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
	return b.provider.callWith(ctx, abi.FeaturePause, abi.CallPause, abi.Handle{Handle: b.Handle}, nil)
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
