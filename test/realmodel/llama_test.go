package realmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// The model's words can differ a little from one processor to another. So a score
// is asserted only for a task that it finds easy.

// graded fails the test unless a trial has a score, and no flag but for a cut reply.
func graded(t *testing.T, trial *results.Trial) (score float64) {
	t.Helper()
	if trial.Score == nil ||
		slices.ContainsFunc(trial.Flags, func(flag string) bool { return flag != abi.FlagOutputCut }) {
		t.Fatalf("got %s", pt.JSON(trial))
	}
	return *trial.Score
}

func TestChat(t *testing.T) {
	// With no cache, the same prompt gets the same reply whatever came before it.
	s := serve(t, "--parallel", "1", "--ctx-size", "2048", "--no-cache-prompt")
	const maxTokens = 80
	for _, c := range []struct {
		benchmark, dataset string
		scores             map[string]float64 // none for a public data set
	}{
		{"gsm8k", "sums.jsonl", map[string]float64{"easy": 1, "mislabelled": 0}},
		{"humaneval", "functions.jsonl", map[string]float64{"easy": 1, "mislabelled": 0}},
		{"gsm8k", "data/gsm8k/test.jsonl", nil},
		{"humaneval", "data/humaneval/HumanEval.jsonl.gz", nil},
	} {
		t.Run(c.dataset, func(t *testing.T) {
			h, dataset := pt.NewHome(t), pt.Root()+"/test/realmodel/testdata/"+c.dataset
			if c.scores == nil {
				dataset = pt.Shared(t, c.dataset)
			}
			seen := map[string]string{}
			for _, protocol := range protocols {
				o := s.run(t, h, eval.Request{
					Benchmark:   pt.Choose(c.benchmark, pt.Params{"dataset": dataset, "limit": 3}),
					Harness:     pt.Choose("chat", nil),
					Environment: h.Use("local").Choice(),
					Model:       s.model(protocol, pt.Params{"extra_body": pt.Params{"max_tokens": maxTokens}}),
				})
				if len(o.Trials) < 2 {
					t.Fatalf("%s: got %s", protocol, pt.JSON(o.Trials))
				}
				for _, trial := range o.Trials {
					score, written := graded(t, trial), trial.Usage[results.PhaseAgent].OutputTokens
					got := fmt.Sprintf("%v for %q in %d tokens", score, trial.Answer, written)
					if want, ok := c.scores[trial.TaskID]; ok && score != want || trial.Answer == "" ||
						written > maxTokens {
						t.Errorf("%s, %s: got %s", protocol, trial.TaskID, got)
					}
					if written < maxTokens && len(trial.Flags) > 0 {
						t.Errorf("%s, %s: a whole reply is flagged %s", protocol, trial.TaskID, trial.Flags)
					}
					if before, ok := seen[trial.TaskID]; ok && got != before {
						t.Errorf("%s, %s: got %s, and by another protocol %s", protocol, trial.TaskID, got, before)
					}
					seen[trial.TaskID] = got
					t.Log(protocol, trial.TaskID, trial.Flags, got)
				}
			}
		})
	}
}

func touch(h *pt.Home, models config.Choice) eval.Request {
	return eval.Request{
		Benchmark: pt.Choose("tasks", pt.Params{
			"dataset": h.Write("tasks.yaml", `[{id: touch, prompt: "Run: touch done.txt", verify: test -f done.txt}]`),
		}),
		Harness:     pt.Choose("react", pt.Params{"system_prompt": "", "max_turns": 2}),
		Environment: h.Use("local").Choice(), Model: models,
	}
}

func (s server) doctor(t *testing.T, h *pt.Home, protocol string) model.Health {
	t.Helper()
	var printed struct{ Model model.Health }
	result := h.Exec(0, "doctor", "smol", "--json", "--model-base-url", s.url+"/v1", "--model-api-protocol", protocol,
		"--model-params", `{"max_tokens":60}`)
	pt.Must(t, json.Unmarshal([]byte(result.Stdout), &printed))
	if got := printed.Model; got.AnsweredBy != "model.gguf" || got.Window != 2048 {
		t.Errorf("the doctor says %s", result.Stdout)
	}
	return printed.Model
}

