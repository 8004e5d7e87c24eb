package abi

import "strings"

// Requests of [CapHTTP]. Any status is a reply, not an error. A failure to get
// one is [Unreachable] or [Timeout], with Started set once the request may have
// been sent.
const (
	RequestHTTP     = "http.do"   // HTTPRequest → HTTPResponse
	RequestHTTPNext = "http.next" // StreamNext → StreamBatch
	RequestHTTPSend = "http.send" // StreamSend → Empty
	// A CallStream can make it, once.
	RequestHTTPAttach = "http.attach" // Attach → StreamBatch, at the end: the last messages that were not stdout
)

// The ways to take a response's body besides whole.
const (
	StreamLines  = "lines"  // split at LF, without the LF or a CR before it
	StreamChunks = "chunks" // as it arrives
	StreamFrames = "frames" // as messages, each after a byte of flags and four of length, as in gRPC and Connect
	StreamSocket = "socket" // as a WebSocket's messages, after the status 101; the URL is still http or https
)

// HTTPRequest is a request to a granted origin. Redirects are followed only to
// granted origins, and carry secrets only to those that they are bound to.
type HTTPRequest struct {
	Method  string   `json:"method,omitempty"` // GET by default
	URL     string   `json:"url"`
	Headers []Header `json:"headers,omitempty"`
	Body    Data     `json:"body,omitzero"`
	// TimeoutMS bounds the whole exchange and IdleTimeoutMS each wait in which no
	// byte moves. Zero is no limit.
	TimeoutMS     int64 `json:"timeout_ms,omitempty"`
	IdleTimeoutMS int64 `json:"idle_timeout_ms,omitempty"`
	// MaxBytes makes a longer body, streamed or not, [TooLarge]. Zero is 64 MiB.
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Stream has the body of a 2xx response pulled piece by piece. The stream
	// closes when the call ends. With [StreamFrames], Body and all that is sent later are framed too.
	Stream string `json:"stream,omitempty"`
	// OpenBody keeps the request's body open after Body, for http.send. The reply comes at once, with
	// only a Stream, whose batches give the status. Such a request follows no redirect.
	OpenBody bool `json:"open_body,omitempty"`
	// DrainMS is how long the host goes on reading an unfinished stream after
	// the call ends, for servers that take a hang-up badly.
	DrainMS int64 `json:"drain_ms,omitempty"`
}

// Header is an HTTP header. What is sent is Value followed by the Secret's value.
type Header struct {
	Name   string `json:"name"`
	Value  string `json:"value,omitempty"`
	Secret Secret `json:"secret,omitzero"`
}

// HTTPResponse has either a Body or a Stream.
type HTTPResponse struct {
	Status int `json:"status"`
	// Headers have lower-case names. Repeated ones are joined by ", ".
	Headers map[string]string `json:"headers,omitempty"`
	Body    Data              `json:"body,omitzero"`
	Stream  string            `json:"stream,omitempty"`
}

// Header returns the named header, in any letter case.
func (r *HTTPResponse) Header(name string) string { return r.Headers[strings.ToLower(name)] }

// StreamNext waits for more of a stream. Aborting it leaves the stream open.
type StreamNext struct {
	Stream string `json:"stream"`
	// Bytes, on a stream of chunks, asks for one item of exactly this length.
	// It is shorter only at the end.
	Bytes int64 `json:"bytes,omitempty"`
	// Only asks for one message and reads no further, so that the stream can still be attached.
	// Aborting it breaks the stream.
	Only bool `json:"only,omitempty"`
}

// StreamBatch is what has arrived: at least one item, or the end. A stream that
// breaks gives its items first and then an error.
type StreamBatch struct {
	Items []Data `json:"items,omitempty"`
	End   bool   `json:"end,omitempty"`
	// Status is that of the response to a request with OpenBody, once there is one.
	Status int `json:"status,omitempty"`
}

// StreamSend sends a WebSocket's message, or more of an open body.
type StreamSend struct {
	Stream string `json:"stream"`
	Data   Data   `json:"data,omitzero"`
	// Text sends a text message, and not a binary one. End then closes the body or the WebSocket.
	Text bool `json:"text,omitempty"`
	End  bool `json:"end,omitempty"`
}

// Attach makes streams the stdin and the stdout of a [CallStream]'s command, until Receive ends. They are
// one WebSocket, or an open body and a response of chunks or frames.
type Attach struct {
	Send    string `json:"send"`
	Receive string `json:"receive"`
	// SendPrefix goes before each message, and only the messages that start with ReceivePrefix are stdout.
	// Many providers mark channels so.
	SendPrefix    []byte `json:"send_prefix,omitempty"`
	ReceivePrefix []byte `json:"receive_prefix,omitempty"`
	// SendField and ReceiveField are for messages that are JSON. Each is the keys that lead to the bytes, in base64.
	// A message that lacks ReceiveField is not stdout.
	SendField    []string `json:"send_field,omitempty"`
	ReceiveField []string `json:"receive_field,omitempty"`
}
