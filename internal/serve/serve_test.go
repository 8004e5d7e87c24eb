package serve_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"
	"go.yaml.in/yaml/v3"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/serve"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const token = "test-token-0123456789"

var must = paddocktest.Must

type server struct {
	*testing.T
	*session.Manager
	address string
	stop    func()
}

func start(t *testing.T, home *paddocktest.Home) server {
	m, err := home.App().Sessions.Open(t.Context(), session.Request{
		Environment: config.Choice{Ref: "local"},
		Settings:    paddocktest.Choose("", paddocktest.Params{"max_file_mib": 1, "max_sessions": 2}).Layers,
	})
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- serve.Serve(ctx, l,
			serve.Options{
				Sessions: func() (*session.Manager, error) { return m, nil },
				Token:    token, Hosts: []string{"proxy.test"}, Log: zerolog.Nop(),
			})
	}()
	s := server{t, m, l.Addr().String(), sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		must(t, <-done)
	})}
	t.Cleanup(s.stop)
	return s
}

// call sends "METHOD /path" with the token, and checks the reply's status, and its
// body against the OpenAPI description. Headers are names and values.
func (s server) call(status int, line, body string, headers ...string) (string, http.Header) {
	s.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(s.Context(), method, "http://"+s.address+path, strings.NewReader(body))
	must(s, err)
	req.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	res, err := http.DefaultClient.Do(req)
	must(s, err)
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	must(s, err)
	if res.StatusCode != status {
		s.Errorf("%s %q: got %d, want %d: %.300s", line, headers, res.StatusCode, status, text)
	}
	if res.Header.Get("Content-Type") == "application/json" {
		s.checkSchema(req, res.StatusCode, text)
	}
	return string(text), res.Header
}

type object = map[string]any

func description(t testing.TB) (doc object) {
	text, err := os.ReadFile("openapi.yaml")
	must(t, err)
	must(t, yaml.Unmarshal(text, &doc))
	return doc
}

func (s server) checkSchema(req *http.Request, status int, body []byte) {
	s.Helper()
	doc, at := description(s), "#/components/responses/Error"
	if status == http.StatusOK {
		parts := strings.Split(req.URL.EscapedPath(), "/")
		if len(parts) > 2 {
			parts[2] = "%7Bid%7D"
		}
		at = "#/paths/" + strings.Join(parts, "~1") + "/" + strings.ToLower(req.Method) + "/responses/200"
	}
	doc["$ref"] = at + "/content/application~1json/schema"
	schema, err := config.Compile([]byte(paddocktest.JSON(doc)))
	must(s, err)
	var value any
	must(s, json.Unmarshal(body, &value))
	if err := schema.Validate(value); err != nil {
		s.Errorf("%s %s: %v", req.Method, req.URL, err)
	}
}

func (s server) sh(name, line string) string {
	s.Helper()
	text, _ := s.call(200, "POST /sessions/"+name+"/exec",
		paddocktest.JSON(object{"command": line, "timeout_seconds": 120}))
	var result struct{ Stdout string }
	must(s, json.Unmarshal([]byte(text), &result))
	return result.Stdout
}

func (s server) sandboxes() []abi.Sandbox {
	found, err := s.Provider.List(s.Context(), nil)
	must(s, err)
	return found
}

func (s server) run(name string, test func(server)) {
	s.Run(name, func(t *testing.T) {
		test(server{t, s.Manager, s.address, s.stop})
		infos, err := s.List(t.Context())
		must(t, err)
		for _, info := range infos {
			named, err := s.Open(info.Name)
			must(t, err)
			_, err = named.Close(t.Context(), true)
			must(t, err)
		}
	})
}

func TestServer(t *testing.T) {
	t.Parallel()
	s := start(t, paddocktest.NewHome(t))
	s.run("guards", testGuards)
	s.run("refusals", testQuickRefusals)
	s.run("commands", testCommands)
	s.run("live", testLiveOutput)
	s.run("files", testFiles)
	s.run("mcp", testMCP)
}

