package disk

import (
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// ownFiles is the only way for a user other than root to name an unnamed file.
const ownFiles = "/proc/self/fd/"

var checkOwnFiles = sync.OnceValue(func() error { return unix.Access(ownFiles, unix.F_OK) })

func openUnnamed(dir *os.File) (fd int, err error) {
	if err := checkOwnFiles(); err != nil {
		return 0, err
	}
	return unix.Openat(int(dir.Fd()), ".", unix.O_RDWR|unix.O_TMPFILE|unix.O_CLOEXEC, 0o600)
}

func linkUnnamed(f, dir *os.File, name string) error {
	return unix.Linkat(unix.AT_FDCWD, ownFiles+strconv.Itoa(int(f.Fd())), int(dir.Fd()), name, unix.AT_SYMLINK_FOLLOW)
}
