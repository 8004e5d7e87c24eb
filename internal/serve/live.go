package serve

import (
	"cmp"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/session"
)

// follow returns a writer of a command's output. Emit gets that in pieces which hide every secret and split
// no character, however it was written. Close returns once it has had the last.
func follow(emit func([]byte) error) io.WriteCloser {
	r, w := io.Pipe()
	f := follower{w, make(chan struct{})}
	go func() {
		defer close(f.done)
		masked, buffer := secret.Reader(r), make([]byte, 32<<10)
		for held := 0; ; {
			n, err := masked.Read(buffer[held:])
			n += held
			whole := n
			if err == nil {
				whole = wholeCharacters(buffer[:n])
			}
			if whole > 0 {
				err = cmp.Or(emit(buffer[:whole]), err)
			}
			if err != nil {
				r.CloseWithError(err)
				return
			}
			held = copy(buffer, buffer[whole:n])
		}
	}()
	return f
}

type follower struct {
	*io.PipeWriter
	done chan struct{}
}

func (f follower) Close() error {
	defer func() { <-f.done }()
	return f.PipeWriter.Close()
}

// wholeCharacters returns the length of text without a character that is yet to be finished.
func wholeCharacters(text []byte) int {
	for start := len(text) - 1; start >= 0 && start > len(text)-utf8.UTFMax; start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}
	return len(text)
}

func (e *events) output(name string) io.WriteCloser {
	return follow(func(piece []byte) error {
		text, exact := spell(piece)
		event := map[string]any{name: text}
		if exact != nil {
			event[name+"_base64"] = exact
		}
		return e.send(event)
	})
}

// streamExec gives a failure its status if no output has come before it, and otherwise the last line.
func streamExec(w http.ResponseWriter, r *http.Request, named *session.Session, cmd abi.Command, merge bool) error {
	e := &events{w: w}
	stdout, stderr := e.output("stdout"), e.output("stderr")
	named = named.Telling(func(loss session.Loss) { tell(w, loss) })
	res, loss, err := named.Run(r.Context(), cmd, line.Options{Stdout: stdout, Stderr: stderr, Merge: merge})
	_, _ = stdout.Close(), stderr.Close() // which never fail
	last := map[string]any{"exit_code": res.ExitCode, "timed_out": res.TimedOut, "state_lost": loss != ""}
	switch {
	case err != nil && !e.begun:
		return err
	case err != nil:
		last = map[string]any{"error": abi.AsError(err)}
	}
	_ = e.send(last) // a client that has gone cannot be told
	return nil
}
