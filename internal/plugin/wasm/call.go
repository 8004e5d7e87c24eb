package wasm

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// maxRequests bounds the requests that one call has outstanding.
const maxRequests = 1024

var lastCall atomic.Uint64

// call is one call into a plugin.
type call struct {
	id     uint64
	module *Module
	extra  wire.Mux
	scope  wire.Scope
	result chan abi.Action

	// ctx is the parent of the call's requests. It outlasts the caller's context,
	// so that a canceled call can clean up.
	ctx      context.Context
	stop     context.CancelFunc
	handlers sync.WaitGroup

	// These are guarded by instance.mu.
	requests map[uint64]context.CancelFunc
	// untold says that a blocking plugin has yet to hear that the call is canceled.
	untold bool
}

func newCall(ctx context.Context, m *Module, extra wire.Mux) *call {
	c := &call{
		id: lastCall.Add(1), module: m, extra: extra, result: make(chan abi.Action, 1),
		requests: map[uint64]context.CancelFunc{},
	}
	c.ctx, c.stop = context.WithCancel(wire.WithScope(context.WithoutCancel(ctx), &c.scope))
	return c
}

// await starts the call and returns its result. By then the instance has
// forgotten the call, and starts no more requests for it.
func (c *call) await(ctx context.Context, i *instance, start abi.Event) abi.Action {
	i.begin(c, start)
	select {
	case result := <-c.result:
		return result
	case <-ctx.Done():
	}
	i.cancel(c)
	grace := time.NewTimer(i.module.config.Grace)
	defer grace.Stop()
	select {
	case result := <-c.result:
		return result
	case <-grace.C:
	}
	// The guest may hold on to the call for ever.
	i.module.retire(i)
	i.finish(abi.Action{Call: c.id, Error: &abi.Error{
		Code: abi.PluginFault, Started: true,
		Message: "the plugin had not ended " + start.Method + " " + i.module.config.Grace.String() +
			" after it was canceled",
	}})
	return <-c.result
}

// forward carries out the requests that a call ended with, and returns its result.
func (c *call) forward(ctx context.Context, requests []abi.Forwarded) (result abi.Action) {
	ctx, cancel := context.WithCancel(wire.WithScope(ctx, &c.scope))
	defer cancel()
	defer context.AfterFunc(c.module.ctx, cancel)()
	for _, request := range requests {
		reply := c.serve(ctx, abi.Action{Method: request.Method, Body: request.Body})
		if reply.Error != nil && (!request.MayFail || ctx.Err() != nil) {
			return abi.Action{Error: reply.Error}
		}
		result.Body = reply.Body
	}
	return result
}

func (c *call) end() {
	c.stop()
	c.handlers.Wait()
	c.scope.Close()
}

// serve carries out a request. Every form of the ABI comes here.
func (c *call) serve(ctx context.Context, request abi.Action) abi.Event {
	reply := abi.Event{Type: abi.EventReply, ID: request.ID}
	handler := c.extra[request.Method]
	if handler == nil {
		handler = c.module.config.Requests[request.Method]
	}
	if handler == nil {
		reply.Error = abi.Errorf(abi.Unsupported, "the host has no method %.60q", request.Method)
		return reply
	}
	out, err := handler(ctx, &c.scope, request.Body)
	if err == nil {
		reply.Body, err = c.scope.Encode(out)
	}
	reply.Error = wire.Error(err)
	return reply
}
