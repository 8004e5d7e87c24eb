package guest

import (
	"cmp"
	"context"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest/internal/codec"
)

// instance is the scheduler behind this module's "step" export.
var instance = &scheduler{handlers: map[string]handler{}, calls: map[uint64]*call{}}

type handler func(ctx context.Context, body []byte) (any, error)

// scheduler turns events into goroutines that block, and what those do into actions.
//
// Go is many times slower in WebAssembly, and every message passes through here.
// So it reuses goroutines and buffers, and on the usual path has no select.
type scheduler struct {
	plugin   any
	handlers map[string]handler
	scratch  string
	cache    string
	setupErr error
	input    abi.Input

	// The collector switches goroutines, so even one thread needs a lock.
	mu       sync.Mutex
	calls    map[uint64]*call
	requests []*request // by id, from 0
	spare    []*request
	idle     []chan *call // workers, whose stacks have already grown
	actions  []byte       // encoded, each followed by a comma
	unparked int          // calls with no request outstanding
	pollMS   int64        // how long to wait before looking at those again
}

const maxIdle = 64

// call is one of the host's calls, and its context.
type call struct {
	context.Context
	cancel   context.CancelFunc
	event    abi.Event
	requests int
	// direct is a request made under the call's own context, which ends with that.
	direct *request
	ended  bool
}

func (c *call) Value(key any) any {
	if key == (hostKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// request is a place to wait for a reply. Its id is used again once it has had one.
type request struct {
	id      uint64
	replied chan struct{}
	reply   abi.Event
}

// Goroutines run only during a step, so one that is asleep on a timer needs the
// host to step again. A call with no request outstanding is probably in that
// state and is polled soon; any other might be, and is polled now and then.
const (
	maxPollMS  = 50
	slowPollMS = 250
)

// step takes an encoded [abi.Input], and appends an encoded [abi.Output] to out.
func (s *scheduler) step(input, out []byte) []byte {
	in := &s.input
	clear(in.Events)
	in.Setup, in.Events = nil, in.Events[:0]
	if err := decode(input, in); err != nil {
		panic(err)
	}
	if in.Setup != nil {
		s.scratch, s.cache = in.Setup.Scratch, in.Setup.Cache
		s.setupErr = decode(in.Setup.Params, s.plugin)
	}
	s.mu.Lock()
	for i := range in.Events {
		s.deliver(&in.Events[i])
	}
	s.mu.Unlock()

	settle()

	s.mu.Lock()
	defer s.mu.Unlock()
	out = append(out, `{"actions":[`...)
	if len(s.actions) > 0 {
		out, s.actions, s.pollMS = append(out, s.actions[:len(s.actions)-1]...), s.actions[:0], 0
	}
	var wakeMS int64
	switch {
	case s.unparked > 0:
		s.pollMS = min(2*s.pollMS+1, maxPollMS)
		wakeMS = s.pollMS
	case len(s.calls) > 0:
		wakeMS = slowPollMS
	}
	return append(strconv.AppendInt(append(out, `],"wake_ms":`...), wakeMS, 10), '}')
}

var runnable = []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}

// settle yields until every other goroutine is blocked.
func settle() {
	for {
		runtime.Gosched()
		metrics.Read(runnable)
		if runnable[0].Value.Uint64() == 0 {
			return
		}
	}
}

func (s *scheduler) deliver(event *abi.Event) {
	switch event.Type {
	case abi.EventCall:
		c := &call{event: *event}
		c.Context, c.cancel = context.WithCancel(context.Background())
		s.calls[event.ID] = c
		s.unparked++
		if last := len(s.idle) - 1; last >= 0 {
			s.idle[last] <- c
			s.idle = s.idle[:last]
		} else {
			go s.work(c)
		}
	case abi.EventReply:
		r := s.requests[event.ID-1]
		r.reply = *event
		r.replied <- struct{}{}
	case abi.EventCancel:
		if c, ok := s.calls[event.ID]; ok {
			c.cancel()
			if c.direct != nil {
				_ = s.act(abi.ActionAbort, c, c.direct.id, "", "", nil) // it has no body to fail on
			}
		}
	}
}

// act adds an [abi.Action] with value, unless that is nil, as the named field. It needs s.mu.
func (s *scheduler) act(kind string, c *call, id uint64, method, field string, value any) (err error) {
	b := append(append(append(s.actions, `{"type":"`...), kind...), `","call":`...)
	b = strconv.AppendUint(b, c.event.ID, 10)
	if id != 0 {
		b = strconv.AppendUint(append(b, `,"id":`...), id, 10)
	}
	if method != "" {
		b = codec.AppendString(append(b, `,"method":`...), method)
	}
	if _, empty := value.(abi.Empty); value != nil && !empty {
		if b, err = codec.Append(append(append(append(b, `,"`...), field...), `":`...), value); err != nil {
			return abi.Errorf(abi.Invalid, "%s: %v", cmp.Or(method, c.event.Method), err)
		}
	}
	s.actions = append(b, `},`...)
	return nil
}

func (s *scheduler) work(c *call) {
	next := make(chan *call, 1)
	for {
		result, err := s.answer(c)
		c.cancel()
		if !s.finish(c, result, err, next) {
			return
		}
		c = <-next
	}
}

func (s *scheduler) answer(c *call) (result any, err error) {
	defer func() {
		if r := recover(); r != nil {
			result, err = nil, abi.Errorf(abi.PluginFault, "panic in %s: %v", c.event.Method, r)
		}
	}()
	if s.setupErr != nil {
		return nil, abi.Errorf(abi.BadSettings, "parameters: %v", s.setupErr)
	}
	h, ok := s.handlers[c.event.Method]
	if !ok {
		return nil, abi.Errorf(abi.Unsupported, "the plugin has no method %q", c.event.Method)
	}
	return h(c, c.event.Body)
}

// finish ends a call, and reports whether its worker should wait on next for another.
func (s *scheduler) finish(c *call, result any, err error, next chan *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, c.event.ID)
	c.ended = true
	if c.requests == 0 {
		s.unparked--
	}
	if last, ok := err.(forwarded); ok {
		err = s.act(abi.ActionForward, c, 0, "", "requests", last)
	} else if err == nil {
		err = s.act(abi.ActionResult, c, 0, "", "body", result)
	}
	if err != nil {
		_ = s.act(abi.ActionResult, c, 0, "", "error", abi.AsError(err)) // an Error always has an encoding
	}
	if len(s.idle) == maxIdle {
		return false
	}
	s.idle = append(s.idle, next)
	return true
}

