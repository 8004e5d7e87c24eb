package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// Each task's prompt is the reply that it gets.
func TestReasoningIsNeverGraded(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	srv := modeltest.Start(t, modeltest.Options{
		Script: func(r *modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: r.Prompt()} },
	})
	cases := []struct {
		reply, match, thought, answer string
		score                         float64
	}{
		{"<think>The coast.</think>Lima", "exact", "The coast.", "Lima", 1},
		{"<think>Lima? No.</think>Cusco", "contains", "Lima? No.", "Cusco", 0},
		{"<think>Lima, unless", "contains", "Lima, unless", "", 0},
	}
	var tasks, saved []pt.Params
	for i, c := range cases {
		tasks = append(tasks, pt.Params{"id": fmt.Sprint(i), "prompt": c.reply, "target": "Lima", "match": c.match})
		saved = append(saved, pt.Params{"task_id": fmt.Sprint(i), "completion": c.reply})
	}
	for id, params := range map[string]pt.Params{
		"chat":    nil,
		"replay":  {"answers": h.Write("saved.json", pt.JSON(saved))},
		"command": {"command": "cat"},
	} {
		req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose(id, params), tasks...)
		if id != "chat" {
			req.Model, req.Environment = config.Choice{}, h.Use("local").Choice()
		}
		run := h.Run(req)
		for i, c := range cases {
			trial := run.Trial(fmt.Sprint(i))
			if trial.Score == nil || *trial.Score != c.score || trial.Answer != c.answer {
				t.Errorf("%s, %q: got %s", id, c.reply, pt.JSON(trial))
			}
			steps := trajectoryOf(t, run, fmt.Sprint(i)).Steps
			if len(steps) != 2 || steps[1].Reasoning == nil || *steps[1].Reasoning != c.thought ||
				steps[1].Message.Text != c.answer {
				t.Errorf("%s, %q: the trajectory has %s", id, c.reply, pt.JSON(steps))
			}
		}
	}
}

func TestTrialNamesWhatAnswered(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	srv := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "ok", Model: r.Prompt(), Refused: r.Prompt() == "shy"}
	}})
	for _, protocol := range modelProtocols {
		run := h.Run(modelRun(h, srv, protocol, pt.Choose("chat", nil),
			pt.Params{"id": "bold", "prompt": "bold", "target": "ok"},
			pt.Params{"id": "shy", "prompt": "shy", "target": "yes"}))
		for id, want := range map[string]string{
			"bold": "1 [] map[agent:[bold]] bold", "shy": "0 [refused] map[agent:[shy]] shy",
		} {
			trial := run.Trial(id)
			got := fmt.Sprint(pt.JSON(trial.Score), " ", trial.Flags, " ", trial.AnsweredBy, " ",
				trajectoryOf(t, run, id).Steps[1].ModelName)
			if got != want {
				t.Errorf("%s: got %s, want %s", protocol, got, want)
			}
		}
	}
}

func TestHopelessRunStopsEarly(t *testing.T) {
	t.Parallel()
	for fault, c := range map[modeltest.Fault]struct {
		code   abi.Code
		says   string
		trials int
	}{
		modeltest.ServerError: {abi.ModelUnavailable, "see that the server is up", 3},
		modeltest.Overflow:    {abi.BadSettings, "give the server a larger window", 8},
	} {
		h := pt.NewHome(t)
		srv := modeltest.Start(t, modeltest.Options{Script: modeltest.Turns(modeltest.Reply{Fault: fault})})
		req := modelRun(h, srv, abi.ProtocolOpenAI, pt.Choose("chat", nil), questions(20)...)
		req.Model = pt.Choose("m", pt.Params{"base_url": srv.BaseURL(abi.ProtocolOpenAI), "max_retries": 0})
		req.Concurrency = 1
		run, err := h.TryRun(t.Context(), req)
		wantCode(t, err, c.code, c.says)
		if len(run.Trials) != c.trials || strings.Contains(pt.JSON(run.Trials), `"scored"`) {
			t.Errorf("%s: want %d errors, got %s", fault, c.trials, pt.JSON(run.Trials))
		}
	}
}
