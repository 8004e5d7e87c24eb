// PLUGIN_ID is a Paddock Environment.
//
// As generated, a sandbox is a directory on this machine. To adapt a provider,
// rewrite Create, Destroy, List and runner. File transfer is built on runner.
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

// runner runs commands in one sandbox. A provider's client, such as "docker exec",
// seldom gives exact exit codes and timeouts by itself; [shell.Sandbox] adds them.
func (e *environment) runner(handle string) shell.Runner {
	return func(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
		if err := exists(ctx, handle); err != nil {
			return abi.ExecResult{}, err
		}
		env := map[string]string{"HOME": dir(handle)}
		maps.Copy(env, e.EnvVariables)
		maps.Copy(env, cmd.Env)
		res, err := guest.Run(ctx, abi.Process{
			Argv: append([]string{"/bin/sh", "-c", `exec "$@"`, "sh"}, cmd.Args()...),
			Dir:  cmd.Cwd, Env: env, Stdin: cmd.Stdin, Tag: handle,
			TimeoutMS: cmd.TimeoutMS, MaxOutput: cmd.MaxOutput, LeaderOnly: cmd.LeaderOnly,
		})
		if err != nil || res.ExitCode == 128+9 { // it may have been destroyed meanwhile
			if lost := abi.AsError(exists(context.WithoutCancel(ctx), handle)); lost != nil {
				lost.Started = err == nil // a command that has started is never sent again
				return abi.ExecResult{}, lost
			}
		}
		return res.ExecResult, err
	}
}

// exists tells a sandbox that is lost, whose trial is tried again, from a command that failed.
func exists(ctx context.Context, handle string) error {
	_, err := guest.Stat(ctx, dir(handle))
	if errors.Is(err, abi.NotFound) {
		return abi.Errorf(abi.Gone, "the sandbox %s no longer exists", handle)
	}
	return err
}

func (e *environment) Exec(ctx context.Context, req abi.Exec) (abi.ExecResult, error) {
	return e.runner(req.Handle)(ctx, req.Command)
}

func (e *environment) Upload(ctx context.Context, req abi.Upload) error {
	return shell.Upload(ctx, e.runner(req.Handle), req.Files)
}

func (e *environment) Download(ctx context.Context, req abi.Download) (abi.Data, error) {
	return shell.Download(ctx, e.runner(req.Handle), req)
}
