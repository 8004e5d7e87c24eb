package process

import (
	"os"

	"golang.org/x/sys/unix"
)

func listProcesses() ([]int, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	pids := make([]int, len(all))
	for i := range all {
		pids[i] = int(all[i].Proc.P_pid)
	}
	return pids, err
}

// newestProcess is not known here.
func newestProcess() int { return 0 }

// environment returns a process's arguments and then its variables, or nothing
// if it has ended.
func environment(pid int) []byte {
	block, _ := unix.SysctlRaw("kern.procargs2", pid)
	return block
}
