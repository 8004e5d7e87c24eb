// Package serve lends sessions to outside agents: by MCP, by an HTTP API, and to
// people by a page of their files. The API also carries out runs and rollouts.
package serve

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/web"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/session"
)

// Limits on clients.
const (
	// maxMessage bounds a JSON body and an MCP message.
	maxMessage = 16 << 20
	// maxRequests bounds those in progress that work in a session, and maxHeld the rest, which mostly wait.
	maxRequests = 1024
	maxHeld     = 65536
	// stallLimit is how long headers may take, and a body may go without a byte.
	stallLimit = 30 * time.Second
	// shutdownGrace is how long requests in progress get to finish at the end.
	shutdownGrace = 5 * time.Second
)

//go:embed page openapi.yaml
var static embed.FS

// Options set a server up.
type Options struct {
	// Sessions is called for each request that needs one.
	Sessions func() (*session.Manager, error)
	// Eval carries out what Offer allows.
	Eval  *eval.Evaluator
	Offer Offer
	// Token is what every request must bear, but those for the page's own files.
	Token string
	// Hosts are the names, besides localhost, by which the server may be reached.
	Hosts   []string
	Version string
	Log     zerolog.Logger
}

type server struct {
	Options
	busy, held chan struct{}
	// stopping is done once the server is to end.
	stopping context.Context
	// These are by id: the function that cancels a run, an [eval.Rollouts] and a [turn].
	runs, rollouts, turns sync.Map
	// holds has the name of each session that is held, under a channel to close.
	holds sync.Map
}

// route answers for the session that the path names, if it names one.
type route func(http.ResponseWriter, *http.Request, *session.Session) error

// routes are what openapi.yaml describes.
func (s *server) routes() map[string]route {
	return map[string]route{
		"GET /sessions":                      s.list,
		"GET /sessions/{id}":                 s.describe,
		"DELETE /sessions/{id}":              s.close,
		"POST /sessions/{id}/inspect":        s.inspect,
		"POST /sessions/{id}/pause":          s.pause,
		"POST /sessions/{id}/exec":           s.exec,
		"POST /sessions/{id}/mcp":            mcpRoute(s.Version),
		"GET /sessions/{id}/files":           s.listFiles,
		"DELETE /sessions/{id}/files":        s.remove,
		"GET /sessions/{id}/files/content":   s.download,
		"PUT /sessions/{id}/files/content":   s.upload,
		"POST /sessions/{id}/files/folder":   s.makeFolder,
		"POST /sessions/{id}/files/rename":   s.rename,
		"GET /sessions/{id}/ports/{port}":    s.connect,
		"POST /sessions/{id}/hold":           s.hold,
		"POST /runs":                         s.run,
		"DELETE /runs/{run}":                 s.cancelRun,
		"POST /rollouts":                     s.openRollouts,
		"DELETE /rollouts/{rollouts}":        s.closeRollouts,
		"POST /rollouts/{rollouts}/episodes": s.attempt,
		"POST /turns/{turn}/calls":           s.callInTurn,
		"POST /turns/{turn}/answer":          s.answerTurn,
	}
}

// Handler returns the whole server, which is to end when ctx is done.
func Handler(ctx context.Context, o Options) http.Handler {
	s := &server{Options: o, busy: make(chan struct{}, maxRequests), held: make(chan struct{}, maxHeld), stopping: ctx}
	api := http.NewServeMux()
	allowed := map[string][]string{}
	for pattern, answer := range s.routes() {
		method, path, _ := strings.Cut(pattern, " ")
		allowed[path] = append(allowed[path], method)
		api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := s.dispatch(w, r, answer); err != nil {
				s.fail(w, r, err)
			}
		})
	}
	// ServeMux would refuse these in plain text.
	for path, methods := range allowed {
		allow := strings.Join(slices.Sorted(slices.Values(methods)), ", ")
		api.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", allow)
			s.fail(w, r, abi.Errorf(codeWrongMethod, "this route takes %s", allow))
		})
	}
	api.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, abi.Errorf(abi.NotFound, "there is no such route; /openapi.yaml lists them"))
	})
	mux := http.NewServeMux()
	mux.Handle("/", s.authorized(api))
	for address, file := range map[string]struct{ name, kind string }{
		"/{$}": {"page/index.html", "text/html"}, "/page.js": {"page/page.js", "text/javascript"},
		"/page.css": {"page/page.css", "text/css"}, "/openapi.yaml": {"openapi.yaml", "text/plain"},
		"/api.js": {"page/api.js", "text/javascript"},
	} {
		mux.HandleFunc("GET "+address, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", file.kind+"; charset=utf-8")
			w.Header().Set("Content-Security-Policy", pagePolicy)
			http.ServeFileFS(w, r, static, file.name)
		})
	}
	return s.guarded(mux)
}

