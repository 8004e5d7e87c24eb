package benchmarks

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// files are those of a Harbor task.
type files = map[string]string

type harborCase struct {
	files
	want string
}

// passIf returns a test.sh.
func passIf(condition string) string {
	return "r=0; " + condition + " && r=1; echo $r > /logs/verifier/reward.txt"
}

// link starts the content of a file that is a symbolic link to the rest.
const link = "-> "

// writeTask writes a task under set/, with defaults for what it leaves out. "-" leaves a file out.
func writeTask(t *testing.T, h *pt.Home, id string, own files) {
	t.Helper()
	all := files{"task.toml": "", "instruction.md": "-\n", "solution/solve.sh": ":", "tests/test.sh": passIf("true")}
	maps.Copy(all, own)
	for name, text := range all {
		name = filepath.Join(h.Dir, "set", id, name)
		if target, isLink := strings.CutPrefix(text, link); isLink {
			pt.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
			pt.Must(t, os.Symlink(target, name))
		} else if text != "-" {
			h.Write(name, text)
		}
	}
}

func harborRequest(h *pt.Home, env config.Choice, params pt.Params) eval.Request {
	all := pt.Params{"dataset": filepath.Join(h.Dir, "set")}
	maps.Copy(all, params)
	req := request("harbor", all)
	req.Environment = env
	return req
}

func runHarbor(t *testing.T, h *pt.Home, env string, params pt.Params, cases map[string]harborCase) pt.Outcome {
	t.Helper()
	for id, c := range cases {
		writeTask(t, h, id, c.files)
	}
	o := h.Run(harborRequest(h, h.Use(env).Choice(), params))
	for id, c := range cases {
		wantTrial(t, id, o.Trial(id), c.want)
	}
	return o
}

func TestHarborExamplesAreSound(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"bwrap", "docker", "opensandbox-real"} {
		t.Run(id, func(t *testing.T) {
			pt.Long(t)
			h := pt.NewHome(t)
			args := append(h.Use(id).Flags(), "--benchmark-params",
				pt.JSON(pt.Params{"dataset": filepath.Join(pt.Root(), "examples/harbor")}))
			pt.Contains(t, h.Exec(0, append([]string{"check", "harbor"}, args...)...).Stdout, "All 3 tasks are sound")
		})
	}
}

