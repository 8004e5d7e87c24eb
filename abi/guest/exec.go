package guest

import (
	"context"

	"github.com/paddock-run/paddock/abi"
)

// Run runs a host program to its end. If ctx is done first, the program is ended
// and the result says Canceled.
func Run(ctx context.Context, p abi.Process) (abi.ProcessResult, error) {
	return Request[abi.ProcessResult](ctx, abi.RequestExecRun, p)
}

// Spawn starts a host program and leaves it running. Give it a Tag to end it by.
func Spawn(ctx context.Context, p abi.Process) error { return do(ctx, abi.RequestExecSpawn, p) }

// Signal signals the processes with a tag, and returns how many there were.
func Signal(ctx context.Context, tag, signal string) (int, error) {
	found, err := Request[abi.Signaled](ctx, abi.RequestExecSignal, abi.Signal{Tag: tag, Name: signal})
	return found.Count, err
}

// Attach is Run for a [Streamer]: the program's stdin and stdout are the host's.
func Attach(ctx context.Context, p abi.Process) (abi.ProcessResult, error) {
	return Request[abi.ProcessResult](ctx, abi.RequestExecAttach, p)
}

// Daemon returns the host's path of the daemon for a platform. Empty is the host's own.
func Daemon(ctx context.Context, platform string) (string, error) {
	file, err := Request[abi.Path](ctx, abi.RequestDaemon, abi.Platform{Platform: platform})
	return file.Path, err
}
