// Docker is the Environment of containers.
//
// It drives the docker command, or Podman's, rather than the daemon's API, so
// that contexts, credential helpers and remote daemons work as the user set
// them up. A sandbox's handle is its container's name.
package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type docker struct {
	Program        string            `json:"program"`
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
	return abi.Probe{Detail: d.Program + " " + cmp.Or(version.Server.Version, version.Client.Version)}, err
}

// do runs a subcommand that should not take long, and returns what it printed.
func (d *docker) do(ctx context.Context, args ...string) (string, error) {
	printed, err := d.run(ctx, abi.Process{Argv: args, TimeoutMS: 100_000})
	if err != nil {
		return "", err
	}
	text, err := guest.Read(ctx, printed)
	return strings.TrimSpace(text), err
}

// run runs a subcommand. Any exit but 0 is an error.
func (d *docker) run(ctx context.Context, p abi.Process) (stdout abi.Data, err error) {
	what := d.Program + " " + p.Argv[0]
	p.Argv = append([]string{d.Program}, p.Argv...)
	res, err := guest.Run(ctx, p)
	switch {
	case err != nil && abi.AsError(err).Code == abi.Unsupported:
		return stdout, abi.Errorf(abi.BadSettings,
			"%v; install Docker, or install Podman and set the parameter program to podman", err)
	case err != nil:
		return stdout, err
	case res.Canceled:
		return stdout, &abi.Error{Code: abi.Canceled, Message: what + " was canceled", Started: true}
	case res.TimedOut:
		return stdout, &abi.Error{Code: abi.Unreachable, Message: what + " did not answer in time", Started: true}
	case res.ExitCode == 0:
		return res.Stdout, nil
	}
	failure := abi.Errorf(abi.Internal, "%s: %s", what, guest.Excerpt(ctx, res.Stderr))
	switch {
	case says(failure, "no such container", "no such object"):
		failure.Code = abi.Gone
	case says(failure, "permission denied while trying to connect"):
		failure.Code, failure.Message = abi.Unauthorized, failure.Message+
			"; join the docker group, or use rootless Docker"
	case says(failure, "cannot connect to", "error during connect", "failed to connect to the docker"):
		failure.Code, failure.Retry, failure.Started = abi.Unreachable, true, says(failure, "error during connect")
	}
	return res.Stdout, failure
}

// says reports whether an error has any of the lower-case phrases. The commands
// tell their failures apart in no other way.
func says(err error, phrases ...string) bool {
	for _, phrase := range phrases {
		if err != nil && strings.Contains(strings.ToLower(err.Error()), phrase) {
			return true
		}
	}
	return false
}

// unless returns nil for an error that only says the work was already done.
func unless(err error, phrases ...string) error {
	if says(err, phrases...) {
		return nil
	}
	return err
}
