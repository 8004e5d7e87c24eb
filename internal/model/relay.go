package model

import (
	"context"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// Relay serves the requests of one agent program, which holds a token and never a key. It translates
// no protocol. It is safe for concurrent use once its fields are set.
type Relay struct {
	// Clients are those of the models that the program may call.
	Clients []*Client
	// Protocol is the one that the program has been told to speak.
	Protocol string
	// Token must come as the key, or as the first segment of the path.
	Token string
	// WebSearch leaves in requests what has the vendor search or fetch from the web.
	WebSearch bool
	// Turn is given each request for a reply. It must call [Call.Finish], usually after [Call.Pass].
	Turn func(context.Context, *Call)
	// Refused is told of each request that the relay itself turns away.
	Refused func(error)

	once sync.Once
	room *semaphore.Weighted
}

// maxHeld bounds the bytes of one program's requests under way. More wait.
const maxHeld = 2 * maxConversation

// routes are all that is passed on, each with its protocol. Those that are not a protocol's own count tokens.
var routes = map[string]string{
	chatPath:      abi.ProtocolOpenAI,
	responsesPath: abi.ProtocolResponses, "/responses/input_tokens": abi.ProtocolResponses,
	"/messages": abi.ProtocolAnthropic, "/messages/count_tokens": abi.ProtocolAnthropic,
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	route, hasToken := r.authenticate(req)
	name, isListing := strings.CutPrefix(route+"/", "/models/")
	switch {
	case req.Method == http.MethodHead: // programs ask so whether anything is there
	case !hasToken:
		r.refuse(w, http.StatusUnauthorized, "the request does not have this trial's token as its key")
	case req.Method == http.MethodGet && isListing:
		r.list(w, strings.TrimSuffix(name, "/"))
	case req.Method != http.MethodPost || routes[route] == "":
		r.refuse(w, http.StatusNotFound, "%.20s %.200q is not a route that it serves", req.Method, req.URL.Path)
	default:
		r.post(w, req, route)
	}
}

// authenticate returns a request's route, with no "/v1".
func (r *Relay) authenticate(req *http.Request) (route string, ok bool) {
	route = req.URL.Path
	segment, rest, _ := strings.Cut(strings.TrimPrefix(route, "/"), "/")
	isToken := func(text string) bool { return subtle.ConstantTimeCompare([]byte(text), []byte(r.Token)) == 1 }
	if ok = isToken(segment); ok {
		route = "/" + rest
	}
	_, bearer, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	ok = ok || slices.ContainsFunc([]string{bearer, req.Header.Get("X-Api-Key"), req.Header.Get("Api-Key")}, isToken)
	return strings.TrimPrefix(route, "/v1"), ok
}

func (r *Relay) refuse(w http.ResponseWriter, status int, format string, args ...any) {
	err := fmt.Errorf("the relay refused a request: "+format, args...)
	r.Refused(err)
	WriteError(w, status, err)
}

// WriteError answers a program with an error in a shape that the clients of every protocol read.
func WriteError(w http.ResponseWriter, status int, err error) {
	kind := "invalid_request_error"
	if status >= 500 {
		kind = "api_error"
	}
	writeJSON(w, status, encode(map[string]any{
		"type": "error", "error": map[string]string{"type": kind, "message": err.Error()},
	}))
}

// writeJSON masks secrets, since some servers repeat the key.
func writeJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, secret.Mask(body)) // a program that has gone needs no answer
}

// list describes the models that may be called, or one of them, as both vendors do. The server's own
// list would show what else the key can reach.
func (r *Relay) list(w http.ResponseWriter, name string) {
	var models []any
	for _, c := range r.Clients {
		entry := map[string]any{
			"id": c.Model, "object": "model", "created": 0, "owned_by": "paddock",
			"type": "model", "display_name": c.Model, "created_at": time.Unix(0, 0).UTC(),
		}
		if c.Model == name {
			writeJSON(w, http.StatusOK, encode(entry))
			return
		}
		models = append(models, entry)
	}
	if name != "" {
		r.refuseModel(w, name)
		return
	}
	writeJSON(w, http.StatusOK, encode(map[string]any{"object": "list", "data": models, "has_more": false}))
}

