package main

import (
	"cmp"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/host"
)

// isInteractive reports whether all three streams are a terminal, and this is not a job in its background.
func isInteractive() bool {
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	return err == nil && int32(foreground) == int32(unix.Getpgrp()) &&
		term.IsTerminal(unix.Stdout) && term.IsTerminal(unix.Stderr)
}

// keyboard is stdin. It turns raw at its first Read, so that Ctrl-C is ours until the command has started.
type keyboard struct {
	once   sync.Once
	cooked *term.State
}

func (k *keyboard) Read(p []byte) (int, error) {
	k.once.Do(func() { k.cooked, _ = term.MakeRaw(unix.Stdin) }) // if not, it types a line at a time
	return os.Stdin.Read(p)
}

func (k *keyboard) restore() {
	k.once.Do(func() {})
	if k.cooked != nil {
		_ = term.Restore(unix.Stdin, k.cooked) // one that has hung up needs none
	}
}

func terminalSize() host.Size {
	columns, rows, _ := term.GetSize(unix.Stdout) // zero is unknown
	return host.Size{Rows: uint16(max(rows, 0)), Columns: uint16(max(columns, 0))}
}

// lendTerminal has a command use this terminal, until restore is called.
func lendTerminal(c *host.Command) (restore func()) {
	keys, changes, sizes, done := new(keyboard), make(chan os.Signal, 1), make(chan host.Size), make(chan struct{})
	signal.Notify(changes, unix.SIGWINCH)
	go func() {
		for range changes {
			select {
			case sizes <- terminalSize():
			case <-done:
			}
		}
	}()
	c.Stdin, c.Terminal, c.Resize = keys, new(terminalSize()), sizes
	c.Env["TERM"] = cmp.Or(c.Env["TERM"], os.Getenv("TERM"), "dumb")
	return func() {
		signal.Stop(changes)
		close(changes)
		close(done)
		keys.restore()
	}
}
