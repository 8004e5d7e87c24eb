// Package ledger remembers which processes have sandboxes, so that those of a
// process that died can be found and destroyed.
//
// A process writes an entry before its first create, holds a lock on it for as
// long as it lives, and labels each sandbox with the entry's id.
package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/sandbox"
)

const format = 1

const (
	fileEntry = "entry.json"
	fileLog   = "creates.log"
	fileLock  = "lock"
)

// settling is how long after its last create an entry is kept. A provider may
// finish a create long after the process that asked for it has died.
const settling = 30 * time.Minute

// Entry says how to reach a process's sandboxes.
type Entry struct {
	Format int `json:"format"`
	// Environment is a plugin's id or path, and Params its settings, with no secret.
	Environment string          `json:"environment"`
	Params      json.RawMessage `json:"params"`
	// Purpose is for people, such as a run's directory.
	Purpose string `json:"purpose"`
}

// Owner is this process's entry for one provider.
type Owner struct {
	id, dir, state string
	entry          Entry
	provider       *sandbox.Provider

	mu   sync.Mutex
	log  *os.File // nil until the first create
	lock disk.Lock
	// open counts the sandboxes that may exist.
	open int
}

func entries(state string) string { return filepath.Join(state, "owners") }

// NewOwner returns an owner, and writes nothing until it creates a sandbox.
func NewOwner(state string, p *sandbox.Provider, purpose string) *Owner {
	id := strings.ToLower(rand.Text()[:16])
	return &Owner{
		id: id, dir: filepath.Join(entries(state), id), state: state, provider: p,
		entry: Entry{format, p.Ref(), p.Running.Settings.Stored(), purpose},
	}
}

// Create records a sandbox and then creates it. One that is labelled to be kept
// is not the owner's to destroy.
func (o *Owner) Create(ctx context.Context, spec abi.SandboxSpec) (*sandbox.Box, error) {
	if spec.Labels[sandbox.LabelKeep] != "" {
		return o.provider.Create(ctx, spec)
	}
	labels := map[string]string{sandbox.LabelOwner: o.id}
	maps.Copy(labels, spec.Labels)
	spec.Labels = labels
	if err := o.record(ctx, labels); err != nil {
		return nil, fmt.Errorf("record a sandbox before creating it: %w", err)
	}
	box, err := o.provider.Create(ctx, spec)
	if err != nil && !errors.Is(err, sandbox.ErrUncertain) {
		o.settle()
	}
	return box, err
}

func (o *Owner) record(ctx context.Context, labels map[string]string) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lock == (disk.Lock{}) {
		if o.lock, err = disk.WaitLock(ctx, filepath.Join(o.dir, fileLock), disk.Exclusive); err != nil {
			return err
		}
	}
	if o.log == nil {
		if err := disk.WriteJSON(filepath.Join(o.dir, fileEntry), o.entry, 0o600); err != nil {
			return err
		}
		o.log, err = os.OpenFile(filepath.Join(o.dir, fileLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
	}
	if _, err = o.log.WriteString(labels[sandbox.LabelRun] + " " + labels[sandbox.LabelTrial] + "\n"); err == nil {
		o.open++
	}
	return err
}

func (o *Owner) settle() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open--
}

// Destroy ends a sandbox. If that fails, Close tries again.
func (o *Owner) Destroy(ctx context.Context, box *sandbox.Box) error {
	err := box.Destroy(ctx)
	if err == nil && box.Labels[sandbox.LabelOwner] == o.id {
		o.settle()
	}
	return err
}

// Close destroys whatever the owner may still have. If it cannot be sure that
// nothing is left, the entry stays for [Collect].
func (o *Owner) Close(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lock == (disk.Lock{}) {
		return nil
	}
	defer o.lock.Release()
	_ = o.log.Close() // nothing depends on what it holds
	destroyed, err := []string(nil), error(nil)
	if o.open > 0 {
		destroyed, err = o.provider.Sweep(context.WithoutCancel(ctx), map[string]string{sandbox.LabelOwner: o.id},
			func(s abi.Sandbox) bool { return IsKept(o.state, s) })
	}
	if err == nil && len(destroyed) >= o.open {
		err = os.RemoveAll(o.dir)
	}
	return err
}

// IsLive reports whether the process that owns a sandbox with these labels is
// known to be running.
func IsLive(state string, labels map[string]string) bool {
	id := labels[sandbox.LabelOwner]
	dir := filepath.Join(entries(state), id)
	return id == filepath.Base(dir) && disk.IsLocked(filepath.Join(dir, fileLock))
}

// Dead is the entry of a process that has ended without clearing it.
type Dead struct {
	Entry
	// Labels select its sandboxes.
	Labels map[string]string
}

// Collect calls sweep for each dead entry, and removes those for which it
// reports that it has destroyed every sandbox.
func Collect(state string, sweep func(Dead) (swept bool, err error)) error {
	all, err := os.ReadDir(entries(state))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, found := range all {
		errs = append(errs, collect(filepath.Join(entries(state), found.Name()), sweep))
	}
	return errors.Join(errs...)
}

func collect(dir string, sweep func(Dead) (bool, error)) error {
	settled := func(name string) bool {
		info, err := os.Stat(name)
		return err != nil || time.Since(info.ModTime()) > settling
	}
	dead := Dead{Labels: map[string]string{sandbox.LabelOwner: filepath.Base(dir)}}
	switch err := disk.ReadJSON(filepath.Join(dir, fileEntry), format, &dead.Entry); {
	case errors.Is(err, fs.ErrNotExist) && settled(dir): // it died before it created anything
		return os.RemoveAll(dir)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	lock, err := disk.TryLock(filepath.Join(dir, fileLock), disk.Exclusive)
	if errors.Is(err, disk.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Release()
	if swept, err := sweep(dead); err != nil || !swept || !settled(filepath.Join(dir, fileLog)) {
		return err
	}
	return os.RemoveAll(dir)
}
