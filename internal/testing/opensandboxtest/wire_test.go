package opensandboxtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const recordings = "../../../../shared/reference/wire"

// volatile matches what differs between two runs of the same exchange.
var volatile = regexp.MustCompile(`"(timestamp|execution_time)":\d+|\d{4}-\d\d-\d\dT[\d:.]+Z`)

// replayer resends recorded requests, with the live server's ids in place of the recorded ones.
type replayer struct {
	*Server
	ids []string // recorded, live, recorded, live, ...
}

// TestRecordings replays every recorded exchange with a real server, in order,
// and expects the same status, content headers and body.
func TestRecordings(t *testing.T) {
	requests, _ := filepath.Glob(filepath.Join(recordings, "*.req"))
	if len(requests) == 0 {
		t.Skipf("no recordings in %s", recordings)
	}
	p := &replayer{Server: Start(t, Options{APIKey: "REDACTED"})}
	p.ids = []string{"127.0.0.1:8080", strings.TrimPrefix(p.URL, "http://")}
	for _, request := range requests {
		name := strings.TrimSuffix(filepath.Base(request), ".req")
		if name == "16-command-cut" {
			p.FailNext(OpCommand, KillSandbox)
		}
		recorded := readFile(t, strings.TrimSuffix(request, "req")+"resp")
		want, got := describe(t, recorded), ""
		// The recording was made by hand, so it never raced with the daemon.
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			got = describe(t, p.send(t, readFile(t, request)))
			if !strings.HasPrefix(got, "502") && !strings.Contains(got, `"running":true`) {
				break
			}
		}
		p.learn(want, got)
		if want = strings.NewReplacer(p.ids...).Replace(want); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (p *replayer) send(t *testing.T, request []byte) []byte {
	t.Helper()
	conn, err := net.Dial("tcp", p.ids[1])
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if _, err := strings.NewReplacer(p.ids...).WriteString(conn, string(request)); err != nil {
		t.Fatal(err)
	}
	response, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

var newID = regexp.MustCompile(`(?m)^\{.*"id":"([\w-]+)".*started successfully|"text":"(\w+)","type":"init"`)

// learn pairs the id of a new sandbox or command with the recorded one.
func (p *replayer) learn(want, got string) {
	if w, g := newID.FindStringSubmatch(want), newID.FindStringSubmatch(got); w != nil && g != nil {
		p.ids = append(p.ids, w[1]+w[2], g[1]+g[2])
	}
}

// describe renders a response without its times, key order and chunking.
func describe(t *testing.T, raw []byte) string {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(raw)), nil)
	if err != nil {
		t.Fatalf("%v in %q", err, raw)
	}
	body, err := io.ReadAll(resp.Body)
	lines := []string{fmt.Sprint(resp.StatusCode, " read error: ", err)}
	for _, name := range []string{"Content-Type", "Content-Range", "Location", "Execd-Commands-Tail-Cursor"} {
		lines = append(lines, name+": "+resp.Header.Get(name))
	}
	if err != nil {
		lines = append(lines, fmt.Sprint("length: ", resp.ContentLength))
	}
	// The order between the two streams is not defined, so stderr goes last.
	var stderr []string
	for part := range strings.SplitSeq(string(body), "\n\n") {
		var value any
		if json.Unmarshal([]byte(volatile.ReplaceAllStringFunc(part, blank)), &value) == nil {
			if fields, ok := value.(map[string]any); ok {
				delete(fields, "volatile")
			}
			sorted, _ := json.Marshal(value)
			part = string(sorted)
		}
		if strings.Contains(part, `"type":"stderr"`) {
			stderr = append(stderr, part)
		} else {
			lines = append(lines, part)
		}
	}
	return strings.Join(slices.Concat(lines, stderr), "\n")
}

func blank(match string) string {
	if strings.HasPrefix(match, `"`) {
		return `"volatile":0`
	}
	return "TIME"
}
