// Package wire turns the host's Go values into ABI messages and back, and routes
// a plugin's requests to their handlers.
package wire

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// Handler answers one request, whose body it decodes with the call's Scope.
type Handler func(ctx context.Context, scope *Scope, body []byte) (any, error)

// Mux maps methods to handlers. Handlers run concurrently, and must return soon
// after their context is done.
type Mux map[string]Handler

// Handle adds a handler. Every abi.Data that f is given is ready for package
// blob, and those that it returns may be in any form.
func Handle[In, Out any](m Mux, method string, f func(context.Context, In) (Out, error)) {
	m[method] = func(ctx context.Context, scope *Scope, body []byte) (any, error) {
		var in In
		if err := scope.Decode(body, &in); err != nil {
			return nil, err
		}
		return f(ctx, in)
	}
}

// Do adds a handler whose reply is empty.
func Do[In any](m Mux, method string, f func(context.Context, In) error) {
	Handle(m, method, func(ctx context.Context, in In) (abi.Empty, error) { return abi.Empty{}, f(ctx, in) })
}

// Millis converts a plugin's duration without overflow.
func Millis(ms int64) time.Duration {
	return time.Duration(max(-1<<42, min(ms, 1<<42))) * time.Millisecond
}

// Error returns err as a plugin may see it, or nil for nil.
func Error(err error) *abi.Error {
	wire := abi.AsError(err)
	if wire != nil {
		wire.Message = secret.Mask(wire.Message)
	}
	return wire
}
