package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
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
	// Stdin is read to its end before the command starts.
	Stdin io.Reader
	// If Stdout and Stderr are set, they get up to 1 GiB each, in place of the Result, once the
	// command has ended.
	Stdout, Stderr io.Writer
	// Timeout, like the end of ctx, ends the command and its children. Zero is none.
	Timeout time.Duration
}

// Result is how a command ended.
type Result struct {
	ExitCode       int
	Stdout, Stderr []byte
	TimedOut       bool
	// Truncated says that a stream was over 10 MiB, or that 1 GiB, and has only its start and end.
	Truncated bool
	// Lost says that the command ran in a new sandbox, since the last one was gone.
	Lost bool
}

// do carries out an operation, and logs what it found to be lost.
func (s *Session) do(ctx context.Context, op func(context.Context) (session.Loss, error)) (lost bool, err error) {
	err = s.host.do(ctx, func(ctx context.Context) error {
		loss, err := op(ctx)
		if lost = loss != ""; lost {
			s.host.app.Log.Warn().Msg(string(loss))
		}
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
	if c.Stdin != nil {
		if cmd.Stdin, err = read(ctx, c.Stdin); err != nil {
			return r, public(fmt.Errorf("read stdin: %w", err))
		}
	}
	lost, err := s.use(ctx, func(ctx context.Context, box *sandbox.Box) error {
		res, err := box.Exec(ctx, cmd)
		if res.Canceled {
			err = abi.Canceled
		}
		stdout, outErr := deliver(res.Stdout, c.Stdout)
		stderr, errErr := deliver(res.Stderr, c.Stderr)
		r = Result{
			ExitCode: res.ExitCode, Stdout: stdout, Stderr: stderr, TimedOut: res.TimedOut,
			Truncated: res.StdoutOmitted+res.StderrOmitted > 0,
		}
		return errors.Join(err, outErr, errErr)
	})
	r.Lost = lost
	return r, err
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

// deliver writes a stream to w or, if that is nil, returns it.
func deliver(stream abi.Data, w io.Writer) ([]byte, error) {
	if w == nil {
		return blob.Bytes(stream)
	}
	_, err := blob.Copy(w, blob.Open(stream))
	return nil, err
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
