package tools

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-run/paddock/internal/sandbox"
)

// The shares of a sandbox's lock that a call takes.
const (
	reading = 1
	writing = 64
)

// locks has an entry for each sandbox whose files are in use. The whole sandbox
// is locked, and not a path, because links give a file many paths.
var locks = struct {
	sync.Mutex
	byHandle map[string]*sandboxLock
}{byHandle: map[string]*sandboxLock{}}

type sandboxLock struct {
	*semaphore.Weighted
	users int
}

// lock orders this process's reads and writes in a sandbox, first come first served.
func lock(ctx context.Context, box *sandbox.Box, share int64) (unlock func(), err error) {
	locks.Lock()
	l := locks.byHandle[box.Handle]
	if l == nil {
		l = &sandboxLock{Weighted: semaphore.NewWeighted(writing)}
		locks.byHandle[box.Handle] = l
	}
	l.users++
	locks.Unlock()

	leave := func() {
		locks.Lock()
		defer locks.Unlock()
		l.users--
		if l.users == 0 {
			delete(locks.byHandle, box.Handle)
		}
	}
	if err := l.Acquire(ctx, share); err != nil {
		leave()
		return nil, err
	}
	return func() { l.Release(share); leave() }, nil
}
