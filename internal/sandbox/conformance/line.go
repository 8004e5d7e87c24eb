package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// overExec returns the Environment with no stream. If it has no exec either, a daemon that is reached by the
// stream stands in for one.
func overExec(streamed *sandbox.Provider) (*sandbox.Provider, error) {
	p, err := streamed.Without(abi.FeatureStream)
	if err != nil {
		return nil, err
	}
	p.Invoke = func(ctx context.Context, method string, in, out any) error {
		err := streamed.Invoke(ctx, method, in, out)
		switch {
		case method == abi.CallExec && errors.Is(err, abi.Unsupported):
			e := in.(abi.Exec)
			*out.(*abi.ExecResult), err = streamed.Attach(abi.Sandbox{Handle: e.Handle}).Exec(ctx, e.Command)
		case method == abi.CallDestroy:
			streamed.Lines.Abandon(in.(abi.Handle).Handle, &abi.Error{Code: abi.Gone, Started: true})
		}
		return err
	}
	return p, nil
}

// lineChecks are of the stream itself, and of what any transport must let the daemon do.
func lineChecks() []check {
	return []check{
		{"stream/every-byte", func(t *trial) {
			content := everyByte() + noise(2<<20)
			s := t.stream(fmt.Sprintf("head -c %d; read -r _", len(content)))
			go func() { _, _ = io.WriteString(s.pipe, content) }() // what is read shows a failure
			t.equal("stdin, copied to stdout", s.read(len(content)), content)
		}},
		{"stream/takes-turns", func(t *trial) {
			s := t.stream(`while read -r word; do printf %s "$word"; done`)
			for _, word := range []string{"one", "two", "three"} {
				s.write(word + "\n")
				t.equal("an answer that has no newline", s.read(len(word)), word)
			}
		}},
		{"stream/stderr-apart", func(t *trial) {
			s := t.stream("echo noise >&2; sleep 0.2; printf signal; read -r _")
			t.equal("stdout", s.read(len("signal")), "signal")
		}},
		{"stream/killed", func(t *trial) {
			s := t.stream("read -r _; kill -s KILL $$")
			s.write("\n")
			s.awaitEnd("the call goes on after its command was killed")
			t.expect(s.err == nil && s.res.ExitCode == 128+9,
				"a killed command gives the exit code %d and the error %v, want 137 and none", s.res.ExitCode, s.err)
		}},
		{"stream/cancel", func(t *trial) {
			s := t.stream("read -r _")
			s.cancel()
			s.awaitEnd("the call goes on after it was canceled")
		}},
		{"daemon/live", checkLive},
		{"daemon/terminal", func(t *trial) {
			res, err := t.box.Run(t.ctx, abi.Command{Shell: "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && echo yes"},
				line.Options{Terminal: &paddockd.Size{Rows: 24, Columns: 80}})
			if errors.Is(err, abi.Invalid) {
				t.skip("%v", err)
			}
			t.equal("what a command prints on a terminal", t.output(res, err).stdout, "yes\r\n")
		}},
		{"daemon/killed", func(t *trial) {
			t.create(nil)
			if t.sh("echo $PPID") == strconv.Itoa(os.Getpid()) {
				t.skip("the daemon's code runs inside the host")
			}
			t.exits(abi.Command{
				Shell: "echo ran >>log; sleep 0.3; kill -s KILL $PPID; sleep 1; kill -s KILL $$",
			}, 128+9)
			t.equal("the log of runs", t.cat("log"), "ran\n")
		}},
	}
}

func checkLive(t *trial) {
	stdin, typed := io.Pipe()
	printed, stdout := io.Pipe()
	ctx, cancel := context.WithTimeout(t.ctx, 3*t.Patience)
	defer cancel()
	context.AfterFunc(ctx, func() { _, _ = stdin.Close(), printed.Close() })
	go func() {
		_, err := t.box.Run(ctx, abi.Command{Argv: []string{"cat"}}, line.Options{Stdin: stdin, Stdout: stdout})
		stdout.CloseWithError(err)
	}()
	for _, word := range []string{"one", "two"} {
		answer := make([]byte, len(word))
		_, writeErr := io.WriteString(typed, word)
		_, err := io.ReadFull(printed, answer)
		t.expect(writeErr == nil && err == nil, "a command did not answer while it ran: %v", cmp.Or(err, writeErr))
		t.equal("its answer", string(answer), word)
	}
}

// stream is an [abi.CallStream] with a command of a check's.
type stream struct {
	*trial
	pipe   capability.Pipe
	cancel context.CancelFunc
	ended  chan struct{}
	res    abi.ExecResult
	err    error
}

// stream returns once a script has started.
func (t *trial) stream(script string) *stream {
	t.need(abi.FeatureStream)
	ctx, cancel := context.WithCancel(t.ctx)
	s, joined := &stream{trial: t, cancel: cancel, ended: make(chan struct{})}, make(chan capability.Pipe, 1)
	t.cleanup(func(context.Context) error { cancel(); return nil })
	call := abi.Exec{Handle: t.box.Handle, Command: abi.Command{Shell: "echo begun; " + script, Cwd: "/"}}
	go func() {
		defer close(s.ended)
		defer close(joined)
		s.err = t.provider.Invoke(capability.WithJoin(ctx, func(p capability.Pipe) { joined <- p }),
			abi.CallStream, call, &s.res)
	}()
	s.pipe = <-joined
	said := ""
	if s.pipe.ReadWriteCloser != nil {
		limit := time.AfterFunc(3*t.Patience, func() { _ = s.pipe.Close() })
		t.cleanup(func(context.Context) error { limit.Reset(0); return nil })
		said = s.read(len("begun\n"))
	}
	if s.pipe.Here != nil || said != "" && strings.HasPrefix(paddockd.Mark, said) {
		t.skip("the Environment starts the daemon itself")
	}
	if said == "" {
		s.awaitEnd("the stream gave nothing")
		if errors.Is(s.err, abi.Unsupported) {
			t.skip("this sandbox has no stream: %v", s.err)
		}
		t.must(s.err)
	}
	t.equal("the start of stdout", said, "begun\n")
	return s
}

// read returns less if the stream ends, or stalls.
func (s *stream) read(n int) string {
	got := make([]byte, n)
	n, _ = io.ReadFull(s.pipe, got)
	return string(got[:n])
}

func (s *stream) write(text string) {
	_, err := io.WriteString(s.pipe, text)
	s.must(err)
}

func (s *stream) awaitEnd(complaint string) {
	select {
	case <-s.ended:
	case <-time.After(s.Patience):
		s.expect(false, "%s", complaint)
	}
}
