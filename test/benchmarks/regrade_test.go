package benchmarks

import (
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// runsPrompt is a model that runs its prompt as a command, and then says "done".
func runsPrompt(r *modeltest.Request) modeltest.Reply {
	if r.Turn() == 0 {
		return modeltest.Use("execute", map[string]any{"command": r.Prompt()})
	}
	return modeltest.Reply{Text: "done"}
}

func modelAt(name string, server *modeltest.Server) config.Choice {
	return pt.Choose(name, pt.Params{"base_url": server.BaseURL(abi.ProtocolOpenAI), "max_retries": 0})
}

// byShell has the agent be a shell, which runs its prompt.
func byShell(req eval.Request) eval.Request { return with(req, "command", obedient) }

// regrading gives again what no run stores, such as a key.
func regrading(o pt.Outcome, env pt.Environment) eval.Request {
	return eval.Request{Regrade: o.Dir, Environment: env.Choice()}
}

func digestOf(t *testing.T, dir string) string {
	digest, err := archive.Digest(os.DirFS(dir), ".")
	pt.Must(t, err)
	return digest
}

func eachIsolated(t *testing.T, test func(*testing.T, *pt.Home, pt.Environment)) {
	for _, id := range []string{
		"bwrap", "docker", "docker-busybox", "opensandbox", "opensandbox-busybox", "opensandbox-real",
	} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			if id == "opensandbox-busybox" {
				pt.Long(t)
			}
			h := pt.NewHome(t)
			test(t, h, h.Use(id))
		})
	}
}

const (
	// given is what the agent finds, work is what it does, and done is how to tell.
	given = `mkdir -p old/deep first second locked was-dir; echo 1 >old/deep/a; echo 1 >first/n; echo 2 >second/n
echo old >edited; touch deleted was-file locked/a same; chmod 555 locked; echo x >/tmp/given`
	work = `echo new >edited; touch -r same edited; rm deleted /tmp/given; chmod 750 same; mv old renamed
mv first swap; mv second first; mv swap second; rm was-file; mkdir was-file; rmdir was-dir; ln -s edited was-dir
chmod u+w locked; echo b >locked/b; chmod u-w locked; ln edited twin; mkfifo pipe; mkdir empty; touch "$(printf 'a\377\nb')"
echo out >/tmp/outside; echo home >"$HOME/.rc"; touch -t 200102030405 dated; touch .wh.same`
	done = `[ "$(cat edited first/n second/n renamed/deep/a locked/b /tmp/outside "$HOME/.rc" | tr -d '\n')" = new211bouthome ] &&
[ ! -e deleted ] && [ ! -e old ] && [ ! -e /tmp/given ] && [ -d was-file ] && [ -L was-dir ] && [ -p pipe ] && [ -d empty ] &&
[ "$(stat -c %a same locked | tr -d '\n')" = 750555 ] && [ twin -ef edited ] && [ dated -ot same ] && [ -f .wh.same ] &&
[ -f "$(printf 'a\377\nb')" ]`
)

func TestAMendedTestRegradesWithNoModel(t *testing.T) {
	t.Parallel()
	eachIsolated(t, func(t *testing.T, h *pt.Home, env pt.Environment) {
		write := func(test string) {
			task := func(id, prompt string) record {
				return record{"id": id, "setup": given, "prompt": prompt, "verify": "set +e\n" + test}
			}
			writeLines(h, "t.jsonl", task("right", work), task("wrong", work+"; rm twin"))
			for id, prompt := range map[string]string{"right": work, "wrong": work + "; rm twin"} {
				writeTask(t, h, id, files{
					"task.toml":                   "[environment]\nworkdir = '/app'\n[[steps]]\nname = 'only'\n",
					"steps/only/instruction.md":   prompt,
					"steps/only/workdir/setup.sh": given, "tests/test.sh": passIf(test),
				})
			}
		}
		for _, req := range []eval.Request{
			request("tasks", pt.Params{"dataset": filepath.Join(h.Dir, "t.jsonl")}),
			harborRequest(h, env.Choice(), nil),
		} {
			if req.Benchmark.Ref == "harbor" && strings.HasSuffix(t.Name(), "busybox") {
				continue // a step's setup.sh is for bash
			}
			write(done + " && false")
			server := modeltest.Start(t, modeltest.Options{Script: runsPrompt})
			req = with(req, "react", nil)
			req.Environment, req.Model = env.Choice(), modelAt("m", server)
			first := h.Run(req)
			wantTrial(t, "with a wrong test", first.Trial("right"), "0")
			before, asked := digestOf(t, first.Dir), server.Stats().Requests

			write(done)
			again := regrading(first, env)
			again.Out = filepath.Join(h.Dir, "again-"+req.Benchmark.Ref)
			second := h.Run(again)
			wantTrial(t, req.Benchmark.Ref, second.Trial("right"), "1")
			wantTrial(t, req.Benchmark.Ref, second.Trial("wrong"), "0")
			pt.Contains(t, trialFile(t, second, "right", results.FileTrajectory), "mkfifo")
			pt.Contains(t, trialFile(t, second, "right", "saved-work-1.diff"), "-old\n+new\n")
			if h.Run(again).Superseded != 0 || second.Source != first.Dir || second.Models[abi.RoleAgent] != "m" {
				t.Errorf("the regrading is %+v", second.Summary)
			}
			wantTrial(t, "a regrading of that", h.Run(regrading(second, env)).Trial("right"), "1")
			if server.Stats().Requests != asked || digestOf(t, first.Dir) != before || second.Spent.Calls != 0 {
				t.Error("the model was asked again, or the first run has changed")
			}
		}
	})
}

func TestWhatCannotBeRebuiltIsNotScored(t *testing.T) {
	t.Parallel()
	const key = "hay-8c1f0b7e55a1c9d2"
	eachIsolated(t, func(t *testing.T, h *pt.Home, env pt.Environment) {
		h.WriteConfig("limits: {saved_changes_mib: 1}")
		h.Env["STABLE_KEY"] = key
		env.Params["env_variables"] = pt.Params{"STABLE_API_KEY": "${STABLE_KEY}"}
		tasks := []record{
			{"id": "service", "prompt": "sleep 600 >/dev/null 2>&1 &", "verify": "true"},
			{"id": "brief", "prompt": "sleep 0.05 >/dev/null 2>&1 &", "verify": "true"},
			{"id": "large", "prompt": "head -c 3000000 /dev/zero >/tmp/big; echo a >note", "verify": "true"},
			{"id": "secret", "prompt": `echo "key=$STABLE_API_KEY" >.env`, "verify": "true"},
			{"id": "said", "prompt": `echo "$STABLE_API_KEY"`, "verify": "true"},
			{"id": "answered", "prompt": "sleep 600 >/dev/null 2>&1 & echo 7", "target": "7"},
			{"id": "prompt", "prompt": "true", "verify": "true"},
			{"id": "start", "prompt": "true", "verify": "true", "files": record{"a": "1"}},
			{"id": "dropped", "prompt": "true", "verify": "true"},
		}
		req := byShell(request("tasks", pt.Params{"dataset": writeLines(h, "t.jsonl", tasks...)}))
		req.Environment = env.Choice()
		first := h.Run(req)
		tasks[6]["prompt"], tasks[7]["files"], tasks[8]["id"] = "true ", record{"a": "2"}, "new"
		writeLines(h, "t.jsonl", tasks...)
		second := h.Run(regrading(first, env))
		for id, want := range map[string]string{
			"service": "not_regradable...left running sleep 600", "brief": "1", "answered": "1",
			"large": "not_regradable...3 MiB, which is past the limit of 1 MiB", "said": "not_regradable...its answer",
			"secret": "not_regradable...a secret was masked in /", "prompt": "task_changed...prompt",
			"start": "task_changed...starting state", "dropped": "no trial", "new": "no trial",
		} {
			wantTrial(t, id, second.Trial(id), want)
		}
		pt.Contains(t, trialFile(t, first, "large", "saved-work-1.diff"), "+a\n")
		pt.Contains(t, unzipped(t, trialFile(t, first, "secret", "saved-work-1.tar.gz")), "key=********")
		pt.Must(t, filepath.WalkDir(first.Dir, func(name string, _ fs.DirEntry, err error) error {
			if text, _ := os.ReadFile(name); strings.Contains(string(text), key) {
				t.Errorf("%s has the key", name)
			}
			return err
		}))

		delete(env.Params, "env_variables")
		wantRefusal(t, h, regrading(first, env), "env_variables.STABLE_API_KEY")
		wantRefusal(t, h, eval.Request{Regrade: first.Dir, Out: filepath.Join(first.Dir, "in")}, "stays as it is")
	})
}

