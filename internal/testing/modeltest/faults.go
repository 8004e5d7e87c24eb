package modeltest

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/abi"
)

// Fault is a way in which a model service misbehaves.
type Fault string

// Faults that a retry may get past.
const (
	RateLimited Fault = "rate_limited" // 429
	Overloaded  Fault = "overloaded"   // 529 or 503
	ServerError Fault = "server_error" // 500
	BadGateway  Fault = "bad_gateway"  // 502 and a page of HTML
	Dropped     Fault = "dropped"      // the connection closes with no reply
	Severed     Fault = "severed"      // the connection closes half way through the reply
	Unfinished  Fault = "unfinished"   // the reply ends half way, with no sign of trouble
	StreamError Fault = "stream_error" // half the reply, then an error event
	Garbled     Fault = "garbled"      // half the reply, then something that is not JSON
)

// Other faults.
const (
	Hang     Fault = "hang"     // half the reply, then silence
	Ramble   Fault = "ramble"   // half the reply, then its last event again and again
	Overflow Fault = "overflow" // the conversation is too long
	NoCredit Fault = "no_credit"
	Rejected Fault = "rejected" // 400, for a reason that lies in this conversation
	Blocked  Fault = "blocked"  // 400, from the vendor's filter
)

// Transient lists the faults that a retry may get past.
var Transient = []Fault{
	RateLimited, Overloaded, ServerError, BadGateway, Dropped, Severed, Unfinished, StreamError, Garbled,
}

// Refusals that no script asks for.
const (
	badKey       Fault = "bad_key"
	unknownModel Fault = "unknown_model"
)

// refusal is an error as a vendor words it.
type refusal struct {
	status              int
	kind, code, message string
}

func invalid(err error) refusal { return refusal{400, "invalid_request_error", "", err.Error()} }

// refusal returns the error for a fault that is a status.
func (f Fault) refusal(protocol, model string) (refusal, bool) {
	refusals := map[Fault]refusal{
		RateLimited: {429, "requests", "rate_limit_exceeded", "Rate limit reached for requests"},
		Overloaded:  {503, "server_error", "", "The engine is currently overloaded, please try again later"},
		ServerError: {500, "server_error", "", "The server had an error while processing your request."},
		Overflow: {
			400, "invalid_request_error", "context_length_exceeded",
			"This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
		},
		NoCredit: {
			429, "insufficient_quota", "insufficient_quota",
			"You exceeded your current quota, please check your plan and billing details.",
		},
		Rejected: {400, "invalid_request_error", "invalid_value", "Invalid value in 'messages'."},
		Blocked: {
			400, "invalid_request_error", "invalid_prompt",
			"Invalid prompt: your prompt was flagged as potentially violating our usage policy.",
		},
		badKey: {401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."},
		unknownModel: {
			404, "invalid_request_error", "model_not_found",
			"The model `" + model + "` does not exist or you do not have access to it.",
		},
	}
	if protocol == abi.ProtocolAnthropic {
		refusals = map[Fault]refusal{
			RateLimited: {
				429, "rate_limit_error", "", "This request would exceed the rate limit for your organization.",
			},
			Overloaded:  {529, "overloaded_error", "", "Overloaded"},
			ServerError: {500, "api_error", "", "Internal server error"},
			Overflow:    {400, "invalid_request_error", "", "prompt is too long: 210000 tokens > 200000 maximum"},
			NoCredit: {
				400, "invalid_request_error", "", "Your credit balance is too low to access the Anthropic API.",
			},
			Rejected:     {400, "invalid_request_error", "", "messages: Could not process the content"},
			Blocked:      {400, "invalid_request_error", "", "Output blocked by content filtering policy"},
			badKey:       {401, "authentication_error", "", "invalid x-api-key"},
			unknownModel: {404, "not_found_error", "", "model: " + model},
		}
	}
	r, ok := refusals[f]
	return r, ok
}

func (r refusal) body(protocol string) object {
	if protocol == abi.ProtocolAnthropic {
		return object{"type": "error", "error": object{"type": r.kind, "message": r.message}}
	}
	var code any
	if r.code != "" {
		code = r.code
	}
	return object{"error": object{"message": r.message, "type": r.kind, "param": nil, "code": code}}
}

func (r refusal) send(w http.ResponseWriter, protocol string, retryAfter time.Duration) {
	if retryAfter > 0 {
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(retryAfter.Seconds())))
		w.Header().Set("Retry-After-Ms", fmt.Sprint(retryAfter.Milliseconds()))
	}
	sendJSON(w, r.status, r.body(protocol))
}
