package session

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// A pool is a directory, which its keeper holds a lock on, with a record for each
// member. A member changes hands by the renaming of its record, which only one
// process can do, and it always has a record, so that none is ever lost track of.
const (
	extMaking  = ".making"
	extReady   = ".ready"
	extDoomed  = ".doomed"
	fileKeeper = "keeper"
)

// settling is how long a provider may take over a create whose caller has gone.
const settling = 30 * time.Minute

func newID() string { return strings.ToLower(rand.Text()[:20]) }

// poolPrefix starts the names of the pools whose members this manager may take.
func (m *Manager) poolPrefix() string {
	return digest(m.recipe + m.place.Environment + m.place.Params + m.instructions)
}

// claim moves a ready member's record to dest and returns it, or returns nil. Any
// trouble only means a cold start.
func (m *Manager) claim(dest string) *record {
	pools := filepath.Join(m.dir, dirPool)
	ready, _ := fs.Glob(os.DirFS(pools), m.poolPrefix()+"-*/*"+extReady)
	for _, name := range ready {
		name = filepath.Join(pools, name)
		if member, _ := readRecord(name); member != nil && os.Rename(name, dest) == nil {
			select {
			case m.claimed <- struct{}{}:
			default:
			}
			return member
		}
	}
	return nil
}

// Ready counts the warm sandboxes that a new session could take.
func (m *Manager) Ready() int {
	ready, _ := fs.Glob(os.DirFS(filepath.Join(m.dir, dirPool)), m.poolPrefix()+"-*/*"+extReady) // the pattern is sound
	return len(ready)
}

const (
	maxWarming = 8
	// poolPoll is how soon a claim by another process is noticed.
	poolPoll = time.Second
	// refillDelay lets the command that took a member run before a create competes with it.
	refillDelay = 100 * time.Millisecond
	// drainGrace lets creates finish at the end, since one that is cut off leaves doubt.
	drainGrace = 10 * time.Second
)

// keepPool keeps a pool full until ctx is done, and then destroys it.
func (m *Manager) keepPool(ctx context.Context) error {
	dir := filepath.Join(m.dir, dirPool, m.poolPrefix()+"-"+newID())
	keeper, err := disk.WaitLock(context.WithoutCancel(ctx), filepath.Join(dir, fileKeeper), disk.Exclusive)
	if err != nil {
		return err
	}
	defer keeper.Release()
	creating, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	context.AfterFunc(ctx, func() {
		wait.Sleep(creating, drainGrace)
		cutOff()
	})

	for failures := 0; ctx.Err() == nil; {
		made, err := m.fill(creating, dir)
		switch {
		case err != nil && ctx.Err() == nil:
			m.log.Warn().Msgf("could not warm a sandbox: %v", err)
			failures++
			wait.Backoff{First: 2 * time.Second, Max: time.Minute}.Sleep(ctx, failures)
		case made > 0:
			failures = 0
		default:
			select {
			case <-m.claimed:
				wait.Sleep(ctx, refillDelay)
			case <-time.After(poolPoll):
			case <-ctx.Done():
			}
		}
	}
	_, err = m.dropPool(context.WithoutCancel(ctx), dir)
	return err
}

// fill renews the members that need it, and makes some of those that are lacking.
func (m *Manager) fill(ctx context.Context, dir string) (made int, err error) {
	ready, err := stems(dir, extReady)
	if err != nil {
		return 0, err
	}
	var group errgroup.Group
	for _, id := range ready {
		if r, _ := readRecord(filepath.Join(dir, id+extReady)); r != nil && m.untilRenewal(r) < time.Minute {
			group.Go(func() error { return m.refresh(ctx, filepath.Join(dir, id), r) })
		}
	}
	for ; made < min(m.Settings.Warm-len(ready), maxWarming); made++ {
		group.Go(func() error { return m.warm(ctx, dir) })
	}
	return made, group.Wait()
}

