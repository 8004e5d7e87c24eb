package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// maxReply bounds a reply that the plugin has to read itself.
const maxReply = abi.MaxRead

var jsonType = abi.Header{Name: "Content-Type", Value: "application/json"}

// endpoint is an address, and the headers that it wants.
type endpoint struct {
	url     string
	headers []abi.Header
	idleMS  int64
}

// request returns a request for a path, with body as JSON unless it is nil.
func (e endpoint) request(method, path string, body any) abi.HTTPRequest {
	req := abi.HTTPRequest{
		Method: method, URL: e.url + path, Headers: slices.Clip(e.headers), IdleTimeoutMS: e.idleMS, MaxBytes: maxReply,
	}
	if body != nil {
		req.Body, req.Headers = guest.JSON(body), append(req.Headers, jsonType)
	}
	return req
}

// api returns the lifecycle service.
func (s *server) api() endpoint {
	scheme := strings.ToLower(cmp.Or(s.Protocol, "http"))
	e := endpoint{url: withScheme(strings.TrimRight(s.Domain, "/"), scheme) + "/v1", idleMS: s.RequestTimeout.ms()}
	if s.APIKey.IsSet() {
		e.headers = []abi.Header{{Name: "OPEN-SANDBOX-API-KEY", Secret: s.APIKey}}
	}
	return e
}

func withScheme(address, scheme string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return scheme + "://" + address
}

// call makes a request of the lifecycle service, and decodes the reply into out unless that is nil.
func (s *server) call(ctx context.Context, method, path string, body, out any) error {
	return s.exchange(ctx, s.api().request(method, path, body), out)
}

func (s *server) exchange(ctx context.Context, req abi.HTTPRequest, out any) error {
	res, err := s.send(ctx, req)
	if err != nil || out == nil {
		return err
	}
	if err := guest.ReadJSON(ctx, res.Body, out); err != nil {
		return &abi.Error{
			Code: abi.Unreachable, Started: true,
			Message: fmt.Sprintf("the reply is not OpenSandbox's (%v); %s", err, s.checkService()),
		}
	}
	return nil
}

func (s *server) checkService() string {
	return "check domain (" + strings.TrimSuffix(s.api().url, "/v1") + ") and the OpenSandbox server's logs"
}

// errSilent is a request that reached the server, so the address is not at fault.
var errSilent = &abi.Error{
	Code: abi.Unreachable, Retry: true, Started: true,
	Message: "OpenSandbox took a request and did not answer in time; " +
		"check the server's load and logs, then raise request_timeout_seconds",
}

// send makes a request. A status other than 2xx is a *refusal.
func (s *server) send(ctx context.Context, req abi.HTTPRequest) (abi.HTTPResponse, error) {
	res, err := guest.HTTP(ctx, req)
	switch {
	case errors.Is(err, abi.Timeout) && abi.AsError(err).Started:
		return res, errSilent
	case errors.Is(err, abi.Unreachable), errors.Is(err, abi.Timeout):
		return res, &abi.Error{
			Code: abi.Unreachable, Retry: true, Started: abi.AsError(err).Started,
			Message: fmt.Sprintf("no answer from OpenSandbox: %v; %s", err, s.checkService()),
		}
	case err != nil:
		return res, err
	case res.Status/100 == 2, res.Status == 101:
		return res, nil
	}
	body, _ := guest.Read(ctx, res.Body.Slice(0, 64<<10)) // the status alone will do
	r := parseRefusal(ctx, res.Status, body)
	r.wire = s.classify(r, res.Header("OpenSandbox-Wake") == "expired")
	return res, r
}

// refusal is a reply with an error status.
type refusal struct {
	status        int
	code, message string
	wire          *abi.Error // what it means for most requests
}

func (r *refusal) Error() string { return r.wire.Message }
func (r *refusal) Unwrap() error { return r.wire }

func (r *refusal) says() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", r.status, r.code)) + ": " + cmp.Or(r.message, "no reason given")
}

// refused returns the refusal in err, or the zero one.
func refused(err error) refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return *r
	}
	return refusal{}
}