// request parks the calling goroutine until the host replies.
func (c *call) request(ctx context.Context, method string, body, reply any) error {
	s := instance
	if err := ctx.Err(); err != nil {
		return abi.AsError(err)
	}
	r, direct, err := s.send(ctx, c, method, body)
	if err != nil {
		return err
	}
	if direct {
		<-r.replied
	} else {
		select {
		case <-r.replied:
		case <-ctx.Done():
			s.mu.Lock()
			_ = s.act(abi.ActionAbort, c, r.id, "", "", nil) // it has no body to fail on
			s.mu.Unlock()
			<-r.replied
		}
	}

	failure, encoded := r.reply.Error, r.reply.Body
	s.mu.Lock()
	c.requests--
	if c.requests == 0 && !c.ended {
		s.unparked++
	}
	if direct {
		c.direct = nil
	}
	r.reply, s.spare = abi.Event{}, append(s.spare, r)
	s.mu.Unlock()
	if failure != nil {
		return failure
	}
	return decode(encoded, reply)
}

func (s *scheduler) send(ctx context.Context, c *call, method string, body any) (r *request, direct bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.ended {
		return nil, false, abi.Errorf(abi.Canceled, "%s: the call has ended", method)
	}
	if len(s.spare) == 0 {
		r = &request{id: uint64(len(s.requests) + 1), replied: make(chan struct{}, 1)}
		s.requests, s.spare = append(s.requests, r), append(s.spare, r)
	}
	r = s.spare[len(s.spare)-1]
	if err := s.act(abi.ActionRequest, c, r.id, method, "body", body); err != nil {
		return nil, false, err
	}
	s.spare = s.spare[:len(s.spare)-1]
	c.requests++
	if c.requests == 1 {
		s.unparked--
	}
	if own, _ := ctx.(*call); own == c && c.direct == nil {
		c.direct = r
	}
	return r, c.direct == r, nil
}
