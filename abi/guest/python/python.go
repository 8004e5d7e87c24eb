// Package python grades an answer in Python by running it against checks.
//
// The work is done in the sandbox, by the program in driver. It keeps the answer
// and the checks in two processes, between which only plain data passes.
package python

import (
	"context"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

const (
	flagTimeout = "candidate_timeout"
	maxOutput   = 64 << 10
	// running is worded as a test runner would, which tells the host too that the checks began.
	running = "running 1 test\n"
)

// Grader is the part of a Benchmark that solves and verifies, with its parameters.
type Grader struct {
	TimeoutSeconds int64 `json:"timeout_seconds"`
	MemoryMB       int64 `json:"memory_mb"`
}

// Problem is one task.
type Problem struct {
	ID     string
	Prompt abi.Data
	// Stub is the start of the program, which an answer may go on from.
	Stub abi.Data
	// Setup runs before Checks. It is no secret: the answer may use what it imports and defines.
	Setup, Checks abi.Data
	// Entry names the function under test. If it is empty, that is whatever
	// Solution defines and Checks use.
	Entry, Solution abi.Data
	Extra           ExtraTests
}

// limits are on an answer's processor time, in seconds: in all and, if not 0, for each call.
type limits struct{ total, call int64 }

func (g *Grader) limits(hasExtraTests bool) limits {
	if hasExtraTests {
		return limits{total: extraTimeFactor * g.TimeoutSeconds, call: g.TimeoutSeconds}
	}
	return limits{total: g.TimeoutSeconds}
}

// wallMS is for an answer that sleeps. It is the only limit by the clock, and is
// the host's to enforce, since only the host knows what time was not the answer's.
func (l limits) wallMS() int64 { return (3*l.total + 5) * 1000 }

// Task returns p as a task.
func (g *Grader) Task(p Problem) abi.Task {
	fields := map[string]abi.Data{
		"stub": p.Stub, "setup": p.Setup, "checks": p.Checks, "entry": p.Entry, "solution": p.Solution,
	}
	p.Extra.addTo(fields)
	return abi.Task{
		ID:      p.ID,
		Sandbox: abi.TaskSandbox{DefaultImage: grade.Image},
		Steps:   []abi.Step{{Prompt: p.Prompt, VerifyTimeoutMS: g.limits(p.Extra.Exist()).wallMS() + 120_000}},
		Fields:  fields,
	}
}

// Solve answers with the reference solution.
func (g *Grader) Solve(_ context.Context, t abi.Trial) (abi.Answer, error) {
	if t.Fields["solution"].Len() == 0 {
		return abi.Answer{}, grade.NoSolution()
	}
	return abi.Answer{Answer: t.Fields["solution"]}, nil
}

// Verify passes an answer only if the checker says so, after a marker that the
// answer's process never sees. An exit status would be had by calling exit.
func (g *Grader) Verify(ctx context.Context, t abi.Trial) (abi.Verdict, error) {
	marker := grade.Nonce()
	res, err := grade.Exec(ctx, guest.Main, g.command(t, marker))
	if err != nil {
		return abi.Verdict{}, err
	}
	said, err := guest.Read(ctx, res.Stdout)
	if err != nil {
		return abi.Verdict{}, err
	}
	outcome := wordAfter(marker, said)
	started := outcome != "" || strings.Contains(said, running)

	switch {
	case !started && res.ExitCode == 127:
		return failed("the sandbox has no python3; install it, or choose an image that has it")
	case !started:
		return failed("the checks did not start: exit status %d: %s", res.ExitCode, guest.Excerpt(ctx, res.Stderr))
	case outcome == "broken":
		return failed("the checks cannot run in this sandbox: %s", guest.Excerpt(ctx, res.Stderr))
	}
	verdict := grade.Pass(outcome == "passed", res.Stderr)
	if outcome == "timed-out" || outcome == "" && res.TimedOut {
		verdict.Flags = []string{flagTimeout}
	}
	return verdict, nil
}

// wordAfter returns the word that follows marker in text, or nothing.
func wordAfter(marker, text string) string {
	_, rest, _ := strings.Cut(text, marker+" ")
	word, _, _ := strings.Cut(rest, " ")
	return word
}

func failed(format string, args ...any) (abi.Verdict, error) {
	return abi.Verdict{}, abi.Errorf(abi.VerifierFailed, format, args...)
}

func (g *Grader) command(t abi.Trial, marker string) abi.Command {
	limits := g.limits(t.Fields["form"].Len() > 0)
	var task sections
	task.add("marker", abi.Text(marker))
	task.add("id", abi.Text(t.TaskID))
	task.add("answer", t.Answer)
	task.add("seconds", number(limits.total))
	task.add("call_seconds", number(limits.call))
	task.add("megabytes", number(g.MemoryMB))
	for _, name := range []string{
		"stub", "setup", "checks", "entry", "solution", "form", "base_input", "plus_input", "atol",
	} {
		task.add(name, t.Fields[name])
	}
	return abi.Command{
		Argv:      []string{"python3", "-BSsc", mainProgram},
		Env:       map[string]string{"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
		Stdin:     abi.Join(modules(), task.data()),
		TimeoutMS: limits.wallMS(),
		MaxOutput: maxOutput,
	}
}

func number(n int64) abi.Data { return abi.Text(strconv.FormatInt(n, 10)) }
