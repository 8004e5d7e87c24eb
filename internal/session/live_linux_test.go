package session_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// live is a "paddock session" that is running.
type live struct {
	*site
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (s *site) command(verb string, args ...string) *exec.Cmd {
	return s.home.Command(slices.Concat([]string{"session", verb}, s.env.Flags(), args)...)
}

func (s *site) start(verb string, args ...string) live {
	cmd := s.command(verb, args...)
	in, inErr := cmd.StdinPipe()
	out, err := cmd.StdoutPipe()
	cmd.Stderr = s.Output()
	must(s, errors.Join(inErr, err, cmd.Start()))
	s.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return live{s, cmd, in, bufio.NewReader(out)}
}

// answers types some text, and reads until a line that ends as wanted.
func (l live) answers(text, want string) {
	l.Helper()
	_, err := io.WriteString(l.in, text)
	for said := ""; !strings.HasSuffix(strings.TrimSpace(said), want); {
		if err != nil {
			l.Fatalf("%q was not answered with %q: %v", text, want, err)
		}
		said, err = l.out.ReadString('\n')
	}
}

func (l live) exits(want int) {
	l.Helper()
	if err := l.Wait(); l.ProcessState.ExitCode() != want {
		l.Errorf("got %v, want the status %d", err, want)
	}
}

func TestLiveCommands(t *testing.T) {
	t.Parallel()
	everywhere(t, func(s *site) {
		s.sh("a", "sleep 900 >/dev/null 2>&1 & echo $! >service", "", false)
		s.run("both ways", func(s *site) {
			l := s.start("exec", "a", "--", "sh", "-c", `while read -r word; do echo "got $word"; done; exit 3`)
			l.answers("one\n", "got one")
			l.answers("two\n", "got two")
			must(s, l.in.Close())
			l.exits(3)
		})
		s.run("terminal", testTerminal)
		s.run("forward", testForward)
		s.run("the host dies", func(s *site) {
			if s.env.ID == "opensandbox" { // a server in between hides that for half a minute
				paddocktest.Long(s)
			}
			l := s.start("exec", "a", "--", "sh", "-c", `echo >>runs; sleep 900 & echo $! >child; echo begun; wait`)
			l.answers("", "begun")
			must(s, l.Process.Kill())
			s.sh("a", `while grep -qs '^State:.[^Z]' /proc/$(cat child)/status; do sleep 0.1; done
				kill -0 $(cat service) && wc -l <runs`, "1", false)
		})
	})
}

func openTerminal(s *site) (outer, inner *os.File) {
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		s.Skip(err)
	}
	s.Cleanup(func() { _ = outer.Close() })
	must(s, unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(outer.Fd()), unix.TIOCGPTN)
	must(s, err)
	inner, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(s, err)
	return outer, inner
}

func testTerminal(s *site) {
	outer, inner := openTerminal(s)
	resize := func(rows, columns uint16) {
		must(s, unix.IoctlSetWinsize(int(outer.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
	}
	resize(31, 97)
	cmd := s.command("exec", "a", "--", "sh", "-c", `stty size; read -r word; echo "got $word"
		until [ "$(stty size)" = '40 120' ]; do sleep 0.05; done
		trap 'echo interrupted; exit 5' INT; echo resized; while :; do sleep 0.1; done`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inner, inner, inner
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(s, errors.Join(cmd.Start(), inner.Close()))
	isRaw := func() bool {
		modes, err := unix.IoctlGetTermios(int(outer.Fd()), unix.TCGETS)
		must(s, err)
		return modes.Lflag&unix.ISIG == 0
	}
	l := live{s, cmd, outer, bufio.NewReader(outer)}
	l.answers("", "31 97")
	l.answers("word\r", "got word")
	resize(40, 120)
	l.answers("", "resized")
	if !isRaw() {
		s.Error("Ctrl-C would go to Paddock itself")
	}
	l.answers("\x03", "interrupted")
	l.exits(5)
	if isRaw() {
		s.Error("the terminal was left raw")
	}
}

func testForward(s *site) {
	res, _, err := s.open("a").Exec(s.Context(), abi.Command{Argv: []string{"python3", "-c", `
import os, socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
if os.fork():
    os._exit(0)
while True:
    conn = server.accept()[0]
    conn.sendall(conn.makefile("rb").read().upper())
    conn.close()
`}})
	must(s, err)
	if res.ExitCode == 127 {
		s.Skip("needs python3")
	}
	l := s.start("forward", "a", blob.Excerpt(res.Stdout))
	address, err := l.out.ReadString('\n')
	must(s, err)
	for _, text := range []string{"short", strings.Repeat("long", 1<<20)} {
		conn, err := net.Dial("tcp", strings.TrimSpace(address))
		must(s, err)
		_, err = io.WriteString(conn, text)
		must(s, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
		if got, err := io.ReadAll(conn); err != nil || string(got) != strings.ToUpper(text) {
			s.Errorf("got %d of %d bytes: %v", len(got), len(text), err)
		}
		must(s, conn.Close())
	}
	must(s, l.Process.Signal(os.Interrupt))
	l.exits(130)
}

func TestASessionKeepsItsShellAcrossProcesses(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	s.home.WriteConfig("sessions: {persistent_shell: true}")
	run := func(args ...string) string {
		return s.home.Exec(0, append([]string{"session", "exec", "a", "--env", "local"}, args...)...).Stdout
	}
	s.stdioClient("a").execute("mkdir sub && cd sub && export V=kept")
	run("--", "export", "W=it's too")
	show := []string{"--", "sh", "-c", `echo "${PWD##*/} $V $W"`}
	if got := run(show...); got != "sub kept it's too\n" {
		t.Errorf("got %q", got)
	}
	if got := run(append([]string{"--var", "V=own"}, show...)...); got != "workspace own \n" {
		t.Errorf("with a variable of its own, got %q", got)
	}
}
