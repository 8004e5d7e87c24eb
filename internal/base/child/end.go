package child

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/base/wait"
)

// Scope says what is ended with a program's first process.
type Scope string

// The scopes.
const (
	// Group is its process group.
	Group Scope = ""
	// Leader is nothing more.
	Leader Scope = "leader"
	// Agent is all of its group that still descends from it, but services.
	Agent Scope = "agent"
)

// grace is how long a process has after a signal.
const grace = 2 * time.Second

// End sends TERM and then KILL to the processes in a scope, and returns once they are gone.
// The leader need not be a child of ours.
func End(leader int, scope Scope) error {
	if leader <= 1 {
		return fmt.Errorf("%d is no command's process", leader)
	}
	if scope == Agent {
		return endAgent(leader)
	}
	target := -leader
	if scope == Leader {
		target = leader
	}
	gone := func() bool { return !isAlive(leader) }
	send(syscall.SIGTERM, target)
	send(syscall.SIGCONT, target)
	if soon(gone) && scope == Leader {
		return nil
	}
	send(syscall.SIGKILL, target)
	// One that is freeing much memory takes a while.
	for range 5 {
		if soon(gone) {
			soon(func() bool { return syscall.Kill(target, 0) != nil || len(groupOf(leader)) == 0 })
			return nil
		}
	}
	return fmt.Errorf("the process %d would not end", leader)
}

// send passes over a process that has just ended.
func send(signal syscall.Signal, pids ...int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
}

// soon reports whether a condition comes to hold within the grace.
func soon(holds func() bool) bool {
	pauses := wait.Backoff{First: 500 * time.Microsecond, Max: 50 * time.Millisecond}
	for tries, began := 1, time.Now(); !holds(); tries++ {
		if time.Since(began) > grace {
			return false
		}
		time.Sleep(pauses.Pause(tries))
	}
	return true
}

// endAgent ends a program so that its services can be graded.
//
// Ending the first process is not enough, since that is often a shell or a launcher whose child would
// work on during grading. Ending its whole group would take the services. So the agent is taken to be
// the first process and those of its group that still descend from it.
//
// A shell's background jobs, known by their ignoring SIGINT, are services too,
// unless that would leave only shells: those are waiting for the real agent.
func endAgent(leader int) error {
	a := family{group: leader, members: []int{leader}}
	a.freeze()
	frozen := a.members
	defer send(syscall.SIGCONT, frozen...)
	for pid, parent := range groupOf(leader) {
		if ignoresInterrupts(pid) && !ignoresInterrupts(parent) && isShell(parent) {
			a.services = append(a.services, pid)
		}
	}
	a.members = []int{leader}
	a.freeze()
	if !slices.ContainsFunc(a.members, func(pid int) bool { return !isShell(pid) }) {
		a.services = nil
	}

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL} {
		a.freeze()
		// A group that loses its leader while a member is stopped gets SIGHUP, so the leader comes last.
		isLeader := func(pid int) bool { return pid == leader }
		send(signal, a.members...)
		send(syscall.SIGCONT, slices.DeleteFunc(slices.Concat(frozen, a.members), isLeader)...)
		if slices.Contains(a.members, leader) {
			send(syscall.SIGCONT, leader)
		}
		if soon(func() bool { a.follow(); return len(a.members) == 0 }) {
			return nil
		}
	}
	return fmt.Errorf("these processes would not end: %v", a.members)
}

// family is some processes of a group, with their descendants in it.
type family struct {
	group             int
	members, services []int
}

// follow drops the members that have ended, and adds their children.
func (f *family) follow() {
	parents := groupOf(f.group)
	f.members = slices.DeleteFunc(slices.Sorted(maps.Keys(parents)), func(pid int) bool {
		isNew := slices.Contains(f.members, parents[pid]) && !slices.Contains(f.services, pid)
		return !isNew && !slices.Contains(f.members, pid)
	})
}

// freeze stops the members as it lists them, lest one fork and die in between.
func (f *family) freeze() {
	const maxDepth = 50
	for range maxDepth {
		known := f.members
		send(syscall.SIGSTOP, known...)
		f.follow()
		if slices.Equal(known, f.members) {
			return
		}
	}
}