func unzipped(t *testing.T, zipped string) string {
	r, err := gzip.NewReader(strings.NewReader(zipped))
	pt.Must(t, err)
	text, err := io.ReadAll(r)
	pt.Must(t, err)
	return string(text)
}

func TestChangesToTheImageAreRebuilt(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("docker")
	req := byShell(request("tasks", pt.Params{"dataset": writeLines(h, "t.jsonl",
		record{
			"id": "image", "setup": "echo 1 >/usr/share/given",
			"prompt": "rm -r /usr/share/doc /usr/bin/yes; echo x >>/etc/debian_version; echo 2 >/usr/share/given; " +
				"chown 7:8 /usr/share/base-files/motd; chmod u+s /etc/issue; echo y >/dev/shm/y",
			"verify": `[ ! -e /usr/share/doc -a ! -e /usr/bin/yes -a -u /etc/issue ] && ` +
				`[ "$(tail -qn1 /etc/debian_version /usr/share/given /dev/shm/y | tr -d '\n')" = x2y ] && ` +
				`[ $(stat -c %u:%g /usr/share/base-files/motd) = 7:8 ]`,
		},
		record{"id": "hosts", "prompt": "echo 10.0.0.1 barn >>/etc/hosts", "verify": "grep barn /etc/hosts"},
		record{
			"id": "orphan", "verify": "true",
			"prompt": "setsid sleep 601 >/dev/null 2>&1 & sleep 0.2; kill -9 $(ps -o ppid= -p $PPID) $PPID",
		},
	)}))
	req.Environment = env.Choice()
	first := h.Run(req)
	second := h.Run(regrading(first, env))
	wantTrial(t, "image", second.Trial("image"), "1")
	wantTrial(t, "hosts", second.Trial("hosts"), "not_regradable.../etc/hosts")
	wantTrial(t, "orphan", second.Trial("orphan"), "not_regradable...sleep 601")

	env.Params["image"] = pt.BusyboxImage(t)
	wantTrial(t, "another image", h.Run(regrading(first, env)).Trial("image"), "task_changed...its image was")
}

func TestRegradingSeveralStepsAndSeparateVerifiers(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	env := h.Use("opensandbox")
	write := func(first string) {
		for id, least := range map[string]string{"steps": "", "stopped": "min_reward = 1\n"} {
			writeTask(t, h, id, files{
				"task.toml":              "[[steps]]\nname = 'a'\n" + least + "[[steps]]\nname = 'b'\n",
				"steps/a/instruction.md": "echo 1 >n", "steps/a/tests/test.sh": passIf(first),
				"steps/b/instruction.md": "echo 2 >>n", "steps/b/tests/test.sh": passIf(`[ "$(cat n | wc -l)" = 2 ]`),
			})
		}
		writeTask(t, h, "apart", files{
			"task.toml":      "artifacts = ['/tmp/n']\n[verifier]\nenvironment_mode = 'separate'\n",
			"instruction.md": "echo 1 >/tmp/n; sleep 600 >/dev/null 2>&1 &",
			"tests/test.sh":  passIf("cd /tmp && " + first),
		})
	}
	write(`[ "$(cat n)" = 7 ]`)
	first := h.Run(byShell(harborRequest(h, env.Choice(), nil)))
	wantTrial(t, "steps", first.Trial("steps"), "0.5")
	write(`[ "$(cat n)" = 1 ]`)
	second := h.Run(regrading(first, env))
	wantTrial(t, "steps", second.Trial("steps"), "1")
	wantTrial(t, "stopped", second.Trial("stopped"), "not_regradable...step 2, which its agent never took")
	wantTrial(t, "apart", second.Trial("apart"), "1 separate_verifier")
}

func TestAJudgesOutageCostsNoAgentsTurn(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	var failures atomic.Int64
	agent := modeltest.Start(t, modeltest.Options{Script: runsPrompt})
	judge := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
		if strings.Contains(r.Prompt(), "Rubric") && failures.Add(-1) >= 0 {
			return modeltest.Reply{Fault: modeltest.Overloaded}
		}
		return modeltest.Reply{Text: map[bool]string{true: "GRADE: PASS", false: "GRADE: FAIL"}[r.Model == "kind"]}
	}})
	dataset := writeLines(h, "t.jsonl", record{"id": "a", "prompt": "touch a", "rubric": "-"})
	req := with(request("tasks", pt.Params{"dataset": dataset}), "react", nil)
	req.Model, req.Judge, req.Retries = modelAt("m", agent), modelAt("kind", judge), 1
	req.Out = filepath.Join(h.Dir, "run")

	failures.Store(3)
	o, _ := h.TryRun(t.Context(), req) // the run may stop for it
	wantTrial(t, "in the outage", o.Trial("a"), "model_unavailable...")
	o = h.Run(req)
	wantTrial(t, "resumed", o.Trial("a"), "1")
	pt.Contains(t, trialFile(t, o, "a", results.FileTrajectory), "touch a")
	if asked := agent.Stats().Requests; asked != 2 || o.Phases[results.PhaseAgent].Calls != 2 || o.Retries != 2 {
		t.Errorf("the agent's model was asked %d times, and the summary is %+v", asked, o.Summary)
	}

	strict := h.Run(eval.Request{Regrade: o.Dir, Judge: modelAt("strict", judge)})
	wantTrial(t, "another judge", strict.Trial("a"), "0")
	req.Rerun = []string{"a:1"}
	if h.Run(req); agent.Stats().Requests != 4 {
		t.Error("a rerun did not run the agent")
	}
}

func TestGradingIsResumedAfterAKill(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	server := modeltest.Start(t, modeltest.Options{Script: runsPrompt})
	// The verifier kills the host, on local, when it first sees each task.
	verify := func(id string) string {
		mark := filepath.Join(h.Dir, id)
		return "set -e\n[ -e " + mark + " ] || { touch " + mark + "; kill -9 $PPID; sleep 5; }\n[ -e a ]"
	}
	dataset := writeLines(h, "t.jsonl",
		record{"id": "plain", "prompt": "touch a", "verify": verify("plain")},
		record{"id": "service", "prompt": "touch a; sleep 60 >/dev/null 2>&1 &", "verify": verify("service")})
	args := append([]string{
		"run", "tasks", "react", "m", "--env", "local", "-B", "dataset=" + dataset, "--out", "run",
		"--concurrency", "1",
	}, server.Flags(abi.ProtocolOpenAI)...)
	h.Exec(-1, args...)
	h.Exec(-1, args...)
	pt.Contains(t, h.Exec(0, args...).Stderr, "running the agent again, since its sandbox cannot be rebuilt")
	for _, trial := range pt.Trials(t, filepath.Join(h.Dir, "run")) {
		wantTrial(t, trial.TaskID, trial, "1")
		want := map[string]int{"plain": 2, "service": 4}[trial.TaskID]
		if calls := trial.Usage[results.PhaseAgent].Calls; calls != want {
			t.Errorf("%s records %d calls", trial.TaskID, calls)
		}
	}
	if asked := server.Stats().Requests; asked != 6 {
		t.Errorf("the model was asked %d times", asked)
	}
}

