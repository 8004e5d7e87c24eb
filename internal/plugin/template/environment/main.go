// PLUGIN_ID is a Paddock Environment.
//
// As generated, a sandbox is a directory on this machine. To adapt a provider,
// rewrite Create, Destroy, List and Stream. The host's daemon does all the rest.
package main

import (
	"context"
	"errors"
	"maps"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

// environment's fields are the parameters in manifest.json.
type environment struct {
	EnvVariables map[string]string `json:"env_variables"`
}

func init() { guest.RegisterEnvironment(&environment{}) }
func main() {}

// A handle is all that any process of Paddock needs to find a sandbox again.
func dir(handle string) string { return path.Join(guest.Scratch(), "boxes", path.Base(handle)) }

// Labels are written first and removed last, so that List misses nothing after a crash.
func labelDir() string               { return path.Join(guest.Scratch(), "labels") }
func labelFile(handle string) string { return path.Join(labelDir(), path.Base(handle)) }

func (e *environment) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	handle := "box-" + spec.Labels[abi.LabelCreate]
	workspace := path.Join(dir(handle), "workspace")
	err := guest.WriteFiles(ctx,
		abi.File{Path: labelFile(handle), Data: guest.JSON(spec.Labels)},
		abi.File{Path: workspace, Directory: true})
	if err != nil {
		return abi.Sandbox{}, errors.Join(err, e.Destroy(context.WithoutCancel(ctx), abi.Handle{Handle: handle}))
	}
	return abi.Sandbox{Handle: handle, Workspace: workspace, WorkspaceMade: true}, nil
}

func (e *environment) Destroy(ctx context.Context, h abi.Handle) error {
	// With its directory gone, the sandbox starts nothing new. A process that is
	// still writing there can make this fail, so it is done again.
	_ = guest.Remove(ctx, dir(h.Handle))
	if _, err := guest.Signal(ctx, h.Handle, "KILL"); err != nil {
		return err
	}
	return guest.Remove(ctx, dir(h.Handle), labelFile(h.Handle))
}

func (e *environment) List(ctx context.Context, selector abi.Selector) (found abi.Sandboxes, err error) {
	entries, err := guest.ReadDir(ctx, labelDir())
	if errors.Is(err, abi.NotFound) {
		return found, nil
	}
	for _, entry := range entries {
		content, err := guest.ReadFile(ctx, labelFile(entry.Name), 1<<20)
		if err != nil && !errors.Is(err, abi.NotFound) {
			return found, err
		}
		// A file that is empty or has gone is of a sandbox that is being made or destroyed.
		var labels map[string]string
		if err == nil && guest.ReadJSON(ctx, content, &labels) == nil && selector.Matches(labels) {
			found.Sandboxes = append(found.Sandboxes,
				abi.Sandbox{Handle: entry.Name, State: abi.StateRunning, Labels: labels})
		}
	}
	return found, err
}

// Stream starts a command, which is how the host starts its daemon, and hands the host its stdin and stdout.
// For a provider that is reached over HTTP, see [guest.AttachHTTP].
func (e *environment) Stream(ctx context.Context, req abi.Exec) (abi.ExecResult, error) {
	if err := exists(ctx, req.Handle); err != nil {
		return abi.ExecResult{}, err
	}
	req.Command.Env = map[string]string{"HOME": dir(req.Handle)}
	maps.Copy(req.Command.Env, e.EnvVariables)
	return shell.Sandbox{
		// This would be a provider's own client, such as "docker exec -i". The daemon hides its tag, so it
		// runs under a shell that Destroy can find.
		Client: func(_ string, argv []string) abi.Process {
			return abi.Process{Argv: append([]string{"/bin/sh", "-c", `"$@"; exit`, "sh"}, argv...), Tag: req.Handle}
		},
		Diagnose: func(ctx context.Context, _ abi.ExecResult) error { return exists(ctx, req.Handle) },
	}.Stream(ctx, req.Command)
}

// exists tells a sandbox that is lost, whose trial is tried again, from a daemon that was killed.
func exists(ctx context.Context, handle string) error {
	_, err := guest.Stat(ctx, dir(handle))
	if errors.Is(err, abi.NotFound) {
		return abi.Errorf(abi.Gone, "the sandbox %s no longer exists", handle)
	}
	return err
}
