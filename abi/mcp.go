package abi

// FeatureMCP is a Harness's, whose agent can use servers of the Model Context Protocol. One that has a model and
// lacks this is refused a task that has any. It makes one of these requests, with [CapSandbox].
const FeatureMCP Feature = "mcp"

// Requests for a step's servers, and the operator's. What they give lasts as long as the call.
const (
	// RequestMCPTools has the host connect to each. [RequestSandboxTool] then carries out calls of their tools too.
	RequestMCPTools = "mcp.tools" // Empty → MCPTools
	// RequestMCPServers is for a program in the sandbox that connects by itself. The operator's are reached by way of
	// the host, which adds their headers.
	RequestMCPServers = "mcp.servers" // Empty → MCPServers
)

// The transports of an [MCPServer].
const (
	MCPStdio = "stdio"
	MCPHTTP  = "streamable-http"
	MCPSSE   = "sse"
)

// MCPServer is a command in the agent's sandbox, or an address as that sandbox sees it.
type MCPServer struct {
	Name      string            `json:"name"`
	Transport string            `json:"transport"`
	Command   string            `json:"command,omitempty"`
	Args      []string          `json:"args,omitempty"`
	URL       string            `json:"url,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
}

// MCPServers lists some.
type MCPServers struct {
	Servers []MCPServer `json:"servers,omitempty"`
}

// MCPTools are named SERVER__TOOL, as far as models allow.
type MCPTools struct {
	Tools []Tool `json:"tools,omitempty"`
}
