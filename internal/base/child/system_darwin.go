package child

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
)

func becomeSubreaper() {}

// awaitExit leaves the waiting to wait4.
func awaitExit(int) {}

func isAlive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// groupOf returns the parent of each live process in a group.
func groupOf(leader int) map[int]int {
	parents := map[int]int{}
	if isAlive(leader) {
		parents[leader] = 0
	}
	for line := range strings.Lines(table()) {
		var pid, parent, group int
		var state string
		if _, err := fmt.Sscan(line, &pid, &parent, &group, &state); err == nil && group == leader && state[0] != 'Z' {
			parents[pid] = parent
		}
	}
	return parents
}

// table is empty if the processes cannot be listed.
func table() string {
	null, _ := Null()
	r, w, err := os.Pipe()
	if err != nil {
		return ""
	}
	defer Close(r)
	argv := []string{"ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "state="}
	_, _ = Start(Program{Path: "/bin/ps", Argv: argv, Files: [3]*os.File{null, w, null}})
	Close(w)
	var listed bytes.Buffer
	_, _ = listed.ReadFrom(r)
	return listed.String()
}

// No process is known for a shell's job here.
func isShell(int) bool           { return false }
func ignoresInterrupts(int) bool { return false }
