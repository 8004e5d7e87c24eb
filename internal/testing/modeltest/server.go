// Package modeltest is a scripted model service on loopback. It speaks OpenAI's
// chat completions and Responses and Anthropic's messages, streamed or not,
// refuses what the vendors refuse, and can misbehave.
//
//	srv := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(
//		modeltest.Use("execute", map[string]any{"command": "ls"}),
//		modeltest.Reply{Text: "Done."},
//	)})
//
// It shares no code with the host's client, so that it can judge it.
package modeltest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// Options say how a Server behaves.
type Options struct {
	// Script by default says "ok".
	Script Script
	// APIKey, if set, is the only key accepted.
	APIKey string
	// Models, if set, are the only ones that exist.
	Models []string
	// Delay passes before every reply.
	Delay time.Duration
	// FaultRate is the share of requests that meet one of the [Transient] faults, chosen by Seed.
	FaultRate float64
	Seed      uint64
	// MaxInFlight, if set, answers 429 to any request past so many at once.
	MaxInFlight int
	// Forget keeps no request, for a test of load.
	Forget bool
}

// Stats count what a Server has seen.
type Stats struct {
	Requests, Faults int
	// InFlight is how many requests are being answered now, and Peak the most that ever were.
	InFlight, Peak int
	// Usage adds up the replies that were sent whole.
	Usage abi.Usage
}

// Server is the service, and its [http.Handler].
type Server struct {
	// URL is the origin that [Start] listens on.
	URL string

	options  Options
	mu       sync.Mutex
	random   *rand.Rand
	stats    Stats
	requests []*Request
	invalid  []error
}

// New returns a Server that is not listening.
func New(o Options) *Server {
	if o.Script == nil {
		o.Script = Turns(Reply{Text: "ok"})
	}
	return &Server{options: o, random: rand.New(rand.NewPCG(o.Seed, 0))}
}

// Start listens on loopback until the test ends.
func Start(t testing.TB, o Options) *Server {
	s := New(o)
	listener := httptest.NewServer(s)
	s.URL = listener.URL
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
		for _, err := range s.Invalid() {
			t.Logf("the model server refused a request: %v", err)
		}
	})
	return s
}

// BaseURL ends where the vendor's own clients expect.
func (s *Server) BaseURL(protocol string) string {
	if protocol == abi.ProtocolAnthropic {
		return s.URL
	}
	return s.URL + "/v1"
}

// Flags returns the flags that point a run at the server.
func (s *Server) Flags(protocol string) []string {
	return []string{"--model-base-url", s.BaseURL(protocol), "--model-api-protocol", protocol}
}

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Requests returns the valid requests so far, in order of arrival.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Invalid says what was wrong with each request that a vendor would have refused.
func (s *Server) Invalid() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.invalid)
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// dialect is one protocol's reading and writing.
type dialect struct {
	protocol string
	parse    func(*Request) error
	whole    func(*turn) object
	stream   func(*turn) []event
}

// turn is a Reply with its blanks filled in.
type turn struct {
	Reply
	request *Request
	serial  int
}

// event is a server-sent event. Its data is a string, or is encoded as JSON.
type event struct {
	name string
	data any
}

type object = map[string]any

// maxRequest is Anthropic's limit.
const maxRequest = 32 << 20

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var d dialect
	switch r.Method + " " + r.URL.Path {
	case "POST /v1/chat/completions":
		d = dialect{abi.ProtocolOpenAI, parseChat, wholeChat, streamChat}
	case "POST /v1/messages":
		d = dialect{abi.ProtocolAnthropic, parseMessages, wholeMessage, streamMessage}
	case "POST /v1/responses":
		d = dialect{abi.ProtocolResponses, parseResponses, wholeResponse, streamResponse}
	case "POST /v1/messages/count_tokens":
		size, _ := io.Copy(io.Discard, r.Body)
		sendJSON(w, 200, object{"input_tokens": tokens(int(size))})
		return
	default:
		refusal{
			404, "invalid_request_error", "unknown_url", "Unknown request URL: " + r.Method + " " + r.URL.Path,
		}.send(w, abi.ProtocolOpenAI, 0)
		return
	}
	req := &Request{Protocol: d.protocol, Header: r.Header}
	if refused, ok := s.read(w, r, d, req); !ok {
		refused.send(w, d.protocol, 0)
		return
	}
	t := &turn{request: req}
	s.locked(func() { s.admit(t) })
	if t.Fault == "" {
		defer s.locked(func() { s.stats.InFlight-- })
		t.Reply = s.options.Script(req)
		select {
		case <-time.After(s.options.Delay + t.Delay):
		case <-r.Context().Done():
			return
		}
	}
	t.fill()
	s.locked(func() { s.settle(t) })
	t.send(w, r, d)
}

func (s *Server) read(w http.ResponseWriter, r *http.Request, d dialect, req *Request) (refusal, bool) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxRequest)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequest)); err != nil {
		return refusal{413, "request_too_large", "", "Request exceeds the maximum allowed number of bytes."}, false
	}
	req.Body = body.Bytes()
	if key := s.options.APIKey; key != "" && r.Header.Get("Authorization") != "Bearer "+key &&
		(d.protocol != abi.ProtocolAnthropic || r.Header.Get("X-Api-Key") != key) {
		refused, _ := badKey.refusal(d.protocol, "")
		return refused, false
	}
	err := d.parse(req)
	if err == nil {
		err = req.check()
	}
	if err != nil {
		s.locked(func() { s.invalid = append(s.invalid, err) })
		return invalid(err), false
	}
	if s.options.Models != nil && !slices.Contains(s.options.Models, req.Model) {
		refused, _ := unknownModel.refusal(d.protocol, req.Model)
		return refused, false
	}
	return refusal{}, true
}

