package test

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestBadInputExitsTwoBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	const good = `{"id":"a","prompt":"p","verify":"true"}` + "\n"
	h.Write("good.jsonl", good)
	h.Write("twice.jsonl", good+"\n"+good)
	h.Write("broken.jsonl", good+`{"id":"b",`+"\n")
	h.Write("image.jsonl", `{"id":"a","prompt":"p","verify":"true","image":"some:1"}`)
	h.Write("slip.yaml", "environments:\n  locl: {}\n")
	h.Write("bwrap.yaml", "environments: {bwrap: {rot: x}, docker: {program: paddock-absent}}")
	h.Write("held/earlier/run.json", `{"format": 1}`)
	run := func(dataset string, more ...string) []string {
		return append([]string{
			"run", "tasks", "nop", "--env", "local", "--benchmark-params", `{"dataset":"` + dataset + `.jsonl"}`,
		}, more...)
	}
	for _, c := range []struct{ args, want []string }{
		{[]string{"rn"}, []string{"unknown command", "run"}},
		{[]string{"config", "shw"}, []string{`unknown command "shw"; did you mean "show"?`}},
		{[]string{"help", "rn"}, []string{"unknown command", "run"}},
		{[]string{"help", "config", "shw"}, []string{`did you mean "show"?`}},
		{[]string{"completion", "bsh"}, []string{`did you mean "bash"?`}},
		{
			[]string{"run", "tasks"},
			[]string{`expected "paddock run BENCHMARK HARNESS [MODEL]", and got 1 argument`, "paddock run --help"},
		},
		{[]string{"config", "docs", "env"}, []string{`put an id after "env"`, "local"}},
		{[]string{"config", "show", "--config", "none.yaml"}, []string{"none.yaml"}},
		{[]string{"gc", "--env", "locl"}, []string{`did you mean "local"?`}},
		{[]string{"report", "good.jsonl"}, []string{"good.jsonl is a file"}},
		{[]string{"report", "held", "--json", "--format", "csv"}, []string{"cannot go with"}},
		{
			[]string{"run", "tasks", "nop", "--config", "bwrap.yaml"},
			[]string{"environment bwrap: rot (from bwrap.yaml:1)"},
		},
		{[]string{"check", "tasks", "--out", "held/earlier"}, []string{"held/earlier is a run directory"}},
		{run("good", "--out", "held"), []string{"held holds other runs (earlier)"}},
		{run("good", "--out", ""), []string{"--out is empty"}},
		{run("good", "--shard", ""), []string{"--shard is empty"}},
		{run("good", "--atempts", "2"), []string{"did you mean --attempts?"}},
		{run("good", "--limit", "2"), []string{"-B limit=N"}},
		{run("good", "--max-error-rate", "5%"), []string{`--max-error-rate takes a number, such as 0.5, and not "5%"`}},
		{[]string{"run", "taks", "oracel"}, []string{`did you mean "tasks"?`, `did you mean "oracle"?`}},
		{run("good", "--concurrency", "0"), []string{"--concurrency must be"}},
		{run("good", "--shard", "4/4"), []string{"I from 0 to N-1"}},
		{run("good", "--env-params", "{root: x}"), []string{"--env-params: not valid JSON"}},
		{run("good", "--env-params", "@none.json"), []string{"none.json", "no such file"}},
		{
			run("good", "--config", "slip.yaml"),
			[]string{`slip.yaml:2: there is no environment "locl"; did you mean "local"?`},
		},
		{run("good", "--env-params", `{"rot":"x"}`, "--benchmark-params", `{"limit":0}`), []string{
			`environment local: rot (from --env-params): unknown setting; did you mean "root"?`,
			"benchmark tasks: limit (from --benchmark-params): must be >= 1",
		}},
		{
			run("good", "--env-params", `{"network_policy":"no-network"}`),
			[]string{"environment local lacks the feature no_network"},
		},
		{
			run("good", "--benchmark-params", `{"sample_ids":["b"]}`),
			[]string{`sample_ids/0 (from --benchmark-params): there is no task "b"`},
		},
		{run("good", "--rerun", "b"), []string{"--rerun needs --out"}},
		{run("good", "--rerun", "b", "--out", "absent"), []string{`no task "b"`}},
		{run("twice"), []string{`twice.jsonl:3: the id "a" is used twice`, "twice.jsonl:1"}},
		{run("broken"), []string{"broken.jsonl:2: not valid JSON"}},
		{run("absent"), []string{"absent.jsonl: no such file"}},
		{run("image"), []string{"task a: the environment local lacks the feature images"}},
	} {
		r := h.Exec(2, c.args...)
		pt.Contains(t, r.Stderr, c.want...)
		if r.Stdout != "" {
			t.Errorf("%q printed %q as a result", c.args, r.Stdout)
		}
	}
	pt.Contains(t, h.Exec(0, run("good", "--dry-run", "--attempts", "3")...).Stdout, "3 of 3 trials, of 1 task\n")
	for _, name := range []string{
		filepath.Join(h.Dir, "runs"), filepath.Join(h.Env["XDG_STATE_HOME"], "paddock", "owners"),
	} {
		if _, err := os.Stat(name); err == nil {
			t.Errorf("%s was made", name)
		}
	}
}

func TestARunOutlivesWhatReadsItsOutput(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	reader, writer, err := os.Pipe()
	pt.Must(t, err)
	release := filepath.Join(h.Dir, "go")
	numberedTasks(h, 2, ": %d; until [ -e "+abi.Quote(release)+" ]; do sleep 0.1; done", "true")
	local := h.Use("local")
	run := h.Command(oracleArgs(local)...)
	run.Stderr = writer
	pt.Must(t, errors.Join(run.Start(), writer.Close()))
	for lines := bufio.NewScanner(reader); lines.Scan() && !strings.HasPrefix(lines.Text(), "running"); {
	}
	pt.Must(t, reader.Close())
	h.Write(release, "")
	pt.Must(t, run.Wait())
	wantNoSandboxes(t, h, local.Choice())
}
