// Bwrap is the Environment of Linux namespaces, made by bubblewrap.
//
// A sandbox is a directory on the host, whose path is its handle:
//
//	root/     the sandbox's "/", with the system directories bound read-only on top
//	control/  FIFOs, bound read-only into the sandbox, by which commands get in
//	alive     a FIFO that only the sandbox's supervisor holds open
//
// Commands are started from inside, by the supervisor. Joining the namespaces
// from outside would give them every capability there. The host never opens
// anything under root/ but to remove it, so no link in there can mislead it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

type bwrap struct {
	Rootfs        string            `json:"rootfs"`
	ReadOnlyPaths []string          `json:"read_only_paths"`
	Root          string            `json:"root"`
	EnvVariables  map[string]string `json:"env_variables"`
	MaxProcesses  int64             `json:"max_processes"`
	MaxFileMB     int64             `json:"max_file_mb"`

	real map[string]string // where host paths lead
}

func init() { guest.RegisterEnvironment(&bwrap{real: map[string]string{}}) }
func main() {}

func (b *bwrap) dirs() hostdir.Root { return hostdir.Root(cmp.Or(b.Root, guest.Scratch())) }

func (b *bwrap) Validate(ctx context.Context) (problems []abi.Problem) {
	if b.Rootfs != "" {
		if _, err := b.systemDirs(ctx); err != nil {
			problems = append(problems, abi.Problem{Field: "rootfs", Message: err.Error()})
		}
	}
	for i, name := range b.ReadOnlyPaths {
		_, err := guest.Stat(ctx, name)
		if slices.ContainsFunc([]string{home, "/workspace", "/tmp", "/var/tmp"}, func(own string) bool {
			return within(own, name)
		}) {
			err = fmt.Errorf("%s would cover the sandbox's own files; name directories under it", name)
		}
		if err != nil {
			problems = append(problems, abi.Problem{Field: "read_only_paths/" + strconv.Itoa(i), Message: err.Error()})
		}
	}
	return problems
}

func (b *bwrap) Probe(ctx context.Context) (abi.Probe, error) {
	res, err := host(ctx, "", probe, hostDirs...)
	if errors.Is(err, abi.StartFailed) {
		err = abi.Errorf(abi.BadSettings, "%v", err)
	}
	return abi.Probe{Detail: guest.Excerpt(ctx, res.Stdout)}, err
}

func (b *bwrap) shell(handle string) shell.Sandbox {
	return shell.Sandbox{
		Client: func(string, []string) abi.Process { return newClient(handle) },
		Diagnose: func(ctx context.Context, res abi.ExecResult) error {
			running, err := isRunning(ctx, handle)
			switch {
			case err != nil:
				return err
			case !running:
				return abi.Errorf(abi.Gone, "the sandbox %s no longer exists", handle)
			case res.ExitCode == exitClientFailed:
				return abi.Errorf(abi.Unreachable, "pass a command to the sandbox: %s", guest.Excerpt(ctx, res.Stderr))
			}
			return nil
		},
		Refused: func(res abi.ExecResult) bool {
			said, _ := res.Stderr.Inline()
			return res.ExitCode == exitClientFailed || said == unanswered+"\n"
		},
	}
}

// newClient is tagged like the sandbox, so that destroy ends it too.
func newClient(handle string) abi.Process {
	return abi.Process{
		Argv: []string{"/bin/sh", "-c", client, "sh", handle, fmt.Sprintf("%016x", rand.Uint64())}, Tag: handle,
	}
}

// isRunning asks the supervisor, which alone can tell.
func isRunning(ctx context.Context, handle string) (bool, error) {
	ping := newClient(handle)
	ping.Stdin, ping.TimeoutMS = shell.Line("echo"), 30_000
	res, err := guest.Run(ctx, ping)
	if res.TimedOut {
		err = abi.Errorf(abi.Unreachable, "the sandbox %s does not answer", handle)
	}
	return res.Stdout.Len() > 0 ||
		res.ExitCode == exitClientFailed && hostdir.Check(ctx, path.Join(handle, controlDir)) == nil, err
}

func (b *bwrap) Exec(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	env := map[string]string{}
	maps.Copy(env, b.EnvVariables)
	maps.Copy(env, e.Command.Env)
	e.Command.Env = env
	return b.shell(e.Handle).Exec(ctx, e.Command)
}

func (b *bwrap) Upload(ctx context.Context, u abi.Upload) error {
	return shell.Upload(ctx, b.shell(u.Handle).Exec, u.Files)
}

func (b *bwrap) Download(ctx context.Context, d abi.Download) (abi.Data, error) {
	return shell.Download(ctx, b.shell(d.Handle).Exec, d)
}

func (b *bwrap) Destroy(ctx context.Context, h abi.Handle) error {
	// Without its FIFOs, the sandbox is gone to every command.
	return b.dirs().Destroy(ctx, h.Handle, controlDir)
}

// List calls a sandbox stopped if its supervisor has died, as at a reboot.
func (b *bwrap) List(ctx context.Context, s abi.Selector) (abi.Sandboxes, error) {
	found, err := b.dirs().List(ctx, s)
	for i := 0; i < len(found.Sandboxes) && err == nil; i++ {
		var processes int
		if processes, err = guest.Signal(ctx, found.Sandboxes[i].Handle, ""); processes == 0 {
			found.Sandboxes[i].State = abi.StateStopped
		}
	}
	return found, err
}

func (b *bwrap) volume(name string) string {
	return path.Join(string(b.dirs()), "volume-"+path.Base(name))
}

func (b *bwrap) DeleteVolume(ctx context.Context, v abi.Volume) error {
	return guest.Remove(ctx, b.volume(v.Name))
}
