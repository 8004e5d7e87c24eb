package main

import (
	"strings"
	"testing"
)

func FuzzReadGrade(f *testing.F) {
	for _, seed := range []string{
		"GRADE: PASS", "**Grade:** fail.", "GRADE: PASS\nGRADE: FAIL", "GRADE: PASS or GRADE: FAIL", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		if pass, ok := readGrade(reply); pass && (!ok || !strings.Contains(strings.ToUpper(reply), "PASS")) {
			t.Errorf("%q passes", reply)
		}
		if pass, ok := readGrade(reply + "\nGRADE: FAIL"); pass || !ok {
			t.Errorf("%q outweighs the last line", reply)
		}
	})
}

func TestNeverStartedInEachShell(t *testing.T) {
	for said, want := range map[string]bool{
		"verify: 1: pytest: not found":                     true, // dash
		"verify: line 1: pytest: command not found":        true, // bash
		"verify: pytest: not found":                        true, // busybox
		"verify: -c: line 1: syntax error near unexpected": true,
		"verify: 1: set: Illegal option -o pipefail":       true,
		"verify: 2: greet: not found":                      false,
		"verify: 1: ./lib.sh: Syntax error: end of file":   false,
		"run.sh: 1: pytest: not found":                     false,
	} {
		if got := parseScript("set -e\npytest -q\ngreet").neverStarted(said); got != want {
			t.Errorf("%q: got %t", said, got)
		}
	}
}

// ambiguous says of each script whether it has several commands, and no word on which must succeed.
var ambiguous = map[string]bool{
	"test -f a\ntest -f b": true, "test -f a; test -f b": true, "test -f a\r\ntest -f b\r\n": true, "a & b": true,
	"(a; b)": true, "{ a\nb\n}": true, "(a)\nb": true, "if a; then b; c; fi": true, "if a; then b; fi\nc": true,
	"for f in a b; do test -f $f; done": true, "while read f; do a; done <list": true, "a || exit 1\nb": true,
	"case $x in a) b; c;; esac": true, "a\n! b": true, "a\n(b)": true, "a; exit 1": true, "a && b\nc": true,
	"# set -e\na\nb": true, "echo 'set -e'\nb": true, "cat <<E\nset -e\nE\nb": true, "set -ux\na\nb": true,
	"set -- -e\na": true, "set -o pipefail\na\nb": true, "#!/bin/bash\na\nb": true, "a #it's\nb": true,
	"a $((1<<2))\nb": true, "a <<<x\nb": true, "a $#; b": true, `a "it's"; b`: true, "a ${#x}\nb": true,

	"": false, "a": false, "a;": false, "\n# why; how\na # so; on\n\n": false, "a\r\n": false, "#!/bin/sh\na": false,
	"a && b || c | d": false, "a &&\n  b ||\n\n  c |\n d": false, "a \\\n -b \\\r\n -c": false, "a \\\n && b": false,
	"a 'b; c\nd'": false, `a "b; \" ; $(c "d;e"; f)"`: false, "a `b; c`": false, `find -exec a {} \; -print`: false,
	"a 2>&1 >|f &>g <&3": false, "diff <(a; b) c": false, "a ${x:-;}": false, "X=1 a": false, "! a": false,
	"python3 - <<'E'\na; it's\nb\nE\n": false, "a <<-E <<F && b\n\tx\n\tE\ny\nF": false,
	"[ \"$(a <<E\nit's\nE\n)\" ]":                       false,
	"if a\nthen\n b\nelif c; then d\nelse\n e\nfi >log": false, "a || { echo no; exit 1; }": false,
	"(cd a && b) && c": false, "case $x in\n a|b)\n  c\n  ;;\n (*) d;;\nesac": false,
	"for f in a b; do test -f $f || exit 1; done": false, "[[ $x =~ ^(a|b)$ && ( -f a ) ]]": false,
	"echo done if then": false, "until a; do sleep 1; done": false, "set -e\na\nb": false, "set +e; a; b": false,
	"set -euo pipefail\na\nb": false, "set -x -o errexit\na\nb": false, "#!/bin/sh -e\na\nb": false,
	"\ufeffset -e\r\na\r\nb": false, "#!/usr/bin/env -S bash -eu\na\nb": false,
}

func TestSeveralCommands(t *testing.T) {
	for text, want := range ambiguous {
		if s := parseScript(text); want != (s.several && !s.sets("errexit", "e")) {
			t.Errorf("%q: want %t, got %+v", text, want, s.outline)
		}
	}
}

func FuzzParseScript(f *testing.F) {
	for text := range ambiguous {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s := parseScript("a\nb\n" + text); !s.several || s.program() != "a" {
			t.Errorf("%q hides the commands before it", text)
		}
	})
}

func TestMatchers(t *testing.T) {
	for _, c := range []struct {
		match, answer, target string
		want                  bool
	}{
		{"exact", "Lima.", "Lima", false}, {"exact", "<answer>\nLima\n</answer>", "Lima", true},
		{"exact", "<answer>Lima</answer>", "<answer>Lima</answer>", true},
		{"exact", "Lima", "<answer>Lima</answer>", false}, {"last_line", "So:\n**Lima**", "Lima", true},
		{"last_line", "So:\n```\nLima\n```", "Lima", true}, {"last_line", "**`Lima`**", "Lima", true},
		{"last_line", "`Lima`", "`Lima`", true}, {"last_line", "Lima", "**Lima**", false},
		{"last_line", "Not **Lima**", "Lima", false}, {"number", "1.5", "1,5", true}, {"number", "15", "1,5", false},
		{"number", "#### 18\n18 / 2 = 9", "18", true},
	} {
		if got, read := matchers[c.match](c.answer, c.target); got != c.want {
			t.Errorf("%+v: read %s", c, read)
		}
	}
}
