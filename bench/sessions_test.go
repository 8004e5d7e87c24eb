package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/serve"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func startSessions(b *testing.B, id string, settings paddocktest.Params) *session.Manager {
	h := paddocktest.NewHome(b)
	env := h.Use(id).Choice()
	m, err := h.App().Sessions.Open(b.Context(),
		session.Request{Environment: env, Settings: paddocktest.Choose("", settings).Layers})
	paddocktest.Must(b, err)
	b.Cleanup(func() {
		_, err := m.Provider.Sweep(context.Background(), nil, nil)
		paddocktest.Must(b, err)
	})
	return m
}

// BenchmarkSessionFirstCommand times a new session's first command, with a warm
// sandbox waiting and with none.
func BenchmarkSessionFirstCommand(b *testing.B) {
	const rounds = 7
	for _, id := range []string{"docker", "opensandbox-real"} {
		b.Run(id, func(b *testing.B) {
			m, count := startSessions(b, id, paddocktest.Params{"warm": 1}), 0
			first := func() {
				count++
				s, err := m.Open(fmt.Sprint(count))
				paddocktest.Must(b, err)
				if res, _, err := s.Exec(b.Context(), abi.Command{Shell: "true"}); err != nil || res.ExitCode != 0 {
					b.Fatal(res, err)
				}
			}
			cold := median(rounds, first)
			defer m.Maintain()()
			warm := make([]time.Duration, rounds)
			for i := range warm {
				for began := time.Now(); m.Ready() == 0; time.Sleep(10 * time.Millisecond) {
					if time.Since(began) > 2*time.Minute {
						b.Fatal("the pool does not fill")
					}
				}
				warm[i] = median(1, first)
			}
			report(b, middle(warm), "cold", cold)
		})
	}
}

type bearerToken string

func (t bearerToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(t))
	return http.DefaultTransport.RoundTrip(r)
}

// BenchmarkMCPExecute times the tool over HTTP, its client included, turn about
// with the same command sent straight to the same sandbox.
func BenchmarkMCPExecute(b *testing.B) {
	const token, rounds = "benchmark-token-0123", 101
	for _, id := range []string{"local", "bwrap", "opensandbox-real"} {
		b.Run(id, func(b *testing.B) {
			m := startSessions(b, id, nil)
			sessions := func() (*session.Manager, error) { return m, nil }
			server := httptest.NewServer(serve.Handler(b.Context(), serve.Options{Sessions: sessions, Token: token}))
			defer server.Close()
			client, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(b.Context(),
				&mcp.StreamableClientTransport{
					Endpoint: server.URL + "/sessions/a/mcp", HTTPClient: &http.Client{Transport: bearerToken(token)},
				}, nil)
			paddocktest.Must(b, err)
			defer func() { _ = client.Close() }()
			s, err := m.Open("a")
			paddocktest.Must(b, err)
			var box *sandbox.Box
			_, err = s.Do(b.Context(), func(made *sandbox.Box) error { box = made; return nil })
			paddocktest.Must(b, err)

			tool, bare := make([]time.Duration, rounds), make([]time.Duration, rounds)
			for i := range rounds {
				tool[i] = median(1, func() {
					res, err := client.CallTool(b.Context(),
						&mcp.CallToolParams{Name: "execute", Arguments: map[string]any{"command": "true"}})
					if err != nil || res.IsError {
						b.Fatal(paddocktest.JSON(res), err)
					}
				})
				bare[i] = median(1, func() {
					if res, err := box.Exec(b.Context(), abi.Command{Shell: "true"}); err != nil || res.ExitCode != 0 {
						b.Fatal(res, err)
					}
				})
			}
			report(b, middle(tool), "bare", middle(bare))
			reportTime(b, "added-ms", middle(tool)-middle(bare))
		})
	}
}
