package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

// Names start so, to keep Paddock's things apart from the user's.
const (
	containerPrefix = "paddock-"
	volumePrefix    = "paddock-"
)

func (d *docker) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	box := abi.Sandbox{Handle: containerPrefix + spec.Labels[abi.LabelCreate], Workspace: spec.Workdir}
	if spec.Services != nil {
		return d.createGroup(ctx, box, &spec)
	}
	start, err := d.starter(box.Handle, &spec)
	if err != nil {
		return box, err
	}
	// The daemon goes on with a create whose client has gone, so only a pull is cut short.
	cleanup := context.WithoutCancel(ctx)
	// Podman never connects one that was made with no network. So it gets one, and leaves it before it starts.
	mustLeave := d.isPodman() && len(spec.LaterNetworks) > 0 && !spec.Network.IsPublic()
	if mustLeave {
		start.Argv = slices.Concat([]string{"create"}, start.Argv[2:])
	}
	_, err = d.run(cleanup, start)
	if d.Pull && spec.Snapshot == "" && lacksImage(err) {
		if err = d.pull(ctx, spec.Image, spec.Platform); err != nil {
			return box, err
		}
		box.Pulled = true
		_, err = d.run(cleanup, start)
	}
	if spec.Resources.CPUs > 1 {
		err = d.retryUnlimited(cleanup, &start, err)
	}
	if mustLeave && err == nil {
		if err = d.SetNetwork(ctx, abi.SetNetwork{Handle: box.Handle, Network: spec.Network}); err == nil {
			_, err = d.do(cleanup, "start", "--", box.Handle)
		}
	}
	if !mustLeave && lacksShell(err) && d.Destroy(cleanup, abi.Handle{Handle: box.Handle}) == nil {
		box.Handle += bareSuffix
		err = d.startBare(cleanup, box.Handle, cmp.Or(spec.Snapshot, spec.Image), start)
	}
	if err == nil {
		err = d.complete(ctx, &box, &spec)
	}
	return box, d.undo(cleanup, box.Handle, err)
}

func lacksImage(err error) bool {
	return cli.Says(err, "no such image", "image not known", "does not match the specified platform")
}

// retryUnlimited is for a task whose limit on CPUs is more than the daemon has, which is the same as none.
func (d *docker) retryUnlimited(ctx context.Context, start *abi.Process, err error) error {
	if cli.Says(err, "range of cpus is from") {
		start.Argv = slices.DeleteFunc(start.Argv, func(arg string) bool { return strings.HasPrefix(arg, "--cpus=") })
		_, err = d.run(ctx, *start)
	}
	return err
}

// undo removes what a create that has failed may have left.
func (d *docker) undo(ctx context.Context, handle string, err error) error {
	if err == nil {
		return nil
	}
	failure := abi.AsError(err)
	neverBegan := []abi.Code{abi.Unreachable, abi.Unauthorized, abi.BadSettings}
	if isGroup(handle) || !slices.Contains(neverBegan, failure.Code) {
		failure.Started = d.Destroy(ctx, abi.Handle{Handle: handle}) != nil
	}
	if cli.Says(err, "unknown flag", "range of cpus is from") {
		failure.Code = abi.BadSettings
	}
	return failure
}

// complete fills in what is known of a container only once it has started.
func (d *docker) complete(ctx context.Context, box *abi.Sandbox, spec *abi.SandboxSpec) error {
	c, err := d.details(ctx, box.Handle)
	if err != nil {
		return err
	}
	box.ImageDigest, box.MemoryMB, box.Footprint = imageDigest(c.Image), c.HostConfig.Memory>>20, c.footprint()
	if !spec.ImageWorkdir {
		box.Workspace = cmp.Or(box.Workspace, "/workspace")
		return nil
	}
	box.Workspace = cmp.Or(box.Workspace, path.Join("/", c.Config.WorkingDir))
	return d.awaitHealth(ctx, box.Handle, c)
}

func (d *docker) pull(ctx context.Context, image, wanted string) error {
	began := time.Now()
	pulling, stop := context.WithCancel(ctx)
	defer stop()
	guest.Infof(ctx, "pulling the image %s", image)
	go func() {
		for guest.Sleep(pulling, 30*time.Second) == nil {
			guest.Infof(pulling, "still pulling the image %s, after %.0f s", image, time.Since(began).Seconds())
		}
	}()
	args := append([]string{"pull", "--quiet"}, platform(wanted)...)
	if _, err := d.run(ctx, abi.Process{Argv: append(args, "--", image)}); err != nil {
		failure := abi.AsError(fmt.Errorf("the image %s is not here and could not be pulled: %w", image, err))
		failure.Started = false
		return failure
	}
	return nil
}

