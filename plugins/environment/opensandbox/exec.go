package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

const (
	// maxInlineInput is how much of a command and its stdin travels as a variable.
	maxInlineInput = 64 << 10
	// maxStreams keeps well within the proxy's 100 connections, which all its
	// clients share. Further commands are left to run and are polled.
	maxStreams = 64
	// exitNoSpool is how execScript ends if it cannot make its directory.
	exitNoSpool = 125
)

//go:embed sh/exec.sh
var execScript string

// Exec is for a sandbox that has no stream.
func (s *server) Exec(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	b, line, err := s.start(ctx, e)
	if err != nil {
		return abi.ExecResult{}, err
	}
	dir, in, input := "/tmp/."+randomName(), "", abi.Join(shell.Line(line), e.Command.Stdin)
	defer b.discard(dir)
	if input.Len() > maxInlineInput {
		in = "/tmp/." + randomName()
		defer b.discard(in)
		if err := b.post(ctx, in, input); err != nil {
			return abi.ExecResult{}, marked(err, false)
		}
		input = abi.Data{}
	}
	script := commandRequest{
		Command: execScript, TimeoutMS: e.Command.TimeoutMS, Background: !s.holdStream(),
		Envs: map[string]string{"_dir": dir, "_in": in},
	}
	said, err := b.run(ctx, script, input)
	if !script.Background {
		s.releaseStream()
	} else if err == nil {
		said.answer, err = b.await(ctx, said.id)
		err = marked(err, true)
	}
	switch {
	case err != nil:
		return abi.ExecResult{}, err
	case said.status == exitNoSpool:
		return abi.ExecResult{}, abi.Errorf(abi.StartFailed, "an image with no bash needs a writable /tmp: %s",
			said.stderr)
	}
	res, size, ok := parseAnswer(said.answer)
	if ok && size > res.Stdout.Len() {
		res.Stdout, err = b.read(ctx, dir+"/out", min(size, e.Command.OutputCap()))
	}
	if !ok || errors.Is(err, abi.NotFound) { // as when a command has emptied /tmp
		err = &abi.Error{
			Code: abi.Unreachable, Retry: true,
			Message: "the sandbox's shell gave no answer: " + cmp.Or(said.stderr, said.cause, "its output was lost"),
		}
	}
	return res, marked(err, true)
}

// parseAnswer trusts nothing in that of execScript, which a command could have written.
func parseAnswer(answer string) (res abi.ExecResult, size int64, ok bool) {
	fields := strings.Split(strings.ReplaceAll(answer, " ", ""), ",")
	if len(fields) != 4 {
		return res, 0, false
	}
	status, statusErr := strconv.ParseUint(fields[0], 10, 8)
	length, sizeErr := strconv.ParseUint(fields[1], 10, 60)
	stderr, stderrErr := base64.StdEncoding.DecodeString(fields[2])
	stdout, stdoutErr := base64.StdEncoding.DecodeString(fields[3])
	res = abi.ExecResult{ExitCode: int(status), Stdout: abi.Text(string(stdout)), Stderr: abi.Text(string(stderr))}
	return res, int64(length), cmp.Or(statusErr, sizeErr, stderrErr, stdoutErr) == nil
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
