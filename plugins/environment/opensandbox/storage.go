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
)

type snapshotInfo struct {
	ID, Name string
	Status   status
}

func (s *server) Snapshot(ctx context.Context, h abi.Handle) (abi.Snapshot, error) {
	var info snapshotInfo
	name, cleanup := randomName(), context.WithoutCancel(ctx)
	err := s.call(cleanup, "POST", route(h.Handle)+"/snapshots", map[string]string{"name": name}, &info)
	if err != nil && abi.AsError(err).Started {
		_ = persist(cleanup, func() error { // if this fails too, the first error stands
			all, lookup := listAll[snapshotInfo](cleanup, s, "/snapshots?sandboxId="+escape(h.Handle))
			if i := slices.IndexFunc(all, func(i snapshotInfo) bool { return i.Name == name }); i >= 0 {
				info, err = all[i], nil
			}
			return lookup
		})
	}
	if err != nil {
		return abi.Snapshot{}, err
	}
	saved := abi.Snapshot{Snapshot: info.ID}
	err = poll(ctx, s.CreateTimeout, func() error {
		switch err := s.call(ctx, "GET", "/snapshots/"+escape(saved.Snapshot), nil, &info); {
		case err != nil || info.Status.State == "Ready":
			return err
		case info.Status.State == "Failed":
			return errors.New(cmp.Or(brief(info.Status.Message), "the server failed"))
		}
		return errWaiting
	})
	if err != nil {
		failure := abi.AsError(errors.Join(fmt.Errorf("snapshot the sandbox %s: %w", h.Handle, err),
			s.DeleteSnapshot(cleanup, saved)))
		failure.Retry = false
		return abi.Snapshot{}, failure
	}
	return saved, nil
}

func (s *server) DeleteSnapshot(ctx context.Context, saved abi.Snapshot) error {
	err := s.call(ctx, "DELETE", "/snapshots/"+escape(saved.Snapshot), nil, nil)
	if r := refused(err); r.status == 404 && r.code != "" {
		return nil
	}
	return err
}

// DeleteVolume empties a volume, from a sandbox made for the purpose. The server
// has no request that deletes one, so the claim itself stays.
func (s *server) DeleteVolume(ctx context.Context, v abi.Volume) error {
	if s.Image == "" && s.SnapshotID == "" {
		return abi.Errorf(abi.BadSettings, "emptying the volume %s takes a sandbox: set image", v.Name)
	}
	v.Path, v.ReadOnly = "/"+randomName(), false
	spec := abi.SandboxSpec{
		Image: s.Image, Volumes: []abi.Volume{v}, Labels: map[string]string{abi.LabelCreate: randomName()},
	}
	req, err := s.describe(ctx, &spec)
	if err != nil {
		return err
	}
	// No sweep knows of this sandbox, so it is short-lived.
	req.Timeout, req.Volumes[len(req.Volumes)-1].PVC.Transient = min(req.Timeout, 600), true
	created, err := s.create(ctx, &spec, req)
	if err != nil {
		return err
	}
	b, err := s.box(ctx, created.Handle)
	if err == nil {
		err = b.empty(ctx, v.Path)
	}
	cleanup := context.WithoutCancel(ctx)
	return errors.Join(err, persist(cleanup, func() error {
		return s.Destroy(cleanup, abi.Handle{Handle: created.Handle})
	}))
}

func (b *box) empty(ctx context.Context, dir string) error {
	const script = `_said=$(cd "$_p" 2>&1 && { chmod -R u+rwX . 2>/dev/null; rm -rf ./* ./.[!.]* ./..?* 2>&1; }); ` +
		`echo paddock $? $_said | head -c 1000`
	answer, err := b.ask(ctx, script, map[string]string{"_p": dir})
	if status, said, _ := strings.Cut(answer, " "); err == nil && status != "0" {
		return abi.Errorf(abi.Internal, "empty the volume: %s", brief(said))
	}
	return err
}

const checkSharing = "check that host_path and env_path are the same content, mounted before Paddock starts, and " +
	"that the sandbox can read and search env_path"

// checkShared sees that a new sandbox has the shared storage.
func (b *box) checkShared(ctx context.Context) error {
	for i, m := range b.server.SharedStorage {
		answer, err := b.ask(ctx, `[ -d "$_p" ] && [ -r "$_p" ] && [ -x "$_p" ]; echo paddock $?`,
			map[string]string{"_p": m.EnvPath})
		if err != nil {
			return err
		}
		if answer != "0" {
			return abi.Errorf(abi.BadSettings,
				"shared_storage/%d/env_path: the sandbox has no readable directory %s; %s", i, m.EnvPath, checkSharing)
		}
	}
	return nil
}

func (s *server) CopyShared(ctx context.Context, c abi.CopyShared) (abi.Copied, error) {
	for _, m := range s.SharedStorage {
		rest, ok := strings.CutPrefix(path.Clean(c.Source)+"/", path.Clean(m.HostPath)+"/")
		if !ok {
			continue
		}
		info, err := guest.Stat(ctx, c.Source)
		if err != nil || info.Type == abi.TypeOther {
			break // a link that leads out of the storage, or a mistake that the upload will report
		}
		return abi.Copied{From: path.Join(m.EnvPath, rest)}, nil
	}
	return abi.Copied{}, nil
}
