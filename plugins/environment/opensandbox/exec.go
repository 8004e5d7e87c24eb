package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

const (
	// maxInlineInput is how much of a command and its stdin travels as variables.
	maxInlineInput = 64 << 10
	// maxStreams keeps well within the proxy's 100 connections, which all its
	// clients share. Further commands are left to run and are polled.
	maxStreams = 64
	// maxAbsent is how long a command's directory may be incomplete, if execd cannot be asked about it.
	maxAbsent = 30 * time.Second
	// exitNoSpool is how run.sh ends if it cannot make its directory.
	exitNoSpool = 125
)

// The answers of run.sh and look.sh, besides a report.
const (
	answerNoCwd     = "nocwd"
	answerUnstarted = "unstarted" // and never will
	answerRunning   = "running"
	answerAbsent    = "absent" // the command's directory is not there
	answerFull      = "full"   // output could not be written
)

// command is one exec.
type command struct {
	abi.Command
	box *box
	as  account
	dir string
}

func (s *server) Exec(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	b, err := s.box(ctx, e.Handle)
	if err != nil {
		return abi.ExecResult{}, marked(err, false)
	}
	return b.exec(ctx, e.Command)
}

func (b *box) exec(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	c := &command{Command: cmd, box: b, dir: "/tmp/." + randomName()}
	variables, stdin, err := c.stage(ctx)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		b.discard("", c.dir+".in")
		return abi.ExecResult{}, marked(err, false)
	}

	// Hanging up would not end the command, so the stream outlasts ctx.
	cleanup := context.WithoutCancel(ctx)
	type outcome struct {
		answer string
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		answer, err := c.follow(cleanup, variables, stdin)
		done <- outcome{answer, err}
	}()
	limit, release := guest.WithTimeout(ctx, time.Duration(cmd.TimeoutMS)*time.Millisecond)
	defer release()

	var o outcome
	var stopped, canceled bool
	select {
	case o = <-done:
	case <-limit.Done():
		canceled = ctx.Err() != nil
		if stopped, err = c.stop(cleanup); err != nil {
			return abi.ExecResult{}, marked(err, true)
		}
		// With the command gone, the report is due at once, unless the stream is stuck.
		patience, release := guest.WithTimeout(cleanup, 3*time.Second)
		defer release()
		select {
		case o = <-done:
		case <-patience.Done():
			o.answer, o.err = c.look(cleanup, false)
		}
	}
	var res abi.ExecResult
	if o.err == nil {
		res, o.err = c.collect(cleanup, o.answer)
	}
	if stopped && errors.Is(o.err, errUnstarted) {
		o.err = nil
	}
	res.TimedOut, res.Canceled = stopped && !canceled, stopped && canceled
	return res, o.err
}

// stage returns the arguments of run.sh, having uploaded what is too long for them.
func (c *command) stage(ctx context.Context) (variables map[string]string, stdin abi.Data, err error) {
	if c.as, err = c.box.account(ctx, c.User); err != nil {
		return nil, stdin, err
	}
	var home map[string]string
	if c.as.uid != nil {
		home = map[string]string{"HOME": c.as.home}
	}
	c.Env = merge(home, c.box.server.EnvVariables, c.Env)
	line := shell.Line(shell.Become(&c.Command))
	variables = map[string]string{
		"_dir": c.dir, "_cwd": cmp.Or(c.Cwd, "/"), "_segment": strconv.FormatInt(max(c.OutputCap(), minSegment), 10),
	}
	if line.Len()+c.Stdin.Len() <= maxInlineInput {
		variables["_line"], _ = line.Inline()
		return variables, c.Stdin, nil
	}
	err = c.box.post(ctx, c.dir+".in", abi.Join(line, c.Stdin))
	if err == nil && c.as.other != "" {
		_, err = c.box.ask(ctx, account{}, "chown -h "+c.as.other+" "+c.dir+".in && echo paddock done", nil)
	}
	return variables, stdin, err
}

