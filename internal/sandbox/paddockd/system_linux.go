package paddockd

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

// socketPrefix makes a socket abstract, so that no command can remove it.
const socketPrefix = "@paddockd-"

// shield keeps other processes, even the same user's, from this one's memory and descriptors.
func shield() { _, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0) }

// becomeInit is for a sandbox's first process, which the kernel spares every signal from inside that has
// no handler. Go's handlers for these would end it. It dies with its parent, by which the host finds it.
func becomeInit() {
	const maskSize = 8
	var byDefault [4]uintptr
	for _, signal := range []syscall.Signal{
		syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSYS,
	} {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION,
			uintptr(signal), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0)
	}
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0)
}

// rouse undoes a STOP of the process that listens at the other end.
func rouse(conn *net.UnixConn) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		if err == nil && peer.Pid > 1 {
			_ = syscall.Kill(int(peer.Pid), syscall.SIGCONT)
		}
	})
}

// do calls f with the account's rights to files. Those belong to a thread, so f must start no goroutine
// that needs them.
func (a *Account) do(f func() error) error {
	if a == nil {
		return f()
	}
	own := self().Account
	runtime.LockOSThread()
	err := a.assume()
	if err == nil {
		err = f()
	}
	if own.assume() == nil { // or else the thread ends with its goroutine
		runtime.UnlockOSThread()
	}
	return err
}

func (a *Account) assume() error {
	groups := unsafe.Pointer(unsafe.SliceData(a.Groups))
	if _, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(a.Groups)), uintptr(groups),
		0); errno != 0 {
		return fmt.Errorf("act as the user %d: %s", a.UID, errno.Error())
	}
	// Each returns the id from before, whether or not it worked.
	for _, change := range [][2]uintptr{
		{syscall.SYS_SETFSGID, uintptr(a.GID)}, {syscall.SYS_SETFSUID, uintptr(a.UID)},
	} {
		_, _, _ = syscall.RawSyscall(change[0], change[1], 0, 0)
		if now, _, _ := syscall.RawSyscall(change[0], change[1], 0, 0); now != change[1] {
			return errors.New("the sandbox does not let the daemon act as another user")
		}
	}
	return nil
}

func unlockTerminal(outer *os.File) (name string, err error) {
	var locked, number uint32
	err = errors.Join(
		control(outer, syscall.TIOCSPTLCK, unsafe.Pointer(&locked)),
		control(outer, syscall.TIOCGPTN, unsafe.Pointer(&number)))
	return fmt.Sprint("/dev/pts/", number), err
}

// setLinkTime passes over a file system whose links have no times.
func setLinkTime(name string, modified time.Time) {
	const noFollow = 0x100
	here := -100 // AT_FDCWD
	path, err := syscall.BytePtrFromString(name)
	if err != nil {
		return
	}
	at := syscall.NsecToTimespec(modified.UnixNano())
	_, _, _ = syscall.Syscall6(syscall.SYS_UTIMENSAT, uintptr(here), uintptr(unsafe.Pointer(path)),
		uintptr(unsafe.Pointer(&[2]syscall.Timespec{at, at})), noFollow, 0, 0)
}

func changed(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }

// awaitFileTime returns once files get a later time than one that has just been taken. Their clock lags by a tick.
func awaitFileTime(after int64) {
	const coarse = 5
	for range 200 { // in case the clock has been set back
		var now syscall.Timespec
		_, _, errno := syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, coarse, uintptr(unsafe.Pointer(&now)), 0)
		if errno != 0 || now.Nano() > after {
			return
		}
		time.Sleep(500 * time.Microsecond)
	}
}

// birth returns when a file was made, in nanoseconds, or 0 if that is not known.
func birth(name string) int64 {
	const wantsBirth = 0x800
	numbers := map[string]uintptr{"amd64": 332, "arm64": 291, "riscv64": 291, "ppc64le": 383, "s390x": 379}
	statx := numbers[runtime.GOARCH]
	path, err := syscall.BytePtrFromString(name)
	if err != nil || statx == 0 {
		return 0
	}
	var info struct {
		has     uint32
		_       [76]byte
		seconds int64
		_       [168]byte
	}
	_, _, errno := syscall.Syscall6(statx, 0, uintptr(unsafe.Pointer(path)), 0, wantsBirth,
		uintptr(unsafe.Pointer(&info)), 0)
	if errno != 0 || info.has&wantsBirth == 0 {
		return 0
	}
	return info.seconds * int64(time.Second)
}