// The solutions play the agent, honest or not.
func TestHarborGrading(t *testing.T) {
	t.Parallel()
	const solve, test, toml, rewards = "solution/solve.sh", "tests/test.sh", "task.toml", "cd /logs/verifier; "
	const separate = "[verifier]\nenvironment_mode = 'separate'\n"
	twoSteps := func(head, first, second string) files {
		return files{
			toml: head + "\n[[steps]]\nname = 'b'", "steps/a/instruction.md": "a", "steps/b/instruction.md": "b",
			test: first, "steps/b/" + test: second,
			"steps/a/" + solve: "touch from-a", "steps/b/workdir/setup.sh": "touch from-setup",
			"steps/b/" + solve: "find /tests /logs/verifier -type f > seen",
		}
	}
	h := pt.NewHome(t)
	h.Env["ALLOWED"], h.Env["PRIVATE"] = "allowed-value-1", "private-value-2"
	o := runHarbor(t, h, "bwrap", pt.Params{"host_variables": []string{"ALLOWED"}}, map[string]harborCase{
		"layout": {files{
			toml: "version = '1.0'\n[environment]\nworkdir = '/srv/app'\nmemory = '2G'", "environment/given": "",
			solve: "find /tests -type f > seen",
			test:  passIf("[[ $PWD = /srv/app && -e given && -e seen && ! -s seen ]]") + "; exit 9",
		}, "1"},
		"variables": {files{
			toml: "[environment.env]\nA = '${ALLOWED}'\nB = '${PRIVATE:-none}'\nC = 'x${PRIVATE}'\n[verifier.env]\n" +
				"V = '${ALLOWED}'\n[solution.env]\nS = 3.10",
			solve: `echo "$V$S" > seen`, test: `echo "$A"; ` +
				passIf(`[ "$A $B $C $V $S$(cat seen)" = 'allowed-value-1 none x${PRIVATE} allowed-value-1 3.10' ]`),
		}, "1"},
		"service lives": {
			files{solve: "sleep 600 >/dev/null 2>&1 & echo $! > pid", test: passIf("kill -0 $(cat pid)")}, "1",
		},
		"agent stopped": {
			files{
				toml: "[agent]\ntimeout_sec = 1", solve: "echo $$ > pid; sleep 600",
				test: passIf(`! grep -s '^State:.[^Z]' /proc/$(cat pid || echo none)/status`),
			}, "1 agent_timeout",
		},
		"planted reward": {
			files{solve: rewards + `echo '{"reward":1}' > reward.json; chmod 555 .`, test: passIf("false")},
			"0 planted_files",
		},
		"planted test": {
			files{
				solve: "echo true > /tests/cases.sh; touch /tests/extra", "tests/cases.sh": "false",
				test: passIf("{ sh /tests/cases.sh || [ -e /tests/extra ]; }"),
			}, "0 planted_files",
		},
		"linked logs": {
			files{
				solve: "mkdir mine; echo '{\"reward\":1}' > mine/reward.json; rmdir /logs/verifier; " +
					"ln -s $PWD/mine /logs/verifier", test: passIf("false"),
			}, "0 planted_files",
		},
		"held open": {
			files{
				solve: rewards + `(while :; do echo '{"reward":1}' > reward.json; sleep 0.05; ` +
					`done) >/dev/null 2>&1 & until [ -e reward.json ]; do sleep 0.05; done`,
				test: "sleep 0.2; " + passIf("false"),
			}, "0 planted_files",
		},
		"test hook":    {files{solve: "touch conftest.py"}, "1 test_hooks_changed"},
		"no workspace": {files{solve: `rm -rf "$PWD"`, test: passIf("false")}, "0"},
		"no reward":    {files{test: "echo download failed"}, "verifier_failed...download failed"},
		"empty reward": {files{test: rewards + "touch reward.txt"}, "verifier_failed...reward.txt is empty"},
		"bad json": {
			files{test: rewards + `echo 1 > reward.txt; echo '{"reward":"1"}' > reward.json`},
			"verifier_failed...is not a number",
		},
		"huge reward": {files{test: rewards + "head -c 100000 /dev/zero > reward.txt"}, "verifier_failed...limit"},
		"two rewards": {
			files{test: rewards + `echo 0 > reward.txt; echo '{"a":1,"b":0.5}' > reward.json`}, "0.75 score_is_mean",
		},
		"unfinished": {
			files{toml: "[verifier]\ntimeout_sec = 0.5", test: passIf("true") + "; echo begun; sleep 600"},
			"verifier_failed...timed out",
		},
		"solution loops": {
			files{
				toml: "[verifier]\ntimeout_sec = 5", solve: "echo sleep 600 > work",
				test: "sh work; " + passIf("false"),
			}, "0 verifier_timeout",
		},
		"asked for": {files{
			"instruction.md": "Write /tests/unit/.",
			solve:            "mkdir /tests/unit; touch /tests/unit/mine /tests/other; echo 1 > /logs/verifier/note",
			test:             passIf("[[ -e /tests/unit/mine && ! -e /tests/other && -s /logs/verifier/note ]]"),
		}, "1 planted_files"},
		"crlf": {files{
			solve: crlf("#!/bin/bash\n. /solution/lib\n"), "solution/lib": crlf("touch ok\n"),
			"tests/data": crlf("a\n"),
			test:         crlf("#!/bin/sh\n" + passIf(`[ -e ok -a $(wc -c < /tests/data) = 3 ]`) + "\n"),
		}, "1"},
		"links": {files{
			"../shared/lib/check.sh": "[ -e ok ]", "../shared/lib/up": link + "../answer", "../shared/answer": "42",
			"../shared/lib/.harborignore": "draft", "../shared/lib/draft": "", "tests/lib": link + "../../shared/lib",
			solve: "touch ok",
			test:  passIf(`sh /tests/lib/check.sh && [ "$(cat /tests/lib/up)" = 42 -a ! -e /tests/lib/draft ]`),
		}, "1"},
		"linked answer": {files{
			toml: "artifacts = ['/out']\n" + separate, "tests/expected": "42",
			solve: "mkdir /out; ln -s /tests/expected /out/a",
			test:  passIf("cmp /out/a /tests/expected"),
		}, "0 separate_verifier"},
		"healthy": {
			files{toml: "[environment.healthcheck]\ncommand = '[ -e once ] || ! touch once'\ninterval_sec = 0.01"}, "1",
		},
		"unhealthy": {
			files{toml: "[environment.healthcheck]\ncommand = 'false'\ninterval_sec = 0.01\nretries = 2"},
			"start_failed...failed 2 times",
		},
		"separate": {files{
			toml: "artifacts = ['/out/a', '/absent', {source = '/out/d', destination = 'kept', exclude = " +
				"['*.tmp']}]\n" + separate + "[[verifier.collect]]\ncommand = 'echo hooked > /out/a'",
			solve: "mkdir -p /out/d; touch /out/b /out/d/x /out/d/x.tmp /logs/artifacts/c; (while :; " +
				"do echo '{\"reward\":0}' > /logs/verifier/reward.json; sleep 0.05; " +
				"done) >/dev/null 2>&1 & until [ -e /logs/verifier/reward.json ]; do sleep 0.05; done",
			test: passIf("[[ -s /out/a && -e /out/d/x && -e /logs/artifacts/c && ! -e /out/b && ! -e /out/d/x.tmp ]]"),
		}, "1 planted_files separate_verifier"},
		"steps mean": {
			twoSteps("[[steps]]\nname = 'a'", passIf("false"),
				passIf("[[ -e from-a && -e from-setup && ! -s seen ]]")), "0.5",
		},
		"steps final": {
			twoSteps("multi_step_reward_strategy = 'final'\n[[steps]]\nname = 'a'", passIf("false"), passIf("true")),
			"1",
		},
		"steps stop": {
			twoSteps("[[steps]]\nname = 'a'\nmin_reward = 0.5", passIf("false"), passIf("true")), "0 stopped_early",
		},
	})
	pt.Contains(t, trialFile(t, o, "planted reward", "grading.json"), `"mode":"shared"`, "/logs/verifier/reward.json")
	pt.Contains(t, trialFile(t, o, "separate", "grading.json"), `"mode":"separate"`)
	pt.Contains(t, trialFile(t, o, "separate", "artifacts/out/a")+trialFile(t, o, "separate", "artifacts/kept/x"),
		"hooked")
	pt.Contains(t, trialFile(t, o, "separate", "artifacts/manifest.json"), `"artifacts/absent","status":"missing"`)
	pt.Contains(t, trialFile(t, o, "unfinished", "verifier.log"), "begun")
	pt.Contains(t, trialFile(t, o, "no reward", "verifier/test-stdout.txt"), "download failed")
	log := trialFile(t, o, "variables", "verifier/test-stdout.txt")
	if log == "" || strings.Contains(log, "allowed-value") {
		t.Errorf("the variable is not masked in %q", log)
	}
}

