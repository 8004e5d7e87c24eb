package model

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
)

// listing is a server's description of its models, or of one. No protocol has a field for the window.
type listing struct {
	ID, Name     string
	Data, Models []listing

	MaxModelLen      int64 `json:"max_model_len"`      // vLLM, SGLang
	ContextLength    int64 `json:"context_length"`     // Ollama, OpenRouter
	ContextWindow    int64 `json:"context_window"`     // Groq
	MaxContextLength int64 `json:"max_context_length"` // Mistral
	MaxInputTokens   int64 `json:"max_input_tokens"`   // Anthropic
	Meta             struct {
		Context int64 `json:"n_ctx"` // llama.cpp
	}
}

// window returns the tokens that the server gives one of the named models, or zero.
func (l listing) window(names ...string) int64 {
	for _, name := range names {
		if id := cmp.Or(l.ID, l.Name); name != "" && (id == name || id == name+":latest") {
			return cmp.Or(l.MaxModelLen, l.ContextLength, l.ContextWindow, l.MaxContextLength, l.MaxInputTokens,
				l.Meta.Context)
		}
	}
	for _, entry := range append(l.Data, l.Models...) {
		if tokens := entry.window(names...); tokens > 0 {
			return tokens
		}
	}
	return 0
}

// api returns the path under which the server's routes lie, which usually ends in /v1.
func (c *Client) api() string { return strings.TrimSuffix(c.url.Path, routeOf(c.Protocol)) }

func routeOf(protocol string) string { return strings.TrimPrefix(vendorOf(protocol).path, "/v1") }

// window asks the server for the context window of the model, which may have
// answered under another name. It returns zero if the server does not say.
func (c *Client) window(ctx context.Context, answeredBy string) int64 {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	api := c.api()
	ollama := strings.TrimSuffix(api, "/v1") + "/api/ps"
	for _, path := range []string{api + "/models", api + "/models/" + cmp.Or(answeredBy, c.Model), ollama} {
		if tokens := c.list(ctx, path).window(answeredBy, c.Model); tokens > 0 {
			return tokens
		}
	}
	return 0
}

// list returns as much as can be read of the listing at one of the server's paths.
func (c *Client) list(ctx context.Context, path string) (l listing) {
	address := *c.url
	address.Path, address.RawPath = path, ""
	req := &http.Request{Method: http.MethodGet, URL: &address, Header: c.header}
	res, err := c.options.Transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return l
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode == http.StatusOK {
		_ = json.NewDecoder(io.LimitReader(res.Body, maxReply)).Decode(&l) // a field of another type spoils no other
	}
	return l
}
