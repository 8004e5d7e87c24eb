package paddockd

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/base/wait"
)

// process is one that runs, or is zero.
type process struct {
	name   string
	parent int
	born   uint64
}

func readProcess(pid int) (p process) {
	const state, parent, threads, born = 0, 1, 17, 19
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // it may have ended
	opening, closing := strings.IndexByte(string(stat), '('), strings.LastIndexByte(string(stat), ')')
	fields := strings.Fields(string(stat[closing+1:]))
	if opening < 0 || len(fields) <= born || fields[state] == "Z" && fields[threads] == "1" {
		return p
	}
	p.name = string(stat[opening:closing])
	p.parent, _ = strconv.Atoi(fields[parent])
	p.born, _ = strconv.ParseUint(fields[born], 10, 64)
	return p
}

func (p process) isDaemon() bool { return p.name == "(paddockd" || p.name == "(.paddockd" }

// processes gives those that are about to end a moment to do so.
func (j job) processes(m Moment) (lines []Raw, err error) {
	const most, pause = 20, 25 * time.Millisecond
	left := leftBehind(m)
	for tries := 0; len(left) > 0 && tries < 20 && wait.Sleep(j.Context(), pause); tries++ {
		left = leftBehind(m)
	}
	for _, pid := range left[:min(len(left), most)] {
		args, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // it counts, with or without a name
		lines = append(lines, Raw(fmt.Sprintf("%.1000s", strings.ReplaceAll(string(args), "\x00", " "))))
	}
	return lines, nil
}

// leftBehind returns the processes that commands have left. A daemon adopts its commands' orphans, so those are its
// descendants. If the marked one has gone, they are any that are younger than it, and are not a provider's own.
func leftBehind(m Moment) (pids []int) {
	all := map[int]process{}
	entries, _ := os.ReadDir("/proc") // without it, none can be seen
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p := readProcess(pid); p != (process{}) {
				all[pid] = p
			}
		}
	}
	// above reports whether any of a process's ancestors passes a test.
	above := func(pid int, test func(int) bool) bool {
		for range len(all) {
			if pid = all[pid].parent; pid == 0 || test(pid) {
				break
			}
		}
		return pid != 0
	}
	carriers := map[int]bool{}
	for pid, p := range all {
		if p.isDaemon() {
			carriers[pid] = true
			above(pid, func(ancestor int) bool { carriers[ancestor] = true; return false })
		}
	}
	self, replaced := os.Getpid(), all[m.Daemon].born != m.Born
	for pid, p := range all {
		switch {
		case above(pid, func(ancestor int) bool { return ancestor == self }):
		case carriers[pid] || pid == self || p.born < m.Born:
			continue
		case !replaced && !above(pid, func(ancestor int) bool { return ancestor > 1 && all[ancestor].isDaemon() }):
			continue
		}
		pids = append(pids, pid)
	}
	return pids
}
