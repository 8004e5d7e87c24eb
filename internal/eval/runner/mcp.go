package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/eval/blame"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/mcp"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
)

// mcpServer is a task's or the operator's. One that isOutside is reached from the host, and its failure is an outage.
type mcpServer struct {
	abi.MCPServer
	isOutside bool
}

// mcpServers returns those of a step. The operator's takes the place of a task's that has its name.
func (j *Job) mcpServers(step abi.Step) (all []mcpServer) {
	for _, s := range step.MCPServers {
		if _, isReplaced := j.harness.MCPServers[s.Name]; !isReplaced {
			all = append(all, mcpServer{MCPServer: s})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.harness.MCPServers)) {
		s := j.harness.MCPServers[name]
		if s.Name, s.Transport = name, abi.MCPStdio; s.URL != "" {
			s.Transport = abi.MCPHTTP
		}
		all = append(all, mcpServer{s, s.URL != ""})
	}
	return all
}

// mcpTools are those that the host calls for a Harness, in one call of its.
type mcpTools struct {
	mu      sync.Mutex
	clients []*mcp.Client
	listed  []abi.Tool
	byName  map[string]mcpTool
}

type mcpTool struct {
	mcpServer
	client *mcp.Client
	// own is the server's name for it.
	own string
}

func (t *mcpTools) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, client := range t.clients {
		client.Close()
	}
}

func (c *caller) listMCPTools(ctx context.Context, _ abi.Empty) (abi.MCPTools, error) {
	y, t := c.try, &c.mcp
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName != nil {
		return abi.MCPTools{Tools: t.listed}, nil
	}
	t.byName = map[string]mcpTool{}
	for _, server := range y.job.mcpServers(y.task.Steps[y.remaining[0].step]) {
		client, err := c.connect(server)
		if err != nil {
			return abi.MCPTools{}, err
		}
		t.clients = append(t.clients, client)
		offered, err := client.Tools(ctx)
		if err != nil {
			return abi.MCPTools{}, y.failServer(ctx, server, err)
		}
		for _, tool := range offered {
			name := t.freeName(server.Name + "__" + tool.Name)
			t.byName[name], tool.Name = mcpTool{server, client, tool.Name}, name
			t.listed = append(t.listed, tool)
		}
	}
	return abi.MCPTools{Tools: t.listed}, nil
}

func (c *caller) connect(server mcpServer) (client *mcp.Client, err error) {
	if server.isOutside {
		transport, err := c.try.job.Provider.Transport()
		return mcp.Connect(c.try.ctx, transport, server.MCPServer), err
	}
	err = c.use("", func(box *sandbox.Box) error {
		if server.Transport == abi.MCPStdio {
			client = mcp.Start(c.try.ctx, box, append([]string{server.Command}, server.Args...))
		} else {
			client = mcp.Connect(c.try.ctx, mcp.Inside(c.try.ctx, box), server.MCPServer)
		}
		return nil
	})
	return client, err
}

// failServer ends the try, since an agent that lacks its tools through no fault of its own must not be scored.
func (y *try) failServer(ctx context.Context, server mcpServer, err error) error {
	code := abi.SetupFailed
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, mcp.Status(http.StatusUnauthorized)) && server.isOutside:
		code = abi.Unauthorized
	case server.isOutside:
		code = abi.Unreachable
	}
	failure := abi.Errorf(code, "the MCP server %s: %v", server.Name, err)
	y.fail(y.remaining[0].phase, failure)
	return failure
}

// freeName returns one that every protocol allows, and that no other tool has.
func (t *mcpTools) freeName(wanted string) string {
	wanted = strings.Map(func(c rune) rune {
		if c == '-' || abi.IsVariableName("_"+string(c)) {
			return c
		}
		return '_'
	}, wanted)
	name := wanted[:min(len(wanted), 64)]
	for n := 2; t.byName[name].client != nil; n++ {
		name = fmt.Sprintf("%.59s_%d", wanted, n)
	}
	return name
}

// callMCP reports whether the tool is a server's. A server in the sandbox may have been the agent's to break, so its
// failure is only a result.
func (c *caller) callMCP(ctx context.Context, call abi.Part) (result abi.Message, ok bool, err error) {
	c.mcp.mu.Lock()
	tool, ok := c.mcp.byName[call.Name]
	c.mcp.mu.Unlock()
	if !ok {
		return result, false, nil
	}
	arguments, err := blob.String(call.Data)
	if arguments = cmp.Or(strings.TrimSpace(arguments), "{}"); arguments[0] != '{' || !json.Valid([]byte(arguments)) {
		return tools.Foreign(call, "Error: the arguments must be one JSON object", true, nil), true, err
	}
	r, err := tool.client.Call(ctx, tool.own, json.RawMessage(arguments))
	for tries := 1; tool.isOutside && isBusy(err) && tries < 6 && sandbox.Backoff.Sleep(ctx, tries); tries++ {
		r, err = tool.client.Call(ctx, tool.own, json.RawMessage(arguments))
	}
	switch _, isRefusal := errors.AsType[*mcp.Refusal](err); {
	case ctx.Err() != nil:
		return result, true, ctx.Err()
	case err != nil && tool.isOutside && !isRefusal && !errors.Is(err, mcp.ErrSlow):
		return result, true, c.try.failServer(ctx, tool.mcpServer, err)
	case blame.IsTransient(err):
		return result, true, c.try.watch(err)
	case err != nil:
		return tools.Foreign(call, secret.Mask("Error: "+err.Error()), true, nil), true, nil
	}
	var texts []string
	var images []abi.Part
	for _, item := range r.Content {
		if item.Type == "image" {
			data := blob.FromBytes(item.Data)
			images = append(images, abi.Part{Type: abi.PartImage, MediaType: item.MimeType, Data: data})
		} else {
			texts = append(texts, cmp.Or(item.Text, item.Resource.Text, item.Resource.URI, item.URI))
		}
	}
	text := cmp.Or(strings.Join(texts, "\n"), string(r.StructuredContent))
	return tools.Foreign(call, text, r.IsError, images), true, nil
}

// isBusy reports whether a server has turned a request away, without acting on it.
func isBusy(err error) bool {
	status, _ := errors.AsType[mcp.Status](err)
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}
