package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestIgnoreRules(t *testing.T) {
	// A name that ends in a slash is a directory's.
	for _, c := range []struct{ rules, ignored, kept string }{
		{"*.pyc", "a.pyc d/a.pyc .pyc", "a.py a.pyc.txt"},
		{"/top\nd/x", "top d/x d/x/", "d/top e/d/x"},
		{"build/", "build/ d/build/", "build"},
		{"*.log\n!keep.log", "a.log", "keep.log d/keep.log"},
		{"!keep.log\n*.log", "keep.log", ""},
		{"a/**\nb/**/c\n**/e", "a/x a/x/y b/c b/x/y/c e x/e", "a/ b/x"},
		{"[!a]x\n?y\n[", "bx ay", "ax y ["},
		{"\ufeffa  \r\n#b\r\n\\#c\r\n\\!d\r\n", "a #c !d", "#b b"},
	} {
		rules := parseIgnore("tests", c.rules)
		for want, names := range map[bool]string{true: c.ignored, false: c.kept} {
			for name := range strings.FieldsSeq(names) {
				name, isDir := strings.CutSuffix(name, "/")
				if isIgnored(rules, "tests/"+name, isDir) != want {
					t.Errorf("%q: ignoring %s is not %t", c.rules, name, want)
				}
			}
		}
	}
}

func TestPathsInTests(t *testing.T) {
	got := pathsInTests("Keep out of /tests and /app/tests/a. Write `/tests/out.txt`, **/tests/unit/** and " +
		"/tests/b.py. Not /tests/../etc")
	if want := []string{"/tests/out.txt", "/tests/unit", "/tests/b.py"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyScriptsLoseTheirCRLF(t *testing.T) {
	const script, data = "#!/bin/sh\r\ntrue\r\n", "a,b\r\n"
	for _, c := range []struct {
		entry, name, content string
		mended               bool
	}{
		{"true\r\n", "d/lib.sh", "true\r\n", true},
		{"true\r\n", "tool", "\ufeff" + script, true},
		{"cat rows.csv\r\n", "rows.csv", data, false},
		{"true\r\n", "installer.sh", script + "\x00\r\n", false},
		{"bash -e /tests/lib.sh", "lib.sh", script, true},
		{`. "$(dirname "$0")/vars"`, "vars", "A=1\r\n", true},
		{"cd /tests && source env.inc", "env.inc", "A=1\r\n", true},
		{"if ! A=1 timeout 5 ./tool; then :; fi", "tool", script, true},
		{"x=$(/tests/lib.sh)", "lib.sh", "#!/bin/sh\ncat <<E\r\nE\r\n", true},
		{"sh lib.sh", "lib.sh", "cat <<E\nHTTP/1.1 200 OK\r\nE\n", false},
		{"cmp /app/a.sh \\\n  /tests/fixture.sh", "fixture.sh", script, false},
		{"cmp a ${DIR}/fixture.sh", "fixture.sh", script, false},
		{"(${DIR}/lib.sh)", "lib.sh", script, true},
		{"files=(fixture.sh)", "fixture.sh", script, false},
		{"jq . rows.csv; grep bash rows.csv; grep source rows.csv\nrows.csv", "rows.csv", data, false},
		{"python3 check.py", "called.sh", script, true},
		{"python3 check.py", "opened.sh", script, false},
	} {
		t.Run(c.entry, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			check := "run(['bash', '/tests/called.sh'])\nopen('/tests/opened.sh')\n"
			if err := os.Mkdir(filepath.Join(dir, "d"), 0o755); err != nil {
				t.Fatal(err)
			}
			for name, content := range map[string]string{testScript: c.entry, "check.py": check, c.name: c.content} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			output, err := exec.Command("/bin/sh", "-c", crlfKit+`mend "$1/test.sh" "$1/"`, "sh", dir).CombinedOutput()
			if err != nil || len(output) > 0 {
				t.Fatalf("%v: %s", err, output)
			}
			want := c.content
			if c.mended {
				want = strings.NewReplacer("\r\n", "\n", "\ufeff", "").Replace(want)
			}
			got, err := os.ReadFile(filepath.Join(dir, c.name))
			if err != nil || strings.TrimSuffix(string(got), "\n") != strings.TrimSuffix(want, "\n") {
				t.Errorf("%s is %q, want %q (%v)", c.name, got, want, err)
			}
		})
	}
}
