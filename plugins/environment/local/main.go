// Local is the Environment of plain processes on the host.
//
// A sandbox is a directory, whose path is its handle, and the processes that are
// tagged with that path.
package main

import (
	"cmp"
	"context"
	"maps"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

type local struct {
	Root         string            `json:"root"`
	EnvVariables map[string]string `json:"env_variables"`
}

func init() { guest.RegisterEnvironment(&local{}) }
func main() {}

func (l *local) dirs() hostdir.Root { return hostdir.Root(cmp.Or(l.Root, guest.Scratch())) }

func (l *local) Probe(context.Context) (abi.Probe, error) {
	return abi.Probe{Detail: "isolates nothing"}, nil
}

func (l *local) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	dir, err := l.dirs().Make(ctx, spec.Labels, "workspace", "home")
	return abi.Sandbox{
		Handle: dir, Workspace: path.Join(dir, "workspace"), WorkspaceMade: true, Footprint: hostdir.Footprint(dir),
	}, err
}

func (l *local) Exec(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	cmd := &e.Command
	home := path.Join(e.Handle, "home")
	p := abi.Process{
		Argv: cmd.Args(), Dir: cmd.Cwd, Env: map[string]string{"HOME": home, "TMPDIR": home}, Tag: e.Handle,
		Anchor: e.Handle, Stdin: cmd.Stdin, TimeoutMS: cmd.TimeoutMS, MaxOutput: cmd.MaxOutput,
		LeaderOnly: cmd.LeaderOnly,
	}
	maps.Copy(p.Env, l.EnvVariables)
	maps.Copy(p.Env, cmd.Env)
	if p.Argv[0] != "/bin/sh" {
		// The shell looks the program up on the command's own PATH, and says 127 if it is not there.
		p.Argv = append([]string{"/bin/sh", "-c", `exec "$@"`, "sh"}, p.Argv...)
	}
	return guest.Forward[abi.ExecResult](ctx, guest.Last{Method: abi.RequestExecRun, Body: p})
}

func (l *local) Upload(ctx context.Context, u abi.Upload) error {
	if err := hostdir.Check(ctx, u.Handle); err != nil {
		return err
	}
	return guest.WriteFiles(ctx, u.Files...)
}

func (l *local) Download(ctx context.Context, d abi.Download) (abi.Data, error) {
	if err := hostdir.Check(ctx, d.Handle); err != nil {
		return abi.Data{}, err
	}
	return guest.ReadFile(ctx, d.Path, d.MaxBytes)
}

func (l *local) Destroy(ctx context.Context, h abi.Handle) error {
	return l.dirs().Destroy(ctx, h.Handle, ".")
}

func (l *local) List(ctx context.Context, s abi.Selector) (abi.Sandboxes, error) {
	found, err := l.dirs().List(ctx, s)
	for i, sandbox := range found.Sandboxes {
		found.Sandboxes[i].Workspace = path.Join(sandbox.Handle, "workspace")
	}
	return found, err
}
