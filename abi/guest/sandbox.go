package guest

import (
	"context"

	"github.com/paddock-run/paddock/abi"
)

// Sandbox is the name of one of the trial's sandboxes.
type Sandbox string

// Main is the agent's sandbox.
const Main Sandbox = ""

// Info describes the sandbox.
func (s Sandbox) Info(ctx context.Context) (abi.SandboxInfo, error) {
	return Request[abi.SandboxInfo](ctx, abi.RequestSandboxInfo, abi.SandboxName{Sandbox: string(s)})
}

// Exec runs a command. A non-zero exit or a timeout is a result, not an error.
func (s Sandbox) Exec(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	return s.ExecSecret(ctx, cmd, nil)
}

// ExecSecret is Exec with secrets among the variables. It needs [abi.CapReveal].
func (s Sandbox) ExecSecret(ctx context.Context, cmd abi.Command, env map[string]abi.Secret) (abi.ExecResult, error) {
	return Request[abi.ExecResult](ctx, abi.RequestSandboxExec,
		abi.SandboxExec{Sandbox: string(s), Command: cmd, SecretEnv: env})
}

// Live is a command that is talked to as it runs.
type Live abi.Running

// Start is ExecSecret that does not wait.
func (s Sandbox) Start(ctx context.Context, cmd abi.Command, env map[string]abi.Secret) (Live, error) {
	return Request[Live](ctx, abi.RequestSandboxStart, abi.SandboxExec{
		Sandbox: string(s), Command: cmd, SecretEnv: env,
	})
}

// Feed adds to its stdin.
func (l Live) Feed(ctx context.Context, d abi.Data) error {
	return do(ctx, abi.RequestSandboxFeed, abi.Feed{ID: l.ID, Data: d})
}

// Follow waits for more of its stdout, which is empty once it has ended.
func (l Live) Follow(ctx context.Context) (abi.Data, error) {
	return Request[abi.Data](ctx, abi.RequestSandboxFollow, l)
}

// Stop cancels it if it still runs, and returns how it ended.
func (l Live) Stop(ctx context.Context) (abi.ExecResult, error) {
	return Request[abi.ExecResult](ctx, abi.RequestSandboxStop, l)
}

// Upload writes files.
func (s Sandbox) Upload(ctx context.Context, files ...abi.File) error {
	return do(ctx, abi.RequestSandboxUpload, abi.SandboxUpload{Sandbox: string(s), Files: files})
}

// Download reads a file of at most maxBytes.
func (s Sandbox) Download(ctx context.Context, path string, maxBytes int64) (abi.Data, error) {
	return Request[abi.Data](ctx, abi.RequestSandboxDownload,
		abi.SandboxDownload{Sandbox: string(s), Path: path, MaxBytes: maxBytes})
}

// Copy copies a host file to path, or a host directory's content into it.
func (s Sandbox) Copy(ctx context.Context, source, path string) error {
	return do(ctx, abi.RequestSandboxCopy, abi.SandboxCopy{Sandbox: string(s), Source: source, Path: path})
}

// Collect saves a file or directory among the trial's files, under the name as.
func (s Sandbox) Collect(ctx context.Context, path, as string, exclude ...string) error {
	return do(ctx, abi.RequestSandboxCollect,
		abi.SandboxCollect{Sandbox: string(s), Path: path, As: as, Exclude: exclude})
}

// Transfer copies a file or directory to the same path in another sandbox.
func (s Sandbox) Transfer(ctx context.Context, to Sandbox, path string, exclude ...string) error {
	return do(ctx, abi.RequestSandboxTransfer,
		abi.SandboxTransfer{From: string(s), To: string(to), Path: path, Exclude: exclude})
}

// Destroy ends the sandbox before the trial does.
func (s Sandbox) Destroy(ctx context.Context) error {
	return do(ctx, abi.RequestSandboxDestroy, abi.SandboxName{Sandbox: string(s)})
}

// KeepShell gives the agent's tools a shell that keeps its directory and variables, and adds those
// for programs that run on between calls.
func KeepShell(ctx context.Context) error { return do(ctx, abi.RequestSandboxKeepShell, abi.Empty{}) }

// Save keeps files among the trial's own.
func Save(ctx context.Context, files ...abi.File) error {
	return do(ctx, abi.RequestSave, abi.Files{Files: files})
}

// Solve has the Benchmark apply its reference solution. It needs [abi.CapSolution].
func Solve(ctx context.Context) (abi.Answer, error) {
	return Request[abi.Answer](ctx, abi.RequestSolve, abi.Empty{})
}
