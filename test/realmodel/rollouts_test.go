package realmodel

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/host"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// post asks the server itself.
func (s server) post(t *testing.T, route string, body, reply any) {
	t.Helper()
	res, err := http.Post(s.url+route, "application/json", strings.NewReader(pt.JSON(body)))
	pt.Must(t, err)
	defer func() { _ = res.Body.Close() }()
	pt.Must(t, json.NewDecoder(res.Body).Decode(reply))
}

func TestRolloutsHaveTheServersOwnTokens(t *testing.T) {
	const question = "What is the capital of France?"
	s := serve(t, "--parallel", "1", "--ctx-size", "2048", "--no-cache-prompt",
		"--chat-template-file", "testdata/tools.jinja")
	messages := []pt.Params{{"role": "user", "content": question}}
	var rendered struct{ Prompt string }
	s.post(t, "/apply-template", pt.Params{"messages": messages}, &rendered)
	var own struct{ Tokens []int64 }
	s.post(t, "/completion", pt.Params{"prompt": rendered.Prompt, "n_predict": 60, "return_tokens": true}, &own)

	const program = `python3 -c 'import json, os, sys, urllib.request as u
body = {"model": "smol", "stream": True, "messages": [{"role": "user", "content": sys.stdin.read()}]}
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
u.urlopen(u.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), key)).read()'`
	home := pt.NewHome(t)
	home.Enter()
	h, err := host.Open(host.Options{})
	pt.Must(t, err)
	defer func() { pt.Must(t, h.Close()) }()
	dataset := home.Write("tasks.jsonl", pt.JSON(pt.Params{"id": "ask", "prompt": question, "target": "Paris"})+"\n"+
		pt.JSON(pt.Params{"id": "touch", "prompt": "Run: touch done.txt", "verify": "test -f done.txt"}))
	for _, c := range []struct {
		harness, task string
		params        pt.Params
	}{
		{"chat", "ask", nil},
		{"command", "ask", pt.Params{"command": program, "use_model": true}},
		{"react", "touch", pt.Params{"system_prompt": "", "max_turns": 1}},
	} {
		r, err := h.Rollouts(t.Context(), host.Evaluation{
			Benchmark:   host.Choice{Name: "tasks", Params: pt.Params{"dataset": dataset}},
			Harness:     host.Choice{Name: c.harness, Params: c.params},
			Environment: host.Choice{Name: "local"}, Out: home.Dir + "/" + c.harness,
			Model: host.Choice{
				Name: "smol", Params: pt.Params{"base_url": s.url + "/v1", "params": pt.Params{"max_tokens": 60}},
			},
		})
		pt.Must(t, err)
		before := s.totals(t)
		episode, err := r.Attempt(t.Context(), c.task)
		pt.Must(t, err)
		var trajectory struct {
			Steps []struct {
				Metrics struct {
					IDs      []int64 `json:"completion_token_ids"`
					Logprobs []float64
				}
			}
		}
		if err := json.Unmarshal(episode.Trajectories["trajectory.json"], &trajectory); err != nil {
			t.Fatalf("%s: %v: %s", c.harness, err, pt.JSON(episode.Trial))
		}
		got := trajectory.Steps[1].Metrics
		written := int(s.totals(t).written - before.written)
		isWhole := len(got.IDs) == written && len(got.Logprobs) == written
		if !isWhole || c.task == "ask" && !slices.Equal(got.IDs, own.Tokens) {
			t.Errorf("%s: got %v of the %d tokens written; the server's own are %v: %s",
				c.harness, got, written, own.Tokens, pt.JSON(episode.Trial))
		}
	}
}
