package command

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// In most of these tests the agent is a shell, and so the prompt is what it does.
const obey = `. "$PROMPT_FILE"`

func everywhere(t *testing.T, test func(*testing.T, *pt.Home, pt.Environment)) {
	for _, id := range append([]string{"busybox", "opensandbox-real"}, pt.Environments...) {
		t.Run(id, func(t *testing.T) {
			if id != "local" {
				pt.Long(t)
			}
			if h := pt.NewHome(t); id == "busybox" {
				test(t, h, pt.Environment{ID: "docker", Params: pt.Params{"image": pt.BusyboxImage(t)}})
			} else {
				test(t, h, h.Use(id))
			}
		})
	}
}

func TestCommandWithNoModel(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, h *pt.Home, env pt.Environment) {
		h.Env["MY_TOKEN"] = modelKey
		h.Write("bundle/lib/greeting", "hello")
		o := run{home: h, env: env, harness: pt.Params{
			"command": obey, "args": []string{"it's one"}, "instructions": "Be 'brief'.",
			"env_variables": pt.Params{"COLOR": "bay"}, "secret_variables": []string{"MY_TOKEN"},
			"bundle": filepath.Join(h.Dir, "bundle"), "program": "greet",
			"install": `echo "echo $(cat lib/greeting) $COLOR" >bin/greet && chmod +x bin/greet`,
		}, tasks: []task{
			{
				"id": "given", "prompt": `echo "$(greet)|$1|$(cat "$INSTRUCTIONS_FILE")|${#MY_TOKEN}"`,
				"target": "hello bay|it's one|Be 'brief'.|20",
			},
			{
				"id": "tidy", "prompt": `[ "$PWD" = "$WORKSPACE" ] && touch "$AGENT_STATE/x" made`,
				"verify": `[ "$(ls -A)" = made ]`,
			},
			{"id": "long", "prompt": "wc -c | tr -d ' ' #" + strings.Repeat("x", 200_000-19), "target": "200000"},
			// The key is in the environment, and in no process's arguments.
			{
				"id": "secret", "prompt": `echo "$MY_TOKEN" >&2; echo "$MY_TOKEN" >key; ` +
					`cat /proc/[0-9]*/cmdline | tr '\0' '\n' | grep -cFf key || :`, "target": "0",
			},
			{"id": "fails", "prompt": "touch made; echo 'gave up' >&2; exit 75", "verify": "[ -e made ]"},
			{"id": "absent", "prompt": "no-such-agent", "verify": "true"},
		}}.do(t)
		for id, want := range map[string]string{
			"given": "1", "tidy": "1", "long": "1", "secret": "1", "fails": "1 agent_failed", "absent": "setup_failed",
		} {
			o.ended(id, want)
		}
		contains(t, "the log", o.file("fails", "agent/stderr.log"), "gave up")
	})
}

// However it was started, an agent is gone before grading, and its services are not.
func TestTimeoutStopsTheAgentAndSparesItsServices(t *testing.T) {
	t.Parallel()
	const (
		files = `echo 'echo $$ >>services; exec sleep 600' >serve; echo '[ "$1" ] && trap "" TERM; echo $$ >agent; ` +
			`until [ -s services ]; do sleep 0.1; done; { echo READY; sleep 600; } | cat; :' >work`
		alive  = `set +e; alive() { kill -0 $1 2>/dev/null && ! grep -q '^State:.[ZT]' /proc/$1/status; }; `
		verify = alive + `! alive $(cat agent) || { echo the agent lives; exit 1; }; ` +
			`alive $(cat services) || { echo the service is gone; exit 1; }`
		stopped = "1 agent_timeout"
	)
	everywhere(t, func(t *testing.T, h *pt.Home, env pt.Environment) {
		agents := map[string]string{
			"child":      "(sh serve &); sh work; :",
			"stubborn":   "(sh serve &); sh work stubborn; :",
			"waited-for": "(sh serve &); sh work & wait",
			"homeless":   `(sh serve &); rm -r "$AGENT_STATE"; exec sh work`,
		}
		// A job is known by its ignoring SIGINT, so not if everything here does.
		if runtime.GOOS == "linux" && !signal.Ignored(os.Interrupt) {
			agents["job"] = "sh serve & sh work; :"
		}
		r := run{home: h, env: env, harness: pt.Params{"command": obey}}
		for id, prompt := range agents {
			r.tasks = append(r.tasks, task{"id": id, "setup": files, "prompt": prompt, "verify": verify})
		}
		o := r.untilReady(t, 2)
		for id := range agents {
			o.ended(id, stopped)
		}
	})
}

