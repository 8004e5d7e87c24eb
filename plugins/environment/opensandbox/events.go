package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// commandRequest is a script for execd. That drops line ends, mangles bytes and has no stdin, so a script
// takes its arguments as variables, and answers in one line that starts with "paddock".
type commandRequest struct {
	Command    string            `json:"command"`
	TimeoutMS  int64             `json:"timeout,omitempty"`
	Background bool              `json:"background,omitempty"`
	Envs       map[string]string `json:"envs"`
}

// events is what execd has said of one script.
type events struct {
	id     string // set once the script has been started
	answer string // its line, without "paddock "
	ended  bool
	status int    // once it has ended; -1 if it was killed or could not start
	cause  string // execd's word for a status other than 0
	stderr string // its last line
}

// maxEvent is many times the longest answer. A longer line is not a script's.
const maxEvent = 16 << 10

// add takes one line of the stream, which is bare JSON or a server-sent event.
func (e *events) add(ctx context.Context, line string) {
	start := strings.IndexByte(line, '{')
	if start < 0 || strings.Contains(line, `"type":"ping"`) {
		return
	}
	var event struct {
		Type     string `json:"type"`
		Text     string `json:"text"`
		ExitCode int    `json:"exit_code"`
		Error    struct {
			EValue    string   `json:"evalue"`
			ExitCode  *int     `json:"exit_code"`
			Traceback []string `json:"traceback"`
		} `json:"error"`
	}
	if guest.ReadJSON(ctx, abi.Text(line[start:]), &event) != nil {
		return
	}
	switch text := strings.TrimRight(event.Text, "\r\n"); event.Type {
	case "init":
		e.id = text
	case "stdout":
		if answer, ok := strings.CutPrefix(text, "paddock "); ok {
			e.answer = answer
		}
	case "stderr":
		e.stderr = brief(text)
	case "execution_complete":
		e.ended, e.status = true, event.ExitCode
	case "error":
		status, err := strconv.Atoi(event.Error.EValue)
		if event.Error.ExitCode != nil {
			status = *event.Error.ExitCode
		} else if err != nil {
			status = -1
		}
		e.ended, e.status = true, status
		e.cause = cmp.Or(brief(strings.Join(event.Error.Traceback, "; ")), brief(event.Error.EValue))
	}
}

// drainMS is how long the host reads on after the last event. Execd takes a
// hang-up out on other commands.
const drainMS = 5000

// run has execd run a script, with stdin as the variable _stdin, and follows it
// to its last event. A stream that ends before that is an error that says Started.
func (b *box) run(ctx context.Context, script commandRequest, stdin abi.Data) (e events, err error) {
	script.Command = b.tidying() + script.Command
	script.Envs = merge(script.Envs, map[string]string{tokenVariable: ""})
	req := b.execd.request("POST", "/command", script)
	if stdin.Len() > 0 {
		// The host encodes it, into the object that ends the body.
		req.Body = abi.Join(abi.Text(strings.TrimSuffix(req.Body.Text, "}}")+`,"_stdin":"`), abi.Base64(stdin),
			abi.Text(`"}}`))
	}
	// Execd pings every three seconds, which is 2 MB a day.
	req.Stream = abi.StreamLines
	req.DrainMS = drainMS
	req.MaxBytes = 64 << 20
	req.IdleTimeoutMS = max(req.IdleTimeoutMS, 10_000)
	res, err := b.send(ctx, req)
	if err != nil {
		return e, err
	}
	for stream := guest.NewStream(res); !e.ended; {
		item, err := stream.Next(ctx)
		var line string
		if err == nil && item.Len() <= maxEvent {
			line, err = guest.Read(ctx, item)
		}
		if errors.Is(err, io.EOF) {
			err = errors.New("it ended before the command did")
		}
		if err != nil {
			return e, &abi.Error{
				Code: abi.Unreachable, Retry: true, Started: true,
				Message: "the stream from the sandbox broke: " + err.Error(),
			}
		}
		e.add(ctx, line)
	}
	if !isLabel(e.id) {
		e.id = ""
	} else if !script.Background {
		b.discard("/tmp/"+e.id+".stdout", "/tmp/"+e.id+".stderr") // execd never removes them
	}
	return e, nil
}

// maxLeftovers bounds the paths that wait to be removed. Any more are left where they are.
const maxLeftovers = 1000

// discard has the next script remove some files, which saves a request.
func (b *box) discard(paths ...string) {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	if len(b.leftovers) < maxLeftovers {
		b.leftovers = append(b.leftovers, paths...)
	}
}

// tidying returns the statement that does so.
func (b *box) tidying() string {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	paths := b.leftovers
	if b.leftovers = nil; paths == nil {
		return ""
	}
	return "PATH=/usr/bin:/bin:$PATH rm -rf " + strings.Join(paths, " ") + " 2>/dev/null; "
}

// await follows a script that was started in the background, and returns its answer.
func (b *box) await(ctx context.Context, id string) (answer string, err error) {
	for pauses, running := (backoff{}), true; running; {
		var status struct {
			Running bool `json:"running"`
		}
		if err := pauses.wait(ctx); err != nil {
			return "", err
		}
		res, err := b.send(ctx, b.execd.request("GET", "/command/status/"+escape(id), nil))
		if err == nil {
			err = guest.ReadJSON(ctx, res.Body, &status)
		}
		if running = status.Running; err != nil {
			return "", err
		}
	}
	b.discard("/tmp/"+id+".output", "/tmp/"+id+".stdout")
	res, err := b.send(ctx, b.execd.request("GET", "/command/"+escape(id)+"/logs", nil))
	if err != nil {
		return "", err
	}
	log, err := guest.Read(ctx, res.Body.Slice(0, maxEvent))
	_, answer, _ = strings.Cut("\n"+log, "\npaddock ")
	return strings.TrimSpace(answer), err
}

// ask runs a script that is safe to repeat until it has answered.
func (b *box) ask(ctx context.Context, script string, variables map[string]string) (answer string, err error) {
	err = persist(ctx, func() error {
		e, err := b.run(ctx, commandRequest{Command: script, Envs: variables}, abi.Data{})
		if answer = e.answer; err == nil && answer == "" {
			return &abi.Error{
				Code: abi.Unreachable, Retry: true,
				Message: "the sandbox's shell gave no answer: " + cmp.Or(e.stderr, e.cause, "its output was lost"),
			}
		}
		return err
	})
	return answer, cmp.Or(ctx.Err(), err)
}
