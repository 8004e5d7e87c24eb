package execd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// daemon serves one sandbox, as its first process.
type daemon struct {
	http.ServeMux
	newer, noBash bool
	token         string        // demanded of every request, if set
	tail          time.Duration // how long a response stays open after its last event

	mu       sync.Mutex
	children map[int]chan<- syscall.WaitStatus
	commands map[string]*command
	sessions map[string]*session
}

func newDaemon(c Config) *daemon {
	os.Clearenv()
	defaults := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	for _, pair := range append(defaults, c.Env...) {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value) // a name that cannot be set is dropped
	}
	d := &daemon{
		newer:    c.Newer,
		noBash:   c.NoBash,
		token:    os.Getenv("EXECD_ACCESS_TOKEN"),
		children: map[int]chan<- syscall.WaitStatus{},
		commands: map[string]*command{},
		sessions: map[string]*session{},
	}
	d.tail, _ = time.ParseDuration(cmp.Or(os.Getenv("EXECD_API_GRACE_SHUTDOWN"), "1s"))

	d.HandleFunc("GET /ping", func(http.ResponseWriter, *http.Request) {})
	d.HandleFunc("POST /command", d.run)
	d.HandleFunc("DELETE /command", d.interrupt)
	d.HandleFunc("GET /command/{first}/{second}", d.inspect)
	d.HandleFunc("POST /pty", d.createSession)
	d.HandleFunc("GET /pty/{id}/ws", d.attach)
	d.HandleFunc("DELETE /pty/{id}", d.deleteSession)
	d.HandleFunc("POST /files/upload", upload)
	d.HandleFunc("GET /files/download", d.download)
	d.HandleFunc("GET /files/info", info)
	d.HandleFunc("DELETE /files", remove)

	// A container starts with no signal ignored, even if the tests run under nohup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT)

	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go d.reap(exits)
	return d
}

func (d *daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == FreezePath:
		_ = syscall.Kill(-1, syscall.SIGSTOP) // fails when there is no other process
	case r.URL.Path == ThawPath:
		_ = syscall.Kill(-1, syscall.SIGCONT)
	case r.URL.Path == RewirePath:
		d.endSessions()
	case d.token != "" && r.Header.Get("X-EXECD-ACCESS-TOKEN") != d.token:
		reply(w, http.StatusUnauthorized,
			map[string]string{"error": "Unauthorized: invalid or missing header X-EXECD-ACCESS-TOKEN"})
	default:
		d.ServeMux.ServeHTTP(w, r)
	}
}

// reap collects every process that ends, orphans included, which is why
// children are not started with os/exec.
func (d *daemon) reap(exits <-chan os.Signal) {
	for range exits {
		d.mu.Lock()
		for {
			var status syscall.WaitStatus
			pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
			if pid <= 0 {
				break
			}
			if waiter, ok := d.children[pid]; ok {
				waiter <- status
				delete(d.children, pid)
			}
		}
		d.mu.Unlock()
	}
}

// spawn starts a process and returns its id and a channel that gets its status.
func (d *daemon) spawn(
	argv []string, attr *syscall.ProcAttr, offline bool,
) (pid int, exit chan syscall.WaitStatus, err error) {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return 0, nil, err
	}
	exit = make(chan syscall.WaitStatus, 1)
	start := func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if pid, err = syscall.ForkExec(path, argv, attr); err != nil {
			return fmt.Errorf("fork/exec %s: %w", path, err)
		}
		d.children[pid] = exit
		return nil
	}
	if offline {
		err = whileOffline()(start)
	} else {
		err = start()
	}
	return pid, exit, err
}

// whileOffline returns what calls a function on the one thread that has left the network.
var whileOffline = sync.OnceValue(func() func(func() error) error {
	work, done := make(chan func() error), make(chan error)
	go func() {
		runtime.LockOSThread()
		err := leaveNetwork()
		for f := range work {
			if err != nil {
				done <- err
			} else {
				done <- f()
			}
		}
	}()
	return func(f func() error) error {
		work <- f
		return <-done
	}
})

// leaveNetwork moves the calling thread to a network with only loopback.
func leaveNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

// runEntrypoint ends the sandbox when its entrypoint ends.
func (d *daemon) runEntrypoint(argv []string) {
	null := uintptr(unix.Stderr)
	_, exit, err := d.spawn(argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{null, null, null}}, false)
	if err != nil {
		os.Exit(127)
	}
	syscall.Exit((<-exit).ExitStatus()) // os.Exit(0) panics in a test binary
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func refuse(w http.ResponseWriter, status int, code, format string, args ...any) {
	reply(w, status, map[string]string{"code": code, "message": fmt.Sprintf(format, args...)})
}
