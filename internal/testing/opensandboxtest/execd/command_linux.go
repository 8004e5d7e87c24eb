package execd

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type commandRequest struct {
	Command    string
	Cwd        string
	Envs       map[string]string
	Timeout    int64 // milliseconds
	UID, GID   *uint32
	Background bool
}

// command is a started command. Its fields after done are set before done closes.
type command struct {
	commandRequest
	pid            int
	stdout, stderr string // spool files, which are never removed
	started        time.Time
	done           chan struct{}
	finished       time.Time
	status         syscall.WaitStatus
}

func (c *command) running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

func (c *command) signal(s syscall.Signal) {
	if c.running() {
		_ = syscall.Kill(-c.pid, s) // it may have just ended
	}
}

// failure words a non-zero status as os/exec does.
func (c *command) failure() string {
	if c.status.Signaled() {
		return "signal: " + c.status.Signal().String()
	}
	return fmt.Sprint("exit status ", c.status.ExitStatus())
}

func (r *commandRequest) validate() (err error) {
	if r.Command == "" || r.GID != nil && r.UID == nil {
		return errors.New("command is required, and gid needs uid")
	}
	if r.Cwd, err = expand(r.Cwd); err != nil || r.Cwd == "" {
		return err
	}
	if _, err := os.Stat(r.Cwd); err != nil {
		return fmt.Errorf("working directory does not exist: %s: %w", r.Cwd, err)
	}
	return nil
}

func (d *daemon) run(w http.ResponseWriter, r *http.Request) {
	var req commandRequest
	err := json.NewDecoder(r.Body).Decode(&req)
	if err == nil {
		err = req.validate()
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "INVALID_REQUEST_BODY", "invalid request, validation error %v", err)
		return
	}
	id := strings.ToLower(rand.Text())
	c, err := d.start(id, req, r.Header.Get(OfflineHeader) != "")

	events := openStream(w, d.newer)
	events.send("init", event{"text": id})
	events.send("ping", event{"text": "pong"})
	switch {
	case err != nil:
		events.fail(err.Error(), err.Error())
	case req.Background:
		events.send("execution_complete", event{})
	case !events.follow(r.Context(), c):
		d.abandoned()
		return
	}
	select {
	case <-time.After(d.tail):
	case <-r.Context().Done():
	}
}

// abandoned does what the real daemon does when it writes to a client that has
// gone: it hands its SIGPIPE on to every foreground command.
func (d *daemon) abandoned() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.commands {
		if !c.Background {
			c.signal(syscall.SIGPIPE)
		}
	}
}

func (d *daemon) start(id string, req commandRequest, offline bool) (*command, error) {
	c := &command{commandRequest: req, started: time.Now(), done: make(chan struct{})}
	c.stdout, c.stderr = "/tmp/"+id+".stdout", "/tmp/"+id+".stderr"
	if req.Background {
		c.stderr = c.stdout
	}
	attr := &syscall.ProcAttr{Dir: req.Cwd, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if err := os.MkdirAll("/tmp", 0o755); err != nil {
		return nil, err
	}
	for _, name := range []string{os.DevNull, c.stdout, c.stderr} {
		f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o777)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }()
		attr.Files = append(attr.Files, f.Fd())
	}
	attr.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, overridden := req.Envs[name]
		return overridden
	})
	for name, value := range req.Envs {
		attr.Env = append(attr.Env, name+"="+value)
	}
	if req.UID != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: *req.UID, NoSetGroups: *req.UID == 0}
		if req.GID != nil {
			attr.Sys.Credential.Gid = *req.GID
		}
	}
	shell := "bash"
	if _, err := exec.LookPath(shell); err != nil {
		shell = "sh"
	}
	pid, exit, err := d.spawn([]string{shell, "-c", req.Command}, attr, offline)
	if err != nil {
		return nil, err
	}
	c.pid = pid
	d.mu.Lock()
	d.commands[id] = c
	d.mu.Unlock()

	if req.Timeout > 0 {
		time.AfterFunc(time.Duration(req.Timeout)*time.Millisecond, func() { c.signal(syscall.SIGKILL) })
	}
	go func() {
		c.status, c.finished = <-exit, time.Now()
		if req.Background {
			c.signal(syscall.SIGKILL) // its children end with it
		}
		close(c.done)
	}()
	return c, nil
}

func (d *daemon) find(id string) *command {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.commands[id]
}

func (d *daemon) interrupt(w http.ResponseWriter, r *http.Request) {
	c := d.find(r.FormValue("id"))
	if c == nil || !c.running() {
		refuse(w, http.StatusInternalServerError, "RUNTIME_ERROR", "no such running command")
		return
	}
	c.signal(syscall.SIGTERM)
	select {
	case <-c.done:
	case <-time.After(3 * time.Second):
		c.signal(syscall.SIGKILL)
	}
}

// inspect serves /command/status/ID and /command/ID/logs, which overlap as patterns.
func (d *daemon) inspect(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("first") == "status" {
		d.status(w, r.PathValue("second"))
		return
	}
	c := d.find(r.PathValue("first"))
	if c == nil || !c.Background {
		refuse(w, http.StatusBadRequest, "INVALID_REQUEST_BODY", "no such background command")
		return
	}
	output, _ := os.ReadFile(c.stdout) // a deleted spool reads as empty
	cursor, _ := strconv.Atoi(r.FormValue("cursor"))
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("EXECD-COMMANDS-TAIL-CURSOR", strconv.Itoa(len(output)))
	_, _ = w.Write(output[min(max(cursor, 0), len(output)):])
}

func (d *daemon) status(w http.ResponseWriter, id string) {
	c := d.find(id)
	if c == nil {
		refuse(w, http.StatusNotFound, "INVALID_REQUEST_BODY", "command not found: %s", id)
		return
	}
	running := c.running()
	status := map[string]any{"id": id, "content": c.Command, "running": running, "started_at": c.started}
	if !running {
		status["exit_code"], status["finished_at"] = c.status.ExitStatus(), c.finished
		if c.status != 0 {
			status["error"] = c.failure()
		}
	}
	reply(w, http.StatusOK, status)
}