func (r *Relay) refuseModel(w http.ResponseWriter, name string) {
	r.refuse(w, http.StatusNotFound, "the model %.200q is not the run's, which is %q, and is not in other_models",
		name, r.Clients[0].Model)
}

func (r *Relay) post(w http.ResponseWriter, req *http.Request, route string) {
	size := req.ContentLength
	if size < 0 || size > maxConversation {
		size = maxConversation
	}
	r.once.Do(func() { r.room = semaphore.NewWeighted(maxHeld) })
	if r.room.Acquire(req.Context(), size) != nil {
		return
	}
	defer r.room.Release(size)
	fields, err := readFields(req.Body, size)
	if err != nil {
		r.refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	name := stringOf(fields["model"])
	at := slices.IndexFunc(r.Clients, func(c *Client) bool { return c.Model == name || name == "" })
	if at < 0 {
		r.refuseModel(w, name)
		return
	}
	call := &Call{Client: r.Clients[at].speaking(route), fields: fields}
	if err := call.confine(r.WebSearch); err != nil {
		r.refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	call.Client.takeHeaders(req.Header)
	if route != routeOf(routes[route]) {
		call.count(req.Context(), w)
		return
	}
	call.Client.outlet = &outlet{w: w, hidesUsage: call.applyParams(), untold: routes[route] != r.Protocol}
	r.Turn(req.Context(), call)
}

// speaking returns a copy of the client that posts to one of the [routes].
func (c *Client) speaking(route string) *Client {
	via, address := *c, *c.url
	address.Path, address.RawPath = c.api()+route, ""
	via.Protocol, via.url, via.header = routes[route], &address, c.header.Clone()
	via.protocol = map[string]protocol{
		abi.ProtocolOpenAI: openAI{}, abi.ProtocolResponses: responses{}, abi.ProtocolAnthropic: anthropic{},
	}[via.Protocol]
	if isAnthropic := via.Protocol == abi.ProtocolAnthropic; isAnthropic != (c.Protocol == abi.ProtocolAnthropic) {
		via.setHeaders(isAnthropic)
	}
	return &via
}

// takeHeaders adds those of a program's that choose features, unless the operator has set them.
func (c *Client) takeHeaders(from http.Header) {
	for _, name := range []string{"Anthropic-Beta", "Anthropic-Version", "Openai-Beta", "User-Agent"} {
		if values := from[name]; values != nil {
			c.header[name] = values
		}
	}
	for name, value := range c.Headers {
		c.header.Set(name, value)
	}
}

// ChooseProtocol returns the one of a program's protocols that it is to speak: the client's own, or else the first
// that the server has. It asks with a request that no server would take. One that cannot be asked may have any.
func (c *Client) ChooseProtocol(ctx context.Context, spoken []string) (string, error) {
	if spoken == nil || slices.Contains(spoken, c.ProgramProtocol) {
		spoken = []string{c.ProgramProtocol}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var lacks []string
	for _, protocol := range spoken {
		via := c.speaking(routeOf(protocol))
		status, text, _ := via.ask(ctx, body{
			pieces: []string{`{"messages":0,"input":0,"model":`, encode(c.Model), "}"},
		})
		if status != http.StatusNotFound && status != http.StatusMethodNotAllowed &&
			status != http.StatusNotImplemented {
			return protocol, nil
		}
		said := parseRefusal(text)
		lacks = append(lacks, via.errorf(abi.BadSettings, "HTTP %d: %s", status, said.message).Error())
	}
	return "", abi.Errorf(abi.BadSettings, "the agent program speaks %s, which the server does not serve for this "+
		"model, and Paddock translates no protocol: %s", strings.Join(spoken, " or "), strings.Join(lacks, "; "))
}

// ask sends a request once, and returns the start of its answer.
func (c *Client) ask(ctx context.Context, request body) (status int, text []byte, err error) {
	res, err := c.send(ctx, request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = res.Body.Close() }()
	text, err = io.ReadAll(io.LimitReader(res.Body, maxError))
	return res.StatusCode, text, err
}
