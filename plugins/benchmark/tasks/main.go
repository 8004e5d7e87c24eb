// Tasks is the Benchmark of the user's own file of records.
package main

import (
	"context"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

type tasks struct {
	Dataset string `json:"dataset"`

	ignored sync.Map // the unknown fields that have been warned of
}

func init() { guest.RegisterBenchmark(&tasks{}) }
func main() {}

func (t *tasks) Tasks(ctx context.Context, q abi.TaskQuery) (abi.TaskPage, error) {
	convert := func(r *dataset.Row) abi.Task { return t.task(ctx, r) }
	if t.Dataset == "" {
		return dataset.Page(ctx, "bundled", bundled(), convert)
	}
	return dataset.List(ctx, q, abi.RecordQuery{Path: t.Dataset, Texts: wanted, Values: []string{"target"}}, convert)
}

func (*tasks) Prepare(ctx context.Context, t abi.Trial) error {
	if err := install(ctx, t.Fields, "files"); err != nil {
		return err
	}
	if t.Fields["setup"].Len() > 0 {
		s, err := readScript(ctx, t.Fields["setup"])
		if err != nil {
			return err
		}
		if _, err := grade.Do(ctx, guest.Main, "setup", s.command("setup")); err != nil {
			return err
		}
	}
	if _, ok := t.Fields[fieldWatch]; ok {
		return watch(t.Fields).Seal(ctx)
	}
	return nil
}

// Solve answers with what the solution prints, or failing one with the target.
func (*tasks) Solve(ctx context.Context, t abi.Trial) (abi.Answer, error) {
	if t.Fields["solution"].Len() == 0 {
		if target, ok := t.Fields["target.0"]; ok {
			return abi.Answer{Answer: target}, nil
		}
		return abi.Answer{}, grade.NoSolution()
	}
	s, err := readScript(ctx, t.Fields["solution"])
	if err != nil {
		return abi.Answer{}, err
	}
	res, err := guest.Main.Exec(ctx, s.command("solution"))
	answer := abi.Answer{Answer: res.Stdout}
	if err != nil || res.ExitCode == 0 || res.Canceled {
		return answer, err
	}
	answer.Flags = []string{abi.FlagAgentFailed}
	return answer, guest.Save(ctx, abi.File{Path: "solution.log", Data: res.Stderr})
}

func (*tasks) Verify(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	switch {
	case t.Fields["verify"].Len() > 0:
		return runVerify(ctx, t)
	case t.Fields["rubric"].Len() > 0:
		return judge(ctx, t)
	}
	return compare(ctx, t)
}
