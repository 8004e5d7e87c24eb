package test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// watchProcessList returns a function that ends the watch and gives every
// argument list that held text meanwhile. It sees nothing without /proc.
func watchProcessList(text string) (stop func() []string) {
	var found []string
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			lists, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, name := range lists {
				if args, _ := os.ReadFile(name); bytes.Contains(args, []byte(text)) {
					found = append(found, string(args))
				}
			}
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	return func() []string {
		close(done)
		watching.Wait()
		return found
	}
}

func TestAPlantedSecretAppearsNowhere(t *testing.T) {
	t.Parallel()
	const planted = "planted-71c4e09b"
	const modelKey, sandboxKey, token = planted + "-model", planted + "-provider", planted + "-token"
	h := pt.NewHome(t)
	h.Env["OPENAI_API_KEY"], h.Env["OPEN_SANDBOX_API_KEY"] = modelKey, sandboxKey
	h.WriteConfig("environments: {local: {env_variables: {HF_TOKEN: " + token + "}}}")
	h.Write("tasks.jsonl", `{"id":"a","prompt":"p","verify":"set +e; env; cat seen; sleep 0.2"}`)

	// The model, the provider and the sandbox each repeat what they were given.
	model := modeltest.Start(t, modeltest.Options{APIKey: modelKey, Script: func(r *modeltest.Request) modeltest.Reply {
		if r.Turn() == 0 {
			return modeltest.Use("execute", map[string]any{"command": "env | tee seen; echo $HF_TOKEN | base64"})
		}
		return modeltest.Reply{
			Text: r.Header.Get("Authorization") + strings.Repeat(" ", 980) + r.Header.Get("Authorization") +
				r.Last().Results[0].Text,
		}
	}})
	refuser := serveLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint("refused: ", r.Header), http.StatusUnauthorized)
	})

	var shown strings.Builder
	show := func(status int, args ...string) {
		r := h.Exec(status, args...)
		shown.WriteString(r.Stdout + r.Stderr)
	}
	run := func(status int, out, harness, address string, more ...string) {
		args := []string{"run", "tasks", harness, "scripted", "--trace", "--out", out, "--benchmark-params",
			`{"dataset":"tasks.jsonl"}`, "--model-base-url", address, "--model-api-key-env", "OPENAI_API_KEY",
			"--env", "local"}
		show(status, append(args, more...)...)
	}
	stop := watchProcessList(planted)
	run(0, "react", "react", model.BaseURL(abi.ProtocolOpenAI))
	run(2, "model-refuses", "react", refuser)
	run(2, "provider-refuses", "react", model.BaseURL(abi.ProtocolOpenAI), "--env", "opensandbox", "--env-params",
		pt.JSON(pt.Params{"domain": refuser, "image": "any:1"}))
	if lists := stop(); lists != nil {
		t.Errorf("in the process list: %q", lists[0])
	}
	for _, format := range []string{"markdown", "csv", "junit", "html"} {
		show(0, "report", "react", "--format", format)
	}
	show(0, "config", "show")

	refuteInText(t, planted, shown.String())
	if stored := refuteInFiles(t, planted, h.Dir, h.Env["XDG_STATE_HOME"]); strings.Count(stored, "HF_TOKEN=") < 2 {
		t.Error("the sandbox's echo did not reach the trajectory and the verifier's log")
	}
}

func TestVariablesStayOutOfARunDirectoryAndChangeNoGrade(t *testing.T) {
	t.Parallel()
	const planted = "planted-4be1"
	h := pt.NewHome(t)
	h.Env["FROM_SHELL"] = planted + "-shell"
	variables := pt.Params{
		"PGPASSWORD": planted + "-pg", "DB_PASS": "${FROM_SHELL}",
		"DATABASE_URL": "postgres://app:" + planted + "-url@db/app",
		"MODE":         "an-ordinary-value",
	}
	h.Write("tasks.jsonl", pt.JSON(pt.Params{
		"id": "answered", "prompt": "p", "solution": "echo $DB_PASS", "target": planted + "-shell",
	})+"\n"+
		pt.JSON(pt.Params{
			"id": "verified", "prompt": "p", "solution": "echo $PGPASSWORD",
			"verify": `echo $DATABASE_URL && [ "$(cat)" = "$PGPASSWORD" ]`,
		}))
	run := func(status int) pt.Result {
		t.Helper()
		return h.Exec(status,
			oracleArgs(h.Use("local"), "--env-params", pt.JSON(pt.Params{"env_variables": variables}))...)
	}
	first := run(0)
	if s := decodeSummary(t, first.Stdout); s.Passed != 2 {
		t.Errorf("masking changed a grade: %s", first.Stdout)
	}
	out := filepath.Join(h.Dir, "out")
	refuteInText(t, planted, first.Stdout+first.Stderr)
	refuteInFiles(t, "an-ordinary-value", out)
	pt.Contains(t, refuteInFiles(t, planted, out), "postgres://app:*****", `"MODE": "digest:`)

	variables["PGPASSWORD"], variables["DATABASE_URL"] = "a-rotated-one", "postgres://app:a-rotated-one@db/app"
	pt.Contains(t, run(0).Stderr, "nothing left to do")
	variables["MODE"] = "another"
	pt.Contains(t, run(2).Stderr, "env_variables.MODE has another value")
}

