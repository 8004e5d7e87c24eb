package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/session"
)

// Sessions are the named sandboxes of one Environment.
type Sessions struct {
	host *Host
	m    *session.Manager
}

// Sessions starts an Environment. Settings, which may be nil, override the config
// section "sessions". Until the host is closed, it deals with idle sessions and
// keeps warm sandboxes ready, so call this once and share the result.
func (h *Host) Sessions(ctx context.Context, environment Choice, settings map[string]any) (sessions *Sessions, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		env, envErr := environment.resolve("the Environment")
		overrides, err := Choice{Params: settings}.resolve("the sessions")
		if err := errors.Join(envErr, err); err != nil {
			return err
		}
		m, err := h.app.Sessions(ctx, app.SessionRequest{Environment: env, Settings: overrides.Layers})
		if err != nil {
			return err
		}
		sessions = &Sessions{h, m}
		stop := m.Maintain()
		h.work.Go(func() {
			<-h.closed.Done()
			stop()
		})
		return nil
	})
	return sessions, err
}

// Open returns the session of a name, which is any text but the empty one. It does
// no I/O: the first operation finds the session's sandbox, or makes it.
func (s *Sessions) Open(name string) (*Session, error) {
	opened, err := s.m.Open(name)
	if err != nil {
		return nil, err
	}
	return &Session{s.host, opened}, nil
}

// SessionInfo describes a session.
type SessionInfo struct {
	Name string
	// State is "pending", "running", "paused", "stopped", "gone", "ended" or
	// "unknown". Later releases may add others.
	State    string
	LastUsed time.Time
	// Outdated says that its sandbox was made with other settings.
	Outdated bool
}

// List returns the sessions, by name.
func (s *Sessions) List(ctx context.Context) (infos []SessionInfo, err error) {
	err = s.host.do(ctx, func(ctx context.Context) error {
		all, err := s.m.List(ctx)
		for _, info := range all {
			infos = append(infos, SessionInfo{info.Name, info.State, info.LastUsed, info.Outdated})
		}
		return err
	})
	return infos, err
}

// Session is a named sandbox. It is safe for concurrent use, even from several
// processes. Relative paths start at its workspace.
//
// If the sandbox is gone, an operation makes a new one and reports that state was
// lost, even if it then fails. If it goes while a command runs, the error matches
// [abi.Gone] and the command is not run again.
type Session struct {
	host *Host
	s    *session.Session
}

// Command is a program to run.
type Command struct {
	Argv []string
	// Dir is the workspace by default.
	Dir string
	Env map[string]string
	// Stdin is read to its end before the command starts.
	Stdin io.Reader
	// Timeout, like the end of ctx, ends the command and its children. Zero is none.
	Timeout time.Duration
}

// Result is how a command ended.
type Result struct {
	ExitCode       int
	Stdout, Stderr []byte
	TimedOut       bool
	// Truncated says that a stream was over 10 MiB, and has only its start and end.
	Truncated bool
	// Lost says that the command ran in a new sandbox, since the last one was gone.
	Lost bool
}

// use runs op in the session's sandbox.
func (s *Session) use(ctx context.Context, op func(context.Context, *sandbox.Box) error) (lost bool, err error) {
	err = s.host.do(ctx, func(ctx context.Context) error {
		loss, err := s.s.Do(ctx, func(box *sandbox.Box) error { return op(ctx, box) })
		if lost = loss != ""; errors.Is(err, abi.Canceled) {
			return cmp.Or(ctx.Err(), err) // which tells a deadline from a cancel
		}
		return err
	})
	return lost, err
}

// Exec runs a command. A non-zero exit and a timeout are results, not errors. If
// ctx ends the command, its output so far comes with the error.
func (s *Session) Exec(ctx context.Context, c Command) (r Result, err error) {
	if c.Timeout < 0 {
		return r, abi.Errorf(abi.Invalid, "a Command's Timeout cannot be negative")
	}
	cmd := abi.Command{Argv: c.Argv, Cwd: c.Dir, Env: c.Env}
	if c.Timeout > 0 {
		cmd.TimeoutMS = max(1, c.Timeout.Milliseconds())
	}
	if c.Stdin != nil {
		if cmd.Stdin, err = blob.Read(c.Stdin, sandbox.DefaultMaxDownload); err != nil {
			return r, public(err)
		}
	}
	lost, err := s.use(ctx, func(ctx context.Context, box *sandbox.Box) error {
		res, err := box.Exec(ctx, cmd)
		if res.Canceled {
			err = abi.Canceled
		}
		stdout, outErr := blob.Bytes(res.Stdout)
		stderr, errErr := blob.Bytes(res.Stderr)
		r = Result{ExitCode: res.ExitCode, Stdout: stdout, Stderr: stderr, TimedOut: res.TimedOut, Truncated: res.StdoutOmitted+res.StderrOmitted > 0}
		return errors.Join(err, outErr, errErr)
	})
	r.Lost = lost
	return r, err
}

// Upload writes a file of up to 1 GiB, and makes its directory if need be.
func (s *Session) Upload(ctx context.Context, path string, from io.Reader) (lost bool, err error) {
	content, err := blob.Read(from, sandbox.DefaultMaxDownload)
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

// Pause suspends the sandbox once nothing is running in it. The next operation resumes it.
func (s *Session) Pause(ctx context.Context) error { return s.host.do(ctx, s.s.Pause) }

// Close ends the conversation: it destroys the sandbox, if there is one. A Session
// that is only put aside needs no closing. A persistent workspace stays.
func (s *Session) Close(ctx context.Context) error { return s.close(ctx, false) }

// Delete is Close that also deletes a persistent workspace.
func (s *Session) Delete(ctx context.Context) error { return s.close(ctx, true) }

func (s *Session) close(ctx context.Context, deleteWorkspace bool) error {
	return s.host.do(ctx, func(ctx context.Context) error {
		_, err := s.s.Close(ctx, deleteWorkspace)
		return err
	})
}
