// Docker is the Environment of containers.
//
// It drives the docker command, or Podman's, rather than the daemon's API, so
// that contexts, credential helpers and remote daemons work as the user set
// them up. A sandbox's handle is its container's name.
package main

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

type docker struct {
	Program        container.Docker  `json:"program"`
	Pull           bool              `json:"pull"`
	KeepEntrypoint bool              `json:"keep_entrypoint"`
	User           string            `json:"user"`
	CPUs           float64           `json:"cpus"`
	MemoryMB       int64             `json:"memory_mb"`
	MaxProcesses   int               `json:"max_processes"`
	Network        string            `json:"network"`
	EnvVariables   map[string]string `json:"env_variables"`
	RunOptions     []string          `json:"run_options"`
}

func init() { guest.RegisterEnvironment(&docker{}) }
func main() {}

// Validate refuses the options that would undo a network policy.
func (d *docker) Validate(context.Context) (problems []abi.Problem) {
	for _, option := range d.RunOptions {
		if name, _, _ := strings.Cut(option, "="); name == "--network" || name == "--net" {
			problems = append(problems, abi.Problem{
				Field: "run_options", Message: name + " would override the network policy; use the parameter network",
			})
		}
	}
	return problems
}

func (d *docker) Probe(ctx context.Context) (abi.Probe, error) {
	var version struct{ Client, Server struct{ Version string } }
	printed, err := d.run(ctx, abi.Process{Argv: []string{"version", "--format", "{{json .}}"}, TimeoutMS: 15_000})
	if err == nil {
		err = guest.ReadJSON(ctx, printed, &version)
	}
	return abi.Probe{Detail: string(d.Program) + " " + cmp.Or(version.Server.Version, version.Client.Version)}, err
}

func (d *docker) do(ctx context.Context, args ...string) (string, error) {
	return d.Program.Do(ctx, args...)
}

func (d *docker) run(ctx context.Context, p abi.Process) (abi.Data, error) {
	return d.Program.Run(ctx, p)
}

func (d *docker) isPodman() bool { return path.Base(string(d.Program)) == "podman" }
