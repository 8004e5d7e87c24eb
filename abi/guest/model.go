package guest

import (
	"context"

	"github.com/paddock-run/paddock/abi"
)

// Send adds to a conversation and returns the model's turn.
func Send(ctx context.Context, send abi.ModelSend) (abi.ModelReply, error) {
	return Request[abi.ModelReply](ctx, abi.RequestModelSend, send)
}

// CallTool runs one of the host's agent tools, and returns the message that
// answers the call. A mistake of the model's is such a message, not an error.
func CallTool(ctx context.Context, call abi.Part) (abi.Message, error) {
	return Request[abi.Message](ctx, abi.RequestSandboxTool, call)
}

// Endpoint says where an agent program can reach the agent's model.
func Endpoint(ctx context.Context) (abi.ModelEndpoint, error) {
	return Request[abi.ModelEndpoint](ctx, abi.RequestModelEndpoint, abi.ModelRole{})
}

// Relayed says what the relay has carried in this call.
func Relayed(ctx context.Context) (abi.Relayed, error) {
	return Request[abi.Relayed](ctx, abi.RequestModelRelayed, abi.Empty{})
}

// Report records what an agent program did.
func Report(ctx context.Context, report abi.ModelReport) error {
	return do(ctx, abi.RequestModelReport, report)
}

// MCPTools has the host connect to the agent's MCP servers. [CallTool] then calls their tools too.
func MCPTools(ctx context.Context) ([]abi.Tool, error) {
	listed, err := Request[abi.MCPTools](ctx, abi.RequestMCPTools, abi.Empty{})
	return listed.Tools, err
}

// MCPServers returns those servers, as a program in the sandbox reaches them.
func MCPServers(ctx context.Context) ([]abi.MCPServer, error) {
	listed, err := Request[abi.MCPServers](ctx, abi.RequestMCPServers, abi.Empty{})
	return listed.Servers, err
}
