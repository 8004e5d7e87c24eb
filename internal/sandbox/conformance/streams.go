package conformance

import (
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// large is the size of what goes each way in the checks of bulk.
const large = 50 << 20

func streamChecks() []check {
	return []check{
		{"streams/apart", func(t *trial) {
			out := t.ok(abi.Command{Shell: "echo one; echo two >&2; echo three; echo four >&2"})
			t.equal("stdout", out.stdout, "one\nthree\n")
			t.equal("stderr", out.stderr, "two\nfour\n")
		}},
		{"streams/empty", func(t *trial) { t.prints("") }},
		{"streams/no-final-newline", func(t *trial) { t.prints("one\ntwo") }},
		{"streams/blank-lines", func(t *trial) { t.prints("\n\none\n\n\n \t\ntwo\n\n") }},
		{"streams/carriage-returns", func(t *trial) { t.prints("one\r\ntwo\rthree\r\r\n\r") }},
		{"streams/split-characters", func(t *trial) {
			out := t.ok(abi.Command{
				Shell: `printf '\360\237'; sleep 0.2; printf '\220\216\303'; sleep 0.2; printf '\251\303'`,
			})
			t.equal("stdout", out.stdout, "🐎é\xc3")
		}},
		{"streams/long-line", func(t *trial) {
			out := t.ok(abi.Command{Shell: `head -c 2000000 /dev/zero | tr '\0' x`})
			t.equal("stdout", out.stdout, strings.Repeat("x", 2_000_000))
		}},
		{"streams/many-lines", func(t *trial) {
			var want strings.Builder
			for i := range 100_000 {
				fmt.Fprintln(&want, i+1)
			}
			t.equal("stdout", t.ok(abi.Command{Shell: "seq 1 100000"}).stdout, want.String())
		}},
		{"streams/every-byte-stdin", func(t *trial) {
			t.enter()
			t.ok(abi.Command{Shell: "cat >file", Stdin: blob.FromString(everyByte())})
			t.equal("stdin", t.download("file"), everyByte())
		}},
		{"streams/every-byte-stdout", func(t *trial) {
			t.equal("stdout", t.ok(abi.Command{Shell: printf(everyByte())}).stdout, everyByte())
		}},
		{"streams/every-byte-stderr", func(t *trial) {
			t.equal("stderr", t.ok(abi.Command{Shell: printf(everyByte()) + " >&2"}).stderr, everyByte())
		}},
		{"streams/no-stdin", func(t *trial) { t.equal("the bytes on stdin", t.sh("wc -c"), "0") }},
		{"streams/unread-stdin", func(t *trial) {
			out := t.ok(abi.Command{Shell: "echo done", Stdin: blob.FromString(strings.Repeat("echo more\n", 200_000))})
			t.equal("stdout", out.stdout, "done\n")
		}},
		{"streams/by-name", func(t *trial) {
			out := t.ok(abi.Command{
				Shell: "echo a; sleep 0.2; cat /dev/stdin >/dev/stdout; echo c; echo d >&2; echo e >/dev/stderr",
				Stdin: abi.Text("b\n"), TimeoutMS: t.Patience.Milliseconds(),
			})
			t.equal("stdout", out.stdout, "a\nb\nc\n")
			t.equal("stderr", out.stderr, "d\ne\n")
		}},
		{"streams/no-terminal", func(t *trial) {
			t.expect(t.holds("! [ -t 0 ] && ! [ -t 1 ] && ! [ -t 2 ]"), "a command's streams are a terminal")
		}},
		{"streams/large", func(t *trial) {
			content := noise(large)
			out := t.ok(abi.Command{Argv: []string{"cat"}, Stdin: blob.FromString(content), MaxOutput: large})
			t.equal("stdin, copied to stdout", out.stdout, content)
		}},
		{"streams/over-cap", func(t *trial) {
			content := noise(300_000)
			t.capped(abi.Command{
				Shell: `cat >a; cat a; head -c 5000 a >&2`, Stdin: blob.FromString(content), MaxOutput: 1001,
			}, content, content[:5000])
		}},
		{"streams/at-cap", func(t *trial) {
			content := noise(4097)
			t.capped(abi.Command{
				Shell: `cat >a; head -c 4096 a; cat a >&2`, Stdin: blob.FromString(content), MaxOutput: 4096,
			}, content[:4096], content)
		}},
		{"streams/default-cap", func(t *trial) {
			t.capped(abi.Command{Shell: `printf a; head -c 11000000 /dev/zero; printf z`},
				"a"+strings.Repeat("\x00", 11_000_000)+"z", "")
		}},
	}
}

// printf returns a line that prints text, whatever bytes it has.
func printf(text string) string {
	var line strings.Builder
	for _, c := range []byte(text) {
		fmt.Fprintf(&line, `\%03o`, c)
	}
	return "printf '" + line.String() + "'"
}

// prints expects text to come back unchanged on both streams.
func (t *trial) prints(text string) {
	out := t.ok(abi.Command{Shell: printf(text) + "; " + printf(text) + " >&2"})
	t.equal("stdout", out.stdout, text)
	t.equal("stderr", out.stderr, text)
}

// capped expects what is left of two whole streams, and their true sizes.
func (t *trial) capped(cmd abi.Command, stdout, stderr string) {
	t.enter()
	out := t.ok(cmd)
	compare := func(name, got string, omitted int64, whole string) {
		kept, cut := cmd.Cut(blob.FromString(whole))
		t.equal(name, got, t.read(kept))
		t.expect(omitted == cut, "%s: %d bytes are said to be left out, want %d", name, omitted, cut)
	}
	compare("stdout", out.stdout, out.StdoutOmitted, stdout)
	compare("stderr", out.stderr, out.StderrOmitted, stderr)
}