func TestHarborFreshVerifier(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	runHarbor(t, pt.NewHome(t), "bwrap", pt.Params{"fresh_verifier": true, "score_reward": "b"},
		map[string]harborCase{"a": {files{
			"environment/old":   "",
			"solution/solve.sh": "rm old; touch new /tmp/elsewhere; ln -s /bin/sh sh; ln -s /tests/test.sh answer",
			"tests/test.sh": `[[ -e new && -e sh && ! -e answer && ! -e old && ! -e /tmp/elsewhere ]] && echo ` +
				`'{"reward":0,"b":1}' > /logs/verifier/reward.json`,
		}, "1 separate_verifier"}})
}

func TestHarborImagesAndUsers(t *testing.T) {
	t.Parallel()
	from := "FROM " + pt.Image(t) + "\n"
	runHarbor(t, pt.NewHome(t), "docker", nil, map[string]harborCase{
		"users": {files{
			"environment/Dockerfile": from + "RUN useradd a && useradd -u 4321 v && mkdir -m 777 /w && mkdir /tests " +
				"&& touch /tests/baked\nWORKDIR /w\nUSER a",
			"task.toml":         "[agent]\nuser = 'a'\n[verifier]\nuser = 4321",
			"solution/solve.sh": "whoami > who",
			"tests/test.sh":     passIf(`[ "$PWD $(cat who) $(whoami)" = '/w a v' ]`),
		}, "1"},
		"image wins": {
			files{
				"task.toml": "[environment]\nallow_internet = false\ndocker_image = '" +
					pt.BusyboxImage(t) + "'",
				"environment/Dockerfile": "BROKEN", "tests/test.sh": passIf("[ ! -e Dockerfile ] && ! command -v bash"),
			}, "1",
		},
		"own verifier": {files{
			"task.toml": "[verifier.environment]\ncpus = 1", "tests/Dockerfile": from + "COPY inner.sh /tests/test.sh",
			"tests/inner.sh": passIf("true"), "tests/test.sh": "-",
		}, "1 separate_verifier"},
	})
}

