package model

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
)

func TestExamine(t *testing.T) {
	ok, call := modeltest.Reply{Text: "OK"}, modeltest.Use("execute", map[string]any{"command": "touch done.txt"})
	broken := modeltest.Reply{Calls: []modeltest.Call{{Name: "execute", Arguments: `{"comm`}}, Cut: true}
	asText := modeltest.Reply{Text: `<tool_call>{"name": "execute", "arguments": {"command": "ls"}}</tool_call>`}
	eachProtocol(t, func(t *testing.T, connect connect) {
		for _, c := range []struct {
			first, withTools, afterCall modeltest.Reply
			want                        string // Detail, and then that of Tools
		}{
			{ok, call, ok, `it said "OK"|it made a call, and took the result`},
			{
				modeltest.Reply{Reasoning: "Hm", Cut: true}, call, ok,
				`"", after reasoning, and ran out of output tokens|`,
			},
			{ok, ok, ok, `|it was asked to run a command, and made no call: it said "OK"`},
			{ok, asText, ok, "tool parser"},
			{ok, broken, ok, "|its call is malformed"},
			{ok, call, modeltest.Reply{Fault: modeltest.ServerError}, "|it made a call, but the result failed"},
			{modeltest.Reply{Fault: modeltest.ServerError}, call, ok, "HTTP 500"},
		} {
			client, srv := connect(Settings{}, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
				if r.Tools == nil {
					return c.first
				}
				return modeltest.Turns(c.withTools, c.afterCall)(r)
			}})
			h := client.Examine(t.Context(), []abi.Tool{{Name: "execute"}})
			got := h.Detail
			if h.Tools != nil {
				got += "|" + h.Tools.Detail
			}
			if !strings.Contains(got, c.want) || h.Works != (c.first.Fault == "") || h.Usage != srv.Stats().Usage {
				t.Errorf("got %+v and %q, want %q", h, got, c.want)
			}
			if h.Works && (h.AnsweredBy != "m" || h.Tools.Works != strings.HasSuffix(got, "took the result")) {
				t.Errorf("%s: got %+v, %+v", c.want, h, h.Tools)
			}
		}
	})
}

// canned answers each path with a body, and any other with 404.
type canned map[string]string

func (c canned) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	body, ok := c[r.URL.Path]
	if !ok {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = io.WriteString(w, body)
	return w.Result(), nil
}

func TestExamineHangsUpOnALongReply(t *testing.T) {
	var words []string
	for i := range 2 * maxProbePieces {
		words = append(words, delta(`"content":"`+encode(i)+`"`))
	}
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, stream(words...))
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}))
	defer srv.Close()
	client := newClient(t, Settings{BaseURL: srv.URL + "?key=k", IdleTimeoutSeconds: 600}, http.DefaultTransport)
	h := client.Examine(t.Context(), nil)
	if !h.Works || !strings.Contains(h.Detail, "had not ended") || h.Tools.Works || strings.Contains(h.Address, "key") {
		t.Errorf("got %+v, %+v", h, h.Tools)
	}
}

func TestWindow(t *testing.T) {
	for name, c := range map[string]struct {
		protocol string
		server   canned
		want     int64
	}{
		"vLLM": {"", canned{"/v1/models": `{"data":[{"id":"x","max_model_len":1},{"id":"m","max_model_len":8}]}`}, 8},
		"llama.cpp": {abi.ProtocolResponses, canned{
			"/v1/models": `{"models":[{"name":"real"}],"data":[{"id":"real","meta":{"n_ctx":8,"n_ctx_train":64}}]}`,
		}, 8},
		"Ollama": {"", canned{
			"/v1/models": `{"data":[{"id":"m:latest"}]}`,
			"/api/ps":    `{"models":[{"name":"m:latest","context_length":8}]}`,
		}, 8},
		"Anthropic":     {abi.ProtocolAnthropic, canned{"/v1/models/real": `{"id":"real","max_input_tokens":8}`}, 8},
		"another model": {"", canned{"/v1/models": `{"data":[{"id":"x","max_model_len":1}]}`}, 0},
		"a web page":    {"", canned{"/v1/models": `<html>`}, 0},
	} {
		client := newClient(t, Settings{BaseURL: "http://model.test/v1", Protocol: c.protocol}, c.server)
		if got := client.window(t.Context(), "real"); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
