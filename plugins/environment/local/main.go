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

// Stream has the daemon's code run inside the host, so that a sandbox at rest costs no process.
func (l *local) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	home := path.Join(e.Handle, "home")
	p := abi.Process{Env: map[string]string{"HOME": home, "TMPDIR": home}, Tag: e.Handle, Anchor: e.Handle}
	maps.Copy(p.Env, l.EnvVariables)
	return guest.Forward[abi.ExecResult](ctx, guest.Last{Method: abi.RequestExecServe, Body: p})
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
