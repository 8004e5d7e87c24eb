package paddockd

import (
	"bytes"
	"errors"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"
)

// On macOS a sandbox is a directory of the user's own, with nothing to defend and nobody else to act as.

const socketPrefix = "/tmp/.paddockd-"

func shield()                       {}
func becomeInit()                   {}
func rouse(*net.UnixConn)           {}
func setLinkTime(string, time.Time) {}
func awaitFileTime(int64)           {}
func birth(string) int64            { return 0 }

func (a *Account) do(f func() error) error {
	if a != nil {
		return errors.ErrUnsupported
	}
	return f()
}

func unlockTerminal(outer *os.File) (string, error) {
	var name [128]byte
	err := errors.Join(
		control(outer, syscall.TIOCPTYGRANT, nil),
		control(outer, syscall.TIOCPTYUNLK, nil),
		control(outer, syscall.TIOCPTYGNAME, unsafe.Pointer(&name)))
	return string(bytes.TrimRight(name[:], "\x00")), err
}

func changed(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }
