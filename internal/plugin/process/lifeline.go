package process

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/base/child"
)

// lifeline ends commands when the host dies, which a daemon inside the host cannot do. One shell waits
// for that, and a command costs it nothing but a line in a file.
type lifeline struct {
	mu         sync.Mutex
	list, held *os.File // nil until the shell has started
	exited     <-chan int
	size       int64
	free       []int64 // the offsets of blank lines
}

//go:embed sh/lifeline.sh
var lifelineScript string

// hold lists a process group until it is released. If that fails, the command runs all the same.
func (l *lifeline) hold(group int) (release func()) {
	const width = 11
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.list == nil && l.start() != nil {
		return func() {}
	}
	if len(l.free) == 0 {
		l.free, l.size = append(l.free, l.size), l.size+width+1
	}
	list, at := l.list, l.free[len(l.free)-1]
	l.free = l.free[:len(l.free)-1]
	_, _ = list.WriteAt(fmt.Appendf(nil, "%*d\n", width, group), at)
	return func() {
		_, _ = list.WriteAt(fmt.Appendf(nil, "%*s", width, ""), at)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.list == list {
			l.free = append(l.free, at)
		}
	}
}

func (l *lifeline) start() error {
	list, err := os.CreateTemp("", "paddock-commands-")
	if err != nil {
		return err
	}
	null, nullErr := child.Null()
	watched, held, pipeErr := os.Pipe()
	defer child.Close(watched)
	var shell child.Process
	if err = errors.Join(nullErr, pipeErr, os.Remove(list.Name())); err == nil {
		shell, err = child.Start(child.Program{
			Path: "/bin/sh", Dir: "/", Argv: []string{"sh", "-c", lifelineScript},
			Files: [3]*os.File{watched, list, null},
			Env:   []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")},
		})
	}
	if err != nil {
		child.Close(list, held)
		return err
	}
	l.list, l.held, l.exited, l.size, l.free = list, held, shell.Exited, 0, nil
	return nil
}

func (l *lifeline) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.list == nil {
		return
	}
	child.Close(l.list, l.held)
	l.list = nil
	select {
	case <-l.exited:
	case <-time.After(time.Second): // it has commands to end, and needs us no more
	}
}
