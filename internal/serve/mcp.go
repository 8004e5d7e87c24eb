package serve

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
	"github.com/paddock-run/paddock/internal/session"
)

// caller is who a tool call is for. One MCP server answers for every session, so
// this travels in the context.
type caller struct {
	session *session.Session
	// present ends when the client hangs up, which the SDK does not pass on.
	present context.Context
}

type callerKey struct{}

func withCaller(ctx context.Context, s *session.Session) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{s, ctx})
}

func newMCP(version string, keepsShell bool) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "paddock", Version: version}, &mcp.ServerOptions{
		Instructions: "These tools work in a sandbox that is kept for this conversation. " +
			"Commands start in the workspace, and files persist between calls.",
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	for _, tool := range tools.Definitions(keepsShell) {
		server.AddTool(&mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Parameters},
			callTool)
	}
	return server
}

// callTool reports every failure as the tool's, so that the model hears of it.
func callTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	from, ok := ctx.Value(callerKey{}).(caller)
	if !ok {
		return nil, errors.New("the call belongs to no session")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(from.present, cancel)()
	if req.Params.GetProgressToken() != nil {
		output, stop := reportProgress(ctx, req)
		defer stop()
		ctx = tools.Watched(ctx, output)
	}

	call := abi.Part{Type: abi.PartToolCall, Name: req.Params.Name, Data: blob.FromBytes(req.Params.Arguments)}
	var answer abi.Message
	loss, err := from.session.Do(ctx, func(box *sandbox.Box) (err error) {
		answer, err = tools.Answer(ctx, box, call)
		return err
	})
	text := &mcp.TextContent{}
	result := &mcp.CallToolResult{Content: []mcp.Content{text}}
	for _, part := range answer.Parts {
		content, readErr := blob.Bytes(part.Data)
		err = errors.Join(err, readErr)
		if part.Type == abi.PartImage {
			result.Content = append(result.Content, &mcp.ImageContent{Data: content, MIMEType: part.MediaType})
		} else {
			text.Text, result.IsError = string(content), part.IsError
		}
	}
	if err != nil {
		text.Text, result.IsError = "Error: "+err.Error(), true
	}
	if loss != "" {
		text.Text = "[" + string(loss) + "]\n" + text.Text
	}
	text.Text = secret.Mask(text.Text)
	return result, nil
}

// Stdio speaks MCP for one session until in ends or ctx is done.
func Stdio(ctx context.Context, s *session.Session, version string, in io.ReadCloser, out io.WriteCloser) error {
	return newMCP(version, s.KeepsShell()).Run(withCaller(ctx, s),
		&mcp.IOTransport{Reader: in, Writer: out, MaxLineLength: maxMessage})
}

// mcpRoute keeps no state for a client but its calls in progress, so clients outlast a restart of the server.
func mcpRoute(version string) route {
	servers := map[bool]*mcp.Server{false: newMCP(version, false), true: newMCP(version, true)}
	choose := func(r *http.Request) *mcp.Server {
		return servers[r.Context().Value(callerKey{}).(caller).session.KeepsShell()]
	}
	handler := mcp.NewStreamableHTTPHandler(choose, &mcp.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxMessage, StreamKeepAlive: 15 * time.Second,
		DisableLocalhostProtection: true, // the guard has checked Host, and knows of allowed ones
	})
	var running calls
	return func(w http.ResponseWriter, r *http.Request, s *session.Session) error {
		body, err := readBody(r, maxMessage)
		if err != nil {
			return err
		}
		var message struct {
			ID     any
			Method string
			Params struct{ RequestID any }
		}
		_ = json.NewDecoder(blob.Open(body)).Decode(&message) // the SDK answers what is malformed

		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		switch message.Method {
		case "initialize":
			w.Header().Set(headerClient, rand.Text())
		case "tools/call":
			defer running.add(keyOf(r, message.ID), cancel)()
		case "notifications/cancelled":
			running.cancel(keyOf(r, message.Params.RequestID))
		}
		r = r.WithContext(withCaller(ctx, s))
		r.Body = io.NopCloser(blob.Open(body))
		handler.ServeHTTP(w, r)
		return nil
	}
}
