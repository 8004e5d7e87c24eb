package child

import (
	"bytes"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

func becomeSubreaper() {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // an emulator may not have it
}

// awaitExit waits for a child without taking up a thread, as wait4 would. It may return early.
func awaitExit(pid int) {
	const pidfdOpen, byPid = 434, 1
	fd, _, errno := syscall.Syscall(pidfdOpen, uintptr(pid), syscall.O_NONBLOCK, 0)
	if errno != 0 {
		return
	}
	pidfd := os.NewFile(fd, "pidfd")
	defer Close(pidfd)
	raw, err := pidfd.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(uintptr) bool {
		var info [16]uint64 // which stays zero while the child lives
		_, _, errno := syscall.Syscall6(syscall.SYS_WAITID, byPid, uintptr(pid), uintptr(unsafe.Pointer(&info)),
			syscall.WEXITED|syscall.WNOWAIT|syscall.WNOHANG, 0, 0)
		return errno != 0 || info[0] != 0
	})
}

// about returns one of a process's files, or nothing if it has ended.
func about(pid int, name string) []byte {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return content
}

// kin returns a process's parent and group. A zombie does not live, unless some of its threads do.
func kin(pid int) (parent, group int, lives bool) {
	const state, parentID, groupID, threads = 0, 1, 2, 17
	stat := about(pid, "stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= threads {
		return 0, 0, false
	}
	parent, _ = strconv.Atoi(fields[parentID])
	group, _ = strconv.Atoi(fields[groupID])
	count, _ := strconv.Atoi(fields[threads])
	return parent, group, fields[state] != "Z" && fields[state] != "X" || count > 1
}

func isAlive(pid int) bool {
	_, group, lives := kin(pid)
	return lives || group == 0 && syscall.Kill(pid, 0) == nil // a sandbox may have no /proc
}

// groupOf returns the parent of each live process in a group.
func groupOf(leader int) map[int]int {
	parents := map[int]int{}
	if isAlive(leader) {
		parents[leader] = 0
	}
	entries, _ := os.ReadDir("/proc") // without it, only the leader is known
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if group, _ := syscall.Getpgid(pid); group != leader {
			continue
		}
		if parent, _, lives := kin(pid); lives {
			parents[pid] = parent
		}
	}
	return parents
}

func isShell(pid int) bool {
	program, _, _ := bytes.Cut(about(pid, "cmdline"), []byte{0})
	return slices.Contains([]string{"sh", "ash", "bash", "dash"}, path.Base(string(program)))
}

func ignoresInterrupts(pid int) bool {
	_, rest, _ := strings.Cut(string(about(pid, "status")), "\nSigIgn:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	ignored, _ := strconv.ParseUint(mask, 16, 64)
	return ignored&(1<<(syscall.SIGINT-1)) != 0
}
