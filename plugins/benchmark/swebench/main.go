// Swebench is the Benchmark of Jimenez et al., "SWE-bench: Can Language Models Resolve Real-World GitHub Issues?"
// (2024). It grades as version 5 of their harness does.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

type swebench struct {
	Dataset        string  `json:"dataset"`
	AgentNetwork   bool    `json:"agent_network"`
	Hints          bool    `json:"hints"`
	TimeoutSeconds float64 `json:"timeout_seconds"`
}

func init() { guest.RegisterBenchmark(&swebench{}) }
func main() {}

const (
	workdir = "/testbed"
	// tester is the sandbox that the agent never touches.
	tester guest.Sandbox = "verifier"
	// marginMS is the step's time beyond the tests' own, so that tests which hang are wrong and not an error.
	marginMS = 600_000
)

// The fields of a row that a trial gets.
const (
	fieldFix      = "patch"
	fieldTests    = "test_patch"
	fieldScript   = "eval_script"
	fieldParser   = "log_parser"
	fieldToMend   = "FAIL_TO_PASS"
	fieldToKeep   = "PASS_TO_PASS"
	fieldEvalType = "eval_type"
)

const instruction = "The repository %s is checked out in " + workdir + ". Change it so as to resolve the issue " +
	"below. Tests that you cannot see will check your changes, so you need not add any.\n\n<issue>\n"

func (s *swebench) Tasks(ctx context.Context, q abi.TaskQuery) (abi.TaskPage, error) {
	want := abi.RecordQuery{Path: s.Dataset, Texts: []string{
		"instance_id", "repo", "version", "difficulty", "problem_statement", "hints_text", "image",
		fieldFix, fieldTests, fieldScript, fieldParser, fieldToMend, fieldToKeep, fieldEvalType,
	}}
	return dataset.List(ctx, q, want, s.task)
}

func (s *swebench) task(r *dataset.Row) abi.Task {
	id := r.ID("instance_id")
	prompt := abi.Join(abi.Text(fmt.Sprintf(instruction, r.String("repo"))), r.Need("problem_statement"),
		abi.Text("\n</issue>\n"))
	if s.Hints && r.Has("hints_text") {
		prompt = abi.Join(prompt, abi.Text("\n<hints>\n"), r.Texts["hints_text"], abi.Text("\n</hints>\n"))
	}
	box := abi.TaskSandbox{Image: r.String("image"), Workdir: workdir}
	if strings.Contains(box.Image, ".x86_64.") {
		box.Platform = "linux/amd64"
	}
	step := abi.Step{Prompt: prompt, Prepare: true, Apart: true, VerifyTimeoutMS: s.timeoutMS() + marginMS}
	task := abi.Task{
		ID: id, Sandbox: box, Others: map[string]abi.TaskSandbox{string(tester): box}, Steps: []abi.Step{step},
		Needs: []abi.Feature{abi.FeaturePrivateRoot}, Start: &abi.Start{}, Fields: map[string]abi.Data{},
		Metadata: map[string]string{
			"repo": r.String("repo"), "version": r.String("version"), "difficulty": r.String("difficulty"),
		},
	}
	if !s.AgentNetwork {
		task.Sandbox.Network = abi.Network{Mode: abi.NetworkNone}
	}
	if box.Image == "" || !r.Has(fieldScript) || !r.Has(fieldParser) {
		r.Problemf("it lacks image, eval_script or log_parser, as copies from before version 5 of SWE-bench do, " +
			"and so cannot be graded; run swebench-verified, swebench-lite or swebench-multilingual for today's rows")
		return task
	}
	for _, field := range []string{fieldFix, fieldTests, fieldScript, fieldParser} {
		task.Fields[field] = r.Texts[field]
	}
	for _, field := range []string{fieldToMend, fieldToKeep} {
		task.Fields[field] = r.Need(field)
	}
	switch kind := r.String(fieldEvalType); {
	case parserFor(r.String(fieldParser), id) == nil:
		task.Unsupported = fmt.Sprintf("there is no parser here for its log, %.60q", r.String(fieldParser))
	case kind != "" && kind != "pass_and_fail":
		task.Unsupported = fmt.Sprintf("its eval_type is %.60q, and only pass_and_fail is graded here", kind)
	}
	return task
}

func (s *swebench) timeoutMS() int64 { return max(1, int64(s.TimeoutSeconds*1000)) }

//go:embed sh/repository.sh
var kit string

// chore returns the command that calls one of the kit's functions.
func chore(function string) abi.Command {
	cmd := grade.Script(kit + function)
	cmd.Chore, cmd.MaxOutput = true, maxPatch
	return cmd
}

func (*swebench) Prepare(ctx context.Context, _ abi.Trial) error {
	_, err := grade.Do(ctx, guest.Main, "prepare the repository", chore("forget_future && note_start"))
	return err
}

// Solve mends the agent's own copy, so that the fix takes the same way to the tests as an agent's work does.
func (*swebench) Solve(ctx context.Context, t abi.Trial) (abi.Answer, error) {
	if t.Fields[fieldFix].Len() == 0 {
		return abi.Answer{}, grade.NoSolution()
	}
	cmd := chore("apply_patch")
	cmd.Stdin = t.Fields[fieldFix]
	res, err := guest.Main.Exec(ctx, cmd)
	if err != nil || res.ExitCode == 0 {
		return abi.Answer{}, err
	}
	return abi.Answer{Flags: []string{abi.FlagAgentFailed}},
		guest.Save(ctx, abi.File{Path: "solution.log", Data: abi.Join(res.Stdout, res.Stderr)})
}
