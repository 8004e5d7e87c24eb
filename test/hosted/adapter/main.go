// Adapter is an Environment for the mock of a hosted provider, one directory up.
// It is granted nothing but HTTP, and no byte of a file or an output enters it.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

type hosted struct {
	URL        string     `json:"url"`
	SigningKey abi.Secret `json:"signing_key"`
}

func init() { guest.RegisterEnvironment(&hosted{}) }
func main() {}

// sandbox is as the provider describes one.
type sandbox struct {
	ID     string            `json:"id"`
	Token  string            `json:"token,omitempty"`
	Home   string            `json:"home"`
	Labels map[string]string `json:"labels"`
}

// api makes a signed request, and decodes the answer into reply unless that is nil.
func (h *hosted) api(ctx context.Context, method, path string, body abi.Data, reply any) error {
	sum, err := guest.SHA256(ctx, body)
	if err != nil {
		return err
	}
	date := strconv.FormatInt(time.Now().Unix(), 10)
	signature, err := guest.HMAC(ctx, h.SigningKey, abi.Text(strings.Join([]string{method, path, date, sum}, "\n")))
	if err != nil {
		return err
	}
	res, err := send(ctx, abi.HTTPRequest{
		Method: method, URL: h.URL + path, Body: body, TimeoutMS: 60_000,
		Headers: []abi.Header{{Name: "X-Date", Value: date}, {Name: "X-Signature", Value: signature}},
	})
	if err != nil || reply == nil {
		return err
	}
	return guest.ReadJSON(ctx, res.Body, reply)
}

func send(ctx context.Context, req abi.HTTPRequest) (abi.HTTPResponse, error) {
	res, err := guest.HTTP(ctx, req)
	if err != nil || res.Status == 200 {
		return res, err
	}
	code := map[int]abi.Code{401: abi.Unauthorized, 404: abi.Gone, 422: abi.NotFound}[res.Status]
	return res, abi.Errorf(cmp.Or(code, abi.Unreachable), "%s: %d %s",
		req.URL, res.Status, guest.Excerpt(ctx, res.Body))
}

func (h *hosted) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	var made sandbox
	if err := h.api(ctx, "POST", "/sandboxes", guest.JSON(sandbox{Labels: spec.Labels}), &made); err != nil {
		return abi.Sandbox{}, err
	}
	// The token is given once, and a handle is public, so the host keeps it.
	ctx = context.WithoutCancel(ctx)
	if err := guest.Keep(ctx, made.ID, made.Token); err != nil {
		return abi.Sandbox{}, errors.Join(err, h.Destroy(ctx, abi.Handle{Handle: made.ID}))
	}
	return abi.Sandbox{Handle: made.ID, Workspace: made.Home + "/workspace"}, nil
}

func (h *hosted) Destroy(ctx context.Context, box abi.Handle) error {
	if err := h.api(ctx, "DELETE", "/sandboxes/"+box.Handle, abi.Data{}, nil); err != nil && !errors.Is(err, abi.Gone) {
		return err
	}
	return guest.Keep(ctx, box.Handle, "")
}

func (h *hosted) List(ctx context.Context, selector abi.Selector) (found abi.Sandboxes, err error) {
	var all []sandbox
	err = h.api(ctx, "GET", "/sandboxes", abi.Data{}, &all)
	for _, s := range all {
		if selector.Matches(s.Labels) {
			found.Sandboxes = append(found.Sandboxes,
				abi.Sandbox{Handle: s.ID, State: abi.StateRunning, Labels: s.Labels})
		}
	}
	return found, err
}

