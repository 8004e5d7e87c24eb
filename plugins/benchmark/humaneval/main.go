// Humaneval is the Benchmark of Chen et al., "Evaluating Large Language Models
// Trained on Code" (2021), and its extension HumanEval+.
package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/python"
)

var upstream = dataset.Upstream{
	URL:    "https://raw.githubusercontent.com/openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d/data/HumanEval.jsonl.gz",
	SHA256: "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef",
}

const instruction = "Complete this Python function. Reply with the whole function in one fenced code block.\n\n" +
	"```python\n"

type humaneval struct {
	python.Grader
	Dataset string `json:"dataset"`
}

func init() { guest.RegisterBenchmark(&humaneval{}) }
func main() {}

func (h *humaneval) Tasks(ctx context.Context, q abi.TaskQuery) (abi.TaskPage, error) {
	path, err := upstream.Or(ctx, h.Dataset)
	if err != nil {
		return abi.TaskPage{}, err
	}
	want := abi.RecordQuery{
		Path: path, Texts: append([]string{"task_id", "prompt", "entry_point"}, python.ExtraFields...),
	}
	return dataset.List(ctx, q, want, func(r *dataset.Row) abi.Task { return h.task(ctx, r) })
}

func (h *humaneval) task(ctx context.Context, r *dataset.Row) abi.Task {
	p := python.Problem{
		ID:       r.ID("task_id"),
		Stub:     r.Need("prompt"),
		Entry:    r.Need("entry_point"),
		Solution: r.Texts["canonical_solution"],
		Extra:    python.ReadExtraTests(ctx, r),
	}
	p.Prompt = abi.Join(abi.Text(instruction), p.Stub, abi.Text("\n```\n"))
	if !p.Extra.AreInputs() {
		p.Checks = abi.Join(r.Need("test"), abi.Text("\n\ncheck("), p.Entry, abi.Text(")\n"))
	}
	return h.Task(p)
}
