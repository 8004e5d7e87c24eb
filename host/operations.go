package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/session"
)

// Command is a program to run.
type Command struct {
	Argv []string
	// Dir is the workspace by default.
	Dir string
	Env map[string]string
	// User is the image's by default.
	User string
	// Stdin is read as the command runs. A Read may still be under way when that has ended.
	Stdin io.Reader
	// If Stdout and Stderr are set, they get the output as it comes, in place of the Result.
	Stdout, Stderr io.Writer
	// Merge gives stdout both streams, in the order that they were written.
	Merge bool
	// Terminal, if set, runs the command on a terminal of that size, which merges the streams too.
	// Resize changes its size.
	Terminal *Size
	Resize   <-chan Size
	// Timeout, like the end of ctx, ends the command and its children. Zero is none.
	Timeout time.Duration
}

// Size is a terminal's Rows and Columns.
type Size = paddockd.Size

// Result is how a command ended.
type Result struct {
	ExitCode       int
	Stdout, Stderr []byte
	TimedOut       bool
	// Truncated says that Stdout or Stderr has only its start and end, being over 10 MiB, or over
	// 1 GiB if the other went to a writer.
	Truncated bool
	// Lost says that the command ran in a new sandbox, since the last one was gone.
	Lost bool
}

// do carries out an operation.
func (s *Session) do(ctx context.Context, op func(context.Context) (session.Loss, error)) (lost bool, err error) {
	err = s.host.do(ctx, func(ctx context.Context) error {
		loss, err := op(ctx)
		lost = loss != ""
		if errors.Is(err, abi.Canceled) {
			return cmp.Or(ctx.Err(), err) // which tells a deadline from a cancel
		}
		return err
	})
	return lost, err
}

// use runs op in the session's sandbox.
func (s *Session) use(ctx context.Context, op func(context.Context, *sandbox.Box) error) (lost bool, err error) {
	return s.do(ctx, func(ctx context.Context) (session.Loss, error) {
		return s.s.Do(ctx, func(box *sandbox.Box) error { return op(ctx, box) })
	})
}

// Exec runs a command. A non-zero exit and a timeout are results, not errors. If
// ctx ends the command, its output so far comes with the error.
func (s *Session) Exec(ctx context.Context, c Command) (r Result, err error) {
	if c.Timeout < 0 {
		return r, abi.Errorf(abi.Invalid, "a Command's Timeout cannot be negative")
	}
	cmd := abi.Command{Argv: c.Argv, Cwd: c.Dir, Env: c.Env, User: c.User}
	if c.Stdout != nil || c.Stderr != nil {
		cmd.MaxOutput = sandbox.DefaultMaxDownload
	}
	if c.Timeout > 0 {
		cmd.TimeoutMS = max(1, c.Timeout.Milliseconds())
	}
	o := line.Options{
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Merge: c.Merge, Terminal: c.Terminal, Resize: c.Resize,
	}
	lost, err := s.do(ctx, func(ctx context.Context) (session.Loss, error) {
		res, loss, err := s.s.Run(ctx, cmd, o)
		if res.Canceled {
			err = abi.Canceled
		}
		stdout, outErr := blob.Bytes(res.Stdout)
		stderr, errErr := blob.Bytes(res.Stderr)
		r = Result{
			ExitCode: res.ExitCode, Stdout: stdout, Stderr: stderr, TimedOut: res.TimedOut,
			Truncated: res.StdoutOmitted+res.StderrOmitted > 0,
		}
		return loss, errors.Join(err, outErr, errErr)
	})
	r.Lost = lost
	return r, err
}

// Forward joins each connection to l with a TCP port on the sandbox's loopback, until ctx is done or the
// session is closed, and closes l. It logs the connections that fail.
func (s *Session) Forward(ctx context.Context, l net.Listener, port uint16) error {
	defer func() { _ = l.Close() }()
	return s.host.do(ctx, func(ctx context.Context) error { return s.s.Forward(ctx, l, port) })
}

// read takes all of r. It gives way to the end of ctx, which a Read does not.
func read(ctx context.Context, r io.Reader) (abi.Data, error) {
	var data abi.Data
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = blob.Read(blob.Until(ctx, r), sandbox.DefaultMaxDownload)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return abi.Data{}, ctx.Err()
	case err := <-done:
		return data, err
	}
}

// Upload writes a file of up to 1 GiB, and makes its directory if need be.
func (s *Session) Upload(ctx context.Context, path string, from io.Reader) (lost bool, err error) {
	content, err := read(ctx, from)
	if err != nil {
		return false, public(err)
	}
	return s.use(ctx, func(ctx context.Context, box *sandbox.Box) error {
		return box.Upload(ctx, abi.File{Path: path, Data: content})
	})
}

// Download reads a file of up to 1 GiB. It writes nothing until it has the whole.
func (s *Session) Download(ctx context.Context, path string, to io.Writer) (lost bool, err error) {
	var content abi.Data
	lost, err = s.use(ctx, func(ctx context.Context, box *sandbox.Box) (err error) {
		content, err = box.Download(ctx, path, 0)
		return err
	})
	if err != nil {
		return lost, err
	}
	_, err = blob.Copy(to, blob.Open(content))
	return lost, public(err)
}

// CopyIn copies a file of this machine's to path, or into it if that is a directory or ends in a
// slash, or a directory's content into path. It keeps modes, times and links, and logs what it cannot.
// It hears of a loss as an onlooker: the next other operation is told too.
func (s *Session) CopyIn(ctx context.Context, local, path string) (lost bool, err error) {
	return s.do(ctx, func(ctx context.Context) (session.Loss, error) { return s.s.CopyIn(ctx, local, path) })
}

// CopyOut is the reverse of CopyIn. Unless allLinks, it leaves out links that lead out of a directory.
func (s *Session) CopyOut(ctx context.Context, path, local string, allLinks bool) (lost bool, err error) {
	return s.do(ctx, func(ctx context.Context) (session.Loss, error) { return s.s.CopyOut(ctx, path, local, allLinks) })
}

// Inspect asks the sandbox about itself, as an onlooker.
func (s *Session) Inspect(ctx context.Context) (report SessionReport, lost bool, err error) {
	lost, err = s.do(ctx, func(ctx context.Context) (loss session.Loss, err error) {
		report, loss, err = s.s.Inspect(ctx)
		return loss, err
	})
	return report, lost, err
}