// post makes a request of a sandbox's own server.
func (h *hosted) post(ctx context.Context, handle, path string, body abi.Data) (abi.HTTPResponse, error) {
	res, err := send(ctx, abi.HTTPRequest{
		Method: "POST", URL: "https://" + handle + "." + strings.TrimPrefix(h.URL, "https://") + path, Body: body,
		Stream: abi.StreamChunks, MaxBytes: 4 << 30,
		Headers: []abi.Header{{Name: "Authorization", Value: "Bearer ", Secret: abi.Kept(handle)}},
	})
	if errors.Is(err, abi.NotFound) && res.Status == 0 { // there is no token, so ask the API why
		err = cmp.Or(h.api(ctx, "GET", "/sandboxes/"+handle, abi.Data{}, nil),
			error(abi.Errorf(abi.Denied, "another installation made the sandbox %s", handle)))
	}
	return res, err
}

func (h *hosted) Exec(ctx context.Context, e abi.Exec) (abi.ExecResult, error) {
	cmd, id := &e.Command, rand.Text()
	options := guest.JSON(struct {
		Argv       []string          `json:"argv"`
		Cwd        string            `json:"cwd"`
		Env        map[string]string `json:"env"`
		TimeoutMS  int64             `json:"timeout_ms"`
		LeaderOnly bool              `json:"leader_only"`
	}{cmd.Args(), cmd.Cwd, cmd.Env, cmd.TimeoutMS, cmd.LeaderOnly})
	body := abi.Join(abi.Text(`{"options":`), options, abi.Text(`,"stdin":"`), abi.Base64(cmd.Stdin), abi.Text(`"}`))

	// Hanging up would not end the command, so the exchange outlasts ctx.
	exchange, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	res, err := h.post(exchange, e.Handle, "/commands/"+id, body)
	if err != nil {
		return abi.ExecResult{}, err
	}
	defer context.AfterFunc(ctx, func() {
		_, err := h.post(exchange, e.Handle, "/commands/"+id+"/stop", abi.Data{})
		if err != nil && !errors.Is(err, abi.Gone) {
			hangUp()
		}
	})()
	result, err := readFrames(exchange, guest.NewStream(res), cmd)
	if wire := abi.AsError(err); wire != nil {
		wire.Started = true
		return abi.ExecResult{}, wire
	}
	return result, nil
}

// readFrames reads frames of a type byte, a length of four, and base64.
func readFrames(ctx context.Context, stream *guest.Stream, cmd *abi.Command) (res abi.ExecResult, err error) {
	output := map[byte][]abi.Data{}
	for {
		kind, payload, err := readFrame(ctx, stream)
		switch {
		case err != nil:
			return res, abi.Errorf(abi.Unreachable, "the command's output broke off: %v", err)
		case kind == 'G':
			return res, abi.Errorf(abi.Gone, "the sandbox was destroyed under the command")
		case kind == 'X':
			err := guest.ReadJSON(ctx, payload, &res)
			res.Stdout, res.StdoutOmitted = cmd.Cut(abi.Join(output['O']...))
			res.Stderr, res.StderrOmitted = cmd.Cut(abi.Join(output['E']...))
			return res, err
		}
		output[kind] = append(output[kind], payload)
	}
}

func readFrame(ctx context.Context, stream *guest.Stream) (kind byte, payload abi.Data, err error) {
	var header string
	if payload, err = stream.Take(ctx, 5); err == nil {
		header, err = guest.Read(ctx, payload)
	}
	if err == nil {
		payload, err = stream.Take(ctx, int64(binary.BigEndian.Uint32([]byte(header[1:]))))
	}
	if err != nil {
		return 0, payload, err
	}
	payload, err = guest.DecodeBase64(ctx, payload)
	return header[0], payload, err
}

func (h *hosted) run(handle string) shell.Runner {
	return func(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
		return h.Exec(ctx, abi.Exec{Handle: handle, Command: cmd})
	}
}

func (h *hosted) Upload(ctx context.Context, u abi.Upload) error {
	return shell.Upload(ctx, h.run(u.Handle), u.Files)
}

func (h *hosted) Download(ctx context.Context, d abi.Download) (abi.Data, error) {
	return shell.Download(ctx, h.run(d.Handle), d)
}