func TestSnapshotsAreRegradedFromAndCollected(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"docker", "opensandbox"} {
		t.Run(id, func(t *testing.T) {
			h := pt.NewHome(t)
			env := h.Use(id)
			h.WriteConfig("limits: {saved_changes_mib: 1}")
			req := byShell(request("tasks", pt.Params{"dataset": writeLines(h, "t.jsonl",
				record{
					"id": "large", "setup": "echo a >>n", "prompt": "head -c 3000000 /dev/zero >big",
					"verify": `[ -s big ] && [ "$(cat n)" = a ]`,
				},
				record{"id": "small", "prompt": "touch a", "verify": "[ -e a ]"})}))
			req.Environment, req.Save = env.Choice(), results.SaveSandbox
			first := h.Run(req)
			if second := h.Run(regrading(first, env)); first.Snapshots != 2 || second.Passed != 2 {
				t.Errorf("of %d snapshots, %d passed: %+v", first.Snapshots, second.Passed, second.Errors)
			}
			gc := append([]string{"gc"}, env.Flags()...)
			pt.Contains(t, h.Exec(0, gc...).Stderr, "have kept sandboxes or snapshots (2)")
			moved := first.Dir + "-moved"
			pt.Must(t, os.Rename(first.Dir, moved))
			pt.Contains(t, h.Exec(0, gc...).Stdout, "and 2 snapshots")
			first.Dir = moved
			third := h.Run(regrading(first, env))
			wantTrial(t, "small", third.Trial("small"), "1")
			wantTrial(t, "large", third.Trial("large"), "not_regradable...past the limit")
		})
	}
}

func TestAShellInATrialsSandbox(t *testing.T) {
	t.Parallel()
	eachIsolated(t, func(t *testing.T, h *pt.Home, env pt.Environment) {
		dataset := writeLines(h, "t.jsonl",
			record{"id": "good", "prompt": "echo 2 >n", "verify": "grep 2 n"},
			record{"id": "it's bad", "prompt": "echo 1 >n", "verify": "touch graded && grep 2 n"})
		run := func(status int, args ...string) pt.Result {
			return h.Exec(status, slices.Concat(args[:1], env.Flags(), args[1:])...)
		}
		said := run(0, "run", "tasks", "command", "-H", "command=sh", "-B", "dataset="+dataset, "--out", "run",
			"--keep", "failed").Stderr
		pt.Contains(t, said, "enter it with: paddock shell "+abi.Quote("run", "it's bad")+" --attempt 1")
		if kept := strings.Count(said, "keeping the sandbox"); kept != 1 {
			t.Errorf("%d sandboxes were kept", kept)
		}
		run(0, "gc")
		run(0, "run", "tasks", "command", "-H", "command=sh", "-B", "dataset="+dataset, "--out", "run")
		before := digestOf(t, filepath.Join(h.Dir, "run"))
		run(0, "shell", "run", "it's bad", "--", "test", "-e", "graded")
		run(1, "shell", "run", "it's bad", "--rebuild", "--", "test", "-e", "graded")
		pt.Contains(t, run(0, "gc", "--kept", "run").Stdout, "destroyed 1 sandbox")

		shell := run(7, "shell", "run", "it's bad", "--", "sh", "-c", "cat n; verify; echo 2 >n; verify && exit 7")
		pt.Contains(t, shell.Stderr, "which was kept, has gone")
		pt.Contains(t, shell.Stdout, "1\nread:     exit status 1", "score 0\n", "score 1\n")
		pt.Contains(t, run(2, "shell", "run", "goo").Stderr, `did you mean "good"`)
		if left, err := h.Provider(env.Choice()).List(t.Context(), nil); len(left) > 0 || err != nil {
			t.Errorf("left: %v, %v", left, err)
		}
		if digestOf(t, filepath.Join(h.Dir, "run")) != before {
			t.Error("the run has changed")
		}
	})
}
