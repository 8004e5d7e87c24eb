package plugins_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func inRepository(name string) string { return filepath.Join(paddocktest.Root(), name) }

func TestGuide(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h, guide := paddocktest.NewHome(t), inRepository("docs/plugins.md")
	paddocktest.Contains(t, h.Sh(strings.Join(paddocktest.Blocks(t, guide, "sh"), "")), "passed, 0 failed",
		"revoked the harness myagent")

	trials := paddocktest.Trials(t, filepath.Join(h.Dir, "runs", "mine"))
	if len(trials) == 0 {
		t.Fatal("the guide's run has no trials")
	}
	for _, trial := range trials {
		if trial.Score == nil || (*trial.Score == 1) != (trial.TaskID == "square-11") {
			t.Errorf("an agent that always writes 121 gave %s", paddocktest.JSON(trial))
		}
	}

	_, err := plugin.ParseManifest([]byte(paddocktest.Blocks(t, guide, "json")[0]))
	paddocktest.Must(t, err)
	h.Write("mybox/excerpt/main.go", `package main; import ("context"; "`+plugin.ModulePath+`/abi"; "`+
		plugin.ModulePath+`/abi/guest"); func main() {}`+"\n"+paddocktest.Blocks(t, guide, "go")[0])
	h.Sh("cd mybox && go build -o /dev/null ./excerpt")
}

func TestTheChecksCanFail(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h := paddocktest.NewHome(t)
	h.WriteConfig("limits: {plugin_grace_seconds: 0.5}")
	spoil := func(kind string, edits ...string) {
		h.Exec(0, "plugin", "new", kind, "bad"+kind)
		name := filepath.Join(h.Dir, "bad"+kind, "main.go")
		source, err := os.ReadFile(name)
		paddocktest.Must(t, err)
		h.Write(name, strings.NewReplacer(edits...).Replace(string(source)))
		// A kit that is deleted is written afresh.
		h.Sh("cd bad" + kind + " && rm -r kit && paddock plugin install $(paddock plugin build .) --yes")
	}
	spoil("benchmark", "Score: 0", "Score: 1", "Score: 1", "Score: 0", "prompt, want}",
		"prompt, want, time.Now().String()}", `"strings"`, `"strings"; "time"`)
	paddocktest.Contains(t, h.Exec(1, "plugin", "check", "benchmark", "badbenchmark", "--env", "local").Stdout,
		"FAIL  lists the same tasks", "FAIL  grades an agent that does nothing", "FAIL  passes its reference solutions")

	spoil("harness", "Exec(ctx", "Exec(context.WithoutCancel(ctx)")
	paddocktest.Contains(t, h.Exec(1, "plugin", "check", "harness", "badharness", "--env", "local", "--harness-params",
		`{"command":"sleep 3"}`).Stdout,
		"ok    brings each trial to grading", "FAIL  stops when its time is up")
}

func TestExampleInC(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"clang", "wasm-ld"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
	h := paddocktest.NewHome(t)
	paddocktest.Must(t, os.CopyFS(h.Dir, os.DirFS(inRepository("examples/c-harness"))))
	h.Sh(paddocktest.Blocks(t, filepath.Join(h.Dir, "README.md"), "sh")[0])

	// A long prompt is a blob, and a short one has what could fool a JSON scanner.
	long := strings.Repeat("long ", 2000) + "end"
	data := h.Write("tasks.json", paddocktest.JSON([]map[string]string{
		{"id": "odd", "prompt": `é "}], \ x\`, "target": `é "}], \ X\`},
		{"id": "long", "prompt": long, "target": strings.ToUpper(long)},
	}))
	run := func(params string) paddocktest.Result {
		return h.Exec(0, "run", "tasks", "pipe", "--env", "local", "--json", "--trace", "--concurrency", "1",
			"--benchmark-params", paddocktest.JSON(map[string]string{"dataset": data}), "--harness-params", params)
	}
	res := run(`{"command":"LC_ALL=C tr a-z A-Z"}`)
	paddocktest.Contains(t, res.Stdout, `"passed": 2`)
	checkTrace(t, res.Stderr).saw(t, "run", "sandbox.exec")
	paddocktest.Contains(t, run(`{"command":"exit 3"}`).Stdout, "agent_failed")
	paddocktest.Contains(t, h.Exec(0, "plugin", "check", "harness", "pipe", "--env", "local", "--harness-params",
		`{"command":"sleep 1"}`).Stdout,
		"ok    stops when its time is up")
}

func TestABuiltInBenchmarkCanBeWrittenOutside(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h := paddocktest.NewHome(t)
	h.Write("add.jsonl", paddocktest.JSON(paddocktest.Params{
		"task_id": "add", "entry_point": "add", "prompt": "def add(a, b):\n",
		"canonical_solution": "    return a + b\n",
		"test":               "def check(f):\n    assert f(2, 3) == 5\n",
	}))
	paddocktest.Contains(t, h.Sh(`source=`+abi.Quote(inRepository("plugins/benchmark/humaneval"))+`
paddock plugin new benchmark mine
rm mine/*.go
cp "$source/main.go" mine
sed 's/"id": *"humaneval"/"id": "mine"/' "$source/manifest.json" >mine/manifest.json
paddock plugin install --yes "$(paddock plugin build mine)"
paddock check mine --env local -B dataset=add.jsonl`), "are sound")
}
