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

// takeTurn is the part of a script that excludes the writes of other Paddock
// processes, which may share a session. It is held only for a copy within the
// sandbox, so a lock that lasts was left by a killed script, and is taken over.
// It removes the file $t too, when the script ends.
const takeTurn = `l=${TMPDIR:-/tmp}/.paddock-write i=0; ` +
	`until mkdir "$l" 2>/dev/null || [ ! -w "${l%/*}" ] || [ $((i+=1)) -gt 300 ]; do sleep 0.05; done; ` +
	`trap 'rm -rf "$l" ${t:+"$t"} 2>/dev/null' EXIT; `
