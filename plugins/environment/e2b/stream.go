package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"net/url"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const envdPort = "49983"

// running returns a sandbox that can run commands, with its token. That is asked for each time, and never stored.
func (s *service) running(ctx context.Context, id string) (b sandbox, err error) {
	_, err = s.call(ctx, "GET", "/sandboxes/"+url.QueryEscape(id), nil, &b)
	if err == nil && b.State == abi.StatePaused {
		err = abi.Errorf(abi.Invalid, "the sandbox %s is paused", id)
	}
	return b, err
}

// procedure returns a request for one of envd's that stream.
func (s *service) procedure(b *sandbox, name string, first object) abi.HTTPRequest {
	address := cmp.Or(s.SandboxURL, "https://"+envdPort+"-"+b.ID+"."+cmp.Or(b.Domain, s.Domain))
	return abi.HTTPRequest{
		Method: "POST", URL: strings.TrimRight(address, "/") + "/process.Process/" + name,
		Body: guest.JSON(first), Stream: abi.StreamFrames,
		Headers: []abi.Header{
			{Name: "Content-Type", Value: "application/connect+json"}, {Name: "Connect-Protocol-Version", Value: "1"},
			{Name: "E2b-Sandbox-Id", Value: b.ID}, {Name: "E2b-Sandbox-Port", Value: envdPort},
			{Name: "X-Access-Token", Value: b.Token}, {Name: "Keepalive-Ping-Interval", Value: "50"},
		},
	}
}

// Stream starts a process, whose events are its stdout, and opens a second stream for its stdin.
func (s *service) Stream(ctx context.Context, e abi.Exec) (res abi.ExecResult, err error) {
	b, err := s.running(ctx, e.Handle)
	if err != nil {
		return res, err
	}
	env, argv := map[string]string{}, e.Command.Args()
	maps.Copy(env, s.EnvVariables)
	maps.Copy(env, e.Command.Env)
	start := s.procedure(&b, "Start", object{
		"process": object{"cmd": argv[0], "args": argv[1:], "envs": env, "cwd": "/"}, "stdin": true,
	})
	start.IdleTimeoutMS = 150_000
	if user := e.Command.User; user != "" { // envd knows users only by name
		name := cmp.Or(map[string]string{"0": "root"}[user], user)
		start.Headers = append(start.Headers,
			abi.Header{Name: "Authorization", Value: "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"))})
	}
	events, pid, err := begin(ctx, start)
	if err != nil {
		return res, s.explain(ctx, b.ID, err)
	}
	// Envd also finds a process by a tag, but not once another has one.
	feed := s.procedure(&b, "StreamInput", object{"start": object{"process": object{"pid": pid}}})
	feed.OpenBody = true
	input, err := guest.HTTP(ctx, feed)
	if err != nil {
		return res, err
	}
	rest, err := guest.AttachHTTP(ctx, abi.Attach{
		Send: input.Stream, SendField: []string{"data", "input", "stdin"},
		Receive: events, ReceiveField: []string{"event", "data", "stdout"},
	})
	res, failure := readEnd(ctx, rest.Items)
	switch {
	case failure != nil:
		return res, s.explain(ctx, b.ID, cmp.Or(err, failure))
	case res.ExitCode > 128: // a sandbox that dies may take the command first
		_, err = s.running(ctx, b.ID)
		return res, err
	}
	return res, nil
}

// begin returns the stream of a new process's events, after the first.
func begin(ctx context.Context, start abi.HTTPRequest) (stream string, pid int, err error) {
	res, err := guest.HTTP(ctx, start)
	if err != nil {
		return "", 0, err
	}
	if res.Stream == "" {
		return "", 0, refusal(ctx, &res)
	}
	next := abi.StreamNext{Stream: res.Stream, Only: true}
	first, err := guest.Request[abi.StreamBatch](ctx, abi.RequestHTTPNext, next)
	if err != nil {
		return "", 0, err
	}
	var m struct {
		Event struct{ Start struct{ Pid int } }
	}
	if guest.ReadJSON(ctx, abi.Join(first.Items...), &m) != nil || m.Event.Start.Pid == 0 {
		_, err = readEnd(ctx, first.Items)
	}
	return res.Stream, m.Event.Start.Pid, err
}

// explain takes the API's word for whether a sandbox is gone. Its proxy answers alike for one that it cannot reach.
func (s *service) explain(ctx context.Context, id string, err error) error {
	if _, lost := s.running(ctx, id); lost != nil {
		return lost
	}
	if abi.AsError(err).Code == abi.Permission {
		return err
	}
	return &abi.Error{Code: abi.Unreachable, Message: "the stream from the sandbox broke: " + err.Error(), Retry: true}
}

// readEnd reads the last messages that were not stdout.
func readEnd(ctx context.Context, messages []abi.Data) (res abi.ExecResult, err error) {
	err = abi.Errorf(abi.Unreachable, "it ended early")
	for _, message := range messages {
		var m struct {
			Event struct {
				Data struct{ Stderr []byte }
				End  *struct{ ExitCode int }
			}
			Error *struct{ Code, Message string }
		}
		switch unread := guest.ReadJSON(ctx, message, &m); {
		case unread != nil: // the host cuts a long one
		case m.Event.End != nil && m.Event.End.ExitCode < 0: // by a signal, of which the daemon heeds no other
			res.ExitCode = 128 + 9
			return res, nil
		case m.Event.End != nil:
			res.ExitCode = m.Event.End.ExitCode
			return res, nil
		case m.Error != nil && m.Error.Code == "unauthenticated":
			err = abi.Errorf(abi.Permission, "envd: %s", m.Error.Message)
		case m.Error != nil:
			err = abi.Errorf(abi.Unreachable, "envd: %s", m.Error.Message)
		default:
			res.Stderr.Parts = append(res.Stderr.Parts, abi.Data{Bytes: m.Event.Data.Stderr})
		}
	}
	return res, err
}