func TestTools(t *testing.T) {
	// The model's own template does not show it the tools.
	s := serve(t, "--parallel", "1", "--ctx-size", "2048", "--chat-template-file", "testdata/tools.jinja")
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			h := pt.NewHome(t)
			trial := s.run(t, h, touch(h, s.model(protocol, pt.Params{"max_tokens": 60}))).Trial("touch")
			used := trial.Usage[results.PhaseAgent]
			if trial.Score == nil || *trial.Score != 1 || used.Calls != 2 || used.CachedTokens == 0 {
				t.Errorf("got %s", pt.JSON(trial))
			}
			if tools := s.doctor(t, h, protocol).Tools; !tools.Works {
				t.Errorf("the doctor says %s", tools.Detail)
			}
		})
	}
}

func TestToolsThatNeverReachTheModelStopTheRun(t *testing.T) {
	s := serve(t, "--parallel", "1", "--ctx-size", "2048")
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			h := pt.NewHome(t)
			_, err := h.TryRun(t.Context(), touch(h, s.model(protocol, pt.Params{"max_tokens": 16})))
			if !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), "tools") {
				t.Errorf("the run ended with %v", err)
			}
			if tools := s.doctor(t, h, protocol).Tools; tools.Works || !strings.Contains(tools.Detail, "template") {
				t.Errorf("the doctor says %s", tools.Detail)
			}
		})
	}
}

// Each trial fits the cache alone, and the four prompts fit it together, but not with their replies.
func TestOverloadCostsNoScore(t *testing.T) {
	s := serve(t, "--parallel", "4", "--kv-unified", "--ctx-size", "512", "--ignore-eos", "--no-cache-prompt")
	var tasks []pt.Params
	for country, capital := range map[string]string{
		"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin",
	} {
		prompt := strings.Repeat("This is a quiz about geography. ", 11) + "What is the capital of " + country + "?"
		tasks = append(tasks, pt.Params{"id": country, "prompt": prompt, "target": capital, "match": "contains"})
	}
	overloads := func() int { return strings.Count(s.log(t), "Context size has been exceeded") }
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			h := pt.NewHome(t)
			// On a busy machine the requests may happen not to meet.
			for tries, before := 0, overloads(); overloads() == before; tries++ {
				if tries == 5 {
					t.Fatalf("the server was never overloaded:\n%s", s.log(t))
				}
				o := h.Run(eval.Request{
					Benchmark:   pt.Choose("tasks", pt.Params{"dataset": h.Write("tasks.json", pt.JSON(tasks))}),
					Harness:     pt.Choose("chat", nil),
					Environment: h.Use("local").Choice(), Model: s.model(protocol, pt.Params{"max_tokens": 48}),
					Concurrency: len(tasks),
				})
				for _, task := range tasks {
					trial := o.Trial(task["id"].(string))
					// A reply that broke off is counted by its length.
					trial.Flags = slices.DeleteFunc(trial.Flags, func(flag string) bool {
						return flag == "usage_estimated"
					})
					if graded(t, trial) != 1 {
						t.Errorf("got %s", pt.JSON(trial))
					}
				}
			}
		})
	}
}

// The program is written on OpenAI's SDK, and asks for no usage.
func TestAProgramReachesTheModelThroughTheRelay(t *testing.T) {
	const program = `import os, openai
client, model = openai.OpenAI(), os.environ["MODEL"]
messages = [{"role": "user", "content": "What is the capital of France?"}]
chunks = client.chat.completions.create(model=model, messages=messages, stream=True)
said = "".join(c.choices[0].delta.content or "" for c in chunks)
print(said, client.responses.create(model=model, input="And of Italy?").output_text)`
	s, h := serve(t, "--parallel", "1", "--ctx-size", "2048"), pt.NewHome(t)
	trial := s.run(t, h, eval.Request{
		Benchmark: pt.Choose("tasks", pt.Params{
			"dataset": h.Write("tasks.json", pt.JSON([]pt.Params{
				{"id": "t", "prompt": program, "verify": "grep Paris"},
			})),
		}),
		Harness: pt.Choose("command", pt.Params{
			"command": installed(t, "python/bin/python") + " -", "use_model": true,
		}),
		Environment: h.Use("local").Choice(), Model: s.model(abi.ProtocolOpenAI, pt.Params{"max_tokens": 20}),
	}).Trial("t")
	if graded(t, trial) != 1 || trial.Usage[results.PhaseAgent].Calls != 2 {
		t.Errorf("got %s", pt.JSON(trial))
	}
}