// check applies the rules that all the protocols share.
func (r *Request) check() error {
	switch {
	case !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		return errors.New("the content type must be application/json")
	case r.Model == "":
		return errors.New("model: Field required")
	case len(r.Messages) == 0:
		return errors.New("messages: at least one message is required")
	}
	for i, name := range r.Tools {
		if !isName(name) || slices.Contains(r.Tools[:i], name) {
			return fmt.Errorf("tools.%d: the name %q is not valid, or not unique", i, name)
		}
	}
	var open []Call
	for i, m := range append(slices.Clip(r.Messages), Message{}) {
		for _, result := range m.Results {
			at := slices.IndexFunc(open, func(c Call) bool { return c.ID == result.ID })
			if at < 0 {
				return fmt.Errorf("messages.%d: the result %q answers no call in the message before", i, result.ID)
			}
			open = slices.Delete(open, at, at+1)
		}
		if len(open) > 0 {
			return fmt.Errorf("messages.%d: the call %q has no result right after it", i, open[0].ID)
		}
		open = slices.Clone(m.Calls)
	}
	return nil
}

func isName(s string) bool {
	return s != "" && len(s) <= 128 &&
		strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func (s *Server) admit(t *turn) {
	s.stats.Requests++
	t.serial = s.stats.Requests
	if !s.options.Forget {
		s.requests = append(s.requests, t.request)
	}
	if s.options.MaxInFlight > 0 && s.stats.InFlight >= s.options.MaxInFlight {
		t.Fault = RateLimited
		return
	}
	s.stats.InFlight++
	s.stats.Peak = max(s.stats.Peak, s.stats.InFlight)
}

func (s *Server) settle(t *turn) {
	if t.Fault == "" && s.random.Float64() < s.options.FaultRate {
		t.Fault = Transient[s.random.IntN(len(Transient))]
	}
	if t.Fault != "" {
		s.stats.Faults++
		return
	}
	s.stats.Usage.InputTokens += t.Usage.InputTokens
	s.stats.Usage.CachedTokens += t.Usage.CachedTokens
	s.stats.Usage.CacheWriteTokens += t.Usage.CacheWriteTokens
	s.stats.Usage.OutputTokens += t.Usage.OutputTokens
}

func (t *turn) fill() {
	size := len(t.Text) + len(t.Reasoning)
	t.Model, t.Calls = cmp.Or(t.Model, t.request.Model), slices.Clone(t.Calls)
	for i := range t.Calls {
		call := &t.Calls[i]
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", t.serial, i))
		size += len(call.Name) + len(call.Arguments)
	}
	if t.Usage == (abi.Usage{}) {
		t.Usage = abi.Usage{InputTokens: tokens(len(t.request.Body)), OutputTokens: tokens(size)}
	}
}

func tokens(size int) int64 { return int64(size/4 + 1) }

func (t *turn) send(w http.ResponseWriter, r *http.Request, d dialect) {
	if t.Fault == StreamError && !t.request.Stream {
		t.Fault = ServerError
	}
	if refused, ok := t.Fault.refusal(d.protocol, t.request.Model); ok {
		refused.send(w, d.protocol, t.RetryAfter)
		return
	}
	switch t.Fault {
	case BadGateway:
		http.Error(w, "<html><body><h1>502 Bad Gateway</h1></body></html>", http.StatusBadGateway)
		return
	case Dropped:
		panic(http.ErrAbortHandler)
	}
	var body []byte
	if t.request.Stream {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		body = t.events(d)
	} else {
		w.Header().Set("Content-Type", "application/json")
		body = []byte(encode(d.whole(t)))
		if t.Fault != "" {
			body = body[:len(body)/2]
		}
	}
	// A client that has left is no fault of the server's.
	_, _ = w.Write(body)
	_ = http.NewResponseController(w).Flush()
	switch t.Fault {
	case Severed:
		panic(http.ErrAbortHandler)
	case Hang:
		<-r.Context().Done()
	case Ramble:
		events := bytes.SplitAfter(body, []byte("\n\n"))
		for last := events[max(len(events)-2, 0)]; r.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, _ = w.Write(last)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func (t *turn) events(d dialect) (body []byte) {
	events := d.stream(t)
	if t.Fault != "" {
		events = events[:max((len(events)-2)/2, 1)]
	}
	switch t.Fault {
	case StreamError:
		overloaded, _ := Overloaded.refusal(d.protocol, "")
		failure := event{"error", overloaded.body(d.protocol)}
		switch d.protocol {
		case abi.ProtocolOpenAI:
			failure.name = ""
		case abi.ProtocolResponses:
			failure.data = object{
				"type": "error", "code": "server_error", "message": overloaded.message, "param": nil,
				"sequence_number": len(events),
			}
		}
		events = append(events, failure)
	case Garbled:
		events = append(events, event{events[0].name, `{"type": "\x`})
	}
	for _, e := range events {
		if e.name != "" {
			body = fmt.Appendf(body, "event: %s\n", e.name)
		}
		data, ok := e.data.(string)
		if !ok {
			data = encode(e.data)
		}
		body = fmt.Appendf(body, "data: %s\n\n", data)
	}
	return body
}

// pieces splits text in two, as a stream would.
func pieces(text string) []string {
	for i := range text {
		if i >= len(text)/2 && i > 0 {
			return []string{text[:i], text[i:]}
		}
	}
	if text == "" {
		return nil
	}
	return []string{text}
}

func sendJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encode(body))
}

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}
