// Apptainer is the Environment of containers that need no service and no root.
//
// A sandbox is a directory on the host, whose path is its handle:
//
//	layer/    what it has written, over the image
//	run/      where the sandbox's first process, which is the daemon, makes its socket
//	control/  where that socket is moved, out of any command's reach
package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

type apptainer struct {
	Image          string            `json:"image"`
	ImageDir       string            `json:"image_dir"`
	Root           string            `json:"root"`
	Program        string            `json:"program"`
	KeepEntrypoint bool              `json:"keep_entrypoint"`
	EnvVariables   map[string]string `json:"env_variables"`
	Options        []string          `json:"options"`

	images sync.Map // of *image, by name and platform
	warned sync.Once
}

func init() { guest.RegisterEnvironment(&apptainer{}) }
func main() {}

func (a *apptainer) dirs() hostdir.Root { return hostdir.Root(cmp.Or(a.Root, guest.Scratch())) }

// Validate refuses the options that would undo a network policy.
func (a *apptainer) Validate(context.Context) []abi.Problem {
	if slices.ContainsFunc(a.Options, func(option string) bool { return strings.HasPrefix(option, "--net") }) {
		return []abi.Problem{{Field: "options", Message: "an option of the network would override the network policy"}}
	}
	return nil
}

// script returns one whose $0 is the program.
func (a *apptainer) script(text string, args ...string) abi.Process {
	const need = `command -v "$0" >/dev/null || { echo "$0 is not installed" >&2; exit 127; }` + "\n"
	return abi.Process{Argv: append([]string{"/bin/sh", "-c", need + text, a.Program}, args...)}
}

func (a *apptainer) run(ctx context.Context, p abi.Process) (abi.Data, error) {
	stdout, err := cli.Run(ctx, a.Program, "", p)
	if cli.Says(err, strings.ToLower(a.Program)+" is not installed") {
		err = abi.Errorf(abi.BadSettings,
			"%s is not installed: load its module, or install it from conda-forge", a.Program)
	}
	return stdout, err
}

func (a *apptainer) Probe(ctx context.Context) (abi.Probe, error) {
	version, err := a.run(ctx, a.script(`exec "$0" --version`))
	return abi.Probe{Detail: guest.Excerpt(ctx, version)}, err
}

func (a *apptainer) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	return hostdir.Join(ctx, e.Handle, a.EnvVariables)
}

func (a *apptainer) Destroy(ctx context.Context, h abi.Handle) error {
	return a.dirs().Destroy(ctx, h.Handle, hostdir.Control)
}

func (a *apptainer) List(ctx context.Context, s abi.Selector) (abi.Sandboxes, error) {
	return a.dirs().ListDaemons(ctx, s)
}

// volumes are not under root, which may be a job's scratch space.
func volumes() hostdir.Root { return hostdir.Root(guest.Scratch()) }

func (a *apptainer) DeleteVolume(ctx context.Context, v abi.Volume) error {
	return guest.Remove(ctx, volumes().Volume(v.Name))
}
