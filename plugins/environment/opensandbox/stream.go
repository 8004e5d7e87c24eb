package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

// The first byte of a binary message says which of a process's streams it is for.
const (
	channelStdin  = "\x00"
	channelStdout = "\x01"
	channelStderr = "\x02"
)

// start finds the sandbox for a command, and returns the line that becomes that.
func (s *server) start(ctx context.Context, e abi.Exec) (b *box, line string, err error) {
	if e.Command.User != "" {
		// The daemon does that itself where it runs as root, and nothing can elsewhere.
		return nil, "", abi.Errorf(abi.Permission,
			"cannot run as %.60q: OpenSandbox can change user only in an image that runs as root", e.Command.User)
	}
	b, err = s.box(ctx, e.Handle)
	e.Command.Env = merge(s.EnvVariables, e.Command.Env)
	return b, "unset " + tokenVariable + " " + graceVariable + "; cd /; " + shell.Become(&e.Command), marked(err, false)
}

// Stream uses one of execd's terminal sessions, with pipes in place of the terminal. It is Unsupported where
// the image has no bash, execd is older than those, or a gateway passes no WebSocket.
func (s *server) Stream(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	b, line, err := s.start(ctx, e)
	if err != nil {
		return abi.ExecResult{}, err
	}
	session, socket, err := b.openSession(ctx)
	if r := refused(err); r.status != 0 && !errors.Is(err, abi.Gone) {
		err = abi.Errorf(abi.Unsupported, "%v", err)
	}
	if err != nil {
		return abi.ExecResult{}, err
	}
	// If this fails, what is received says why.
	_ = guest.NewStream(socket).Send(ctx, abi.Join(abi.Text(channelStdin), shell.Line(b.tidying()+line)))
	rest, err := guest.AttachHTTP(ctx, abi.Attach{
		Send: socket.Stream, Receive: socket.Stream, SendPrefix: []byte(channelStdin),
		ReceivePrefix: []byte(channelStdout),
	})
	if err := ctx.Err(); err != nil {
		return abi.ExecResult{}, err
	}
	res, ended, refusal := readEnd(ctx, rest.Items)
	if !ended {
		// The session stays, since deleting it would kill a daemon that the host may yet get back to.
		return res, cmp.Or[error](b.diagnose(ctx), &abi.Error{
			Code: abi.Unreachable, Retry: true, Started: true,
			Message: fmt.Sprint("the stream from the sandbox broke: ", cmp.Or(err, io.ErrUnexpectedEOF)),
		})
	}
	_, _ = b.send(ctx, b.execd.request("DELETE", session, nil)) // it is only memory
	return res, refusal
}

// openSession returns the path of a new session, and its WebSocket.
func (b *box) openSession(ctx context.Context) (session string, socket abi.HTTPResponse, err error) {
	var created struct {
		ID string `json:"session_id"`
	}
	res, err := b.send(ctx, b.execd.request("POST", "/pty", map[string]string{"command": shell.Reader()[2]}))
	if err == nil && guest.ReadJSON(ctx, res.Body, &created) != nil {
		err = abi.Errorf(abi.Unsupported, "execd made no session")
	}
	if err != nil {
		return "", socket, err
	}
	session = "/pty/" + escape(created.ID)
	req := b.execd.request("GET", session+"/ws?pty=0", nil)
	req.Stream, req.IdleTimeoutMS = abi.StreamSocket, max(req.IdleTimeoutMS, 60_000)
	if socket, err = b.send(ctx, req); err == nil && socket.Status != 101 {
		err = abi.Errorf(abi.Unsupported, "the server opened no WebSocket")
	}
	return session, socket, err
}

// readEnd reads the last messages that were not stdout.
func readEnd(ctx context.Context, messages []abi.Data) (res abi.ExecResult, ended bool, refusal error) {
	for _, message := range messages {
		var event struct {
			Type     string `json:"type"`
			Code     string `json:"code"`
			Error    string `json:"error"`
			ExitCode int    `json:"exit_code"`
		}
		text, _ := message.Inline()
		switch said, isStderr := strings.CutPrefix(text, channelStderr); {
		case isStderr:
			res.Stderr.Parts = append(res.Stderr.Parts, abi.Text(said))
		case guest.ReadJSON(ctx, message, &event) != nil:
		case event.Type == "exit" && event.ExitCode < 0: // by a signal, of which the daemon heeds no other
			ended, res.ExitCode = true, 128+9
		case event.Type == "exit":
			ended, res.ExitCode = true, event.ExitCode
		case event.Code == "START_FAILED":
			ended, refusal = true, abi.Errorf(abi.Unsupported, "execd started no session: %s", brief(event.Error))
		}
	}
	return res, ended, refusal
}
