package main

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// failure is the latest of a run of failed requests to the model.
type failure struct {
	abi.ModelFailure
	count int
}

// fail notes a failed request. Its status is zero unless the program gave it apart from the message.
func (r *record) fail(status int, message string) {
	r.failure = failure{
		abi.ModelFailure{Status: cmp.Or(status, statusIn(message)), Message: message}, r.failure.count + 1,
	}
}

// statusIn finds an HTTP status that starts a message, or follows the words that programs put before one.
func statusIn(message string) int {
	for _, lead := range []string{"", "status", "API error"} {
		_, after, _ := strings.Cut(message, lead)
		after = strings.TrimLeft(after, ": (")
		digits := after[:len(after)-len(strings.TrimLeft(after, "0123456789"))]
		if n, _ := strconv.Atoi(digits); n >= 400 && n < 600 {
			return n
		}
	}
	return 0
}

// stop flags the trial for a reply that ended early, given the server's reason.
func (r *record) stop(reason string) {
	switch strings.TrimPrefix(reason, "incomplete.") {
	case "length", "max_tokens", "max_output_tokens":
		r.flags = append(r.flags, abi.FlagOutputCut)
	case "refusal", "content_filter":
		r.flags = append(r.flags, abi.FlagRefused)
	}
}
