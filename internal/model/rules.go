package model

import (
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// rules say what a server's error means. The first that applies decides.
var rules = []rule{
	// The server need not have that route, and the program may go on to another.
	{status: []int{401, 403, 404, 405, 501}, when: untold, means: rejected},
	{status: []int{401}, means: badKey},
	{status: []int{402}, means: noCredit},
	// This comes before the other signs, for its words quote the model's.
	{sign: unparsedSign, means: unparsed},
	{sign: creditSign, means: noCredit},
	{status: []int{413, 429}, sign: words("request too large for"), means: pastRateLimit},
	{status: []int{429, 503, 529}, means: overload},
	{sign: overloadSign, means: overload},

	// The prompt was taken and the server then failed: its cache is full of others' tokens.
	{status: []int{500}, when: begun, sign: overflowSign, means: overload},
	{when: noRoom, sign: overflowSign, means: nothingFits},
	{when: littleRoom, sign: overflowSign, means: outputTooLong},
	{when: first, sign: overflowSign, means: promptTooLong},
	{sign: overflowSign, means: overflow},
	{status: []int{413}, means: pastProxyLimit},

	{sign: filterSign, means: filtered},
	{when: unproven, sign: noToolsSign, means: noTools},
	{when: unproven, sign: words("use /v1/responses", "only supported in v1/responses"), means: needsResponses},
	// As a program tells it, with no status.
	{when: unproven, sign: words("model…does not exist"), means: badSettings},
	// The same params have been accepted with fewer messages, so it is the messages' tokens.
	{
		status: []int{400, 422}, when: later, sign: words("token…exceed", "exceed…token", "token…too long",
			"too long…token", "too many…tokens"), means: overflow,
	},
	{when: proven, sign: words("image", "multimodal"), means: rejected},

	{status: []int{0, 408, 409, 500}, means: outage},
	{status: []int{403}, means: badKey},
	{when: unproven, means: badSettings},
	{status: []int{400, 422}, means: rejected},
	{means: outage},
}

// Servers agree on no status for these.
var (
	overflowSign = sign{
		kinds: []string{
			"context_length_exceeded", "exceed_context_size_error", "string_above_max_length", "request_too_large",
			"prompt_too_long",
		},
		words: []string{
			"context length", "context window", "context size", "context limit", "context_length_exceeded",
			"prompt is too long", "prompt too long", "prompt_too_long", "input is too long",
			"maximum model length", "maximum prompt length", "maximum allowed length",
			"exceeds the maximum number of tokens", "`inputs` tokens + `max_new_tokens`", "range of input length",
			"exceeded model token limit",
		},
	}
	overloadSign = sign{
		kinds: []string{"rate_limit_error", "rate_limit_exceeded", "overloaded_error", "resource_exhausted"},
		words: []string{
			"rate_limit", "overloaded", "context size has been exceeded", "failed to find a memory slot",
			"kv cache is full",
		},
	}
	creditSign = sign{
		kinds: []string{
			"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active",
			"budget_exceeded",
		},
		words: []string{
			"insufficient_quota", "credit balance", "reached your specified…usage limits",
			"quota exceeded. check your plan",
		},
	}
	filterSign = sign{
		kinds: []string{"content_filter", "content_policy_violation", "cyber_policy", "data_inspection_failed"},
		words: []string{
			"content_filter", "content filter", "content_policy", "content policy", "content management policy",
			"contentpolicyviolation", "was flagged", "violat…usage polic", "violat…usage guidelines",
			"limited access to this content for safety", "content exists risk", "unsafe or sensitive content",
			"prohibited_content",
		},
	}
	unparsedSign = sign{
		kinds: []string{"tool_use_failed"},
		words: []string{
			"error parsing tool call", "tool call parsing failed", "xml syntax error on line", // Ollama
			"failed to parse input at pos", "failed to parse tool call arguments", // llama.cpp
		},
	}
	noToolsSign = words("enable-auto-tool-choice", "requires --jinja", "does not support tools", "support tool use")
)

// What errors can mean.
var (
	outage   = meaning{code: abi.ModelUnavailable}
	overload = meaning{code: abi.ModelUnavailable, limited: true}

	overflow = meaning{code: abi.ContextOverflow}
	filtered = meaning{amend: func(d *draft, _ *refusal) { d.refused = true }}
	unparsed = meaning{amend: func(d *draft, r *refusal) { d.parts = append(d.parts, unparsedCall(r.written)) }}

	rejected      = meaning{code: abi.Invalid}
	promptTooLong = meaning{
		code: abi.TooLarge, remedy: "the first request does not fit: give the server a larger window, or lower " +
			"max_tokens with -M or in params",
	}
	outputTooLong = meaning{
		code: abi.TooLarge, remedy: "max_tokens takes most of the window: lower it with -M or in params",
	}
	pastRateLimit = meaning{
		code: abi.TooLarge, remedy: "no wait would help: lower max_tokens, or have the account's rate limit raised",
	}
	pastProxyLimit = meaning{
		code: abi.TooLarge, remedy: "this is not the model's limit: raise that of the proxy in front of it",
	}

	badKey      = meaning{code: abi.Unauthorized, advise: (*Client).keyHint}
	noCredit    = meaning{code: abi.Unauthorized}
	badSettings = meaning{code: abi.BadSettings, advise: (*Client).addressHint}
	nothingFits = meaning{
		code: abi.BadSettings, remedy: "no prompt can fit: lower max_tokens with -M or in params",
	}
	noTools        = meaning{code: abi.BadSettings, remedy: toolsRemedy}
	needsResponses = meaning{code: abi.BadSettings, remedy: "use --model-api-protocol " + abi.ProtocolResponses}
)

// A rule applies to an error that meets all of the conditions that it has.
type rule struct {
	// status lists those of HTTP. 500 stands for all from there on, and 0 for an error within a reply.
	status []int
	when   circumstances
	sign   sign
	means  meaning
}

func (u rule) applies(r *refusal, now circumstances) bool {
	status := r.status
	if status == 0 && slices.Contains(r.kinds, "invalid_request_error") {
		status = 400
	}
	hasStatus := u.status == nil || slices.Contains(u.status, status) || slices.Contains(u.status, min(status, 500))
	return hasStatus && now&u.when == u.when && u.sign.shows(r)
}

// circumstances are what is known of a request besides its error.
type circumstances int

const (
	first      circumstances = 1 << iota // nothing in it is the agent's doing
	later                                // the server has answered an earlier turn
	unproven                             // the server has yet to accept a request
	proven                               // it has accepted one
	begun                                // part of the reply had come
	littleRoom                           // max_tokens takes over three quarters of the window that the error names
	noRoom                               // it takes all
	untold                               // a program has sent it in another protocol than it was told to
)

// A sign is any of some kinds of error, or else any of some phrases. In those, "…" stands for anything.
type sign struct{ kinds, words []string }

func words(phrases ...string) sign { return sign{words: phrases} }

func (s sign) shows(r *refusal) bool {
	if s.words == nil || slices.ContainsFunc(r.kinds, func(kind string) bool {
		return slices.Contains(s.kinds, kind)
	}) {
		return true
	}
	message := strings.ToLower(r.message)
	return slices.ContainsFunc(s.words, func(phrase string) bool { return says(message, phrase) })
}

func says(text, phrase string) (found bool) {
	for piece := range strings.SplitSeq(phrase, "…") {
		if _, text, found = strings.Cut(text, piece); !found {
			break
		}
	}
	return found
}

// ending is how a reply stopped.
type ending int

const (
	finished ending = iota
	ranOut          // of output tokens
	declined        // by the model or a filter
	garbled         // the server could not parse the model's call
	broken          // by the server, before the model had finished
)

// endings are the reasons that servers give, of any protocol. All others are finished.
var endings = map[ending][]string{
	ranOut: {"length", "max_tokens", "model_length", "model_context_window_exceeded"},
	declined: {
		"refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive",
		"safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety", // Gemini
	},
	garbled: {"malformed_function_call", "malformed_tool_use"},
	broken:  {"error", "abort", "insufficient_system_resource", "network_error"},
}

// endingOf reads a reason, which may have a detail: "content_filter: RECITATION".
func endingOf(reason string) ending {
	for word := range strings.SplitSeq(strings.ToLower(reason), ":") {
		for e, reasons := range endings {
			if slices.Contains(reasons, strings.TrimSpace(word)) {
				return e
			}
		}
	}
	return finished
}