// refresh takes a member off offer while it renews it, so that no claim has to.
func (m *Manager) refresh(ctx context.Context, member string, r *record) error {
	if os.Rename(member+extReady, member+extMaking) != nil {
		return nil // it has been claimed
	}
	return m.offer(ctx, member, r, m.renew(ctx, r, m.Settings.lease()))
}

func (m *Manager) warm(ctx context.Context, dir string) error {
	id := newID()
	member, r := filepath.Join(dir, id), &record{Place: m.place, Policy: m.Settings.Policy}
	if err := writeRecord(member+extMaking, r); err != nil {
		return err
	}
	box, err := m.Provider.Create(ctx, m.spec(LabelMember, id, ""))
	if errors.Is(err, sandbox.ErrUncertain) {
		return err // the record stays, to be swept with the pool
	} else if err != nil {
		return errors.Join(err, remove(member+extMaking))
	}
	r.Sandbox = box.Sandbox
	return m.offer(ctx, member, r, m.instruct(ctx, r))
}

// offer makes a member ready, or destroys it if there has been an error.
func (m *Manager) offer(ctx context.Context, member string, r *record, err error) error {
	if err = errors.Join(err, writeRecord(member+extMaking, r)); err == nil {
		return os.Rename(member+extMaking, member+extReady)
	}
	_, dropErr := m.dropMember(ctx, member+extMaking)
	return errors.Join(err, dropErr)
}

// dropPool destroys the members of a pool whose lock the caller holds.
func (m *Manager) dropPool(ctx context.Context, dir string) (reaped []sandbox.Removed, err error) {
	ready, err := stems(dir, extReady)
	for _, id := range ready {
		_ = os.Rename(filepath.Join(dir, id+extReady), filepath.Join(dir, id+extDoomed)) // or it has just been claimed
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxWarming)
	for _, ext := range []string{extMaking, extDoomed} {
		ids, listErr := stems(dir, ext)
		err = errors.Join(err, listErr)
		for _, id := range ids {
			group.Go(func() error {
				handles, err := m.dropMember(ctx, filepath.Join(dir, id+ext))
				mu.Lock()
				defer mu.Unlock()
				for _, handle := range handles {
					reaped = append(reaped, m.removed(handle, "a pool of warm sandboxes"))
				}
				return err
			})
		}
	}
	err = errors.Join(err, group.Wait())
	if left, _ := stems(dir, ""); len(left) == 1 && err == nil {
		// A keeper that is only starting makes these again.
		_ = os.Remove(filepath.Join(dir, fileKeeper))
		_ = os.Remove(dir)
	}
	return reaped, err
}

// dropMember destroys a member's sandbox, and removes its record once it is sure.
func (m *Manager) dropMember(ctx context.Context, name string) ([]string, error) {
	r, err := readRecord(name)
	if r == nil {
		return nil, err
	}
	id, _, _ := strings.Cut(filepath.Base(name), ".")
	handles, err := m.Provider.Sweep(ctx, map[string]string{LabelMember: id}, nil)
	sure := len(handles) > 0 || m.here(r.Place) && (r.Sandbox.Handle != "" || time.Since(modified(name)) > settling)
	if err != nil || !sure {
		return handles, err
	}
	return handles, remove(name)
}

// dropDeadPools destroys the pools whose keepers have died.
func (m *Manager) dropDeadPools(ctx context.Context) (reaped []sandbox.Removed, err error) {
	pools, err := stems(filepath.Join(m.dir, dirPool), "")
	for _, name := range pools {
		dir := filepath.Join(m.dir, dirPool, name)
		keeper, lockErr := disk.TryLock(filepath.Join(dir, fileKeeper), disk.Exclusive)
		if errors.Is(lockErr, disk.ErrLocked) {
			continue
		} else if lockErr != nil {
			err = errors.Join(err, lockErr)
			continue
		}
		dropped, dropErr := m.dropPool(ctx, dir)
		keeper.Release()
		reaped, err = append(reaped, dropped...), errors.Join(err, dropErr)
	}
	return reaped, err
}
