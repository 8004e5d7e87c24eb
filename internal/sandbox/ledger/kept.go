package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Kept is a sandbox or a snapshot that is meant to outlive the process that made it.
type Kept struct {
	Entry
	Sandbox  abi.Sandbox `json:"sandbox,omitzero"`
	Snapshot string      `json:"snapshot,omitempty"`
}

// Name is the sandbox's handle, or the snapshot's name.
func (k *Kept) Name() string { return k.Sandbox.Handle + k.Snapshot }

func keptFile(state, name string) string {
	return filepath.Join(state, "kept", fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(name))))
}

// Keep takes a sandbox out of the owner's hands, so that no sweep destroys it.
func (o *Owner) Keep(box *sandbox.Box) error {
	err := disk.WriteJSON(keptFile(o.state, box.Handle), Kept{Entry: o.entry, Sandbox: box.Sandbox}, 0o600)
	if err == nil && box.Labels[sandbox.LabelOwner] == o.id {
		o.settle()
	}
	return err
}

// Snapshot takes one, and records it.
func (o *Owner) Snapshot(ctx context.Context, box *sandbox.Box) (string, error) {
	ctx = context.WithoutCancel(ctx) // a provider goes on with one whose caller has gone
	name, err := box.Snapshot(ctx)
	if err != nil {
		return "", err
	}
	if err := disk.WriteJSON(keptFile(o.state, name), Kept{Entry: o.entry, Snapshot: name}, 0o600); err != nil {
		return "", errors.Join(err, o.provider.DeleteSnapshot(ctx, name))
	}
	return name, nil
}

// IsKept reports whether a sandbox is one that no sweep may destroy.
func IsKept(state string, s abi.Sandbox) bool {
	_, err := os.Stat(keptFile(state, s.Handle))
	return err == nil || s.Labels[sandbox.LabelKeep] != ""
}

// FindKept returns the record of a sandbox, by its handle.
func FindKept(state, handle string) (k Kept, err error) {
	err = disk.ReadJSON(keptFile(state, handle), format, &k)
	return k, err
}

// Release removes the kept sandboxes and snapshots that isDue picks out, or with dryRun only lists them. It also
// returns the rest. Only is as for [GC].
func Release(
	ctx context.Context, providers *sandbox.Providers, only config.Choice, dryRun bool, isDue func(Kept) bool,
) (removed, left []Kept, err error) {
	state, err := providers.Home.State()
	if err == nil {
		only, err = pinned(providers, only)
	}
	if err != nil {
		return nil, nil, err
	}
	dir := filepath.Dir(keptFile(state, ""))
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	errs := []error{err}
	for _, entry := range entries {
		var k Kept
		if filepath.Ext(entry.Name()) != ".json" { // it is being written
			continue
		}
		switch err := disk.ReadJSON(filepath.Join(dir, entry.Name()), format, &k); {
		case err != nil:
			errs = append(errs, err)
		case only.Ref != "" && only.Ref != k.Environment:
		case !isDue(k):
			left = append(left, k)
		case dryRun:
			removed = append(removed, k)
		default:
			if err := k.remove(ctx, providers, only, state); err != nil {
				errs = append(errs, fmt.Errorf("%s, of %s: %w", k.Name(), k.Purpose, err))
			} else {
				removed = append(removed, k)
			}
		}
	}
	return removed, left, errors.Join(errs...)
}

func (k *Kept) remove(ctx context.Context, providers *sandbox.Providers, only config.Choice, state string) error {
	env, err := k.reopen(ctx, providers, only)
	switch {
	case err != nil:
	case k.Snapshot != "":
		err = env.DeleteSnapshot(ctx, k.Snapshot)
	default:
		err = env.Attach(k.Sandbox).Destroy(ctx)
	}
	if err != nil {
		return err
	}
	return os.Remove(keptFile(state, k.Name()))
}