func TestHarborRefusals(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.Env["PRIVATE"] = "private-value"
	local := pt.Choose("local", nil)
	for id, own := range map[string]files{
		"compose":  {"environment/docker-compose.yaml": "include: [other.yaml]"},
		"windows":  {"task.toml": "[task]\nname = 'org/named'\n[environment]\nos = 'Windows'", "tests/test.sh": "-"},
		"variable": {"task.toml": "[verifier.env]\nKEY = '${PRIVATE}'"},
		"plain":    {},
	} {
		writeTask(t, h, id, own)
	}
	wantRefusal(t, h, harborRequest(h, local, nil), "task compose: it needs Compose's include",
		"task org/named: it needs Windows", `"host_variables": ["PRIVATE"]`,
		"task plain: the environment local lacks the feature private_root")

	for id, own := range map[string]files{
		"syntax": {"task.toml": "\n[agent"},
		"values": {
			"task.toml": "artifacts = ['../up']\n[agent]\ntimeout_sec = 'soon'\n[environment]\nmemory = '2GB'\n" +
				"allowed_hosts = ['a.example']\n[[steps]]\nname = '../plain'",
		},
		"bare":   {"tests/test.sh": "-", "instruction.md": "-"},
		"lost":   {"task.toml": "-"},
		"linked": {"tests/test.sh": "-"},
		"hidden": {"tests/.harborignore": "*.sh"},
		"out":    {"tests/data": link + "../../../outside"},
		"loop":   {"tests/a": link + "../data", "data/b": link + "../tests"},
	} {
		writeTask(t, h, id, own)
	}
	pt.Must(t, os.Symlink(filepath.Dir(h.Write("outside/test.sh", "")), filepath.Join(h.Dir, "set/linked/tests")))
	wantRefusal(t, h, harborRequest(h, local, nil), "syntax/task.toml:2", `agent.timeout_sec: expected a number`,
		"environment.memory: expected",
		"environment.allowed_hosts: it needs", "artifacts[0].source: expected", "steps[0].name: expected",
		"bare: tests/test.sh is missing", "bare/instruction.md is missing", "lost: task.toml is missing",
		"linked/tests\": a link leads out",
		"hidden: .harborignore leaves tests/test.sh out",
		"out/tests/data: a link leads out of the data set, to ../../../outside", "links to directories loop")
}

func TestHarborDockerfileNeedsABuilder(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	writeTask(t, h, "a", files{"environment/Dockerfile": "FROM scratch"})
	wantRefusal(t, h, harborRequest(h, h.Use("opensandbox").Choice(), nil), "task a: ", "image_template")
}
