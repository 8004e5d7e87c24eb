package main

import (
	"time"

	"github.com/paddock-run/paddock/abi"
)

// wait follows whether a program is waiting for its model. A server that hangs
// leaves no failure among the events, and must not pass for an agent that was slow.
type wait struct {
	heard bool // the model has produced something, ever
	calls int  // of tools, that have no result
	// since is when the last result came, if the model has produced nothing after it.
	since time.Time
}

func (w *wait) hear() { w.heard, w.since = true, time.Time{} }

// outage returns an error if the model's silence took half of the step's time,
// which is the host's rule for its own requests.
func (w *wait) outage(program string, s step) error {
	const minPatience = 5 * time.Second
	var silence time.Duration
	switch {
	case !w.heard:
		silence = s.limit
	case w.calls == 0 && !w.since.IsZero():
		silence = s.stopped.Sub(w.since)
	}
	if silence < max(s.limit/2, minPatience) {
		return nil
	}
	return abi.Errorf(abi.ModelUnavailable, "%s ran out of time, and its model had produced nothing for %v",
		program, silence.Round(time.Second))
}

// instant is an event's time, in RFC 3339 or in milliseconds. One that cannot be read is zero.
type instant time.Time

func (i *instant) UnmarshalJSON(text []byte) error {
	var ms int64
	if text[0] == '"' {
		_ = (*time.Time)(i).UnmarshalJSON(text)
	} else if parse(string(text), &ms) && ms > 0 {
		*i = instant(time.UnixMilli(ms))
	}
	return nil
}
