package conformance

import (
	"time"

	"github.com/paddock-run/paddock/abi"
)

// The commands in these checks note process ids in files, and make the file
// "ready" once they have.
const (
	// family is a command with a child and a grandchild.
	family = `echo $$ >leader; sleep 900 & echo $! >child; sh -c 'sleep 900 & echo $! >grandchild; : >ready; ` +
		`wait' & wait`
	// deaf is one whose processes all ignore TERM.
	deaf = `trap '' TERM; ` + family
	// talker has printed something.
	talker = `printf out; printf err >&2; : >ready; exec sleep 900`
	// ticker prints, and adds to the file "ticks" if that worked.
	ticker = `while ! [ -e enough ] && echo tick && echo tick >&2; do echo >>ticks; sleep 0.05; done`
)

func processChecks() (all []check) {
	for _, way := range []struct {
		group string
		stop  func(*trial, abi.Command) output
	}{{"timeout", (*trial).timeOut}, {"cancel", (*trial).cancel}} {
		all = append(all,
			check{way.group + "/keeps-output", func(t *trial) {
				out := way.stop(t, abi.Command{Shell: talker})
				t.equal("stdout", out.stdout, "out")
				t.equal("stderr", out.stderr, "err")
			}},
			check{way.group + "/ends-descendants", func(t *trial) {
				way.stop(t, abi.Command{Shell: family})
				t.gone("leader", "child", "grandchild")
			}},
			check{way.group + "/kills-what-ignores-term", func(t *trial) {
				way.stop(t, abi.Command{Shell: deaf})
				t.gone("leader", "child", "grandchild")
			}},
			check{way.group + "/leader-only", func(t *trial) {
				way.stop(t, abi.Command{Shell: family, LeaderOnly: true})
				t.gone("leader")
				t.expect(t.alive("child") && t.alive("grandchild"), "the leader's descendants were ended with it")
			}},
			check{way.group + "/spares-others", func(t *trial) {
				other := t.enter() + "/other"
				t.sh("sleep 900 >/dev/null 2>&1 & echo $! >other")
				way.stop(t, abi.Command{Shell: talker})
				t.expect(t.alive(other), "another command's service was ended too")
			}},
		)
	}
	return append(all,
		check{"timeout/not-reached", func(t *trial) {
			t.exits(abi.Command{Shell: "sleep 1.2; exit 7", TimeoutMS: time.Hour.Milliseconds()}, 7)
		}},
		check{"timeout/term-first", func(t *trial) {
			t.timeOut(abi.Command{Shell: `trap ': >tidied; exit' TERM; : >ready; sleep 900 & wait`})
			t.expect(t.holds("test -e tidied"), "the command was not sent TERM, or had no time to act on it")
		}},
		check{"background/holds-output", func(t *trial) {
			t.enter()
			out := t.ok(abi.Command{
				Shell: "sleep 900 & echo $! >child; echo done", TimeoutMS: 3 * t.Patience.Milliseconds(),
			})
			t.equal("stdout", out.stdout, "done\n")
			t.expect(t.alive("child"), "the child was ended with its command")
		}},
		check{"background/keeps-writing", func(t *trial) {
			t.enter()
			t.ok(abi.Command{Shell: "(" + ticker + ") &", TimeoutMS: 3 * t.Patience.Milliseconds()})
			t.eventually(func() bool { return t.holds(`[ "$(wc -l <ticks)" -ge 3 ]`) },
				"a child could not go on writing to its command's output")
			t.sh(": >ticks")
			t.eventually(func() bool { return t.holds(`[ "$(wc -l <ticks)" -ge 15 ]`) },
				"a child could not go on writing to its command's output")
			t.sh(": >enough")
		}},
		check{"background/service", func(t *trial) {
			t.enter()
			t.sh(`(until [ -s question ]; do sleep 0.1; done; tr a-z A-Z <question >answer) </dev/null ` +
				`>/dev/null 2>&1 &`)
			t.sh("echo hello >q; mv q question")
			t.eventually(func() bool {
				return t.holds("grep -q HELLO answer")
			}, "a service did not outlive its command")
		}},
		check{"background/signal-from-another", func(t *trial) {
			t.enter()
			_, wait := t.start(abi.Command{Shell: "echo $$ >leader; : >ready; exec sleep 900"})
			t.sh(`kill "$(cat leader)"`)
			out := t.output(wait())
			t.expect(out.ExitCode == 128+15,
				"a command that another sent TERM has the exit code %d, want 143", out.ExitCode)
		}},
		check{"background/kill-own-group", func(t *trial) {
			t.create(nil)
			out := t.exits(abi.Command{Shell: `trap : TERM; kill 0; echo after; exit 5`}, 5)
			t.equal("stdout", out.stdout, "after\n")
			t.equal("the next command's stdout", t.sh("echo well"), "well")
		}},
	)
}

// timeOut lets a command time out once it is ready. If it was not given the
// time to be, it is run again with more.
func (t *trial) timeOut(cmd abi.Command) output {
	for cmd.TimeoutMS = 700; ; cmd.TimeoutMS *= 3 {
		t.enter()
		out := t.exec(cmd)
		t.expect(out.TimedOut && !out.Canceled, "the result does not say that the command timed out")
		if t.holds("test -e ready") {
			return out
		}
		t.expect(cmd.TimeoutMS < t.Patience.Milliseconds(), "the command did not start in %d ms", cmd.TimeoutMS)
	}
}

// cancel cancels a command once it is ready.
func (t *trial) cancel(cmd abi.Command) output {
	t.enter()
	cancel, wait := t.start(cmd)
	cancel()
	out := t.output(wait())
	t.expect(out.Canceled && !out.TimedOut, "the result does not say that the command was canceled")
	return out
}

// alive reports whether the process noted in a file runs. A zombie does not.
func (t *trial) alive(file string) bool {
	return t.sh(`read -r p <`+abi.Quote(file)+
		` || exit; if kill -0 $p 2>/dev/null && ! grep -qs '^State:.[ZX]' /proc/$p/status; then echo yes; fi`) == "yes"
}

func (t *trial) gone(files ...string) {
	for _, file := range files {
		t.eventually(func() bool { return !t.alive(file) }, "the %s is still running", file)
	}
}
