package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

const (
	home        = "/home/sandbox"
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

var (
	// hostDirs are those of the host's that a sandbox sees, if they exist.
	hostDirs = []string{"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt"}
	// ownDirs are never taken from a rootfs.
	ownDirs = []string{"dev", "home", "proc", "root", "run", "sys", "tmp", "var", "workspace"}
)

// systemDirs returns the top-level directories to bind, or for a rootfs, links to copy.
func (b *bwrap) systemDirs(ctx context.Context) (dirs []abi.FileInfo, err error) {
	if b.Rootfs == "" {
		for _, name := range hostDirs {
			dirs = append(dirs, abi.FileInfo{Name: name})
		}
		return dirs, nil
	}
	dirs, err = guest.ReadDir(ctx, b.Rootfs)
	if err == nil && !slices.ContainsFunc(dirs, func(f abi.FileInfo) bool { return f.Name == "bin" }) {
		err = fmt.Errorf("%s has no bin, so it is not a root file system", b.Rootfs)
	}
	return slices.DeleteFunc(dirs, func(f abi.FileInfo) bool { return slices.Contains(ownDirs, f.Name) }), err
}

func top(dir string) string {
	name, _, _ := strings.Cut(dir[1:], "/")
	return name
}

func within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// layout is how one sandbox's files are arranged.
type layout struct {
	private []string // directories to make under its root
	links   []string // of the rootfs, to copy there
	mounts  []string // bwrap's arguments
	windows []window
}

func (b *bwrap) arrange(ctx context.Context, root string, writable []string) (l layout, err error) {
	system, err := b.systemDirs(ctx)
	if err != nil {
		return l, err
	}
	l.mounts, l.private = []string{"--bind", root, "/"}, []string{"/tmp", "/var/tmp", "/run", home}
	var covered []string
	for _, dir := range system {
		source := path.Join("/", b.Rootfs, dir.Name)
		switch {
		case dir.Name == "opt" && slices.ContainsFunc(writable, func(w string) bool { return top(w) == "opt" }):
			continue // nothing of the system's depends on it
		case dir.Type == abi.TypeSymlink:
			l.links = append(l.links, source)
		default:
			l.mounts = append(l.mounts, "--ro-bind-try", source, "/"+dir.Name)
			l.windows = append(l.windows, window{source, "/" + dir.Name})
		}
		covered = append(covered, dir.Name)
	}
	for _, dir := range writable {
		if slices.Contains([]string{"dev", "proc", "sys", daemonMount[1:]}, top(dir)) ||
			slices.Contains(covered, top(dir)) && slices.Contains(hostDirs, top(dir)) {
			return l, abi.Errorf(abi.StartFailed,
				"bwrap cannot make %s writable, since /%s is the system's; use docker", dir, top(dir))
		}
		l.private = append(l.private, dir)
		if slices.Contains(covered, top(dir)) {
			l.mounts = append(l.mounts, "--bind", path.Join(root, dir), dir)
		}
	}
	for _, name := range b.ReadOnlyPaths {
		l.mounts = append(l.mounts, "--ro-bind", name, name)
		l.windows = append(l.windows, window{name, name})
	}
	return l, nil
}

func (b *bwrap) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	box := abi.Sandbox{
		Handle: b.dirs().Handle(spec.Labels), Workspace: path.Clean(cmp.Or(spec.Workdir, "/workspace")),
		WorkspaceMade: true,
	}
	box.Footprint = hostdir.Footprint(box.Handle)
	writable := []string{box.Workspace}
	for _, dir := range spec.Dirs {
		writable = append(writable, path.Join("/", dir))
	}
	l, err := b.arrange(ctx, path.Join(box.Handle, "root"), writable)
	if err != nil {
		return box, err
	}
	subdirs := []string{hostdir.Control}
	for _, dir := range l.private {
		subdirs = append(subdirs, path.Join("root", dir))
	}
	if _, err := b.dirs().Make(ctx, spec.Labels, subdirs...); err != nil {
		return box, err
	}
	if err := b.start(ctx, box.Handle, &spec, l); err != nil {
		return box, errors.Join(err, hostdir.Undo(ctx, box.Handle))
	}
	return box, nil
}

func (b *bwrap) start(ctx context.Context, handle string, spec *abi.SandboxSpec, l layout) error {
	if len(l.links) > 0 {
		if _, err := host(ctx, handle, `exec cp -P "$@"`, append(l.links, path.Join(handle, "root"))...); err != nil {
			return err
		}
	}
	daemon, err := guest.Daemon(ctx, "")
	if err != nil {
		return err
	}
	args := append(l.mounts, "--proc", "/proc", "--dev", "/dev", "--ro-bind", daemon, daemonMount,
		"--chdir", "/", "--setenv", "PATH", defaultPath, "--setenv", "HOME", home)
	for _, v := range spec.Volumes {
		dir := b.dirs().Volume(v.Name)
		if err := guest.WriteFiles(ctx, abi.File{Path: dir, Directory: true, Mode: 0o700}); err != nil {
			return err
		}
		bind := map[bool]string{false: "--bind", true: "--ro-bind"}[v.ReadOnly]
		args = append(args, bind, dir, path.Join("/", v.Path))
	}
	covers, err := b.covers(ctx, l.windows, spec.Hidden)
	if err != nil {
		return err
	}
	run := func(n network) error {
		script := fmt.Sprintf("most=%d blocks=%d network=%s\n", b.MaxProcesses, b.MaxFileMB<<11, n) + limits +
			needBwrap + launchBegin + covers + launchEnd
		_, err := host(ctx, handle, script, append([]string{handle, path.Join("/", b.Rootfs, "etc")}, args...)...)
		return err
	}
	return b.connect(ctx, handle, spec, run)
}
