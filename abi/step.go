// Package abi defines the messages that cross between the Paddock host and its
// WebAssembly plugins. It imports only the standard library.
//
// The host makes calls, which a plugin answers with results. While it works on
// a call, the plugin makes requests, which the host answers with replies. Each
// has a method, and each method constant here names the types of its two bodies.
//
// Messages are JSON. Unknown fields are ignored and an unknown method is
// [Unsupported], so either side can grow without breaking the other.
package abi

import "encoding/json"

// Version is the version of the ABI that this package describes.
const Version = 1

// Input is what the host passes to a plugin's "step" export.
type Input struct {
	// Setup is present in an instance's first step, and in every step of a
	// plugin that holds one call per instance.
	Setup  *Setup  `json:"setup,omitempty"`
	Events []Event `json:"events"`
}

// Setup is what stays the same for the life of an instance.
type Setup struct {
	// Params have passed the manifest's schema and have its defaults applied.
	// A secret parameter is a [Secret].
	Params json.RawMessage `json:"params"`
	// Scratch is a host directory that only this plugin is granted. It is
	// shared by all its instances and outlives the process.
	Scratch string `json:"scratch"`
	// Cache is another, which may not exist yet, for what can be made again. The user may delete it.
	Cache string `json:"cache,omitempty"`
}

// The types of [Event].
const (
	EventCall   = "call"   // start call ID
	EventReply  = "reply"  // request ID has ended
	EventCancel = "cancel" // wind call ID up; it may make requests for a short grace period
)

// Event is one thing that the host tells a plugin.
type Event struct {
	Type   string          `json:"type"`
	ID     uint64          `json:"id"`
	Method string          `json:"method,omitempty"`
	Body   json.RawMessage `json:"body,omitempty"`
	Error  *Error          `json:"error,omitempty"`
}

// Output is what "step" returns. A step computes and returns; it never waits.
type Output struct {
	Actions []Action `json:"actions"`
	// WakeMS asks for another step after this long, even if nothing happens.
	WakeMS int64 `json:"wake_ms,omitempty"`
}

// The types of [Action].
const (
	ActionRequest = "request" // carry out request ID, which the plugin numbers, for Call
	ActionAbort   = "abort"   // end request ID of Call early; its reply still comes
	ActionResult  = "result"  // Call has ended
	ActionForward = "forward" // Call ends with Requests, of which the plugin hears no more
)

// Action is one thing that a plugin tells the host.
//
// The blocking import "host_call" takes an Action that needs only Method and
// Body, and returns an [Event] with its Body or Error.
type Action struct {
	Type   string          `json:"type"`
	Call   uint64          `json:"call"`
	ID     uint64          `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Body   json.RawMessage `json:"body,omitempty"`
	Error  *Error          `json:"error,omitempty"`
	// Requests are carried out in order. The first error is the call's, and with
	// none, the last reply is its result.
	Requests []Forwarded `json:"requests,omitempty"`
}

// Forwarded is a request that a call ends with.
type Forwarded struct {
	Method string          `json:"method"`
	Body   json.RawMessage `json:"body,omitempty"`
	// MayFail makes an error count as an empty reply.
	MayFail bool `json:"may_fail,omitempty"`
}

// Empty is the body of a message with nothing to say. It may be left out.
type Empty struct{}

// CallValidate asks any plugin to check its parameters beyond what the schema
// can say, without contacting a provider. It is optional.
const CallValidate = "validate" // Empty → Validation

// Validation lists everything that is wrong with a plugin's parameters.
type Validation struct {
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is one mistake in a parameter.
type Problem struct {
	// Field is the parameter's path, such as "shared_storage/0/host_path".
	Field   string `json:"field"`
	Message string `json:"message"`
}

// Requests that every plugin may make.
const (
	RequestSleep = "sleep" // Sleep → Empty
	RequestLog   = "log"   // Log → Empty
)

// Sleep waits without holding up the instance's other calls.
type Sleep struct {
	MS int64 `json:"ms"`
}

// Log writes to the operator's log. Level is "debug", "info" or "warn".
type Log struct {
	Level   string `json:"level"`
	Message string `json:"message"`
}
