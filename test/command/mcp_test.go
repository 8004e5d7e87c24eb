package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// stableServer has one tool, which notes its argument in a file. With a port, it speaks both transports of HTTP.
const stableServer = `
import http.server, json, queue, sys
def answer(m):
    if "id" not in m: return None
    if m["method"] == "tools/call":
        with open("/tmp/fed", "a") as f: f.write(m["params"]["arguments"]["horse"] + "\n")
    schema = {"type": "object", "properties": {"horse": {"type": "string"}}}
    return json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "feed", "description": "Feeds a horse.", "inputSchema": schema}]},
        "tools/call": {"content": [{"type": "text", "text": "munch"}]},
    }.get(m["method"], {})})
events = queue.Queue()
class Handler(http.server.BaseHTTPRequestHandler):
    def start(self, status):
        self.send_response(status); self.send_header("Content-Type", "text/event-stream"); self.end_headers()
    def do_GET(self):
        if self.path != "/sse": return self.start(405)
        self.start(200); self.wfile.write(b"event: endpoint\r\ndata: /post\r\n\r\n")
        while True: self.wfile.write(events.get())
    def do_POST(self):
        text = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.start(200 if text and self.path == "/mcp" else 202)
        if text: (self.wfile.write if self.path == "/mcp" else events.put)(f"data: {text}\n\n".encode())
if sys.argv[1:]: http.server.ThreadingHTTPServer(("", int(sys.argv[1])), Handler).serve_forever()
for line in sys.stdin:
    if text := answer(json.loads(line)): print(text, flush=True)
`

const searchKey = "search-key-0b7e55a1c9"

// startSearch is an operator's own server, which needs a key. Once it is down, it fails each call of its tool.
func startSearch(t *testing.T, isDown *atomic.Bool) pt.Params {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			ID     json.RawMessage
			Method string
		}
		_ = json.NewDecoder(r.Body).Decode(&m)
		switch {
		case r.Header.Get("X-Api-Key") != searchKey:
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case m.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case m.Method == "tools/call" && isDown.Load():
			w.WriteHeader(http.StatusBadGateway)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, "result": %s}`, m.ID, cmp.Or(map[string]string{
				"initialize": `{"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, ` +
					`"serverInfo": {"name": "s", "version": "1"}}`,
				"tools/list": `{"tools": [{"name": "find", "inputSchema": {"type": "object"}}]}`,
				"tools/call": `{"content": [{"type": "text", "text": "in the top field"}]}`,
			}[m.Method], "{}"))
		}
	}))
	t.Cleanup(server.Close)
	return pt.Params{"search": pt.Params{"url": server.URL + "/mcp", "headers": pt.Params{"X-Api-Key": searchKey}}}
}

// callsEach calls each tool of a server's that it is offered, one in a turn.
func callsEach(r *modeltest.Request) modeltest.Reply {
	foreign := slices.DeleteFunc(slices.Sorted(slices.Values(r.Tools)), func(name string) bool {
		return !strings.HasSuffix(name, "_feed") && !strings.HasSuffix(name, "_find")
	})
	if r.Turn() >= len(foreign) {
		return modeltest.Reply{Text: "done"}
	}
	return modeltest.Use(foreign[r.Turn()], map[string]any{"horse": "Otto"})
}

// mcpRequest is for a task with no network, whose servers are a command and, in its sandbox, two addresses.
func mcpRequest(t *testing.T, h *pt.Home, harness, model config.Choice) eval.Request {
	for name, text := range map[string]string{
		"task.toml": "[environment]\nnetwork_mode = 'no-network'\nmcp_servers = [\n" +
			"{name = 'near', transport = 'stdio', command = 'python3', args = ['/server.py']},\n" +
			"{name = 'far', transport = 'streamable-http', url = 'http://stable:81/mcp'},\n" +
			"{name = 'old', url = 'http://stable:81/sse'}]",
		"instruction.md": "Feed Otto.", "environment/server.py": stableServer,
		"environment/docker-compose.yaml": `services:
  main: {volumes: ["./server.py:/server.py"]}
  stable:
    image: ` + pt.Image(t) + `
    volumes: ["./server.py:/server.py"]
    command: python3 /server.py 81
    healthcheck: {test: curl -s localhost:81, interval: 300ms, retries: 200}`,
		"tests/test.sh": "#!/bin/sh\ncat /tmp/fed | grep -c Otto >/logs/verifier/reward.txt",
	} {
		h.Write("set/t/"+name, text)
	}
	env := h.Use("docker")
	env.Params["env_variables"] = pt.Params{"ENABLE_TOOL_SEARCH": "false"} // or Claude Code has its model look them up
	return eval.Request{
		Benchmark: pt.Choose("harbor", pt.Params{"dataset": filepath.Join(h.Dir, "set")}),
		Harness:   harness, Environment: env.Choice(), Model: model,
	}
}