func (s *server) dispatch(w http.ResponseWriter, r *http.Request, answer route) error {
	// URL.Query passes over what it cannot read, which would turn a path into the workspace.
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return abi.Errorf(abi.Invalid, "the query must be percent-encoded: %.200v", err)
	}
	var named *session.Session
	if id := r.PathValue("id"); id != "" {
		m, err := s.Sessions()
		if err == nil {
			named, err = m.Open(id)
		}
		if err != nil {
			return err
		}
	}
	return answer(w, r, named)
}

// Serve answers on l until ctx is done. Requests then get a moment to finish, and
// are canceled, which ends their commands.
func Serve(ctx context.Context, l net.Listener, o Options) error {
	requests, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var running sync.RWMutex
	handler := Handler(ctx, o)
	srv := &http.Server{
		ReadHeaderTimeout: stallLimit, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return requests },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if running.TryRLock() {
				defer running.RUnlock()
				handler.ServeHTTP(w, r)
			}
		}),
	}
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, stop := context.WithTimeout(requests, shutdownGrace)
	defer stop()
	err := srv.Shutdown(grace)
	cancel()
	if err != nil {
		err = srv.Close()
	}
	running.Lock() // neither waits for every handler
	return err
}

const codeWrongMethod abi.Code = "wrong_method"

// statuses are the HTTP statuses of errors. Any other is 500.
var statuses = map[abi.Code]int{
	abi.Invalid: http.StatusBadRequest, abi.IsDirectory: http.StatusBadRequest,
	abi.BadSettings: http.StatusBadRequest,
	codeWrongMethod: http.StatusMethodNotAllowed, web.NoToken: http.StatusUnauthorized,
	abi.Denied: http.StatusForbidden, abi.Permission: http.StatusForbidden, abi.NotFound: http.StatusNotFound,
	session.Exists: http.StatusConflict, abi.Gone: http.StatusGone, session.Closed: http.StatusNotFound,
	session.Unmet: http.StatusPreconditionFailed, abi.TooLarge: http.StatusRequestEntityTooLarge,
	abi.LimitReached: http.StatusTooManyRequests, abi.Unsupported: http.StatusNotImplemented,
	abi.Canceled: http.StatusServiceUnavailable,
	abi.Timeout:  http.StatusGatewayTimeout,
	// It is the server's own key that a provider refuses, and not the client's.
	abi.Unreachable: http.StatusBadGateway, abi.StartFailed: http.StatusBadGateway,
	abi.Unauthorized: http.StatusBadGateway,
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := abi.AsError(err)
	status, known := statuses[failure.Code]
	if !known {
		status = http.StatusInternalServerError
	}
	if status >= http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		s.Log.Warn().Msgf("%s %.200s: %v", r.Method, r.URL.EscapedPath(), err)
	}
	if r.ContentLength != 0 {
		w.Header().Set("Connection", "close") // or the server would wait for the body before it answered
	}
	reply(w, status, map[string]*abi.Error{"error": failure})
}

func reply(w http.ResponseWriter, status int, body any) {
	text, _ := json.Marshal(body) // each is plain data
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(secret.MaskBytes(text), '\n')) // a client that has gone cannot be told
}
