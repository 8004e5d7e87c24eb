package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

// start runs "apptainer exec" for the sandbox in directory $1, and ends when its daemon listens.
//
//go:embed sh/start.sh
var start string

// enter is a sandbox's first process, until it becomes its arguments.
//
//go:embed sh/enter.sh
var enter string

// confine undoes Apptainer's defaults, which share the user's home, variables, /tmp and processes. Without
// SYS_ADMIN, a command cannot make a read-only mount writable.
var confine = []string{
	"--containall", "--no-home", "--no-mount=tmp,cwd,sys,hostfs,bind-paths", "--no-init", "--no-eval", "--no-umask",
	"--hostname=sandbox", "--drop-caps=SYS_ADMIN,SYS_PTRACE,SYS_MODULE,SYS_RAWIO,SYS_BOOT,NET_ADMIN,DAC_READ_SEARCH",
}

func (a *apptainer) Create(ctx context.Context, spec abi.SandboxSpec) (box abi.Sandbox, err error) {
	img, err := a.image(ctx, spec.Image, spec.Platform)
	if err != nil {
		return box, err
	}
	if box.Handle, err = a.dirs().Make(ctx, spec.Labels, hostdir.Control, "run", "layer"); err != nil {
		return box, err
	}
	box.Footprint, box.Workspace = hostdir.Footprint(box.Handle), cmp.Or(spec.Workdir, "/workspace")
	if spec.ImageWorkdir {
		box.Workspace = cmp.Or(spec.Workdir, img.config.WorkingDir, "/")
	}
	if err := a.start(ctx, box.Handle, &spec, img); err != nil {
		// With nowhere to listen, a daemon that has yet to start ends by itself.
		_ = guest.Remove(context.WithoutCancel(ctx), path.Join(box.Handle, "run"))
		return box, errors.Join(err, hostdir.Undo(ctx, box.Handle))
	}
	return box, nil
}

func (a *apptainer) start(ctx context.Context, handle string, spec *abi.SandboxSpec, img *image) error {
	daemon, err := guest.Daemon(ctx, "")
	if err != nil {
		return err
	}
	args := slices.Concat([]string{handle, "--overlay=" + path.Join(handle, "layer")}, confine, a.Options)
	args = append(args, bind(daemon, "/.paddock/paddockd", true))
	args = append(args, bind(path.Join(handle, "run"), "/.paddock/run", false))
	for _, v := range spec.Volumes {
		dir := volumes().Volume(v.Name)
		if err := guest.WriteFiles(ctx, abi.File{Path: dir, Directory: true, Mode: 0o700}); err != nil {
			return err
		}
		args = append(args, bind(dir, v.Path, v.ReadOnly))
	}
	if spec.Network.IsPublic() && !spec.Proxied {
		a.warned.Do(func() {
			guest.Warnf(ctx, "the sandbox shares this machine's network, with the services on its loopback")
		})
	} else {
		args = append(args, "--net", "--network=none")
	}
	args = append(args, img.path, "/bin/sh", "-c", enter, "sh")
	if a.KeepEntrypoint {
		args = append(args, img.config.Entrypoint...)
	}
	// Apptainer expands what is in an image's variables, so they are set again.
	settings := "cd " + abi.Quote(path.Join("/", img.config.WorkingDir)) + " 2>/dev/null || cd /\n"
	for _, pair := range img.config.Env {
		if name, _, _ := strings.Cut(pair, "="); abi.IsVariableName(name) {
			settings += "export " + abi.Quote(pair) + "\n"
		}
	}
	for name, value := range spec.Env {
		settings += "export " + abi.Quote(name+"="+value) + "\n"
	}
	p := a.script(start, append(args, "/.paddock/paddockd", "init", "/.paddock/run/socket")...)
	p.Stdin, p.Tag, p.TimeoutMS = abi.Text(settings), handle, 300_000
	_, err = a.run(ctx, p)
	return err
}

// bind quotes its paths as Apptainer's --mount wants, in CSV.
func bind(source, destination string, readOnly bool) string {
	quote := func(field string) string { return `"` + strings.ReplaceAll(field, `"`, `""`) + `"` }
	option := "--mount=type=bind," + quote("source="+source) + "," + quote("destination="+destination)
	if readOnly {
		option += ",ro"
	}
	return option
}
