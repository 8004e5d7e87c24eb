// Gsm8k is the Benchmark of Cobbe et al., "Training Verifiers to Solve Math Word
// Problems" (2021).
package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

var upstream = dataset.Upstream{
	URL:    "https://raw.githubusercontent.com/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data/test.jsonl",
	SHA256: "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
}

const instruction = "\n\nWork it out step by step. End with a line that has \"#### \" and the final number alone.\n"

type gsm8k struct {
	Dataset string `json:"dataset"`
}

func init() { guest.RegisterBenchmark(&gsm8k{}) }
func main() {}

func (g *gsm8k) Tasks(ctx context.Context, q abi.TaskQuery) (abi.TaskPage, error) {
	path, err := upstream.Or(ctx, g.Dataset)
	if err != nil {
		return abi.TaskPage{}, err
	}
	want := abi.RecordQuery{Path: path, Texts: []string{"task_id", "id", "question", "answer"}}
	return dataset.List(ctx, q, want, func(r *dataset.Row) abi.Task {
		question, solution := r.Need("question"), r.Need("answer")
		ending, err := grade.Ending(ctx, solution)
		number := grade.FinalNumber(ending).Text
		if r.Check("answer", err) && number == "" && solution.Len() > 0 {
			r.Problemf("answer has no number")
		}
		return abi.Task{
			ID: cmp.Or(r.String("task_id"), r.String("id"), strconv.Itoa(r.Index)), NoSandbox: true,
			Steps:  []abi.Step{{Prompt: abi.Join(question, abi.Text(instruction))}},
			Fields: map[string]abi.Data{"solution": solution, "number": abi.Text(number)},
		}
	})
}

func (*gsm8k) Solve(_ context.Context, t abi.Trial) (abi.Answer, error) {
	return abi.Answer{Answer: t.Fields["solution"]}, nil
}

func (*gsm8k) Verify(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	want, err := guest.Read(ctx, t.Fields["number"])
	if err != nil {
		return abi.Verdict{}, err
	}
	ending, err := grade.Ending(ctx, t.Answer)
	got := grade.FinalNumber(ending)
	return grade.Compared(got.Equal(grade.FinalNumber(want).Number), got.String(), want), err
}
