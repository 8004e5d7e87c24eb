package session_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

type client struct {
	*site
	*mcp.ClientSession
}

// stdioClient starts a server process for one session.
func (s *site) stdioClient(name string) client {
	s.Helper()
	cmd := s.home.Command(append([]string{"serve", "--stdio", "--session", name}, s.env.Flags()...)...)
	cmd.Stderr = s.Output()
	connected, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(s.Context(),
		&mcp.CommandTransport{Command: cmd}, nil)
	must(s, err)
	s.Cleanup(func() { _ = connected.Close() }) // the end of the test has killed it
	return client{s, connected}
}

func (c client) execute(line string) {
	res, err := c.CallTool(c.Context(), &mcp.CallToolParams{Name: "execute", Arguments: params{"command": line}})
	if err != nil || res.IsError {
		c.Errorf("%s: %s, %v", line, paddocktest.JSON(res), err)
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	h := s.home
	const name = "user:42"

	input := []byte("a\x00\xff\r\n\x1b[0m")
	cmd := h.Command("session", "exec", name, "--env", "local", "--var", "V=a b", "--", "sh", "-c",
		`tee in; printf %s "$V" >&2; exit 7`)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 || !bytes.Equal(stdout.Bytes(), input) ||
		stderr.String() != "a b" {
		t.Fatalf("got %q, %q, %v", &stdout, &stderr, err)
	}

	// From here on the session is found without --env.
	h.Write("tree/sub/f", "text")
	h.Exec(0, "session", "cp", "tree", name+":copy")
	h.Exec(0, "session", "cp", "tree/sub/f", name+":copy")
	h.Exec(0, "session", "cp", name+":.", "back")
	h.Exec(0, "session", "cp", name+":in", "back/copy")
	for file, want := range map[string]string{"copy/in": string(input), "copy/sub/f": "text", "copy/f": "text"} {
		if got, err := os.ReadFile(filepath.Join(h.Dir, "back", file)); string(got) != want {
			t.Errorf("%s: got %q, %v", file, got, err)
		}
	}
	paddocktest.Contains(t, h.Exec(124, "session", "exec", name, "--timeout", "50ms", "--", "sleep", "600").Stderr,
		"timed out")
	paddocktest.Contains(t, h.Exec(2, "session", "pause", name).Stderr, "lacks the feature pause")
	s.destroy(name)
	inspected := h.Exec(0, "session", "inspect", name)
	paddocktest.Contains(t, inspected.Stdout, "architecture", "workspace", "cpu limit")
	paddocktest.Contains(t, inspected.Stderr, "state was lost")

	s.sh("idle", ":", "", false)
	must(t, s.open("idle").Age(time.Hour))
	var listed struct{ Sessions []session.Info }
	must(t, json.Unmarshal([]byte(h.Exec(0, "session", "list", "--json").Stdout), &listed))
	if len(listed.Sessions) != 2 || listed.Sessions[0].SavedUntil.IsZero() || listed.Sessions[1].Name != name {
		t.Errorf("got %+v", listed)
	}
	paddocktest.Contains(t, h.Exec(0, "session", "list").Stdout, "ended, workspace kept until 20")
	paddocktest.Contains(t, h.Exec(0, "session", "close", name, "never").Stderr, `no session "never"`)
	s.wantSandboxes(0)

	for line, want := range map[string]string{
		"session exec a":               "then -- and a command",
		"session exec a b -- c":        "then -- and a command",
		"session exec a --var V -- c":  "NAME=VALUE",
		"session cp a:x b:y":           "exactly one side",
		"session cp --env local x a:y": "no such file",
		"session cp tree :y":           "needs a name",
		"serve --stdio":                "go together",
		"serve --session a":            "go together",
		"serve --listen 80":            "HOST:PORT",
		"serve --allow-host http://x/": "no scheme",
	} {
		paddocktest.Contains(t, h.Exec(2, strings.Fields(line)...).Stderr, want)
	}
	h.WriteConfig("sessions: {on_idle: pause}")
	paddocktest.Contains(t, h.Exec(2, slices.Concat([]string{"serve"}, s.env.Flags())...).Stderr, "on_idle is pause")
}

func TestASessionFoundByNameKeepsItsSettings(t *testing.T) {
	t.Parallel()
	s := on(t, "local")
	s.home.WriteConfig("environments: {local: {env_variables: {HF_TOKEN: a-planted-token}}}")
	s.home.Write("long.yaml", "sessions: {idle_seconds: 86400}")
	s.home.Exec(0, "session", "exec", "a", "--env", "local", "--env-params", `{"env_variables": {"V": "v"}}`,
		"--config", "long.yaml", "--", "true")
	r := s.home.Exec(0, "session", "exec", "a", "--", "sh", "-c", "echo $V $HF_TOKEN")
	if r.Stdout != "v a-planted-token\n" || r.Stderr != "" {
		t.Errorf("got %+v", r)
	}
	must(t, s.open("a").Age(time.Hour))
	s.reap(0)
}
