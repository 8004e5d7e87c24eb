package process

import (
	"bytes"
	"os"
	"strconv"
	"sync"

	"github.com/paddock-run/paddock/internal/base/child"
)

func listProcesses() ([]int, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer child.Close(proc)
	names, err := proc.Readdirnames(-1)
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if name[0]-'0' <= 9 {
			pid, _ := strconv.Atoi(name)
			pids = append(pids, pid)
		}
	}
	return pids, err
}

var lastPID = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/sys/kernel/ns_last_pid") })

// newestProcess returns the id that was given out last, or 0 if that is not known.
func newestProcess() int {
	f, err := lastPID()
	if err != nil {
		return 0
	}
	var text [16]byte
	n, _ := f.ReadAt(text[:], 0) // it ends short of the buffer
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(text[:n])))
	return pid
}

// environment returns nothing for a process that has ended or is not ours.
func environment(pid int) []byte {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return environ
}
