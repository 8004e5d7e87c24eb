package hostdir

import (
	"context"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Control is the part of a sandbox that holds the socket of its first process, if that is the daemon.
// Without it, the sandbox is gone to every command.
const Control = "control"

// exitNoDaemon is how the daemon's "join" says that nothing listens.
const exitNoDaemon = 69

// join passes its streams to the daemon of the sandbox in directory $1. A socket's path has to be short.
const join = `cd "$1/control" 2>/dev/null || exit 69; exec "$2" join socket`

// Join answers [abi.CallStream] for such a sandbox. Its commands get the variables.
func Join(ctx context.Context, handle string, variables map[string]string) (abi.ExecResult, error) {
	daemon, err := guest.Daemon(ctx, "")
	if err != nil {
		return abi.ExecResult{}, err
	}
	env := []string{}
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	res, err := guest.Attach(ctx,
		abi.Process{Argv: []string{"/bin/sh", "-c", join, "sh", handle, daemon}, Stdin: guest.JSON(env)})
	if res.ExitCode == exitNoDaemon {
		err = Gone(handle)
	}
	return res.ExecResult, err
}

// ListDaemons is List for such sandboxes. One is stopped if its daemon has died, as at a reboot.
func (r Root) ListDaemons(ctx context.Context, s abi.Selector) (abi.Sandboxes, error) {
	found, err := r.List(ctx, s)
	for i := 0; i < len(found.Sandboxes) && err == nil; i++ {
		var processes int
		if processes, err = guest.Signal(ctx, found.Sandboxes[i].Handle, ""); processes == 0 {
			found.Sandboxes[i].State = abi.StateStopped
		}
	}
	return found, err
}

// Volume returns the directory of one.
func (r Root) Volume(name string) string { return path.Join(string(r), "volume-"+path.Base(name)) }
