package process

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
)

// tagVariable marks a process, and is inherited by what it starts.
const tagVariable = "PADDOCK_TAG"

// TagVariable returns the variable, as NAME=VALUE, of the processes that have a tag.
func TagVariable(tag string) string { return tagVariable + "=" + tag }

var self = os.Getpid()

// tagIn returns the tag in a block of variables, each ended by NUL.
func tagIn(environ []byte) string {
	for pair := range bytes.SplitSeq(environ, []byte{0}) {
		if tag, ok := bytes.CutPrefix(pair, []byte(tagVariable+"=")); ok {
			return string(tag)
		}
	}
	return ""
}

// tags finds processes by their tag.
type tags struct {
	mu sync.Mutex
	// children holds the tag of each live child. They may have cleared their variables.
	children map[int]string
	// groups holds, by tag, the groups that outlived the child that led them.
	groups map[string][]int
	// seen holds the tag of every process at the last scan. Reading them all is
	// too slow to do for each sandbox, so it is trusted until seenUntil, which
	// is too soon for a process id to be used again.
	seen      map[int]string
	seenUntil time.Time
	// listed is the last listing, when the newest process was listedUpTo.
	listed                []int
	listedUpTo, lastChild int
}

// track notes a child until it has exited.
func (t *tags) track(tag string, pid int) (exited func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.children == nil {
		t.children, t.groups = map[int]string{}, map[string][]int{}
	}
	t.children[pid], t.lastChild = tag, pid
	return func() { t.exited(tag, pid) }
}

func (t *tags) exited(tag string, pid int) {
	survived := tag != "" && syscall.Kill(-pid, 0) == nil
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen != nil {
		t.seen[pid] = ""
	}
	delete(t.children, pid)
	if survived {
		t.groups[tag] = append(t.groups[tag], pid)
	}
}

// forgetAfter has the processes that are younger than a child read again. What that has left running may have
// been seen before it gained its tag.
func (t *tags) forgetAfter(child int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wrapped := newestProcess() < child
	maps.DeleteFunc(t.seen, func(pid int, tag string) bool { return tag == "" && (pid > child || wrapped) })
}

// maxUnlisted is about how many ids can be tried for the cost of listing them all.
const maxUnlisted = 64

// candidates returns the id of every live process, among others. Ids are given
// out in order, so a recent listing need only be extended. It needs t.mu.
func (t *tags) candidates() (_ []int, err error) {
	now, newest := time.Now(), newestProcess()
	if now.After(t.seenUntil) {
		t.seen, t.seenUntil, t.listed = map[int]string{}, now.Add(time.Second), nil
	}
	// A system that does not count our own last child cannot be believed.
	if t.listed == nil || newest < max(t.listedUpTo, t.lastChild, 1) || newest > t.listedUpTo+maxUnlisted {
		if t.listed, err = listProcesses(); err != nil {
			t.listed = nil
		}
		t.listedUpTo = newest
		return t.listed, err
	}
	// An id that was given out as the listing was made may not have been in it.
	all := slices.Clip(t.listed)
	for pid := max(t.listedUpTo-maxUnlisted/8, 0) + 1; pid <= newest; pid++ {
		if pid > t.listedUpTo || !slices.Contains(t.listed, pid) {
			all = append(all, pid)
		}
	}
	return all, nil
}

// find returns the live processes with a tag, and the groups to signal besides.
func (t *tags) find(tag string) (pids, groups []int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all, err := t.candidates()
	if err != nil {
		return nil, nil, fmt.Errorf("list processes: %w", err)
	}
	for _, pid := range all {
		has, child := t.children[pid]
		if !child {
			// One that had the tag is read again: it may since have died, and lost its variables.
			var known bool
			if has, known = t.seen[pid]; !known || has == tag {
				environ := environment(pid)
				// A young process shows no variables while it changes its program.
				has = tagIn(environ)
				if len(environ) > 0 || pid < self {
					t.seen[pid] = has
				}
			}
		}
		if has == tag {
			pids, groups = append(pids, pid), append(groups, pid)
		}
	}
	for _, group := range t.groups[tag] {
		// The leader has exited, so a process with its id now is a stranger.
		if syscall.Kill(group, 0) == syscall.ESRCH {
			groups = append(groups, group)
		}
	}
	return pids, groups, nil
}

var signals = map[string]syscall.Signal{
	"": 0, "KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "STOP": syscall.SIGSTOP,
	"CONT": syscall.SIGCONT,
}

// Signal carries out an [abi.Signal], and returns how many processes it found.
func (r *Runner) Signal(ctx context.Context, tag, name string) (count int, err error) {
	signal, ok := signals[name]
	if !ok {
		return 0, abi.Errorf(abi.Invalid, "unknown signal %.20q", name)
	}
	const maxTries = 15 // which take about ten seconds
	for tries := 1; ; tries++ {
		pids, groups, err := r.tags.find(tag)
		if err != nil {
			return 0, err
		}
		// These fail for a process that has just ended, or leads no group.
		for _, group := range groups {
			_ = syscall.Kill(-group, signal)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal)
		}
		count = max(count, len(pids))
		if signal != syscall.SIGKILL {
			return count, nil
		}
		if len(pids) == 0 {
			r.tags.mu.Lock()
			defer r.tags.mu.Unlock()
			delete(r.tags.groups, tag)
			return count, nil
		}
		if tries == maxTries {
			return count, fmt.Errorf("the processes %v are still there after KILL", pids)
		}
		if !(wait.Backoff{First: time.Millisecond, Max: 5 * time.Second}).Sleep(ctx, tries) {
			return count, ctx.Err()
		}
	}
}