// follow starts the command, once, and returns the last word on it.
func (c *command) follow(ctx context.Context, variables map[string]string, stdin abi.Data) (string, error) {
	s := c.box.server
	variables["_leftovers"] = c.box.takeLeftovers(c.as.other)
	held := s.holdStream()
	if !held {
		variables["_detach"] = "1"
	}
	e, err := c.box.run(ctx, c.as, runScript(), variables, stdin)
	if held {
		s.releaseStream()
	}

	switch {
	case e.answer != "" && e.answer != answerRunning && e.answer != answerAbsent:
		return e.answer, nil
	case err != nil && (!abi.AsError(err).Started || !transient(err)):
		c.box.discard("", c.dir+".in")
		return "", err
	}
	return c.await(ctx, e, held)
}

// await looks at a command that no stream is following, until it has ended.
func (c *command) await(ctx context.Context, e events, held bool) (string, error) {
	// A script that was seen to start may not have made its directory yet, or its
	// command may have removed it, so then a claim would prove nothing.
	claim := e.id == ""
	began := time.Now()
	for seen := began; ; claim = false {
		if e.ended && e.status == -1 && !strings.HasPrefix(e.cause, "signal:") {
			return "", abi.Errorf(abi.Internal, "execd could not start a shell: %s", e.cause)
		}
		answer, err := c.look(ctx, claim)
		switch {
		case err != nil || answer != answerRunning && answer != answerAbsent:
			return answer, err
		case answer == answerRunning:
			seen = time.Now()
		case e.ended:
			return withoutTrace(e, held)
		case e.id != "":
			if e, err = c.box.status(ctx, e.id); err != nil {
				return "", marked(err, true)
			}
		case time.Since(seen) > maxAbsent:
			return answer, nil
		}
		if err := guest.Sleep(ctx, min(max(time.Since(began)/8, 50*time.Millisecond), 5*time.Second)); err != nil {
			return "", marked(err, true)
		}
	}
}

// withoutTrace explains a run.sh that has ended and left no directory.
func withoutTrace(e events, held bool) (string, error) {
	switch {
	case strings.Contains(e.cause, "broken pipe"):
		return answerUnstarted, nil // the first thing that it does is to ignore that signal
	case e.status == exitNoSpool:
		return "", &abi.Error{
			Code: abi.Internal, Started: true,
			Message: "cannot run commands in the sandbox, which needs a writable /tmp and the tools that " +
				"busybox has: " + e.stderr,
		}
	case held && e.status >= 0:
		return answerAbsent + " " + strconv.Itoa(e.status), nil
	}
	return answerAbsent, nil
}

func (c *command) look(ctx context.Context, claim bool) (string, error) {
	answer, err := c.box.ask(ctx, c.as, lookScript(), map[string]string{"_dir": c.dir, "_claim": flag(claim)})
	return answer, marked(err, true)
}

// stop reports false if the command had ended by itself.
func (c *command) stop(ctx context.Context) (bool, error) {
	answer, err := c.box.ask(ctx, c.as, stopScript(),
		map[string]string{"_dir": c.dir, "_leader_only": flag(c.LeaderOnly)})
	return answer == "stopped", err
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}

// holdStream reports whether a command may keep a connection for as long as it runs.
func (s *server) holdStream() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.UseServerProxy && s.streams >= maxStreams {
		return false
	}
	s.streams++
	return true
}

func (s *server) releaseStream() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams--
}

// maxLeftovers bounds the paths that wait to be removed. Any more are left where they are.
const maxLeftovers = 1000

// discard has a user's next command remove some files, which saves a request.
func (b *box) discard(uid string, paths ...string) {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	if len(b.leftovers[uid]) < maxLeftovers {
		b.leftovers[uid] = append(b.leftovers[uid], paths...)
	}
}

func (b *box) takeLeftovers(uid string) string {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	paths := b.leftovers[uid]
	delete(b.leftovers, uid)
	return strings.Join(paths, " ")
}
