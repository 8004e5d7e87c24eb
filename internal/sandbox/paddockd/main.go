package paddockd

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/child"
)

const usage = `paddockd is started by Paddock, as one of:

  serve [DIR]           serve the host on stdin and stdout, having removed DIR, where it was put
  detach DIR            start a daemon that serves polls, and removes DIR as it exits
  join SOCKET           pass stdin and stdout to and from a daemon
  init SOCKET PREFIX... be a sandbox's first process, and serve whoever connects. PREFIX goes before each
                        command. A connection starts with a JSON list of NAME=VALUE, for its commands
  idle                  be a sandbox's first process, and only reap`

// Main is the program. It returns the exit status.
func Main(args []string) int {
	shield()
	runtime.GOMAXPROCS(2) // threads count against a sandbox's limit on processes
	// Signals are for commands. Caught and dropped, none is left ignored in them either.
	signal.Notify(make(chan os.Signal, 1))
	_, _ = child.Null() // while the thread is nobody else's; a command reports a failure
	child.Adopt()

	args = append(args, "", "")
	err := errors.New(usage)
	switch args[1] {
	case "serve":
		err = attend(os.Stdin, os.Stdout, &Server{Env: environment()}, args[2])
	case "detach":
		err = detach(args[0], args[2])
	case "join":
		if err = join(args[2], os.Stdin, os.Stdout, func() {}); errors.Is(err, errNoDaemon) {
			return ExitNoDaemon
		}
	case "init":
		err = initialize(args[2], slices.Clip(args[3:max(3, len(args)-2)]))
	case "idle":
		becomeInit()
		select {}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// environment returns the daemon's variables, less those that only its own start has left.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "_" || name == "OLDPWD" || name == "SHLVL"
	})
}

// say passes over a failure, which the next read shows.
func say(w io.Writer, words ...string) { _, _ = fmt.Fprintln(w, Mark+strings.Join(words, " ")) }

// attend greets a host, and does as its Setup says. Dir, if set, is where the daemon's file was put.
func attend(r io.ReadCloser, w io.WriteCloser, s *Server, dir string) error {
	say(w, SaysReady, introduction())
	var setup Setup
	in := bufio.NewReaderSize(r, 64<<10)
	line, err := in.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &setup)
	}
	// No copy is left for anyone to change, unless polls need it.
	remove := func() { _ = os.RemoveAll(dir) }
	if setup.Carrier == Polls {
		defer remove()
	} else {
		remove()
	}
	switch {
	case err != nil || setup.Address == "": // the host only wanted the greeting
		return nil
	case setup.Resume:
		err := join(Socket(setup.Address), in, w, func() { say(w, SaysServing) })
		if errors.Is(err, errNoDaemon) {
			say(w, SaysLost)
			_, _ = in.ReadByte() // some providers drop what comes just before an exit
			return nil
		}
		return err
	}
	s.Default = setup.Default
	return serve(&setup, s, carrier{in, w, r})
}

// Socket returns what "join" takes to reach the daemon that has an address.
func Socket(address string) string { return "+" + address }

var errNoDaemon = errors.New("no daemon is there")

// join passes bytes to and from a daemon, until that has no more.
func join(socket string, r io.Reader, w io.Writer, connected func()) error {
	if address, ok := strings.CutPrefix(socket, "+"); ok {
		socket = socketPrefix + address
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if isRefusal(err) {
		return errNoDaemon
	} else if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	rouse(conn)
	connected()
	go func() {
		_, _ = blob.Copy(conn, r) // the daemon sees how far it got
		_ = conn.CloseWrite()
	}()
	_, err = blob.Copy(w, conn)
	return err
}

// detach starts a daemon that outlives this command, and gives it the Setup on stdin.
func detach(program, dir string) error {
	null, err := child.Null()
	said, stdout, pipeErr := os.Pipe()
	if err := cmp.Or(err, pipeErr); err != nil {
		return err
	}
	_, err = child.Start(child.Program{
		Path: program, Argv: []string{program, "serve", dir}, Dir: "/", Env: os.Environ(),
		Files: [3]*os.File{os.Stdin, stdout, null},
	})
	if err != nil {
		return err
	}
	child.Close(stdout)
	_, err = blob.Copy(os.Stdout, said)
	return err
}

// initialize makes a socket, says so, and never returns unless that fails.
func initialize(socket string, prefix []string) error {
	runtime.LockOSThread() // to which the signal at its parent's death belongs
	becomeInit()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	// The mark by which the host finds this process is not for commands.
	env := slices.DeleteFunc(environment(), func(pair string) bool { return strings.HasPrefix(pair, "PADDOCK_TAG=") })
	if len(prefix) == 0 {
		prefix = nil
	}
	say(os.Stdout, SaysReady)
	child.Close(os.Stdout, os.Stderr)
	accept(context.Background(), listener, func(conn *net.UnixConn) {
		var more []string
		if json.NewDecoder(conn).Decode(&more) == nil {
			server := &Server{Env: slices.Concat(env, more), Prefix: prefix, Root: os.Args[0]}
			_ = attend(conn, conn, server, "") // the host sees it end
		}
	})
	return nil
}
