package model

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/paddock-run/paddock/internal/base/secret"
)

// outlet passes a reply to a program as it is decoded. An event goes on as soon as the decoder asks for more,
// which shows that it was no error. The nil outlet is that of the host's own requests.
type outlet struct {
	w http.ResponseWriter
	// hidesUsage drops the chunk that has only the usage, which the program has not asked for.
	hidesUsage bool
	// untold says that the program is trying a protocol of its own choosing.
	untold bool

	from     io.Reader
	streamed bool
	// pending has been read and not passed on. Its first scanned bytes hold the end of no event.
	pending []byte
	scanned int
	begun   bool
	// failure is that of the last attempt.
	failure error
}

func (o *outlet) hasBegun() bool { return o != nil && o.begun }

func (o *outlet) note(err error) {
	if o != nil && !errors.Is(err, context.Canceled) {
		o.failure = err
	}
}

// tap returns the reader of an attempt's reply.
func (o *outlet) tap(from io.Reader, streamed bool) io.Reader {
	o.from, o.streamed, o.pending, o.scanned = from, streamed, nil, 0
	return o
}

func (o *outlet) Read(p []byte) (int, error) {
	if o.streamed {
		o.passEvents()
	}
	n, err := o.from.Read(p)
	o.pending = append(o.pending, p[:n]...)
	return n, err
}

// passEvents passes on those that are whole.
func (o *outlet) passEvents() {
	wrote := false
	for {
		end := eventEnd(o.pending, o.scanned)
		if end < 0 {
			break
		}
		event := o.pending[:end]
		o.pending, o.scanned = o.pending[end:], 0
		if !o.hidesUsage || !isOnlyUsage(event) {
			o.write(event)
			wrote = true
		}
	}
	o.scanned = max(0, len(o.pending)-len("\n\r"))
	if wrote {
		_ = http.NewResponseController(o.w).Flush() // a program that has gone ends the request's context
	}
}

// eventEnd returns the index after the first blank line at or after from, or -1.
func eventEnd(text []byte, from int) int {
	for {
		n := bytes.IndexByte(text[from:], '\n')
		if n < 0 {
			return -1
		}
		from += n + 1
		if rest := bytes.TrimPrefix(text[from:], []byte("\r")); bytes.HasPrefix(rest, []byte("\n")) {
			return len(text) - len(rest) + 1
		}
	}
}

func isOnlyUsage(event []byte) bool {
	if !bytes.Contains(event, []byte(`"prompt_tokens"`)) {
		return false
	}
	var chunk struct{ Choices []struct{} }
	return json.Unmarshal(bytes.TrimPrefix(event, []byte("data:")), &chunk) == nil && len(chunk.Choices) == 0
}

func (o *outlet) write(p []byte) {
	if !o.begun {
		o.begun = true
		o.w.Header().Set("Content-Type", "application/json")
		if o.streamed || bytes.HasPrefix(p, []byte("data:")) || bytes.HasPrefix(p, []byte("event:")) {
			o.w.Header().Set("Content-Type", "text/event-stream")
		}
	}
	_, _ = o.w.Write(p) // as for Flush
}

// mask hides the secrets in what is pending, which holds an error.
func (o *outlet) mask() { o.pending, o.scanned = []byte(secret.Mask(string(o.pending))), 0 }

// finish passes on all that is pending.
func (o *outlet) finish() {
	if o.streamed {
		o.passEvents()
	}
	o.write(o.pending)
}
