// Package mcp is a client of the Model Context Protocol, as far as it takes to give an agent a server's tools.
// All that a server says is bounded.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
)

const (
	protocolVersion = "2025-06-18"
	maxMessage      = 16 << 20
	maxTools        = 500
	// startLimit allows for a server that installs itself first.
	startLimit = 3 * time.Minute
	callLimit  = 10 * time.Minute
)

// message is one of JSON-RPC's, of any kind.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Refusal        `json:"error,omitempty"`
}

// Refusal is a server's own error: it is there, and has said no.
type Refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return fmt.Sprintf("%.2000s", r.Message) }

// Client is a session with one server. It is safe for concurrent use.
type Client struct {
	// ctx ends with the session, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// send is the transport's. That gives receive whatever comes.
	send func(ctx context.Context, text []byte) error
	// parting is the transport's last word, if it has one, and running counts its goroutines.
	parting func()
	running sync.WaitGroup

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan message
	version string // once it is agreed
}

func newClient(ctx context.Context) *Client {
	c := &Client{waiting: map[string]chan message{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

// Close ends the session, and a server that was started for it.
func (c *Client) Close() {
	c.cancel(errors.New("the session is closed"))
	c.running.Wait()
	if c.parting != nil {
		c.parting()
	}
}

func (c *Client) post(ctx context.Context, m message) error {
	m.Version = "2.0"
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return c.send(ctx, text)
}

// receive passes over what is no message, such as a banner on a program's stdout.
func (c *Client) receive(text []byte) {
	var m message
	switch err := json.Unmarshal(text, &m); {
	case err != nil || m.ID == nil:
	case m.Method != "":
		reply := message{ID: m.ID, Result: json.RawMessage("{}")}
		if m.Method != "ping" {
			reply = message{ID: m.ID, Error: &Refusal{-32601, "the client does not offer " + m.Method}}
		}
		ctx, cancel := context.WithTimeout(c.ctx, 5*time.Second)
		defer cancel()
		_ = c.post(ctx, reply) // a server that cannot be told goes without
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		if waiter, ok := c.waiting[string(m.ID)]; ok {
			delete(c.waiting, string(m.ID))
			waiter <- m
		}
	}
}

// ErrSlow is for a server that has not answered in time.
var ErrSlow = errors.New("it did not answer in time")

func (c *Client) ask(ctx context.Context, limit time.Duration, method string, params, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, ErrSlow)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	waiter := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	id := fmt.Sprint(c.lastID)
	c.waiting[id] = waiter
	c.mu.Unlock()

	err := c.post(ctx, message{ID: json.RawMessage(id), Method: method, Params: params})
	if err == nil {
		select {
		case <-ctx.Done():
		case m := <-waiter:
			if m.Error != nil {
				return m.Error
			}
			return json.Unmarshal(m.Result, result)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, id)
	return cmp.Or(context.Cause(c.ctx), context.Cause(ctx), err)
}

// Tools opens the session, and returns what the server offers.
func (c *Client) Tools(ctx context.Context) (tools []abi.Tool, err error) {
	var greeting struct{ ProtocolVersion string }
	err = c.ask(ctx, startLimit, "initialize", map[string]any{
		"protocolVersion": protocolVersion, "capabilities": struct{}{},
		"clientInfo": map[string]string{"name": "paddock", "version": "1"},
	}, &greeting)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.version = greeting.ProtocolVersion
	c.mu.Unlock()
	if err := c.post(ctx, message{Method: "notifications/initialized"}); err != nil {
		return nil, err
	}
	for params, pages := map[string]string{}, 0; len(tools) <= maxTools && pages <= maxTools; pages++ {
		var page struct {
			NextCursor string
			Tools      []struct {
				Name, Description string
				InputSchema       json.RawMessage
			}
		}
		if err := c.ask(ctx, startLimit, "tools/list", params, &page); err != nil {
			return nil, err
		}
		for _, t := range page.Tools {
			if !strings.HasPrefix(string(t.InputSchema), "{") {
				t.InputSchema = json.RawMessage(`{"type":"object","properties":{}}`)
			}
			// With no description, it would be taken for one of the host's own.
			t.Description = cmp.Or(t.Description, t.Name)
			tools = append(tools, abi.Tool{Name: t.Name, Description: t.Description, Parameters: t.InputSchema})
		}
		if params["cursor"] = page.NextCursor; page.NextCursor == "" && len(tools) <= maxTools {
			return tools, nil
		}
	}
	return nil, fmt.Errorf("it has more than the limit of %d tools", maxTools)
}

// Result is what a tool gave.
type Result struct {
	IsError bool
	Content []struct {
		Type, Text, MimeType, URI string
		Data                      []byte
		Resource                  struct{ URI, Text string }
	}
	StructuredContent json.RawMessage
}

// Call calls a tool. The arguments are a JSON object.
func (c *Client) Call(ctx context.Context, tool string, arguments json.RawMessage) (r Result, err error) {
	err = c.ask(ctx, callLimit, "tools/call", map[string]any{"name": tool, "arguments": arguments}, &r)
	return r, err
}
