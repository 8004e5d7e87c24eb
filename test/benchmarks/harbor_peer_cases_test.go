package benchmarks

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// peerCase is a task that Harbor and Paddock both run.
type peerCase struct {
	files
	oracle, nop expected
}

// expected are rewards, as showRewards gives them.
type expected struct {
	// paddock is by default 1 for each reward with oracle, and any rewards with nop.
	paddock string
	// harbor is by default what Paddock gave. docs/harbor.md has the reason for each that is set.
	harbor string
}

// checks returns a test.sh that gives a reward for each condition.
func checks(conditions map[string]string) string {
	script := "#!/bin/bash\nall=\n"
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		script += fmt.Sprintf("r=0; { %s; } && r=1; all=\"$all,\\\"%s\\\":$r\"\n", conditions[name], name)
	}
	return script + "echo \"{${all#,}}\" > /logs/verifier/reward.json\n"
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// peerCases returns tasks for an image that has bash.
func peerCases(image string) map[string]peerCase {
	type is = map[string]string
	const (
		solve, test, toml = "solution/solve.sh", "tests/test.sh", "task.toml"
		dockerfile        = "environment/Dockerfile"
		separate          = "[verifier]\nenvironment_mode = 'separate'\n"
		twoSteps          = "[[steps]]\nname = 'a'\n[[steps]]\nname = 'b'\n"
	)
	env := "[environment]\ndocker_image = '" + image + "'\n"
	from := "FROM " + image + "\nWORKDIR /app\n"
	done := checks(is{"done": "[ -e /ok ]"})
	steps := func(own files) files {
		all := files{
			"instruction.md": "-", "steps/a/instruction.md": "a", "steps/b/instruction.md": "b", solve: "touch /ok",
		}
		maps.Copy(all, own)
		return all
	}
	return map[string]peerCase{
		"services": {files: files{
			toml: "artifacts = [{source = '/srv/hits', service = 'store'}]\n" + env +
				"[environment.env]\nPORT = '81'\n" + separate +
				"[[verifier.collect]]\nservice = 'store'\ncommand = 'grep -c hay /tmp/log >/srv/hits'",
			"environment/docker-compose.yaml": fmt.Sprintf(`services:
  main: {environment: [WORD=hay], depends_on: {store: {condition: service_healthy}}}
  store:
    image: %s
    init: true
    volumes: ["./feed:/feed:ro"]
    command: sh -c 'python3 -m http.server -d /feed ${PORT:-80} 2>/tmp/log'
    healthcheck: {test: [CMD, curl, -s, "localhost:$PORT"], interval: 500ms, retries: 100}`, image),
			"environment/feed/hay": "dry", solve: "curl -s store:81/$WORD >/logs/artifacts/got",
			test: checks(is{"asked": `[ "$(cat /srv/hits)" = 1 ]`, "got": "grep dry /logs/artifacts/got"}),
		}},
		"settings": {files: files{
			toml: env + "workdir = '/srv/w'\ncpus = 0.5\nmemory = '256M'\nskills_dir = '/skills'\n" +
				"[environment.env]\nA = '${PADDOCK_UNSET:-a}'\n[solution.env]\nS = 's'\n[verifier.env]\nV = 'v'\n" +
				"[environment.healthcheck]\ncommand = 'test -f seed'\ninterval_sec = 0.2",
			"environment/seed": "seed", "environment/docker-compose.yml": "", "tests/docker-compose.yaml": "",
			"trajectory.json": history, solve: `echo "$A$S$V$(cat seed)" > ok; exit 3`,
			test: checks(is{"solved": `[ "$(cat ok)" = asseed ]`, "variables": `[ "$A$S$V $PWD" = 'av /srv/w' ]`}) +
				"exit 9",
		}},
		"dockerignore": {files: files{
			dockerfile:                  from + "COPY . /app/",
			"environment/.dockerignore": "answer\n**/*.log\ncache\n!cache/keep\n.dockerignore",
			"environment/answer":        "", "environment/d/answer": "", "environment/d/a.log": "",
			"environment/cache/keep": "", "environment/cache/drop": "",
			test: checks(is{
				"context": `[ "$(find . -type f | LC_ALL=C sort | xargs)" = './Dockerfile ./cache/keep ./d/answer' ]`,
			}),
		}},
		"harborignore": {files: files{
			toml: env, "tests/.harborignore": "draft_*\n/top\nbuild/\n*.log", "tests/d/.harborignore": "!keep.log",
			"tests/draft_a": "", "tests/d/draft_b": "", "tests/top": "", "tests/d/top": "", "tests/build/x": "",
			"tests/d/build":  "",
			"tests/keep.log": "", "tests/d/keep.log": "", "tests/inner": link + "d/top",
			"tests/to-ignored": link + "top", "solution/.harborignore": "notes", "solution/notes": "",
			solve: "ls -A /solution > /seen",
			test: checks(is{
				"tests": `[ "$(cd /tests; find * .[a-z]* ! -type d | sort | xargs)" = 'd/build d/keep.log d/top ` +
					`inner test.sh' ]`,
				"link":     "[ -L /tests/inner ]",
				"solution": `[ "$(cat /seen)" = solve.sh ]`,
			}),
		}},
		"image-files": {files: files{
			dockerfile: from +
				"RUN mkdir -p /tests/d /solution && echo image | tee /tests/d/fixture /tests/both /solution/given" +
				" && install -m 600 /dev/null /tests/secret",
			"instruction.md": "Write `/tests/out/mine.txt`.", "tests/both": "task", "tests/d/own": "",
			solve: "cp /solution/given /logs/verifier/output; mkdir /tests/out; touch /tests/out/mine.txt; " +
				"echo 0 > /logs/verifier/reward.txt",
			test: checks(is{
				"kept": "[ -s /tests/d/fixture -a -e /tests/d/own ]", "replaced": "grep task /tests/both",
				"mode": `[ "$(stat -c %a /tests/secret)" = 600 ]`, "log": "[ -s /logs/verifier/output ]",
				"asked": "[ -e /tests/out/mine.txt ]",
			}),
		}},
		"users": {files: files{
			dockerfile: from +
				"RUN useradd a && useradd -u 4321 v && mkdir /tests && touch /tests/baked && chown a /app\nUSER a",
			toml: "[agent]\nuser = 'a'\n[verifier]\nuser = 4321", solve: "whoami > who",
			test: checks(is{
				"who": `[ "$(cat who) $(whoami)" = 'a v' ]`, "tests": "[ -e /tests/baked -a ! -w /tests/test.sh ]",
			}),
		}},
		"image-settings": {files: files{
			dockerfile: from + "COPY start rc /\nENV BASH_ENV=/rc PATH=/own:$PATH\nENTRYPOINT [\"sh\", \"/start\"]\n" +
				"HEALTHCHECK --interval=1s --retries=100 CMD test -e /up",
			"environment/start": `(sleep 3; echo "$E" > /up) & exec "$@"`, "environment/rc": "export FROM_RC=rc",
			toml: "[environment.env]\nE = 'e'", solve: "cp /up seen",
			test: checks(is{"waited": `[ "$(cat seen)" = e ]`, "variables": `[ "$FROM_RC ${PATH%%:*}" = 'rc /own' ]`}),
		}},
		"boolean": {files: files{
			toml: env, solve: "touch /ok",
			test: `b=false; [ -e /ok ] && b=true; echo 0.5 > /logs/verifier/reward.txt; ` +
				`echo "{\"reward\": $b}" > /logs/verifier/reward.json`,
		}},
		"number": {
			files: files{
				toml: env, solve: "echo ' -2.5e0 ' > /r", test: "(cat /r || echo .5) > /logs/verifier/reward.txt",
			},
			oracle: expected{paddock: "reward=-2.5"},
		},
		"no-reward": {
			files:  files{toml: env, test: `echo '{"reward": "1"}' > /logs/verifier/reward.json`},
			oracle: expected{paddock: "error"}, nop: expected{paddock: "error"},
		},
		"agent-timeout": {files: files{
			toml: env + "[agent]\ntimeout_sec = 20", solve: "touch /ok; sleep 600", test: done,
		}},
		"directory-artifact": {files: files{
			dockerfile: from + "RUN touch old && mkdir /out && touch /out/old",
			toml: "artifacts = ['/app', '/absent', {source = '/out', exclude = ['*.tmp']}, " +
				"{source = '/logs/artifacts', exclude = ['drop']}]\n" + separate + "user = 'nobody'",
			solve: "rm old; mkdir -m 700 d; touch d/f /out/x /out/x.tmp /elsewhere /logs/artifacts/keep " +
				"/logs/artifacts/drop; " +
				"install -m 4777 /dev/null run; mkfifo pipe; ln -s d/f inner; ln -s /tests/expected absolute; " +
				"ln d/f hard; " +
				"ln -s /app/d/f back",
			"tests/expected": "42",
			test: checks(is{
				"deleted": "[ ! -e old -a -e /out/old ]", "writable": "touch /app/new", "others": "[ ! -e /elsewhere ]",
				"modes": `[ "$(stat -c %a run d | xargs)" = '755 755' ]`, "special": "[ ! -e pipe ]",
				"links":    "[ -L inner -a -f inner -a -f hard -a ! -L absolute -a ! -L back ]",
				"excluded": "[ -e /out/x -a ! -e /out/x.tmp -a -e /logs/artifacts/keep -a ! -e /logs/artifacts/drop ]",
			}),
		}},
		"file-artifact": {files: files{
			toml: "artifacts = ['/out/key', '/out/link', '/out/hooked', '/logs/verifier/note']\n" + env + separate +
				"[[verifier.collect]]\ncommand = 'mkdir -p /out; echo yes > /out/hooked'",
			solve: "mkdir /out; install -m 640 /dev/null /out/key; ln -s /etc/passwd /out/link; " +
				"touch /logs/verifier/note /logs/agent/x",
			test: checks(is{
				"mode": `[ "$(stat -c %a /out/key /out | xargs)" = '640 777' ]`, "link": "[ ! -e /out/link ]",
				"hook": "[ -s /out/hooked ]", "note": "[ -e /logs/verifier/note ]", "logs": "[ ! -e /logs/agent/x ]",
			}),
		}},
		"verifier-image": {files: files{
			toml:               "artifacts = ['/app/ok']\n" + env + "[verifier.environment]\nenv = {V = 'v'}",
			"tests/Dockerfile": from + "COPY inner.sh /tests/test.sh", "tests/unused": "", test: "-",
			solve:            "mkdir /app; touch /app/ok",
			"tests/inner.sh": checks(is{"done": "[ -e ok ]", "own": `[ "$V" = v -a ! -e /tests/unused ]`}),
		}},
		"step-images": {files: steps(files{
			toml:                       env + separate + twoSteps,
			"tests/Dockerfile":         from + "COPY test.sh /tests/",
			test:                       checks(is{"image": "[ ! -e /tests/extra ]"}),
			"steps/a/" + test:          checks(is{"image": "false"}),
			"steps/a/tests/extra":      "",
			"steps/b/tests/Dockerfile": from + "COPY test.sh /tests/\nRUN touch /b",
			"steps/b/" + test:          checks(is{"image": "[ -e /b ]"}),
		})},
		"steps": {files: steps(files{
			dockerfile: from + "RUN mkdir /tests && touch /tests/baked",
			toml:       "[verifier]\ntimeout_sec = 0.01\n" + twoSteps,
			solve:      "touch /ok /logs/artifacts/a /logs/verifier/a", "tests/shared": "",
			test: checks(is{
				"done": "[ -e /ok ]", "clean": "[ ! -e /tests/baked -a ! -e /logs/verifier/a ]",
			}),
			"steps/b/workdir/setup.sh": "find /tests /logs/verifier /logs/artifacts /logs/agent -type f > seen",
			"steps/b/" + solve:         "touch /b",
			"steps/b/" + test: checks(is{
				"done": "[ -e /b -a -e /tests/shared ]", "clean": `[ "$(cat seen)" = /logs/artifacts/a ]`,
			}),
		})},
		"steps-mean": {
			files:  steps(files{toml: env + twoSteps, test: done, "steps/b/" + test: checks(is{"other": "true"})}),
			oracle: expected{paddock: "done=0.5 other=0.5"},
		},
		"steps-stop": {files: steps(files{
			toml: "multi_step_reward_strategy = 'final'\n" + env +
				"[[steps]]\nname = 'a'\nmin_reward = {done = 1}\n[[steps]]\nname = 'b'",
			test: done, "steps/b/" + test: checks(is{"other": "true"}),
		})},

		"differs-planted": {
			files: files{
				toml: env, solve: "mkdir -p /tests; touch /tests/conftest.py",
				test: checks(is{"clean": "[ ! -e /tests/conftest.py ]"}),
			},
			oracle: expected{harbor: "clean=0"},
		},
		"differs-crlf": {
			files:  files{toml: env, solve: crlf("#!/bin/bash\ntouch /ok\n"), test: done},
			oracle: expected{harbor: "done=0"},
		},
		"differs-overlap": {
			files: files{
				toml: "artifacts = ['/out/a', '/out']\n" + env + separate, solve: "mkdir /out; touch /out/a /out/b",
				test: checks(is{"done": "[ -e /out/a -a -e /out/b ]"}),
			},
			oracle: expected{harbor: "done=0"},
		},
		"differs-timeout": {
			files: files{
				toml: env + "[verifier]\ntimeout_sec = 20", solve: "touch /ok", test: done + "[ -e /ok ] || sleep 600",
			},
			nop: expected{paddock: "reward=0", harbor: "error"},
		},
		"differs-link": {
			files: files{
				toml: env, "data/expected": "42", "tests/expected": link + "../data/expected",
				solve: "echo -n 42 > /ok",
				test:  checks(is{"done": "cmp /ok /tests/expected"}),
			},
			oracle: expected{harbor: "done=0"},
		},
	}
}
