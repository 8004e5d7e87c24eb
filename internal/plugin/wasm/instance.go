package wasm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// maxBatch keeps a step short, however many events are waiting.
const maxBatch = 256

// pace is the least time between the steps of a crowded instance. Most of a step's
// cost is in bringing the guest's code back into the processor's caches, and a
// batch pays that once.
const pace = 2 * time.Millisecond

// blockingID numbers the one request that host_call can have outstanding.
const blockingID = ^uint64(0)

// instance is the host's side of one copy of a plugin.
type instance struct {
	module *Module
	ctx    context.Context
	stop   context.CancelCauseFunc
	wake   chan struct{}
	// stepped is when the owner last took events.
	stepped time.Time

	// These are guarded by module.mu.
	load, served int
	retired      bool

	mu     sync.Mutex
	events []abi.Event
	calls  map[uint64]*call
	fault  *abi.Error // why it has ended, if it has
}

func newInstance(m *Module) *instance {
	i := &instance{module: m, wake: make(chan struct{}, 1), calls: map[uint64]*call{}}
	i.ctx, i.stop = context.WithCancelCause(m.ctx)
	return i
}

// own is the goroutine that owns the guest, from start to end.
func (i *instance) own() {
	g, err := startGuest(i)
	defer g.close()
	for err == nil {
		err = g.step()
	}
	i.fail(err)
}

// next waits for events. There may be none if it is the alarm that has gone off.
func (i *instance) next(alarm <-chan time.Time) ([]abi.Event, error) {
	for {
		select {
		case <-i.wake:
			if i.module.isCrowded() {
				time.Sleep(pace - time.Since(i.stepped))
			}
			if events := i.take(); len(events) > 0 {
				return events, nil
			}
		case <-alarm:
			return i.take(), nil
		case <-i.ctx.Done():
			return nil, context.Cause(i.ctx)
		}
	}
}

// fail ends the instance and all its calls.
func (i *instance) fail(err error) {
	i.module.retire(i)
	i.stop(err)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.fault = &abi.Error{Code: abi.PluginFault, Message: "the plugin failed: " + err.Error(), Started: true}
	for id, c := range i.calls {
		delete(i.calls, id)
		c.result <- abi.Action{Error: i.fault}
	}
}

func (i *instance) begin(c *call, start abi.Event) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.fault != nil {
		c.result <- abi.Action{Error: i.fault}
		return
	}
	i.calls[c.id] = c
	i.post(start)
}

func (i *instance) cancel(c *call) {
	i.mu.Lock()
	defer i.mu.Unlock()
	// A plugin in host_call can hear only through that.
	if abort, blocked := c.requests[blockingID]; blocked {
		abort()
	} else {
		c.untold = true
	}
	i.post(abi.Event{Type: abi.EventCancel, ID: c.id})
}

// post needs i.mu.
func (i *instance) post(event abi.Event) {
	i.events = append(i.events, event)
	i.rouse()
}

func (i *instance) rouse() {
	select {
	case i.wake <- struct{}{}:
	default:
	}
}

func (i *instance) take() []abi.Event {
	i.stepped = time.Now()
	i.mu.Lock()
	defer i.mu.Unlock()
	events := i.events
	i.events = nil
	if len(events) > maxBatch {
		events, i.events = events[:maxBatch], events[maxBatch:]
		i.rouse()
	}
	return slices.DeleteFunc(events, func(e abi.Event) bool { return e.Type != abi.EventReply && i.calls[e.ID] == nil })
}

// act carries out a step's actions. Those of a call that has ended are dropped.
func (i *instance) act(actions []abi.Action) error {
	for _, action := range actions {
		switch action.Type {
		case abi.ActionResult, abi.ActionForward:
			i.finish(action)
		case abi.ActionAbort:
			i.abort(action)
		case abi.ActionRequest:
			c, ctx, err := i.admit(action.Call, action.ID)
			if err != nil {
				return err
			}
			if c != nil {
				go func() { i.reply(c, c.serve(ctx, action)) }()
			}
		default:
			return fmt.Errorf("it sent an action of type %.40q", action.Type)
		}
	}
	return nil
}

func (i *instance) finish(result abi.Action) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if c := i.calls[result.Call]; c != nil {
		delete(i.calls, c.id)
		c.result <- result
	}
}

func (i *instance) abort(action abi.Action) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if c := i.calls[action.Call]; c != nil && c.requests[action.ID] != nil {
		c.requests[action.ID]()
	}
}

// admit notes a request, which the caller must then settle. The call is nil if it has ended.
func (i *instance) admit(callID, requestID uint64) (*call, context.Context, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	c := i.calls[callID]
	switch {
	case c == nil:
		return nil, nil, nil
	case c.requests[requestID] != nil:
		return nil, nil, fmt.Errorf("it used the request id %d twice", requestID)
	case len(c.requests) >= maxRequests:
		return nil, nil, fmt.Errorf("one call had more than %d requests outstanding", maxRequests)
	}
	ctx, abort := context.WithCancel(c.ctx)
	c.requests[requestID] = abort
	if requestID == blockingID && c.untold {
		c.untold = false
		abort()
	}
	c.handlers.Add(1)
	return c, ctx, nil
}

// settle needs i.mu.
func (c *call) settle(requestID uint64) {
	c.requests[requestID]()
	delete(c.requests, requestID)
	c.handlers.Done()
}

func (i *instance) reply(c *call, reply abi.Event) {
	i.mu.Lock()
	defer i.mu.Unlock()
	c.settle(reply.ID)
	i.post(reply)
}

// serveBlocking answers host_call, on the goroutine that owns the guest.
func (i *instance) serveBlocking(request abi.Action) (abi.Event, error) {
	if i.module.config.MaxCalls > 1 {
		return abi.Event{}, errors.New("it used host_call, which needs max_calls to be 1")
	}
	i.mu.Lock()
	for id := range i.calls {
		request.Call = id
	}
	i.mu.Unlock()
	c, ctx, err := i.admit(request.Call, blockingID)
	if c == nil {
		return abi.Event{Type: abi.EventReply, Error: abi.Errorf(abi.Canceled, "the call has ended")}, err
	}
	defer context.AfterFunc(i.ctx, c.stop)()
	reply := c.serve(ctx, request)
	i.mu.Lock()
	defer i.mu.Unlock()
	c.settle(blockingID)
	return reply, nil
}
