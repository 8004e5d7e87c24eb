package e2btest

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

const envdPort = 49983

type object = map[string]any

// serveSandbox is the service's proxy.
func (s *Server) serveSandbox(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	m := *cmp.Or(s.machines[r.Header.Get("E2b-Sandbox-Id")], &machine{})
	s.mu.Unlock()
	_ = http.NewResponseController(w).EnableFullDuplex() // this server allows it
	w.Header().Set("Connection", "close")                // since the request's body may be left unread
	switch {
	case m.State != "running" || r.Header.Get("E2b-Sandbox-Port") != strconv.Itoa(envdPort):
		refuse(w, http.StatusBadGateway, "The sandbox was not found")
	case r.Header.Get("X-Access-Token") != m.Token:
		refuse(w, http.StatusUnauthorized, "the access token is not valid")
	case r.URL.Path == "/health":
		w.WriteHeader(http.StatusNoContent)
	case !strings.HasPrefix(r.URL.Path, "/process.Process/"): // above all not /init, which asks a cloud for metadata
		http.NotFound(w, r)
	case s.opts.Envd != "":
		m.forward(w, r)
	case r.Header.Get("Content-Type") != "application/connect+json":
		w.WriteHeader(http.StatusUnsupportedMediaType)
	case r.URL.Path == "/process.Process/Start":
		m.start(w, r)
	case r.URL.Path == "/process.Process/StreamInput":
		m.streamInput(w, r)
	default:
		http.NotFound(w, r)
	}
}

// startEnvd runs the real one, which listens on every address: the backend must give each sandbox its own network.
func startEnvd(ctx context.Context, box *sandbox.Box, program string) error {
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	_, err = box.Script(ctx, abi.Command{Stdin: blob.FromBytes(content), TimeoutMS: 60_000, Shell: `
		cat >/usr/bin/envd && chmod 755 /usr/bin/envd || exit
		setsid envd -isnotfc -no-cgroups </dev/null >/dev/null 2>&1 &
		until grep -qi ':C33F .* 0A ' /proc/net/tcp /proc/net/tcp6; do sleep 0.05; done`})
	return err
}

func (m *machine) forward(w http.ResponseWriter, r *http.Request) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			_ = m.box.Dial(r.Context(), "", envdPort, theirs) // the proxy sees it end
			_ = theirs.Close()
		}()
		return ours, nil
	}
	proxy := httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "envd" },
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, FlushInterval: -1,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	proxy.ServeHTTP(w, r)
}

func readFrame(r io.Reader, into any) error {
	var header [5]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	message, err := io.ReadAll(io.LimitReader(r, int64(binary.BigEndian.Uint32(header[1:]))))
	return cmp.Or(err, json.Unmarshal(message, into))
}

// frames writes a response of Connect's, until it is ended.
type frames struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func newFrames(w http.ResponseWriter) *frames {
	w.Header().Set("Content-Type", "application/connect+json")
	return &frames{w: w}
}

const endOfStream = 2

func (f *frames) send(flags byte, message object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.w == nil {
		return
	}
	text, _ := json.Marshal(message) // it is plain data
	// A process outlives its client.
	_, _ = f.w.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text))), text...))
	_ = http.NewResponseController(f.w).Flush()
	if flags == endOfStream {
		f.w = nil
	}
}

func (f *frames) event(kind string, body object) { f.send(0, object{"event": object{kind: body}}) }

func (f *frames) fail(code string, err error) {
	f.send(endOfStream, object{"error": object{"code": code, "message": err.Error()}})
}

// channel is one of a process's two outputs.
type channel struct {
	*frames
	name string
}

func (c channel) Write(p []byte) (int, error) {
	c.event("data", object{c.name: p})
	return len(p), nil
}

func (m *machine) start(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Process struct {
			Cmd, Cwd string
			Args     []string
			Envs     map[string]string
		}
		Stdin bool
	}
	out := newFrames(w)
	if err := readFrame(r.Body, &req); err != nil {
		out.fail("invalid_argument", err)
		return
	}
	p := req.Process
	cmd := abi.Command{Argv: append([]string{p.Cmd}, p.Args...), Cwd: p.Cwd, Env: p.Envs}
	if user, _, ok := r.BasicAuth(); ok && user != "root" {
		out.fail("unauthenticated", fmt.Errorf("invalid username: '%s'", user))
		return
	}
	options, pid := line.Options{Stdout: channel{out, "stdout"}, Stderr: channel{out, "stderr"}}, rand.Int32N(1<<22)+2
	if req.Stdin {
		stdin, feed := io.Pipe()
		options.Stdin = stdin
		m.processes.Store(pid, feed)
	}
	out.event("start", object{"pid": pid})
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		res, err := m.box.Run(context.Background(), cmd, options)
		if stdin, ok := options.Stdin.(io.Closer); ok {
			_ = stdin.Close() // it cannot fail
		}
		switch {
		case err != nil:
			out.fail("unavailable", err)
		case res.ExitCode == 128+9:
			out.event("end", object{"exitCode": -1, "status": "signal: killed"})
		default:
			out.event("end", object{"exitCode": res.ExitCode, "exited": true})
		}
	}()
	select {
	case <-ended:
	case <-r.Context().Done():
	}
	out.send(endOfStream, object{})
}

func (m *machine) streamInput(w http.ResponseWriter, r *http.Request) {
	out := newFrames(w)
	var stdin any
	for {
		var message struct {
			Start *struct{ Process struct{ Pid int32 } }
			Data  struct{ Input struct{ Stdin []byte } }
		}
		if readFrame(r.Body, &message) != nil {
			out.send(0, object{})
			out.send(endOfStream, object{})
			return
		}
		if start := message.Start; start != nil {
			stdin, _ = m.processes.Load(start.Process.Pid)
		} else if stdin == nil {
			out.fail("not_found", errors.New("no such process"))
			return
		} else if _, err := stdin.(io.Writer).Write(message.Data.Input.Stdin); err != nil {
			out.fail("internal", err)
			return
		}
	}
}
