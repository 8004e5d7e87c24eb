package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// awkward are words that a shell, or a careless encoding, would change.
func awkward() []string {
	return []string{
		"two  words", `it's "quoted"`, "$HOME ${HOME} $(id) `id`", `back\slash\n\`, "*", "~", "-n", "a;b&c|d#e",
		"100%25 + ?x=1", "new\nline\n", "tab\tcr\r", "é🐎",
	}
}

func commandChecks() []check {
	return []check{
		{"exit/codes", func(t *trial) {
			for _, code := range []int{0, 1, 2, 42, 124, 125, 137, 255} {
				t.exits(abi.Command{Shell: "exit " + strconv.Itoa(code)}, code)
			}
		}},
		{"exit/keeps-output", func(t *trial) {
			out := t.exits(abi.Command{Shell: "echo out; echo err >&2; exit 3"}, 3)
			t.equal("the output", out.stdout+out.stderr, "out\nerr\n")
		}},
		{"exit/signals", func(t *trial) {
			t.exits(abi.Command{Shell: "kill -s TERM $$"}, 128+15)
			out := t.exits(abi.Command{Shell: "echo before; kill -s KILL $$"}, 128+9)
			t.equal("the output", out.stdout+out.stderr, "before\n")
		}},
		{"exit/signals-not-ignored", func(t *trial) {
			t.exits(abi.Command{Shell: "kill -s INT $$; sleep 1"}, 128+2)
			t.exits(abi.Command{Shell: "kill -s PIPE $$; sleep 1"}, 128+13)
		}},
		{
			"exit/missing-program", func(t *trial) {
				t.exits(abi.Command{Argv: []string{"paddock-no-such-program"}}, 127)
			},
		},
		{"exit/not-executable", func(t *trial) {
			t.enter()
			t.sh("echo true >script")
			t.exits(abi.Command{Argv: []string{"./script"}}, 126)
		}},
		{"command/argv", func(t *trial) {
			words := append(awkward(), "")
			out := t.ok(abi.Command{Argv: slices.Concat([]string{"printf", "<%s>"}, words)})
			t.equal("the arguments", out.stdout, "<"+strings.Join(words, "><")+">")
		}},
		{"command/long-argument", func(t *trial) {
			word := strings.Repeat("it's a line\n", 8000)
			t.equal("the argument", t.ok(abi.Command{Argv: []string{"printf", "%s", word}}).stdout, word)
		}},
		{"command/shell-line", func(t *trial) {
			t.equal("stdout", t.sh("x=1 # a comment\ncat <<E | tr a b\na$x\nE\necho \"$((x + 1))\" # another"), "b1\n2")
		}},
		{"command/runs-once", func(t *trial) {
			t.enter()
			t.exits(abi.Command{Shell: "echo ran >>log; exit 1"}, 1)
			t.equal("the log of runs", t.download("log"), "ran\n")
		}},
		{"command/workspace", func(t *trial) {
			t.expect(t.holds(`[ . -ef "$WORKSPACE" ] && [ -w . ]`), "a command does not start in a writable %s",
				t.box.Workspace)
		}},
		{"command/cwd", func(t *trial) {
			t.enter()
			const dir = "it's a $HOME"
			t.sh("mkdir " + abi.Quote(dir))
			out := t.ok(abi.Command{Shell: `basename "$(pwd)"`, Cwd: dir})
			t.equal("the directory", out.stdout, dir+"\n")
		}},
		{"command/missing-cwd", func(t *trial) {
			_, err := t.box.Exec(t.ctx, abi.Command{Shell: "true", Cwd: unique()})
			t.refused("a command in a missing directory", err, abi.NotFound)
		}},
		{"command/env", func(t *trial) {
			cmd := abi.Command{Shell: "printf '<%s>'", Env: map[string]string{}}
			values := append(awkward(), "")
			for i, value := range values {
				cmd.Env[fmt.Sprint("V", i)] = value
				cmd.Shell += fmt.Sprintf(` "${V%d-unset}"`, i)
			}
			t.equal("the values", t.ok(cmd).stdout, "<"+strings.Join(values, "><")+">")
		}},
		{"command/env-overrides", func(t *trial) {
			dir := t.enter()
			t.sh(`printf '#!/bin/sh\necho "$HOME"\n' >mine; chmod +x mine`)
			out := t.ok(abi.Command{
				Argv: []string{"mine"},
				Env:  map[string]string{"PATH": dir + ":" + t.sh(`echo "$PATH"`), "HOME": "/elsewhere"},
			})
			t.equal("HOME", out.stdout, "/elsewhere\n")
		}},
		{"command/secret-env", func(t *trial) {
			const value = "it's\na $ecret"
			out := t.output(t.box.Exec(t.ctx, sandbox.WithSecrets(
				abi.Command{Shell: `printf %s "$KEY"; cat`, Stdin: abi.Text(
					"stdin")}, map[string]string{"KEY": value})))
			t.equal("the secret and stdin", out.stdout, value+"stdin")
		}},
		{"command/no-carry-over", func(t *trial) {
			t.enter()
			t.ok(abi.Command{Shell: "export B=2; cd /", Env: map[string]string{"A": "1"}})
			t.equal("what the next command sees", t.sh(`[ . -ef "$WORKSPACE" ] || echo cwd; echo "$A$B"`), "")
		}},
		{"command/parallel", checkParallel},
	}
}

// exits expects a command to end by itself with a code.
func (t *trial) exits(cmd abi.Command, code int) output {
	out := t.exec(cmd)
	t.expect(out.ExitCode == code && !out.TimedOut && !out.Canceled,
		"%q: exit code %d (timed out: %t, canceled: %t), want %d",
		cmd.Args(), out.ExitCode, out.TimedOut, out.Canceled, code)
	return out
}

// checkParallel has commands wait for each other, so they must overlap.
func checkParallel(t *trial) {
	const count = 8
	t.enter()
	var results [count]abi.ExecResult
	var errs [count]error
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() {
			results[i], errs[i] = t.box.Exec(t.ctx, abi.Command{TimeoutMS: 3 * t.Patience.Milliseconds(),
				Stdin: abi.Text(strconv.Itoa(i)), Shell: fmt.Sprintf(
					`: >%d; until set -- *; [ $# = %d ]; do sleep 0.1; done; cat; exit %[1]d`, i, count)})
		})
	}
	all.Wait()
	for i := range count {
		out := t.output(results[i], errs[i])
		t.expect(!out.TimedOut, "%d commands did not all run at once", count)
		t.equal("a command's stdout and exit code", fmt.Sprint(out.stdout, " ", out.ExitCode), fmt.Sprint(i, " ", i))
	}
}
