package model

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
	"github.com/paddock-run/paddock/internal/base/wait"
)

// Call is one request of an agent program's, as it will be sent.
type Call struct {
	// Client is a copy of the model's, for this request.
	Client *Client
	// Tools returns those that the request offers the model.
	Tools func() []abi.Tool

	fields object
	// These are set by Pass, for Inspect.
	turn  Conversation
	draft draft
}

func (c *Call) request() body {
	pieces := []string{"{"}
	for _, name := range slices.Sorted(maps.Keys(c.fields)) {
		pieces = append(pieces, encode(name), ":", string(c.fields[name]), ",")
	}
	pieces[len(pieces)-1] = "}" // there is always a model
	return body{pieces: pieces}
}

// Pass is [Conversation.Ask] for a program, which gets the reply as it comes, but for its end. A request
// is sent again only while the program has had nothing of a reply.
func (c *Call) Pass(ctx context.Context, clock *stopwatch.Watch, isFirst bool) (Reply, error) {
	done := clock.Await(c.Client.silent)
	defer done()
	d, err := c.Client.exchange(ctx, c.request(), turn(isFirst), clock)
	c.turn.noteTools(c.Tools())
	c.turn.tidy(&d)
	c.draft = d
	return c.turn.publish(d), err
}

// Inspect returns an error if a reply that has passed, and a control, show that no trial has a chance.
func (c *Call) Inspect(ctx context.Context, clock *stopwatch.Watch, thread *Thread, reply *Reply) error {
	if c.isStored() {
		return nil
	}
	own := *c.Client
	own.outlet = nil
	_ = own.open() // the params have been checked
	thread.meter.tools = c.turn.meter.tools
	c.turn.client, c.turn.meter = &own, thread.meter
	err := c.turn.inspect(ctx, clock, c.draft, reply, c.padded)
	thread.meter = c.turn.meter
	return err
}

// isStored reports whether the server has the history that a request continues.
func (c *Call) isStored() bool {
	return isSet(c.fields["previous_response_id"]) || isSet(c.fields["conversation"])
}

func (c *Call) padded(pad string) body {
	list := valueOf[[]json.RawMessage](c.fields[c.listName()])
	head := slices.IndexFunc(list,
		func(text json.RawMessage) bool { return new(valueOf[item](text)).from() != abi.FromSystem })
	if head < 0 { // its input is one text, so there is nothing to show
		return body{pieces: []string{"{}"}}
	}
	longer := Call{fields: maps.Clone(c.fields)}
	longer.fields[c.listName()] = []byte(encode(slices.Insert(list, head, json.RawMessage(pad))))
	longer.fields[c.Client.capName(c.fields)] = []byte("16")
	delete(longer.fields, "thinking") // whose budget would be over the cap
	return longer.request()
}

// IsBroken reports whether the program had part of a reply that then failed.
func (c *Call) IsBroken() bool { return c.Client.outlet.begun && c.Client.outlet.failure != nil }

// Failure returns why the last attempt that was not merely given up failed, if one did.
func (c *Call) Failure() error {
	if failure := c.Client.outlet.failure; failure != nil {
		return c.Client.errorf(abi.ModelUnavailable, "%s", brief(failure.Error()))
	}
	return nil
}

// Finish gives the program the end of its reply, or else the server's own refusal or err.
// A reply that broke off is aborted, by a panic that package net/http expects.
func (c *Call) Finish(err error) {
	o := c.Client.outlet
	said, isRefusal := errors.AsType[*refusal](o.failure)
	switch {
	case o.begun && isRefusal:
		o.mask()
		o.finish()
	case o.begun && err != nil:
		panic(http.ErrAbortHandler)
	case isRefusal && said.status >= 400 && said.body != nil:
		writeJSON(o.w, said.status, string(said.body))
	case isRefusal && said.status >= 400:
		WriteError(o.w, said.status, errors.New(said.message))
	case errors.Is(err, abi.ModelUnavailable):
		WriteError(o.w, http.StatusBadGateway, errors.New("the model cannot be reached"))
	case isRefusal:
		WriteError(o.w, http.StatusBadRequest, errors.New(said.message))
	case err != nil: // whose message has the server's address
		WriteError(o.w, http.StatusBadRequest, errors.New("the request was given up: "+string(abi.AsError(err).Code)))
	default:
		o.finish()
	}
}

// count passes on a request that counts tokens. It costs nothing, and programs do without it.
func (c *Call) count(ctx context.Context, w http.ResponseWriter) {
	ctx, cancel := context.WithTimeout(ctx, wait.Seconds(c.Client.IdleTimeoutSeconds))
	defer cancel()
	status, text, err := c.Client.ask(ctx, c.request())
	if err != nil || status != http.StatusOK && status < 400 {
		WriteError(w, http.StatusBadGateway, errors.New("the model cannot be reached"))
		return
	}
	writeJSON(w, status, string(text))
}
