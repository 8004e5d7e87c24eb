// Package child starts programs, gathers their output and ends them. The host's programs and the
// commands in every sandbox go through it.
package child

import (
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
)

// Null is the null device, open for as long as the process lasts.
var Null = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(os.DevNull, os.O_RDWR, 0) })

// sealInherited keeps the descriptors that our own parent left open from the
// programs that we start, and so out of sandboxes. Go marks only its own.
var sealInherited = sync.OnceFunc(func() {
	open, _ := os.ReadDir("/dev/fd") // without it there is no way to find them
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
})

// Program is what to start. It leads a session of its own.
type Program struct {
	Path, Dir string
	Argv, Env []string
	Files     [3]*os.File
	// Terminal makes the first of Files its controlling terminal.
	Terminal bool
	// As, if set, is the user that it runs as.
	As *syscall.Credential
}

// Process is a program that has started.
type Process struct {
	Pid int
	// Exited gets its exit code, which is 128+N after signal N.
	Exited <-chan int
}

// Start starts a program. The error is the system's own.
func Start(p Program) (Process, error) {
	sealInherited()
	attr := &syscall.ProcAttr{
		Dir: p.Dir, Env: p.Env, Files: []uintptr{p.Files[0].Fd(), p.Files[1].Fd(), p.Files[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: p.Terminal, Credential: p.As},
	}
	reaper.RLock()
	defer reaper.RUnlock()
	pid, err := syscall.ForkExec(p.Path, p.Argv, attr)
	if err != nil {
		return Process{}, err
	}
	exited := make(chan int, 1)
	if reaper.adopts {
		reaper.waiting.Store(pid, exited)
	} else {
		go func() { exited <- await(pid) }()
	}
	return Process{pid, exited}, nil
}

func await(pid int) int {
	awaitExit(pid)
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(pid, &status, 0, nil); err {
		case nil:
			return exitCode(status)
		case syscall.EINTR:
		default:
			return -1 // something else has reaped it
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// reaper is locked to collect children, and read-locked until a new one is waited for.
var reaper struct {
	sync.RWMutex
	adopts  bool
	waiting sync.Map // id to the channel of its exit code
}

// Adopt has this process collect the orphans among its descendants, so that a sandbox whose first
// process does not is left no zombies. Call it first, in a program that starts children in no other way.
func Adopt() {
	becomeSubreaper()
	reaper.adopts = true
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			reap()
		}
	}()
}

func reap() {
	reaper.Lock()
	defer reaper.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if exited, ok := reaper.waiting.LoadAndDelete(pid); ok {
			exited.(chan int) <- exitCode(status)
		}
	}
}

// Close closes pipes and terminals, which have nothing to flush. A nil one is passed over.
func Close(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
