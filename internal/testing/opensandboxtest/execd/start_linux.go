package execd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// selfName is the argv[0] that makes the program act as a sandbox.
const selfName = "opensandboxtest-execd"

// listenerFD is where the sandbox finds its socket.
const listenerFD = 3

func init() {
	// The pid check keeps the signals that the daemon sends to "every process"
	// inside a namespace of its own.
	if os.Args[0] != selfName || os.Getpid() != 1 {
		return
	}
	fmt.Print(serve())
	os.Exit(1)
}

// Start creates a sandbox and returns once it serves requests. Its socket is
// made beside c.Root.
func Start(c Config) (*Process, error) {
	socket := c.Root + ".sock"
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	file, err := listener.File()
	_ = listener.Close()
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	// Only root may map more than one user.
	root, users := os.Geteuid() == 0, 1
	if root {
		users = 1 << 16
	}
	cmd := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{selfName},
		Env:        []string{"GOMAXPROCS=2", "GOCOVERDIR=/tmp"},
		ExtraFiles: []*os.File{file},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:                     true,
			Cloneflags:                 syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
			UidMappings:                []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: users}},
			GidMappings:                []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: users}},
			GidMappingsEnableSetgroups: root,
		},
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	report, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("create namespaces: %w", err)
	}
	_ = json.NewEncoder(lifeline).Encode(c) // a failure shows in the report
	said, _ := io.ReadAll(report)

	p := &Process{cmd: cmd, lifeline: lifeline, transport: dialer(socket), done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Exited has the status
		close(p.done)
	}()
	if string(said) != "ready" {
		p.Kill()
		return nil, fmt.Errorf("set up namespaces: %s", said)
	}
	return p, nil
}

// serve is the sandbox's first process. It returns only on failure.
func serve() error {
	var c Config
	if err := json.NewDecoder(os.Stdin).Decode(&c); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	socket := os.NewFile(listenerFD, "socket")
	listener, err := net.FileListener(socket)
	if err = errors.Join(err, socket.Close()); err != nil {
		return err
	}
	if err := enter(c); err != nil {
		return err
	}
	d := newDaemon(c)
	fmt.Print("ready")
	if err := unix.Dup3(unix.Stderr, unix.Stdout, 0); err != nil {
		return err
	}
	if c.Entrypoint != nil {
		go d.runEntrypoint(c.Entrypoint)
	}
	return http.Serve(listener, d)
}

// enter builds the sandbox's file system and makes it the root.
func enter(c Config) error {
	unix.Umask(0o022)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount(c.Root, c.Root, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount the root: %w", err)
	}
	if err := os.Chdir(c.Root); err != nil {
		return err
	}
	for dir, mode := range map[string]fs.FileMode{
		"tmp": 0o777 | fs.ModeSticky, "var/tmp": 0o777 | fs.ModeSticky,
		"root": 0o700, "home": 0o755, "proc": 0o755, "dev/pts": 0o755,
	} {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, mode)); err != nil {
			return err
		}
	}
	links := map[string]string{
		"dev/fd": "/proc/self/fd", "dev/stdin": "fd/0", "dev/stdout": "fd/1", "dev/stderr": "fd/2",
		"dev/ptmx": "pts/ptmx",
	}
	var mounts []Mount
	for _, dir := range []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"} {
		if target, err := os.Readlink(dir); err == nil {
			links[dir[1:]] = target
		} else if !errors.Is(err, fs.ErrNotExist) {
			mounts = append(mounts, Mount{dir, dir, true})
		}
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		mounts = append(mounts, Mount{Source: device, Target: device})
	}
	for name, target := range links {
		if err := os.Symlink(target, name); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for _, m := range append(mounts, c.Mounts...) {
		if err := m.bind(c.Root); err != nil {
			return fmt.Errorf("mount %s: %w", m.Source, err)
		}
	}
	if err := unix.Mount("proc", "proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	if err := unix.Mount("devpts", "dev/pts", "devpts", 0, "newinstance,ptmxmode=0666"); err != nil {
		return fmt.Errorf("mount /dev/pts: %w", err)
	}
	// Stacking the old root on the new one needs no directory to park it in.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}

func (m Mount) bind(root string) error {
	source, err := os.Stat(m.Source)
	if err != nil {
		return err
	}
	target := filepath.Join(root, filepath.Clean("/"+m.Target))
	if source.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = os.WriteFile(target, nil, 0o644)
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(m.Source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil || !m.ReadOnly {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
