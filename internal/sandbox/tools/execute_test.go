package tools_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const succeeded = "\n[Command succeeded with exit code 0]"

func testExecute(a agent) {
	run := func(line string) args { return args{"command": line} }
	a.gives("execute", run(`echo out; echo err >&2; echo "$WORKSPACE"; pwd; cat`), "out\nerr\n@\n@\n"+succeeded)
	a.gives("execute", run("# a comment\nprintf no; exit 3"), "no\n[Command failed with exit code 3]")
	a.gives("execute", run(`printf 'a\377\376b\000c'`), "a\uFFFDb\uFFFDc"+succeeded)
	a.mentions("execute", run("if then"), "yntax error", "failed with exit code 2")
	a.mentions("execute", run("no-such-program"), "not found", "exit code 127")
	a.mentions("execute", args{"command": "sleep 600", "timeout": 1}, "Timed out after 1 s", "exit code 124")
	a.mentions("execute", run("wc -c <<'END'\n"+strings.Repeat("'", 300_000)+"\nEND"), "300001\n"+succeeded)
	a.refuses("execute", args{"command": "true", "timeout": 3601}, "from 0 to 3600")
	a.refuses("execute", run("a\x00b"), "NUL")

	a.gives("execute", run(`rmdir "$WORKSPACE"`), succeeded)
	a.mentions("execute", run(`mkdir "$WORKSPACE"`), "cannot be entered", succeeded)
	a.gives("execute", run("pwd"), "@\n"+succeeded)
}

func testBash(a agent) {
	if a.sh("command -v bash || :") == "" {
		a.gives("execute", args{"command": "echo $0"}, "/bin/sh\n"+succeeded)
		return
	}
	a.put("env", "export GREETING=hello\n", "names", "NAME=world\n")
	a.box.Env = map[string]string{"BASH_ENV": a.box.Abs("env")}
	for _, padding := range []string{"", strings.Repeat(" ", 20_000)} {
		a.gives("execute", args{"command": padding + `source names; [[ $NAME == w* ]] && echo $GREETING $NAME`},
			"hello world\n"+succeeded)
	}
	if a.sh("command -v python3 || :") != "" {
		a.gives("execute_python", args{"code": "import os; print(os.environ['GREETING'])"}, "hello\n")
	}
}

// A server that holds the command's output neither stalls the call nor dies with it.
func testService(a agent) {
	a.sh("mkfifo request reply")
	a.gives("execute", args{"command": `(read -r word <request; echo "$word" >reply) & echo started`, "timeout": 60},
		"started\n"+succeeded)
	a.gives("execute", args{"command": "echo alive >request; cat reply", "timeout": 60}, "alive\n"+succeeded)
}

func testLongOutput(a agent) {
	a.mentions("execute", args{"command": "echo start; yes 0123456789 | head -c 5000000; echo end"},
		"start\n0123456789\n", "[Output was truncated: 4920010 of 5000010 bytes are left out here]", "end\n"+succeeded)
}

func testPython(a agent) {
	if a.sh("command -v python3 || :") == "" {
		a.mentions("execute_python", args{"code": "pass"}, "Execution failed (exit 127)", "python3")
		return
	}
	a.put("mine.py", "answer = 42\n")
	a.gives("execute_python",
		args{"code": "import mine, sys\nprint(mine.answer)\nprint('e', file=sys.stderr)\nprint('o')"}, "42\ne\no\n")
	a.gives("execute_python", args{"code": "x = 1"}, "(no output)")
	a.mentions("execute_python", args{"code": "print(x)"}, "Execution failed (exit 1):\n", "NameError")
}

func testCancel(a agent) {
	a.sh("mkfifo started")
	ctx, cancel := context.WithCancel(a.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, err := tools.Answer(ctx, a.box,
			abi.Part{Name: "execute", Data: abi.Text(`{"command": "echo >started; sleep 600"}`)})
		done <- err
	}()
	a.sh("cat started")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		a.Errorf("got %v, want the context's error", err)
	}
}

// The shell that runs the command is the host's own child, with nothing between them.
func TestExecuteStartsOneShell(t *testing.T) {
	t.Parallel()
	h := paddocktest.NewHome(t)
	a := agent{t, paddocktest.Box(t, h.Provider(h.Use("local").Choice()))}
	a.gives("execute", args{"command": "echo $PPID $#"}, fmt.Sprintf("%d 0\n%s", os.Getpid(), succeeded))
}
