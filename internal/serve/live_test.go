package serve_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func testLiveOutput(s server) {
	const hidden = "streamed-secret-3f9a61"
	secret.Register(hidden)
	// Each piece is written only once the one before has been seen, or in the middle of a secret or a character.
	body := paddocktest.JSON(object{"stream": true, "command": `echo first; until [ -e seen ]; do sleep 0.05; done
		printf streamed-sec; sleep 0.2; printf 'ret-3f9a61 \303'; sleep 0.2; printf '\251'; printf '\377' >&2; exit 3`})
	res, err := http.ReadResponse(bufio.NewReader(s.raw("POST /sessions/a/exec", len(body), body)), nil)
	must(s, err)
	defer func() { _ = res.Body.Close() }()
	var stdout, last string
	var stderr []byte
	for lines := bufio.NewScanner(res.Body); lines.Scan(); last = lines.Text() {
		var event struct {
			Stdout string
			Stderr []byte `json:"stderr_base64"`
		}
		must(s, json.Unmarshal(lines.Bytes(), &event))
		if stdout, stderr = stdout+event.Stdout, append(stderr, event.Stderr...); stdout == "first\n" {
			s.sh("a", ": >seen")
		}
	}
	if stdout != "first\n"+strings.Repeat("*", len(hidden))+" é" || string(stderr) != "\xff" ||
		last != `{"exit_code":3,"state_lost":false,"timed_out":false}` {
		s.Errorf("got %q, %q and %s", stdout, stderr, last)
	}
	s.call(404, "POST /sessions/a/exec", `{"stream": true, "command": "true", "cwd": "missing"}`)

	text, _ := s.call(200, "POST /sessions/a/exec",
		`{"merge": true, "command": "for i in 1 2 3; do echo $i; echo e$i >&2; done"}`)
	paddocktest.Contains(s, text, `"stdout":"1\ne1\n2\ne2\n3\ne3\n"`)

	const watched = `{"jsonrpc":"2.0","id":1,"method":"tools/call",
		"params":{"name":"execute","_meta":{"progressToken":7},
"arguments":{"command":"echo so far; until [ -e told ]; do sleep 0.05; done; echo the rest"}}}`
	lines := bufio.NewScanner(s.raw("POST /sessions/a/mcp", len(watched), watched))
	for lines.Scan() && !strings.Contains(lines.Text(), "so far") {
	}
	paddocktest.Contains(s, lines.Text(), "notifications/progress", `"message":"so far\n"`)
	s.sh("a", ": >told")
	for lines.Scan() && !strings.Contains(lines.Text(), `"result"`) {
	}
	paddocktest.Contains(s, lines.Text(), `so far\nthe rest`)
}