func TestCommandWithAModel(t *testing.T) {
	t.Parallel()
	r := run{protocol: abi.ProtocolAnthropic, harness: pt.Params{
		"command": obey, "use_model": true, "instructions": "New rule.", "instructions_file": "AGENTS.md",
	}, tasks: []task{
		{
			"id":     "told",
			"prompt": `echo "$MODEL ${ANTHROPIC_BASE_URL%:*} ${ANTHROPIC_API_KEY%-*}"`,
			"target": "m http://127.0.0.1 paddock",
		},
		{
			"id": "appended", "setup": "echo Old rule. >AGENTS.md", "prompt": "echo $(cat AGENTS.md)",
			"target": "Old rule. New rule.",
		},
		{"id": "down", "prompt": "exit 75", "verify": "true"},
	}}
	o := r.do(t)
	o.ended("told", "1")
	o.ended("appended", "1")
	o.ended("down", "model_unavailable")

	r.tasks = []task{{"id": "refused", "prompt": "exit 77", "verify": "true"}}
	if _, err := r.try(t); !errors.Is(err, abi.Unauthorized) {
		t.Errorf("a refused key gave %v", err)
	}
}

func TestSetup(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	single := h.Write("src/bin/agent", "echo ran")
	pt.Must(t, exec.Command("chmod", "+x", single).Run())
	pt.Must(t,
		exec.Command("tar", "-czf", filepath.Join(h.Dir, "agent.tar.gz"), "-C", filepath.Join(h.Dir, "src"), ".").Run())
	// This npm installs a program whose version is the one asked for.
	npm := h.Write("path/npm", `for last; do :; done; echo "echo pi ${last##*@}" >bin/pi; chmod +x bin/pi`)
	old := h.Write("path/pi", "echo 0.1.0")
	pt.Must(t, exec.Command("chmod", "+x", npm, old).Run())
	path := pt.Params{"PATH": filepath.Dir(npm) + ":/usr/bin:/bin"}
	pt.Must(t, os.Chmod(h.Write("host/micromamba", "exit 1"), 0o755)) // so nothing can be packed
	h.Env["PATH"] = filepath.Join(h.Dir, "host") + ":/usr/bin:/bin"

	for name, c := range map[string]struct {
		harness       pt.Params
		want, message string
	}{
		"one file": {pt.Params{"command": "agent", "bundle": single}, "1", ""},
		"archive": {
			pt.Params{
				"command": "agent", "bundle": filepath.Join(h.Dir, "agent.tar.gz"), "program": "agent",
				"install": "exit 9",
			}, "1", "",
		},
		"missing": {
			pt.Params{"command": "true", "program": "no-such-agent"}, "setup_failed", "find the program no-such-agent",
		},
		"broken": {
			pt.Params{"command": "true", "install": "echo mirror is down; exit 9"}, "setup_failed",
			"exit code 9: mirror is down",
		},
		"slow": {
			pt.Params{"command": "true", "install": "sleep 600", "setup_timeout_seconds": 0.2}, "setup_failed",
			"longer than its limit",
		},
		"other": {
			pt.Params{"preset": "pi", "program": old, "version": "2.0.0"}, "setup_failed",
			`version "0.1.0", and not 2.0.0`,
		},
		"installed": {
			pt.Params{"preset": "pi", "version": "2.0.0", "env_variables": path}, "setup_failed",
			"before its model had said anything",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "slow" && name != "installed" {
				pt.Long(t)
			}
			r := run{home: h, harness: c.harness, tasks: []task{{"id": "t", "prompt": "-", "target": "ran"}}}
			if c.harness["preset"] != nil {
				r.protocol = abi.ProtocolOpenAI
			}
			o := r.do(t)
			o.ended("t", c.want)
			if failure := o.Trial("t").Error; failure != nil {
				contains(t, "the error", failure.Message, c.message)
			}
			if name == "installed" {
				contains(t, "the trajectory", o.story("t"), "pi 2.0.0")
			}
		})
	}
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	tasks := []task{{"id": "t", "prompt": "-", "verify": "true"}}
	for _, c := range []struct {
		run
		wants []string
	}{
		{run{}, []string{"or set command"}},
		{run{
			harness: pt.Params{
				"preset": "pj", "command": "x", "pi_model": pt.Params{}, "instructions_file": "../x",
				"secret_variables": []string{"PADDOCK_UNSET"},
			}, protocol: abi.ProtocolOpenAI,
		},
			[]string{"cannot be set with preset", "pi_model", "opencode, pi", "within the workspace",
				"PADDOCK_UNSET is not set"}},
		{run{harness: pt.Params{"command": "x", "other_models": []string{"a"}}}, []string{"other_models is only for"}},
		{run{harness: pt.Params{"preset": "codex"}}, []string{"needs a model"}},
	} {
		c.tasks = tasks
		_, err := c.try(t)
		if !errors.Is(err, abi.BadSettings) {
			t.Errorf("%v: got %v, want bad settings", c.harness, err)
		}
		contains(t, "the error", fmt.Sprint(err), c.wants...)
	}
}