func TestAPlantedSecretStaysOutOfSessions(t *testing.T) {
	t.Parallel()
	const planted = "planted-5d02a7c3"
	const token = planted + "-bearer"
	h := pt.NewHome(t)
	h.Env["PADDOCK_SERVE_TOKEN"], h.Env["OPEN_SANDBOX_API_KEY"] = token, planted+"-provider"
	h.WriteConfig("environments: {local: {env_variables: {HF_TOKEN: " + planted + "-variable}}}")
	refuser := serveLoopback(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint("refused: ", r.Header), http.StatusUnauthorized)
	})
	stop := watchProcessList(planted)
	var shown strings.Builder
	show := func(status int, args ...string) {
		r := h.Exec(status, append([]string{"--trace", "session"}, args...)...)
		shown.WriteString(r.Stdout + r.Stderr)
	}
	show(2, "exec", "b", "--env", "opensandbox", "--env-params",
		pt.JSON(pt.Params{"domain": refuser, "image": "any:1"}), "--", "true")

	server := h.Command("serve", "--env", "local", "--listen", ":0", "--trace")
	log, err := server.StderrPipe()
	pt.Must(t, err)
	pt.Must(t, server.Start())
	var address []string
	lines, listening := bufio.NewReader(log), regexp.MustCompile(`listening on (http://[^,]+)`)
	for address == nil {
		line, err := lines.ReadString('\n')
		shown.WriteString(line)
		if err != nil {
			t.Fatal(shown.String())
		}
		address = listening.FindStringSubmatch(line)
	}
	rest := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(lines)
		rest <- text
	}()
	const echo = `: >$HF_TOKEN; env; printf '\\377'; sleep 0.2`
	for _, call := range [][3]string{
		{"POST", "exec", `{"command": "` + echo + `"}`},
		{
			"POST", "mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "execute", ` +
				`"arguments": {"command": "` + echo + `"}}}`,
		},
		{"GET", "files", ""},
		{"GET", "files/content?path=" + token, ""},
	} {
		req, err := http.NewRequestWithContext(t.Context(), call[0], address[1]+"/sessions/a/"+call[1],
			strings.NewReader(call[2]))
		pt.Must(t, err)
		req.Header = http.Header{
			"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"},
			"Accept": {"application/json, text/event-stream"},
		}
		res, err := http.DefaultClient.Do(req)
		pt.Must(t, err)
		body, err := io.ReadAll(res.Body)
		pt.Must(t, errors.Join(err, res.Body.Close()))
		pt.Contains(t, string(body), secret.Masked)
		shown.Write(body)
	}
	pt.Must(t, server.Process.Signal(os.Interrupt))
	shown.Write(<-rest)
	pt.Must(t, server.Wait())

	show(0, "list", "--json")
	show(0, "exec", "a", "--", "sh", "-c", "[ -e $HF_TOKEN ]")
	refuteInFiles(t, planted, h.Env["XDG_STATE_HOME"])
	show(0, "close", "a")
	if lists := stop(); lists != nil {
		t.Errorf("in the process list: %q", lists[0])
	}
	refuteInText(t, planted, shown.String())
}

// refuteInFiles looks for a secret under some directories, and returns all that they hold.
func refuteInFiles(t *testing.T, planted string, dirs ...string) (all string) {
	t.Helper()
	for _, dir := range dirs {
		pt.Must(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(name)
			all += string(content)
			if bytes.Contains(content, []byte(planted)) {
				t.Errorf("in %s", name)
			}
			return err
		}))
	}
	return all
}

func refuteInText(t *testing.T, planted, shown string) {
	t.Helper()
	if at := strings.Index(shown, planted); at >= 0 {
		t.Errorf("in the output: %s", shown[max(0, at-200):at+len(planted)])
	}
}