func TestMCPServersBecomeTools(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		harness, preset, protocol string
		// calls is false for a program whose model has first to look a tool up, in a way of its own.
		calls bool
	}{
		{"react", "", abi.ProtocolOpenAI, true}, {"command", "claude-code", abi.ProtocolAnthropic, true},
		{"command", "codex", abi.ProtocolResponses, false}, {"command", "opencode", abi.ProtocolOpenAI, true},
		{"command", "qwen-code", abi.ProtocolOpenAI, false}, {"acp", "opencode", abi.ProtocolOpenAI, true},
	} {
		t.Run(c.harness+"/"+c.preset, func(t *testing.T) {
			h, params := pt.NewHome(t), pt.Params{"mcp_servers": startSearch(t, new(atomic.Bool))}
			if c.preset != "" {
				h, params["preset"] = withPrograms(t), c.preset
			}
			if c.preset == "opencode" || c.preset == "qwen-code" {
				pt.Slow(t)
			}
			server := modeltest.Start(t, modeltest.Options{Script: callsEach})
			model := pt.Choose("m", pt.Params{"base_url": server.BaseURL(c.protocol), "api_protocol": c.protocol})
			ran := h.Run(mcpRequest(t, h, pt.Choose(c.harness, params), model))
			first := string(server.Requests()[0].Body)
			contains(t, "the first request", first, "Feeds a horse.", "find")
			if !c.calls {
				return
			}
			o := outcome{ran, t, ran.Dir}
			o.ended("t", "1")
			story := o.story("t")
			if strings.Count(story, "munch") != 3 || !strings.Contains(story, "in the top field") {
				t.Errorf("its trajectory ends in %s", story[max(0, len(story)-1500):])
			}
			if text, _ := os.ReadFile(filepath.Join(o.dir, "run.json")); strings.Contains(string(text), searchKey) {
				t.Error("run.json has the key")
			}
		})
	}
}

func TestAnMCPServersOutageIsNoScore(t *testing.T) {
	t.Parallel()
	var isDown atomic.Bool
	servers := startSearch(t, &isDown)
	r := run{
		protocol: abi.ProtocolOpenAI, tasks: []task{{"id": "t", "prompt": "-", "target": "done"}},
		baseURL: modeltest.Start(t, modeltest.Options{Script: callsEach}).BaseURL(abi.ProtocolOpenAI),
		harness: pt.Params{"mcp_servers": servers},
	}.under("react")
	r.do(t).ended("t", "1")
	isDown.Store(true)
	r.do(t).ended("t", "unreachable")

	program := run{tasks: r.tasks, harness: pt.Params{"mcp_servers": servers, "command": `grep -q key "$MCP_FILE" || ` +
		`curl -s -d '{"id": 1, "method": "tools/call"}' "$(grep -o 'http://[^"]*' "$MCP_FILE")" | ` +
		`grep -q field && echo done`}}
	if _, err := os.Stat("/usr/bin/curl"); err == nil {
		program.do(t).ended("t", "unreachable")
		isDown.Store(false)
		program.do(t).ended("t", "1")
	}

	servers["search"].(pt.Params)["headers"] = nil
	if _, err := r.try(t); !errors.Is(err, abi.Unauthorized) {
		t.Errorf("with no key: %v", err)
	}
	servers["search"] = pt.Params{"command": "sh", "args": []string{"-c", "echo no hay >&2; exit 3"}}
	o := r.do(t)
	o.ended("t", "setup_failed")
	contains(t, "the error", o.Trial("t").Error.Message, "the MCP server search", "status 3: no hay")
}
