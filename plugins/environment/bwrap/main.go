// Bwrap is the Environment of Linux namespaces, made by bubblewrap.
//
// A sandbox is a directory on the host, whose path is its handle:
//
//	root/     the sandbox's "/", with the system directories bound read-only on top
//	control/  the socket of the sandbox's first process, which is the daemon
//
// Commands are started from inside, by the daemon. Joining the namespaces
// from outside would give them every capability there. The host never opens
// anything under root/ but to remove it, so no link in there can mislead it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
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
	// helpers is nil until they have been looked for.
	helpers []string
	warned  sync.Map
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

func (b *bwrap) Destroy(ctx context.Context, h abi.Handle) error {
	return b.dirs().Destroy(ctx, h.Handle, hostdir.Control)
}

func (b *bwrap) List(ctx context.Context, s abi.Selector) (abi.Sandboxes, error) {
	return b.dirs().ListDaemons(ctx, s)
}

func (b *bwrap) DeleteVolume(ctx context.Context, v abi.Volume) error {
	return guest.Remove(ctx, b.dirs().Volume(v.Name))
}
