package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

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
//
// One that is changing its program shows none of its variables, or only some. So the lack of a tag is
// believed only if the process had the same program before and after they were read.
func environment(pid int) (environ []byte) {
	dir, before := "/proc/"+strconv.Itoa(pid), ""
	for range 1000 {
		var err error
		if environ, err = os.ReadFile(dir + "/environ"); err != nil || tagIn(environ) != "" {
			break
		}
		after, isLoading := programOf(dir)
		if isLoading {
			time.Sleep(time.Millisecond)
		} else if after == before {
			break
		}
		before = after
	}
	return environ
}

// programOf returns where a process has its code and its stack, and whether it has memory with no code in it yet.
func programOf(dir string) (layout string, isLoading bool) {
	const size, codeStart, stackStart = 20, 23, 25 // among the fields after its name
	stat, _ := os.ReadFile(dir + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= stackStart {
		return "", false
	}
	return strings.Join(fields[codeStart:stackStart+1], " "), fields[size] != "0" && fields[codeStart] == "0"
}
