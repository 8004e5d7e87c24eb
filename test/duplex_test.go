package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/paddock-run/paddock/abi"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// echoing answers each message of a WebSocket, and each line of a body, as it comes.
func echoing(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/elsewhere":
		http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
	case "/body":
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			_, _ = fmt.Fprintln(w, "got", lines.Text())
			_ = http.NewResponseController(w).Flush()
		}
	default:
		conn, err := websocket.Accept(w, r, nil)
		for err == nil {
			var kind websocket.MessageType
			var message []byte
			if kind, message, err = conn.Read(r.Context()); err == nil {
				err = conn.Write(r.Context(), kind, fmt.Appendf(nil, "%v %s %s", kind, message, r.Header.Get("Key")))
			}
		}
	}
}

func TestHTTPGoesBothWaysUnderTheSameGrants(t *testing.T) {
	t.Parallel()
	const key = "socket-key-71c4e9d2"
	granted := serveLoopback(t, echoing)
	other := serveLoopback(t,
		func(http.ResponseWriter, *http.Request) { t.Error("an origin was reached with no grant") })
	p := startPlugin(t, pt.NewHome(t), probePackage, abi.Manifest{
		Params:       json.RawMessage(`{"properties": {"key": {"type": "string", "x-secret": true}}}`),
		Capabilities: []abi.Ask{{Name: abi.CapHTTP, Values: []string{granted}, Secrets: []string{"key"}, Why: "-"}},
	}, pt.Params{"key": key})
	send := func(s abi.StreamSend) probeStep { s.Stream = "$STREAM"; return probeStep{abi.RequestHTTPSend, s} }
	next := probeStep{abi.RequestHTTPNext, abi.StreamNext{Stream: "$STREAM"}}
	play := func(req abi.HTTPRequest, steps ...probeStep) string {
		outcomes, err := playProbe(t.Context(), p, append([]probeStep{{abi.RequestHTTP, req}}, steps...)...)
		pt.Must(t, err)
		return pt.JSON(outcomes)
	}

	headers := []abi.Header{{Name: "Key", Secret: abi.Secret{Name: "param:key"}}}
	said := play(abi.HTTPRequest{URL: granted, Stream: abi.StreamSocket, Headers: headers},
		send(abi.StreamSend{Data: abi.Text("one")}), next, send(abi.StreamSend{Data: abi.Text("two"), Text: true}),
		next,
		probeStep{abi.RequestHTTPAttach, abi.Attach{Send: "$STREAM", Receive: "$STREAM"}})
	pt.Contains(t, said, `"status":101`, "MessageBinary one *****", "MessageText two *****", "cannot be attached")
	pt.Contains(t, play(abi.HTTPRequest{URL: granted, Stream: abi.StreamSocket},
		probeStep{abi.RequestHTTPAttach, abi.Attach{Send: "$STREAM", Receive: "$STREAM"}}), "only a call of stream")

	open := abi.HTTPRequest{
		Method: "POST", URL: granted + "/body", Body: abi.Text("one\n"), OpenBody: true, Stream: abi.StreamLines,
	}
	pt.Contains(t,
		play(open, next, send(abi.StreamSend{Data: abi.Text("two\n")}), next, send(abi.StreamSend{End: true}), next),
		"got one", "got two", `"status":200`, `"end":true`)

	open.URL = other
	runProbeCases(t, p, []probeCase{
		{"a socket elsewhere", abi.RequestHTTP, abi.HTTPRequest{URL: other, Stream: abi.StreamSocket}, abi.Denied},
		{"a body elsewhere", abi.RequestHTTP, open, abi.Denied},
		{"a redirect", abi.RequestHTTP, abi.HTTPRequest{URL: granted + "/elsewhere", Stream: abi.StreamSocket}, "307"},
	})
}