func testGuards(s server) {
	var described []string
	for path, item := range description(s)["paths"].(object) {
		for method := range maps.Keys(item.(object)) {
			if method != "parameters" {
				described = append(described, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(described)
	if !slices.Equal(described, serve.Routes()) {
		s.Errorf("described %q\nserved %q", described, serve.Routes())
	}
	for _, route := range described {
		route = strings.Replace(route, "{id}", "a", 1)
		for _, bad := range []string{"", "Bearer", "Bearer wrong", "Basic " + token} {
			s.call(401, route+"?token="+token, "", "Authorization", bad)
		}
		s.call(403, route, "", "Host", "stranger.test")
		s.call(403, route, "", "Origin", "http://stranger.test")
	}
	for _, origin := range []string{"null", "http://127.0.0.1:1", "http://" + s.address + ".test"} {
		s.call(403, "GET /sessions", "", "Origin", origin)
	}
	s.call(403, "GET /", "", "Host", "localhost.stranger.test")
	s.call(200, "GET /sessions", "", "Origin", "http://"+s.address)
	s.call(200, "GET /sessions", "", "Host", "proxy.test", "Origin", "https://proxy.test")
	for _, file := range []string{"", "page.js", "api.js", "page.css", "openapi.yaml"} {
		_, header := s.call(200, "GET /"+file, "", "Authorization", "")
		paddocktest.Contains(s, header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
	}
	if found := s.sandboxes(); len(found) > 0 {
		s.Errorf("refused requests made %v", found)
	}
}

// raw sends the start of a request, and returns the connection.
func (s server) raw(line string, length int, body string) *net.TCPConn {
	conn, err := net.Dial("tcp", s.address)
	must(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	must(s, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	_, err = fmt.Fprintf(conn,
		"%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
			"Accept: application/json, text/event-stream\r\nContent-Length: %d\r\n\r\n%s", line, token, length, body)
	must(s, err)
	return conn.(*net.TCPConn)
}

func (s server) wantStatus(conn net.Conn, want string) {
	s.Helper()
	if got, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(got, want) {
		s.Errorf("got %q, %v; want %s", got, err, want)
	}
}

func testQuickRefusals(s server) {
	for _, line := range []string{
		"PUT /sessions/a/files/content?path=f", "POST /sessions/a/exec", "POST /sessions/a/mcp",
	} {
		s.wantStatus(s.raw(line, 17<<20, ""), "413")
	}
	s.wantStatus(s.raw("PUT /sessions/a/files/content?path=../f", 10, ""), "403")
	s.sh("a", "echo kept >f")
	cut := s.raw("PUT /sessions/a/files/content?path=f", 10, "half")
	must(s, cut.CloseWrite())
	s.wantStatus(cut, "400")
	if s.sh("a", "cat f") != "kept\n" {
		s.Error("an upload that broke off changed the file")
	}
	s.sh("b", ":")
	s.call(429, "POST /sessions/c/exec", `{"command": ":"}`)
}

func testCommands(s server) {
	const exec = "POST /sessions/user:4%2F2/exec"
	s.call(404, "GET /sessions/user:4%2F2", "")
	if text, header := s.call(405, "GET /sessions/a/exec", ""); header.Get("Allow") != "POST" ||
		!strings.Contains(text, `"code":"wrong_method"`) {
		s.Errorf("a wrong method: got %s, and %v", text, header)
	}
	missing, _ := s.call(404, "GET /sesions", "")
	paddocktest.Contains(s, missing, `"code":"not_found"`)
	text, _ := s.call(200, exec,
		`{"argv": ["sh", "-c", "cat; printf $V >&2; exit 3"], "env": {"V": "v"}, "stdin_base64": "/wA="}`)
	paddocktest.Contains(s, text, `"exit_code":3`, `"stdout_base64":"/wA="`, `"stderr":"v"`, `"state_lost":false`)
	text, _ = s.call(200, exec, `{"command": "sleep 600", "timeout_seconds": 0.01}`)
	paddocktest.Contains(s, text, `"exit_code":124,"timed_out":true`)
	for _, bad := range []string{
		"", "{}", `{"command": ":", "argv": [":"]}`, `{"comand": ":"}`, `{"command": ":"} x`,
		`{"command": ":", "timeout_seconds": -1}`,
	} {
		s.call(400, exec, bad)
	}
	secret.Register("a-provider-key")
	if got := s.sh("user:4%2F2", "echo a-provider-key"); got != secret.Masked+"\n" {
		s.Errorf("got %q", got)
	}
	text, _ = s.call(200, "GET /sessions/user:4%2F2", "")
	paddocktest.Contains(s, text, `"name":"user:4/2"`, `"state":"running"`)
	s.call(200, "POST /sessions/user:4%2F2/inspect", "")
	s.call(501, "POST /sessions/user:4%2F2/pause", "")
	s.call(204, "DELETE /sessions/user:4%2F2", "")
	if found := s.sandboxes(); len(found) > 0 {
		s.Errorf("left %v", found)
	}
}

func testFiles(s server) {
	const files, page = " /sessions/a/files", "<script>alert(1)</script>\x00\xff"
	closed, _ := s.call(404, "GET"+files+"?create=false", "")
	paddocktest.Contains(s, closed, `"code":"closed"`)
	if len(s.sandboxes()) > 0 {
		s.Error("create=false made a sandbox")
	}
	s.call(204, "PUT"+files+"/content?path=d/x.html", "first", "If-None-Match", "*")
	s.call(204, "PUT"+files+"/content?path=d/x.html&create=false", page)
	s.call(412, "PUT"+files+"/content?path=d/x.html", "third", "If-None-Match", "*")
	s.call(412, "DELETE"+files+"?path=d&kind=file&recursive=true", "")
	s.call(400, "DELETE"+files+"?path=d&kind=folder", "")
	s.call(400, "PUT"+files+"/content?path="+strings.Repeat("n", 300), page)
	s.call(200, "GET"+files+"?path=/", "")
	s.call(204, "POST"+files+"/folder?path=e", "")
	s.call(204, "POST"+files+"/rename?path=d/x.html&to=e/%22%0A%C3%A9.html", "")
	text, header := s.call(200, "GET"+files+"/content?path=e/%22%0A%C3%A9.html", "")
	if text != page || header.Get("Content-Type") != "application/octet-stream" ||
		header.Get("X-Content-Type-Options") != "nosniff" ||
		header.Get("Content-Disposition") != "attachment; filename*=utf-8''%22%0A%C3%A9.html" ||
		!strings.Contains(header.Get("Content-Security-Policy"), "sandbox") {
		s.Errorf("got %q, %v", text, header)
	}
	text, _ = s.call(200, "GET"+files, "")
	paddocktest.Contains(s, text, `{"name":"d","kind":"directory"`)
	s.call(409, "DELETE"+files+"?path=e", "")
	s.call(204, "DELETE"+files+"?path=e&recursive=true", "")
	s.call(404, "GET"+files+"?path=e", "")
	s.call(400, "DELETE"+files+"?recursive=true", "")
	s.call(400, "PUT"+files+"/content?path=new/", page)
	s.call(400, "GET"+files+"?path=a;b", "")
	s.call(400, "GET"+files+"?path=100%", "")
	s.sh("a", "ln -s .. up; head -c 1048577 /dev/zero >big")
	s.call(413, "GET"+files+"/content?path=big", "")
	for _, path := range []string{"..", "d/../..", "up"} {
		s.call(403, "GET"+files+"?path="+path, "")
	}
}

type bearer struct{}

func (bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	return http.DefaultTransport.RoundTrip(r)
}

func testMCP(s server) {
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(s.Context(),
		&mcp.StreamableClientTransport{
			Endpoint: "http://" + s.address + "/sessions/a/mcp", HTTPClient: &http.Client{Transport: bearer{}},
		}, nil)
	must(s, err)
	defer func() { must(s, client.Close()) }()
	listed, err := client.ListTools(s.Context(), nil)
	must(s, err)
	paddocktest.Contains(s, paddocktest.JSON(listed), `"execute"`, `"execute_python"`, `"edit_file"`)
	if len(s.sandboxes()) > 0 {
		s.Error("listing tools made a sandbox")
	}
	call := func(tool string, args object) string {
		result, err := client.CallTool(s.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		must(s, err)
		return paddocktest.JSON(result)
	}
	paddocktest.Contains(s, call("execute", object{"command": "echo hi >x.png; cat x.png"}), `hi\n`, "exit code 0")
	paddocktest.Contains(s, call("read_file", object{"file_path": "none"}), `"isError":true`)

	// A person who looks first does not keep the agent from being told.
	must(s, s.Provider.Attach(s.sandboxes()[0]).Destroy(s.Context()))
	_, header := s.call(200, "GET /sessions/a/files", "")
	paddocktest.Contains(s, header.Get("Paddock-State-Lost"), "state was lost")
	paddocktest.Contains(s, call("execute", object{"command": ":"}), "state was lost")
	if text := call("execute", object{"command": ":"}); strings.Contains(text, "lost") {
		s.Errorf("told twice: %s", text)
	}

	// Hanging up ends the command.
	const message = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"execute",` +
		`"arguments":{"command":"echo $$ >pid; exec sleep 600"}}}`
	conn := s.raw("POST /sessions/a/mcp", len(message), message)
	s.sh("a", "until [ -s pid ]; do sleep 0.05; done")
	must(s, conn.Close())
	if s.sh("a", "while kill -0 $(cat pid); do sleep 0.05; done; echo ended") != "ended\n" {
		s.Error("the command outlived its client")
	}

	// A call reports progress, and a cancellation ends it if it is the same client's.
	headers := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	const watched = `{"jsonrpc":"2.0","id":1,"method":"tools/call",
		"params":{"name":"execute","_meta":{"progressToken":7},
"arguments":{"command":"echo $$ >pid2; exec sleep 600"}}}`
	const cancellation = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	lines := bufio.NewScanner(s.raw("POST /sessions/a/mcp", len(watched), watched))
	for lines.Scan() && !strings.Contains(lines.Text(), "notifications/progress") {
	}
	paddocktest.Contains(s, lines.Text(), `"progressToken":7`)
	s.sh("a", "until [ -s pid2 ]; do sleep 0.05; done")
	s.call(202, "POST /sessions/a/mcp", cancellation, append(headers, "Mcp-Session-Id", "another")...)
	s.call(202, "POST /sessions/b/mcp", cancellation, headers...)
	if s.sh("a", "sleep 0.2; kill -0 $(cat pid2) && echo running") != "running\n" {
		s.Error("another's cancellation ended the command")
	}
	s.call(202, "POST /sessions/a/mcp", cancellation, headers...)
	if s.sh("a", "while kill -0 $(cat pid2); do sleep 0.05; done; echo ended") != "ended\n" {
		s.Error("the command outlived its cancellation")
	}
}

func TestARestartedServerFindsItsSessions(t *testing.T) {
	t.Parallel()
	home := paddocktest.NewHome(t)
	first := start(t, home)
	first.sh("a", "echo kept >f")
	first.stop()
	second := start(t, home)
	text, _ := second.call(200, "GET /sessions", "")
	paddocktest.Contains(t, text, `"name":"a"`)
	if second.sh("a", "cat f") != "kept\n" {
		t.Error("the file is gone")
	}
}

func TestToken(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	made, file, err := serve.Token(t.Context(), "", state)
	must(t, err)
	again, _, err := serve.Token(t.Context(), "", state)
	must(t, err)
	info, err := os.Stat(file)
	must(t, err)
	if made != again || info.Mode().Perm() != 0o600 || secret.Mask(made) != secret.Masked {
		t.Errorf("got %q and then %q, in a file of mode %v", made, again, info.Mode())
	}
	for _, bad := range []string{"short", "long enough, but with spaces"} {
		if _, _, err := serve.Token(t.Context(), bad, state); err == nil || strings.Contains(err.Error(), bad) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}
