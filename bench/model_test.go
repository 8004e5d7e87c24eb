package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// chatReply is a streamed reply. Its call, if any, is for a tool that react was
// not given, and so answers with no sandbox: what is left is the host's own work.
func chatReply(w http.ResponseWriter, text string, call bool) {
	calls := ""
	if call {
		calls = `,"tool_calls":[{"function":{"name":"ponder","arguments":"{}"}}]`
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%q%s},"finish_reason":"stop"}],`+
		`"usage":{"prompt_tokens":1,"completion_tokens":1}}`+"\n\ndata: [DONE]\n\n", text, calls)
}

// runReact measures conversations with the server at url, so many at once.
func runReact(b *testing.B, url string, conversations, atOnce int) cost {
	h := paddocktest.NewHome(b)
	dataset := paddocktest.JSON(paddocktest.Params{
		"dataset": h.Write("t.json", `[{"id":"a","prompt":"Go on.","target":"done"}]`),
	})
	args := []string{
		"run", "tasks", "react", "m", "--model-base-url", url, "--env", "local", "--benchmark-params", dataset,
	}
	h.Exec(0, append(args, "--dry-run")...) // builds the plugins
	return paddock(b, h, append(args, "--attempts", fmt.Sprint(conversations), "--concurrency", fmt.Sprint(atOnce))...)
}

// BenchmarkTurn gives the time from one reply to the end of the next request, as a
// conversation grows to 1 MB in 200 turns. The floor posts as many bytes, ready made.
func BenchmarkTurn(b *testing.B) {
	const turns, conversations = 200, 10
	text := strings.Repeat("word ", 970)
	var mu sync.Mutex
	var sizes []int64
	var gaps []time.Duration
	var replied time.Time
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		mu.Lock()
		defer mu.Unlock()
		sizes, gaps, replied = append(sizes, size), append(gaps, time.Since(replied)), time.Now()
		chatReply(w, text, len(sizes)%turns != 0)
	}))
	defer srv.Close()

	runReact(b, srv.URL, conversations, 1)
	mu.Lock()
	sent := sizes
	mu.Unlock()
	if len(sent) != turns*conversations || sent[turns-1] < 1e6 {
		b.Fatalf("%d requests, of up to %d bytes", len(sent), sent[min(turns, len(sent))-1])
	}
	body := make([]byte, 2*sent[turns-1])
	for _, size := range sent {
		res, err := srv.Client().Post(srv.URL, "application/json", bytes.NewReader(body[:size]))
		paddocktest.Must(b, err)
		_, err = io.Copy(io.Discard, res.Body)
		paddocktest.Must(b, err)
		paddocktest.Must(b, res.Body.Close())
	}

	// upTo is the median of the nine turns up to one, in all of some conversations.
	upTo := func(turn int, gaps []time.Duration) time.Duration {
		var near []time.Duration
		for c := range conversations {
			near = append(near, gaps[c*turns+turn-9:c*turns+turn]...)
		}
		return middle(near)
	}
	for _, turn := range []int{10, 50, 100, 200} {
		b.Run(fmt.Sprint("turn=", turn), func(b *testing.B) {
			mu.Lock()
			defer mu.Unlock()
			report(b, upTo(turn, gaps), "floor", upTo(turn, gaps[len(sent):]))
			b.ReportMetric(float64(sent[turn-5])/1e3, "request-kB")
		})
	}
}

// BenchmarkConversationsAtOnce gives the memory of a run in which every conversation
// waits for the model at the same moment.
func BenchmarkConversationsAtOnce(b *testing.B) {
	const conversations = 10_000
	var waiting atomic.Int64
	all := make(chan struct{})
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		if waiting.Add(1) == conversations {
			close(all)
		}
		select {
		case <-all:
		case <-time.After(5 * time.Minute):
			b.Errorf("only %d requests came at once", waiting.Load())
		}
		chatReply(w, "done", false)
	}))
	defer srv.Close()
	if network.Descriptors() < 2*conversations {
		b.Skipf("needs a limit of %d open files", 2*conversations)
	}
	took := runReact(b, srv.URL, conversations, conversations)
	reportTime(b, "ms", took.time)
	b.ReportMetric(took.peakMB, "peak-MB")
}
