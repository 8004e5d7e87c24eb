package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/network"
)

// meaning is what a kind of error comes to. Only [abi.ModelUnavailable] is retried.
type meaning struct {
	code abi.Code
	// limited says that the server wants fewer requests.
	limited bool
	// remedy is for the user. advise works one out, and may find none.
	remedy string
	advise func(*Client, *refusal) string
	// amend is set, and code is not, for an error that is the model's turn. It completes the reply.
	amend func(*draft, *refusal)
}

// failure is an attempt's error, and its meaning.
type failure struct {
	meaning
	message    string
	retryAfter time.Duration
	refusal    *refusal // nil if the server sent none
}

// classify applies the [rules]. It adds to the circumstances those that the client knows.
func (c *Client) classify(err error, now circumstances) failure {
	f := failure{meaning: outage, message: brief(err.Error())}
	r, isRefusal := errors.AsType[*refusal](err)
	switch {
	case isRefusal:
	case errors.Is(err, errTooLarge):
		f.code = abi.TooLarge
		return f
	case network.Untrusted(err), errors.Is(err, http.ErrSchemeMismatch),
		strings.Contains(f.message, "does not look like a TLS handshake"):
		f.code = abi.BadSettings
		return f
	default:
		return f
	}
	now |= c.room(r.message)
	if c.proven.Load() {
		now |= proven
	} else {
		now |= unproven
	}
	if c.outlet != nil && c.outlet.untold {
		now |= untold
	}
	applies := slices.IndexFunc(rules, func(u rule) bool { return u.applies(r, now) })
	f.meaning, f.retryAfter, f.refusal = rules[applies].means, r.retryAfter, r
	if f.advise != nil && c.url != nil {
		f.remedy = f.advise(c, r)
	}
	return f
}

// windowSize does not match llama.cpp's "context size", since it sets no room aside for the output.
var windowSize = regexp.MustCompile(`context length\D{1,10}(\d+)`)

// room compares the output that each request asks for with the window that an error names.
func (c *Client) room(message string) circumstances {
	named := windowSize.FindStringSubmatch(message)
	if named == nil {
		return 0
	}
	window, err := strconv.ParseInt(named[1], 10, 32)
	fields := c.fields()
	switch asked := integerOf(fields[c.capName(fields)]); {
	case err != nil, asked <= window/4*3:
		return 0
	case asked < window:
		return littleRoom
	}
	return noRoom
}

// fields returns those that every request has.
func (c *Client) fields() object { return objectOf([]byte(c.opening + "}")) }

// capName returns the name of the field that limits a request's output.
func (c *Client) capName(fields object) string {
	switch {
	case c.Protocol == abi.ProtocolResponses:
		return "max_output_tokens"
	case isSet(fields["max_completion_tokens"]):
		return "max_completion_tokens"
	}
	return "max_tokens"
}

func (c *Client) keyHint(*refusal) string {
	switch {
	case c.Withheld != "":
		return fmt.Sprintf(
			"no key was sent: %s goes to this address only if you name it, with --model-api-key-env or api_key",
			c.Withheld)
	case c.APIKey == "":
		return "no key was sent: name its variable with --model-api-key-env or api_key"
	}
	return ""
}

func (c *Client) addressHint(r *refusal) string {
	if r.status == 400 || words("model").shows(r) || c.Protocol == abi.ProtocolAnthropic ||
		strings.Contains(c.url.Path, "/v1/") {
		return ""
	}
	return "most servers' addresses end in /v1"
}

// silent returns the error for a request that was given up because the time ran out on its silence.
func (c *Client) silent(silence time.Duration) error {
	return c.errorf(abi.ModelUnavailable, "the time ran out, and it had produced nothing for %v",
		silence.Round(time.Second))
}

// Failed sorts the failure of a request that did not pass the relay as that of the client's
// own. A vendor's filter, and a call that the server could not parse, are no error.
// The client is nil for a program that has a model of its own.
func (c *Client) Failed(told abi.ModelFailure, isFirst bool) (refused bool, err error) {
	if c == nil {
		c = &Client{Settings: Settings{Model: "of the program"}, memory: &memory{}}
		c.proven.Store(!isFirst)
	}
	r := parseRefusal([]byte(told.Message))
	r.status = cmp.Or(told.Status, r.status)
	f := c.classify(r, turn(isFirst))
	if f.amend == nil {
		return false, c.explain(f, 1)
	}
	var d draft
	f.amend(&d, r)
	return d.refused, nil
}

func turn(isFirst bool) circumstances {
	if isFirst {
		return first
	}
	return later
}

func (c *Client) explain(f failure, sent int) error {
	if sent > 1 {
		f.message += fmt.Sprintf(" (after %d requests)", sent)
	}
	if f.code == abi.ModelUnavailable && f.retryAfter > maxRetryAfter {
		f.remedy = fmt.Sprintf("it asks for a wait of %v", f.retryAfter.Round(time.Second))
	}
	if f.remedy != "" {
		f.message += " (" + f.remedy + ")"
	}
	return c.errorf(f.code, "%s", f.message)
}

func (c *Client) errorf(code abi.Code, format string, args ...any) error {
	subject := "the model " + c.Model
	if c.url != nil {
		address, _, _ := strings.Cut(c.url.String(), "?") // a query may hold a key
		subject += " at " + address
	}
	return abi.Errorf(code, "%s: %s", subject, fmt.Sprintf(format, args...))
}
