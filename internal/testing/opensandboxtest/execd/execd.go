// Package execd runs one sandbox of the OpenSandbox test server: a copy of the
// current program, in user, mount and process namespaces of its own, that serves
// the command and file API of OpenSandbox's in-sandbox daemon.
//
// Importing the package is what lets a program act as that copy.
package execd

import (
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
)

// OfflineHeader, on a request to run a command, gives the command the sandbox's other
// network, which has nothing but a loopback interface.
const OfflineHeader = "X-Test-Offline"

// Routes that stand in for the container runtime. They take a POST.
const (
	FreezePath = "/runtime/freeze"
	ThawPath   = "/runtime/thaw"
	// RewirePath ends the terminal sessions, whose processes would stay on the network that they began on.
	RewirePath = "/runtime/rewire"
)

// Config describes a sandbox.
type Config struct {
	// Root is the directory that becomes the sandbox's writable root. The
	// host's system directories appear in it, read-only.
	Root       string
	Mounts     []Mount
	Env        []string
	Entrypoint []string // nil keeps the sandbox alive with no process
	// Newer selects the event format that the Go SDK v1.2.1 describes.
	Newer bool
	// NoBash has terminal sessions fail as they do in an image with none.
	NoBash bool
}

// Mount shows a host directory in the sandbox.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// Process is a running sandbox.
type Process struct {
	cmd       *exec.Cmd
	lifeline  io.Closer // the sandbox ends when this closes, so it cannot outlive its parent
	transport *http.Transport
	done      chan struct{}
}

func dialer(socket string) *http.Transport {
	return &http.Transport{
		DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
}

// RoundTrip sends a request to the daemon, whatever host its URL names.
func (p *Process) RoundTrip(r *http.Request) (*http.Response, error) {
	return p.transport.RoundTrip(r)
}

// Exited reports whether the sandbox has ended, and with which status.
func (p *Process) Exited() (status int, exited bool) {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), true
	default:
		return 0, false
	}
}

// Kill ends every process of the sandbox and waits until they are gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	<-p.done
	_ = p.lifeline.Close()
	p.transport.CloseIdleConnections()
}
