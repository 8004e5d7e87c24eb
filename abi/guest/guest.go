// Package guest is the kit for writing Paddock plugins in Go.
//
// A plugin is a main package that registers one value from init. The value's
// exported fields receive the parameters, as with encoding/json, and its methods
// answer the host's calls:
//
//	type echo struct {
//		Prefix string `json:"prefix"`
//	}
//
//	func (e *echo) Run(ctx context.Context, a abi.Assignment) (abi.Answer, error) {
//		return abi.Answer{Answer: abi.Join(abi.Text(e.Prefix), a.Prompt)}, nil
//	}
//
//	func init() { guest.RegisterHarness(&echo{}) }
//	func main() {}
//
// Each call runs in a goroutine of its own and may block on the host, start
// goroutines and take locks like any Go code. Calls interleave, so state that
// they share needs a lock. Nothing runs between calls, and the host may replace
// an instance at any time: keep only caches.
//
// When a call is canceled its context is done, and requests under that context
// end early. Clean up under [context.WithoutCancel]. A panic in a call's own
// goroutine is that call's error; in any other it fails all the instance's calls.
//
// The same code compiles natively, where [WithHost] stands in for the host.
package guest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// Host carries out a request and stores the reply's body in reply, a pointer to
// the type that the method's constant names.
type Host func(ctx context.Context, method string, request, reply any) error

type hostKey struct{}

// WithHost returns a context whose requests go to host. It is for native tests.
func WithHost(ctx context.Context, host Host) context.Context {
	return context.WithValue(ctx, hostKey{}, host)
}

// Request makes any request. The rest of this package is shorthand for it.
func Request[Reply any](ctx context.Context, method string, request any) (Reply, error) {
	var reply Reply
	var err error
	switch host := ctx.Value(hostKey{}).(type) {
	case *call:
		err = host.request(ctx, method, request, &reply)
	case Host:
		err = host(ctx, method, request, &reply)
	default:
		err = errors.New("guest: the context does not come from a call")
	}
	return reply, err
}

// do makes a request whose reply is empty.
func do(ctx context.Context, method string, request any) error {
	_, err := Request[abi.Empty](ctx, method, request)
	return err
}

// Sleep waits for d or until ctx is done. It is more exact than time.Sleep,
// whose timer fires only when the host next steps the plugin.
func Sleep(ctx context.Context, d time.Duration) error {
	return do(ctx, abi.RequestSleep, abi.Sleep{MS: d.Milliseconds()})
}

// WithTimeout is like [context.WithTimeout], but keeps time by [Sleep], and a d
// of zero is no limit. When the time is up, the cause is context.DeadlineExceeded.
func WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if d > 0 {
		go func() {
			if Sleep(ctx, d) == nil {
				cancel(context.DeadlineExceeded)
			}
		}()
	}
	return ctx, func() { cancel(nil) }
}

// Debugf logs a line that the operator sees with --verbose.
func Debugf(ctx context.Context, format string, args ...any) { log(ctx, "debug", format, args) }

// Warnf logs a line that the operator always sees.
func Warnf(ctx context.Context, format string, args ...any) { log(ctx, "warn", format, args) }

func log(ctx context.Context, level, format string, args []any) {
	// There is nowhere to report a failure to log.
	_ = do(context.WithoutCancel(ctx), abi.RequestLog, abi.Log{Level: level, Message: fmt.Sprintf(format, args...)})
}

// Infof tells the user of progress.
func Infof(ctx context.Context, format string, args ...any) { log(ctx, "info", format, args) }
