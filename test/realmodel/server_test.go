package realmodel

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

var protocols = []string{abi.ProtocolOpenAI, abi.ProtocolResponses, abi.ProtocolAnthropic}

// installed returns the path of something that .ci/model installs, or skips the test.
func installed(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("PADDOCK_TEST_MODEL")
	if dir == "" {
		t.Skip("PADDOCK_TEST_MODEL is not set; see .ci/model")
	}
	return filepath.Join(dir, name)
}

// server is a llama.cpp that runs until its test ends.
type server struct{ url, logFile string }

func serve(t *testing.T, flags ...string) server {
	t.Helper()
	program, port := installed(t, "llama/bin/llama-server"), freePort(t)
	s := server{"http://127.0.0.1:" + port, filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(s.logFile)
	pt.Must(t, err)
	cmd := exec.CommandContext(t.Context(), program, append([]string{
		"--model", installed(t, "model.gguf"), "--host", "127.0.0.1", "--port", port,
		"--threads", "1", "--temp", "0", "--metrics", "--offline", "--no-ui", "--no-warmup",
	}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	pt.Must(t, cmp.Or(cmd.Start(), log.Close()))
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(ended)
	}()
	t.Cleanup(func() { <-ended })

	for {
		if _, ok := s.get("/health"); ok {
			return s
		}
		select {
		case <-ended:
			t.Fatalf("llama-server ended:\n%s", s.log(t))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	pt.Must(t, err)
	pt.Must(t, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func (s server) get(path string) (body string, ok bool) {
	res, err := http.Get(s.url + path)
	if err != nil {
		return "", false
	}
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	return string(text), err == nil && res.StatusCode == http.StatusOK
}

func (s server) log(t *testing.T) string {
	text, err := os.ReadFile(s.logFile)
	pt.Must(t, err)
	return string(text)
}

// model names the server's model for a run.
func (s server) model(protocol string, params pt.Params) config.Choice {
	return pt.Choose("smol", pt.Params{"base_url": s.url + "/v1", "api_protocol": protocol, "params": params})
}

// totals are the tokens that were read, not counting those in the cache, and written.
type totals struct{ read, written int64 }

// totals returns the server's own counts, which no reply passes through.
func (s server) totals(t *testing.T) totals {
	t.Helper()
	metrics, _ := s.get("/metrics")
	counter := func(name string) int64 {
		match := regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)$`).FindStringSubmatch(metrics)
		if match == nil {
			t.Fatalf("the server has no counter %s:\n%s", name, metrics)
		}
		n, err := strconv.ParseInt(match[1], 10, 64)
		pt.Must(t, err)
		return n
	}
	return totals{counter("prompt_tokens_total"), counter("tokens_predicted_total")}
}

// run makes a run, and checks that its trials have the tokens that the server counted meanwhile.
func (s server) run(t *testing.T, h *pt.Home, req eval.Request) pt.Outcome {
	t.Helper()
	sum := s.totals(t)
	o := h.Run(req)
	for _, trial := range o.Trials {
		for _, u := range trial.Usage {
			sum.read, sum.written = sum.read+u.InputTokens-u.CachedTokens, sum.written+u.OutputTokens
		}
	}
	if want := s.totals(t); sum != want {
		t.Errorf("with this run's tokens Paddock comes to %+v, and the server to %+v", sum, want)
	}
	return o
}