// parseRefusal reads any of the server's error bodies. It leaves out the copy of
// the request that a schema violation holds.
func parseRefusal(ctx context.Context, status int, body string) *refusal {
	var envelope struct {
		Code, Message, Error string
		Detail               any
	}
	message := body
	if strings.HasPrefix(body, "{") {
		_ = guest.ReadJSON(ctx, abi.Text(body), &envelope) // whatever was read will do
		message = cmp.Or(envelope.Message, envelope.Error)
	}
	switch detail := envelope.Detail.(type) {
	case string:
		message = detail
	case []any:
		for _, item := range detail {
			violation, _ := item.(map[string]any)
			message += fmt.Sprintf("%v at %v. ", violation["msg"], violation["loc"])
		}
	}
	return &refusal{status: status, code: brief(envelope.Code), message: brief(message)}
}

// brief makes text from elsewhere fit in a message.
func brief(text string) string {
	const length = 600
	if len(text) > length {
		text = text[:length/2] + " ... " + text[len(text)-length/2:]
	}
	return strings.TrimRight(strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " "), ".")
}

func (s *server) classify(r *refusal, waking bool) *abi.Error {
	switch {
	case r.status == 403 && strings.Contains(r.code, "::"): // the runtime's refusal, after the key was accepted
		return abi.Errorf(abi.Permission, "the server's runtime refused the request (%s)", r.says())
	case r.status == 401 || r.status == 403:
		return abi.Errorf(abi.Unauthorized,
			"OpenSandbox refused the credentials (%s); check api_key (OPEN_SANDBOX_API_KEY) and domain (%s)",
			r.says(), s.Domain)
	case strings.HasSuffix(r.code, "SANDBOX_NOT_FOUND"):
		return abi.Errorf(abi.Gone, "the sandbox was deleted or has expired (%s)", r.says())
	case r.status == 404 && r.code == "", r.status == 405:
		return abi.Errorf(abi.BadSettings, "that is no OpenSandbox route (%s); %s", r.says(), s.checkService())
	case r.status == 501:
		return abi.Errorf(abi.Unsupported, "the server cannot do that (%s)", r.says())
	case r.status >= 500 || r.status == 429 || r.status == 408:
		advice := s.checkService()
		if r.code != "" { // only OpenSandbox itself gives one
			advice = "check the server's logs"
		}
		return &abi.Error{
			Code: abi.Unreachable, Retry: true, Started: r.status != 429 && !waking,
			Message: fmt.Sprintf("OpenSandbox failed (%s); %s", r.says(), advice),
		}
	}
	return abi.Errorf(abi.Invalid, "OpenSandbox refused the request (%s)", r.says())
}

func transient(err error) bool { return err != nil && abi.AsError(err).Retry }

// marked returns err with Started as given.
func marked(err error, started bool) error {
	if err == nil {
		return nil
	}
	wire := abi.AsError(err)
	wire.Started = started
	return wire
}

// backoff spaces out tries: each pause is half as long again as the last, up to two seconds.
type backoff struct{ pause time.Duration }

func (b *backoff) wait(ctx context.Context) error {
	b.pause = min(max(b.pause*3/2, 20*time.Millisecond), 2*time.Second)
	return guest.Sleep(ctx, b.pause-rand.N(b.pause/4))
}

// persist repeats a step that is safe to repeat, through about ten seconds of
// trouble. It is for steps of a call that the host could not repeat as a whole.
func persist(ctx context.Context, step func() error) error {
	const maxTries = 16
	var pauses backoff
	for tries := 1; ; tries++ {
		if err := step(); !transient(err) || tries == maxTries || pauses.wait(ctx) != nil {
			return err
		}
	}
}

// errWaiting tells poll that the time has not come.
var errWaiting = &abi.Error{Code: abi.Timeout, Message: "it took too long", Retry: true}

// poll repeats a step while its error is transient, until limit has passed.
func poll(ctx context.Context, limit seconds, step func() error) error {
	var pauses backoff
	for deadline := limit.deadline(); ; {
		if err := step(); !transient(err) || time.Now().After(deadline) {
			return err
		}
		if err := pauses.wait(ctx); err != nil {
			return err
		}
	}
}

// escape makes text one segment of a path, or one value in a query.
func escape(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(alphanumerics+"-_", c) >= 0 {
			escaped.WriteByte(c)
		} else {
			escaped.Write([]byte{'%', "0123456789ABCDEF"[c>>4], "0123456789ABCDEF"[c&15]})
		}
	}
	return escaped.String()
}

func randomName() string { return fmt.Sprintf("paddock-%016x%08x", rand.Uint64(), rand.Uint32()) }