func TestBundleIsKnownByItsContent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"bin/agent", "bin"} {
		h := pt.NewHome(t)
		resume := func(dir, script string) error {
			pt.Must(t, os.Chmod(h.Write(dir+"/bin/agent", script), 0o755))
			_, err := run{
				home: h, out: filepath.Join(h.Dir, "run"), tasks: []task{{"id": "t", "prompt": "-", "target": "one"}},
				harness: pt.Params{"command": "agent", "bundle": filepath.Join(h.Dir, dir, name)},
			}.try(t)
			return err
		}
		pt.Must(t, resume("here", "echo one"))
		pt.Must(t, resume("moved", "echo one"))
		contains(t, "the error", fmt.Sprint(resume("here", "echo two")), `harness.params.bundle was "sha256:`)
	}
}

// The image's user installs the program, and the task's user runs it, once for each step.
func TestStepsAsAnotherUser(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	h := pt.NewHome(t)
	h.Write("set/t/task.toml", fmt.Sprintf("[environment]\ndocker_image = %q\n[agent]\nuser = \"nobody\"\n[[steps]]\n"+
		"name = \"a\"\n[[steps]]\nname = \"b\"\n", pt.Image(t)))
	for _, step := range []string{"a", "b"} {
		h.Write("set/t/steps/"+step+"/instruction.md", step)
		h.Write("set/t/steps/"+step+"/tests/test.sh",
			"#!/bin/sh\ngrep -qx nobody /tmp/"+step+" && echo 1 >/logs/verifier/reward.txt\n")
	}
	out := filepath.Join(h.Dir, "run")
	o := outcome{h.Run(eval.Request{
		Benchmark:   pt.Choose("harbor", pt.Params{"dataset": filepath.Join(h.Dir, "set")}),
		Environment: pt.Choose("docker", nil), Out: out,
		Harness: pt.Choose("command", pt.Params{
			"command": "agent",
			"bundle":  h.Write("agent", `touch "$AGENT_STATE/x" && id -un | tee "/tmp/$(cat "$PROMPT_FILE")"`),
		}),
	}), t, out}
	id := o.Trials[0].TaskID
	o.ended(id, "1")
	contains(t, "the logs", o.file(id, "agent/stdout.log")+o.file(id, "agent/step-2-stdout.log"), "nobody\nnobody\n")
}