func platform(name string) []string {
	if name == "" {
		return nil
	}
	return []string{"--platform=" + name}
}

// withOption leaves out one whose value is empty or 0.
func withOption(args []string, name, value string) []string {
	if value == "" || value == "0" {
		return args
	}
	return append(args, "--"+name+"="+value)
}

// starter returns the subcommand that starts a container.
func (d *docker) starter(name string, spec *abi.SandboxSpec) (abi.Process, error) {
	args := append([]string{
		"run", "--detach", "--pull=never", "--stop-signal=KILL", "--name=" + name, "--env-file=/dev/stdin",
		"--pids-limit=" + strconv.Itoa(d.MaxProcesses),
	}, platform(spec.Platform)...)
	option := func(name, value string) { args = withOption(args, name, value) }
	for key, value := range spec.Labels {
		option("label", key+"="+value)
	}
	if d.User != "" {
		args = append(args, "--user="+d.User)
	}
	if !d.KeepEntrypoint {
		args = append(args, "--entrypoint=")
	}
	option("cpus", strconv.FormatFloat(cmp.Or(spec.Resources.CPUs, d.CPUs), 'f', -1, 64))
	option("gpus", strconv.Itoa(spec.Resources.GPUs))
	memory := strconv.FormatInt(cmp.Or(spec.Resources.MemoryMB, d.MemoryMB)<<20, 10)
	option("memory", memory)
	option("memory-swap", memory)

	if len(spec.LaterNetworks) > 0 && (d.Network == "host" || strings.Contains(d.Network, ":")) {
		return abi.Process{}, abi.Errorf(abi.BadSettings,
			"a container cannot leave or join the network %s, so its policy cannot change between phases", d.Network)
	}
	switch {
	case len(spec.LaterNetworks) > 0 && (spec.Network.IsPublic() || d.isPodman()):
		option("network", d.namedNetwork())
	case spec.Network.IsPublic():
		option("network", d.Network)
	default:
		option("network", "none")
	}
	for _, v := range spec.Volumes {
		if !path.IsAbs(v.Path) || strings.Contains(v.Path+v.Name, ":") {
			return abi.Process{}, abi.Errorf(abi.BadSettings,
				"the volume %s needs an absolute path with no colon, not %q", v.Name, v.Path)
		}
		option("volume", volumePrefix+v.Name+":"+v.Path+map[bool]string{true: ":ro"}[v.ReadOnly])
	}
	args = append(args, d.RunOptions...)
	args = append(args, "--", cmp.Or(spec.Snapshot, spec.Image), "/bin/sh", "-c", container.Idle)
	return abi.Process{Argv: args, Stdin: envFile(d.variables(spec.Env)), TimeoutMS: 300_000}, nil
}

// variables returns the operator's variables, overridden by more.
func (d *docker) variables(more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, d.EnvVariables)
	maps.Copy(all, more)
	return all
}

// envFile keeps the first process's variables out of any argument list. Those
// that its format cannot hold reach only commands.
func envFile(env map[string]string) abi.Data {
	var file strings.Builder
	for name, value := range env {
		if abi.IsVariableName(name) && len(name)+len(value) < 60<<10 && !strings.ContainsAny(value, "\r\n") {
			file.WriteString(name + "=" + value + "\n")
		}
	}
	return abi.Text(file.String())
}

func (d *docker) Destroy(ctx context.Context, h abi.Handle) error {
	if !strings.HasPrefix(h.Handle, containerPrefix) {
		return abi.Errorf(abi.Invalid, "%s is not a container of Paddock's", h.Handle)
	}
	if isGroup(h.Handle) {
		return d.destroyGroup(ctx, h.Handle)
	}
	_, err := d.do(ctx, "rm", "--force", "--volumes", "--", h.Handle)
	switch {
	case errors.Is(err, abi.Gone):
		return nil
	case cli.Says(err, "already in progress"):
		return &abi.Error{Code: abi.Unreachable, Message: err.Error(), Retry: true}
	}
	return err
}
