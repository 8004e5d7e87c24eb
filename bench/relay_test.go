package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// caller is an agent program that makes so many calls, with a history of so many bytes, and prints their median time.
const caller = `import http.client, json, os, time
url = os.environ["OPENAI_BASE_URL"].split("/")
conn, took = http.client.HTTPConnection(url[2]), []
turn = [{"role": "user", "content": "word " * 400}, {"role": "assistant", "content": "done"}]
history = turn * (%[2]d // 2000)
for i in range(%[1]d):
    body = json.dumps({"model": "m", "stream": True, "messages": history + turn[:1]}).encode()
    history += [{"role": "user", "content": "More."}, turn[1]]
    began = time.perf_counter_ns()
    conn.request("POST", "/v1/chat/completions", body, {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
    assert b"[DONE]" in conn.getresponse().read()
    took.append(time.perf_counter_ns() - began)
print(sorted(took)[len(took) // 2])
`

// thinkingServer takes so long over each reply.
func thinkingServer(b *testing.B, think time.Duration) string {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(think)
		chatReply(w, "done", false)
	}))
	b.Cleanup(srv.Close)
	return srv.URL + "/v1"
}

func runCaller(b *testing.B, h *pt.Home, env pt.Environment, url, program string, more ...string) cost {
	tasks := h.Write("t.json", pt.JSON([]pt.Params{{"id": "t", "prompt": program, "verify": "true"}}))
	return runOn(b, h, env.ID, append([]string{
		"tasks", "command", "m", "--model-base-url", url, "--env-params", pt.JSON(env.Params), "-B", "dataset=" + tasks,
		"-H", "command=/usr/bin/python3 -", "-H", "use_model=true",
	}, more...)...)
}

// BenchmarkRelay times a call from a container. Its floor is the same program on this machine, calling the server
// itself.
func BenchmarkRelay(b *testing.B) {
	url := thinkingServer(b, 20*time.Millisecond)
	median := func(b *testing.B, printed string) time.Duration {
		ns, err := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
		pt.Must(b, err)
		return time.Duration(ns)
	}
	for _, size := range []int{10_000, 100_000, 500_000} {
		b.Run(fmt.Sprint(size/1000, "kB"), func(b *testing.B) {
			h, program := pt.NewHome(b), fmt.Sprintf(caller, 100, size)
			out := filepath.Join(h.Dir, "run")
			runCaller(b, h, h.Use("docker"), url, program, "--out", out)
			direct := exec.Command("/usr/bin/python3", "-c", program)
			direct.Env = []string{"OPENAI_BASE_URL=" + url, "OPENAI_API_KEY=none"}
			ours, floor := median(b, pt.Trials(b, out)[0].Answer), median(b, measure(b, direct).stdout)
			report(b, ours, "floor", floor)
			reportTime(b, "added-ms", ours-floor)
		})
	}
}

// BenchmarkRelayMemory gives the host's memory with 200 programs at once, whose requests have 100 kB, as they go on.
func BenchmarkRelayMemory(b *testing.B) {
	h, url := pt.NewHome(b), thinkingServer(b, time.Second)
	runCaller(b, h, h.Use("local"), url, "pass") // builds the plugins
	for _, calls := range []int{10, 40} {
		c := runCaller(b, h, h.Use("local"), url, fmt.Sprintf(caller, calls, 100_000), "--attempts", "200",
			"--concurrency", "200")
		b.ReportMetric(c.peakMB, fmt.Sprint(calls, "-calls-MB"))
	}
	b.ReportMetric(0, "ns/op")
}
