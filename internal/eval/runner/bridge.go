package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox/mcp"
)

// bridge lets an agent program reach the operator's MCP servers by the sandbox's door, during its turn. The program
// chooses neither the address nor the operator's headers, and sees neither.
type bridge struct {
	try       *try
	transport http.RoundTripper
	// servers are by a path that cannot be guessed.
	servers map[string]mcpServer
}

func (c *caller) listMCPServers(ctx context.Context, _ abi.Empty) (listed abi.MCPServers, err error) {
	y := c.try
	b := &bridge{try: y, servers: map[string]mcpServer{}}
	if b.transport, err = y.job.Provider.Transport(); err != nil {
		return listed, err
	}
	for _, server := range y.job.mcpServers(y.task.Steps[y.remaining[0].step]) {
		if !server.isOutside {
			listed.Servers = append(listed.Servers, server.MCPServer)
			continue
		}
		w, err := y.way("")
		if err != nil {
			return listed, err
		}
		address, err := w.door.Open(ctx)
		if err != nil {
			return listed, y.watch(err)
		}
		path := "/mcp/" + rand.Text()
		b.servers[path] = server
		listed.Servers = append(listed.Servers,
			abi.MCPServer{Name: server.Name, Transport: abi.MCPHTTP, URL: "http://" + address + path})
	}
	y.bridge.Store(b)
	return listed, nil
}

var protocolHeaders = []string{"Accept", "Content-Type", "Mcp-Session-Id", "Mcp-Protocol-Version", "Last-Event-Id"}

// serve reports whether the request was for one of the servers.
func (b *bridge) serve(to http.ResponseWriter, r *http.Request) bool {
	server, ok := b.servers[r.URL.Path]
	if !ok {
		return false
	}
	target, err := url.Parse(server.URL)
	if err != nil {
		_ = b.try.failServer(r.Context(), server, errors.New("its url is not valid"))
		return true
	}
	proxy := httputil.ReverseProxy{Transport: b.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0)}
	proxy.Rewrite = func(p *httputil.ProxyRequest) {
		p.Out.URL, p.Out.Host, p.Out.Header = target, "", http.Header{}
		for _, name := range protocolHeaders {
			if value := r.Header.Get(name); value != "" {
				p.Out.Header.Set(name, value)
			}
		}
		for name, value := range server.Headers {
			p.Out.Header.Set(name, value)
		}
	}
	proxy.ModifyResponse = func(res *http.Response) error {
		res.Header.Del("Location") // which may have a key in it
		if res.StatusCode == http.StatusUnauthorized || res.StatusCode > http.StatusNotImplemented {
			return mcp.Status(res.StatusCode)
		}
		return nil
	}
	proxy.ErrorHandler = func(to http.ResponseWriter, r *http.Request, err error) {
		if r.Method == http.MethodPost { // the rest a client does without
			_ = b.try.failServer(r.Context(), server, err)
		}
		to.WriteHeader(http.StatusBadGateway)
	}
	proxy.ServeHTTP(to, r)
	return true
}
