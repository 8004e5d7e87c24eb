package execd

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"syscall"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/paddock-run/paddock/internal/base/child"
)

// session is a terminal session, of which only the kind with pipes is copied. Its process starts at
// the first connection, and outlives that.
type session struct {
	command string
	pid     int // while it runs
}

func (d *daemon) createSession(w http.ResponseWriter, r *http.Request) {
	var req struct{ Command string }
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		refuse(w, http.StatusBadRequest, "INVALID_REQUEST_BODY", "%v", err)
		return
	}
	id := strings.ToLower(rand.Text())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sessions[id] = &session{command: req.Command}
	reply(w, http.StatusCreated, event{"session_id": id})
}

func (d *daemon) deleteSession(_ http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sessions[r.PathValue("id")].end()
	delete(d.sessions, r.PathValue("id"))
}

func (d *daemon) endSessions() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.sessions {
		s.end()
	}
}

// end needs the daemon's lock.
func (s *session) end() {
	if s != nil && s.pid != 0 {
		_ = syscall.Kill(-s.pid, syscall.SIGKILL) // it may have just ended
	}
}

// attach does not wait for the last output before it reports an exit, and nor does the real one.
func (d *daemon) attach(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	s := d.sessions[r.PathValue("id")]
	d.mu.Unlock()
	if s == nil || r.FormValue("pty") != "0" {
		refuse(w, http.StatusNotFound, "CONTEXT_NOT_FOUND", "no such session with pipes")
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	ctx := context.Background()
	say := func(e event) { _ = wsjson.Write(ctx, conn, e) } // the reader finds that the client has gone
	pipes, exit, err := d.startSession(s, r.Header.Get(OfflineHeader) != "")
	if err != nil {
		say(event{"type": "error", "code": "START_FAILED", "error": err.Error()})
		return
	}
	say(event{"type": "connected", "mode": "pipe"})
	for channel := byte(1); channel <= 2; channel++ {
		go func() {
			message := append([]byte{channel}, make([]byte, 32<<10)...)
			for n, err := 0, error(nil); err == nil; {
				if n, err = pipes[channel].Read(message[1:]); n > 0 {
					_ = conn.Write(ctx, websocket.MessageBinary, message[:1+n])
				}
			}
		}()
	}
	go func() {
		status := <-exit
		d.mu.Lock()
		s.pid = 0
		d.mu.Unlock()
		say(event{"type": "exit", "exit_code": status.ExitStatus()})
		_ = conn.Close(websocket.StatusNormalClosure, "process exited")
		child.Close(pipes[:]...)
	}()
	for {
		_, message, err := conn.Read(ctx)
		if err != nil {
			return
		}
		if input, ok := bytes.CutPrefix(message, []byte{0}); ok {
			_, _ = pipes[0].Write(input) // its exit is about to be reported
		}
	}
}

func (d *daemon) startSession(s *session, offline bool) (ours [3]*os.File, exit chan syscall.WaitStatus, err error) {
	if d.noBash {
		return ours, nil, errors.New(`cmd.Start: exec: "bash": executable file not found in $PATH`)
	}
	attr := &syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{Setpgid: true}}
	for i := range ours {
		var theirs *os.File
		if ours[i], theirs, err = os.Pipe(); err != nil {
			return ours, nil, err
		}
		if i == 0 {
			ours[i], theirs = theirs, ours[i]
		}
		defer child.Close(theirs)
		attr.Files = append(attr.Files, theirs.Fd())
	}
	pid, exit, err := d.spawn([]string{"bash", "--norc", "--noprofile", "-c", s.command}, attr, offline)
	d.mu.Lock()
	defer d.mu.Unlock()
	s.pid = pid
	return ours, exit, err
}
