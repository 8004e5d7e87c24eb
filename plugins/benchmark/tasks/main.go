// Tasks is the Benchmark of the user's own file of records.
package main

import (
	"context"
	"regexp"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

type tasks struct {
	Dataset        string   `json:"dataset"`
	Columns        *columns `json:"columns"`
	PromptTemplate template `json:"prompt_template"`
	Match          string   `json:"match"`
	TargetIs       string   `json:"target_is"`
	ShuffleSeed    *uint64  `json:"shuffle_seed"`

	Examples        string   `json:"examples"`
	ExampleCount    int      `json:"example_count"`
	ExamplesBy      string   `json:"examples_by"`
	ExampleTemplate template `json:"example_template"`

	JudgeTemplate  template `json:"judge_template"`
	VerdictPattern string   `json:"verdict_pattern"`
	VerdictPass    []string `json:"verdict_pass"`

	ignored sync.Map // the unknown fields that have been warned of
}

func init() { guest.RegisterBenchmark(&tasks{}) }
func main() {}

func (t *tasks) Validate(context.Context) (problems []abi.Problem) {
	refuse := func(field, message string) { problems = append(problems, abi.Problem{Field: field, Message: message}) }
	if t.JudgeTemplate != "" && !t.JudgeTemplate.has("answer") {
		refuse("judge_template", "has no {{answer}}, so the judge would not see it")
	}
	if t.Examples != "" && t.PromptTemplate != "" && !t.PromptTemplate.has("examples") {
		refuse("prompt_template", "has no {{examples}}, so the examples would not be shown")
	}
	if t.VerdictPattern == "" {
		return problems
	}
	switch pattern, err := regexp.Compile(t.VerdictPattern); {
	case err != nil:
		refuse("verdict_pattern", err.Error())
	case pattern.NumSubexp() != 1:
		refuse("verdict_pattern", "needs one group, in brackets, for the verdict")
	case t.JudgeTemplate == "" || len(t.VerdictPass) == 0:
		refuse("verdict_pattern", "needs judge_template and verdict_pass too")
	}
	return problems
}

func (t *tasks) Tasks(ctx context.Context, q abi.TaskQuery) (abi.TaskPage, error) {
	examples, err := t.readExamples(ctx)
	if err != nil {
		return abi.TaskPage{}, err
	}
	convert := func(r *dataset.Row) abi.Task { return t.task(ctx, r, examples) }
	if t.Dataset == "" {
		return dataset.Page(ctx, "bundled", bundled(), convert)
	}
	return dataset.List(ctx, q, t.query(t.Dataset), convert)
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

func (t *tasks) Verify(ctx context.Context, trial abi.Trial) (abi.Verdict, error) {
	switch {
	case trial.Fields["verify"].Len() > 0:
		return runVerify(ctx, trial)
	case t.JudgeTemplate != "":
		return t.judgeByTemplate(ctx, trial)
	case trial.Fields["rubric"].Len() > 0:
		return judge(ctx, trial)
	case trial.Fields[fieldChoices].Len() > 0:
		return compareChoice(ctx, trial)
	}
	return compare(ctx, trial)
}
