package opensandboxtest

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"time"
)

// Op is a kind of request.
type Op string

// The kinds of request that can be counted and made to fail.
const (
	OpCreate   Op = "create"
	OpGet      Op = "get"
	OpList     Op = "list"
	OpDelete   Op = "delete"
	OpEndpoint Op = "endpoint"
	OpRenew    Op = "renew"
	OpPause    Op = "pause"
	OpResume   Op = "resume"
	OpSnapshot Op = "snapshot"
	OpPolicy   Op = "policy"
	OpCommand  Op = "command"
	OpSocket   Op = "socket"
	OpUpload   Op = "upload"
	OpDownload Op = "download"
	OpOther    Op = "other"
	// OpDirect counts the requests, of any kind, that bypassed the server's proxy.
	OpDirect Op = "direct"
	// OpDirectWithKey counts those of them that gave the sandbox an API key.
	OpDirectWithKey Op = "direct with key"
)

// Fault is a way for one request to go wrong.
type Fault int

// The faults. The first three leave the request undone, the next three carry it out.
const (
	NoFault     Fault = iota
	BadGateway        // a 502
	ServerError       // a 500
	Reset             // the connection drops
	LostReply         // the connection drops in place of the reply
	LateError         // a 500 takes the place of the reply
	Cut               // the reply's body ends early; a command's ends cleanly, after its first event
	KillSandbox       // the sandbox is removed once the reply has begun
)

// faults is guarded by Server.mu.
type faults struct {
	requests map[Op]int
	queued   map[Op][]Fault
	random   *rand.Rand
	rate     float64
	injected int
}

// FailNext gives the next requests of a kind one fault each, in order.
func (s *Server) FailNext(op Op, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults.queued == nil {
		s.faults.queued = map[Op][]Fault{}
	}
	s.faults.queued[op] = append(s.faults.queued[op], faults...)
}

// FailRandomly gives a share of all requests a fault that leaves the sandbox
// alive. The seed fixes the sequence of faults; a rate of 0 ends them.
func (s *Server) FailRandomly(seed uint64, rate float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.random, s.faults.rate = rand.New(rand.NewPCG(seed, 0)), rate
}

// CutSockets drops every WebSocket's connection, and returns how many there were.
func (s *Server) CutSockets() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.sockets {
		_ = conn.Close() // it may be closing anyway
	}
	return len(s.sockets)
}

// Requests returns how many requests of a kind have arrived.
func (s *Server) Requests(op Op) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults.requests[op]
}

// Injected returns how many requests were given a fault.
func (s *Server) Injected() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults.injected
}

func (f *faults) count(op Op) {
	if f.requests == nil {
		f.requests = map[Op]int{}
	}
	f.requests[op]++
}

func (f *faults) next(op Op) (fault Fault) {
	f.count(op)
	if queue := f.queued[op]; len(queue) > 0 {
		fault, f.queued[op] = queue[0], queue[1:]
	} else if f.rate > 0 && f.random.Float64() < f.rate {
		fault = BadGateway + Fault(f.random.IntN(int(Cut)))
	}
	if fault != NoFault {
		f.injected++
	}
	return fault
}

// disturb serves a request with h, and with the fault that is due.
func (s *Server) disturb(op Op, h http.HandlerFunc, w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	fault := s.faults.next(op)
	s.mu.Unlock()

	switch fault {
	case NoFault:
		h(w, r)
	case BadGateway:
		unreachable(w)
	case ServerError:
		proxyFailed(w)
	case Reset:
		panic(http.ErrAbortHandler)
	case LostReply:
		h(discard{}, r)
		panic(http.ErrAbortHandler)
	case LateError:
		h(discard{}, r)
		proxyFailed(w)
	case Cut:
		h(&cutWriter{ResponseWriter: w, clean: op == OpCommand}, r)
		if op != OpCommand {
			panic(http.ErrAbortHandler)
		}
	case KillSandbox:
		// Not at once: some handlers write while holding s.mu, which Kill needs,
		// and a command sends its first two events together.
		h(&hookWriter{w, func() { time.AfterFunc(100*time.Millisecond, func() { s.Kill(r.PathValue("id")) }) }}, r)
	}
}

type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

// cutWriter passes on part of the first write and fails from then on.
type cutWriter struct {
	http.ResponseWriter
	clean bool // cut at the end of a line
}

func (w *cutWriter) Write(p []byte) (int, error) {
	keep := len(p) / 2
	if w.clean {
		keep = bytes.IndexByte(p, '\n') + 1
	}
	n, _ := w.ResponseWriter.Write(p[:keep])
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	return n, io.ErrClosedPipe
}

// hookWriter calls a function after each write.
type hookWriter struct {
	http.ResponseWriter
	hook func()
}

func (w *hookWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *hookWriter) Write(p []byte) (int, error) {
	defer w.hook()
	return w.ResponseWriter.Write(p)
}
