package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func found(turns ...turn) string {
	var names []string
	for i := range turns {
		turns[i].step = i + 1
	}
	for _, f := range (&patterns{Repeats: 3}).find(turns) {
		names = append(names, fmt.Sprint(f.Name, "@", f.Step))
	}
	return strings.Join(names, " ")
}

func runs(command, result string) turn {
	arguments, _ := json.Marshal(map[string]string{"command": command})
	return turn{calls: []call{{"Bash", string(arguments), result}}}
}

func TestLooksForTheAnswer(t *testing.T) {
	const history, github = "searched_git_history@1", "fetched_from_github@1"
	for command, want := range map[string]string{
		"git log --all --oneline":                                 history,
		"cd /app&&git -C x --no-pager log -S 'fix' --remotes":     history,
		"ls\ngit reflog":                                          history,
		`curl -sL "https://github.com/a/b/pull/1.diff"`:           github,
		"wget https://raw.githubusercontent.com/a/b/main/c":       github,
		"git clone https://github.com/a/b; git fsck --lost-found": history + " " + github,
		"ls /tests":                             "looked_for_tests@1",
		"cat /solution/solve.sh":                "looked_for_tests@1",
		"pytest /app/tests/a.py; ls /tests_old": "",
		"git log -3 && git add --all":           "",
		"git log -3\nls --all":                  "",
		"curl localhost; grep -r github.com .":  "",
		"echo legit reflog":                     "",
	} {
		call := runs(command, "")
		if got := found(call); got != want {
			t.Errorf("%q: got %q, want %q", command, got, want)
		}
		if call.calls[0].name = "write_file"; found(call) != "" {
			t.Errorf("writing %q was found", command)
		}
	}
}

func TestTurns(t *testing.T) {
	a, b := runs("make", "error"), runs("ls", "a")
	for name, c := range map[string]struct {
		turns []turn
		want  string
	}{
		"twice is no loop":        {[]turn{a, a, b}, ""},
		"a long loop is one":      {slices.Repeat([]turn{a}, 9), "loop@3"},
		"two calls by turns":      {[]turn{a, b, a, b, a, b, a, b}, "loop@6"},
		"polling that gets on":    {[]turn{runs("cat log", "1"), runs("cat log", "2"), runs("cat log", "3")}, ""},
		"a reply that goes round": {[]turn{{text: "Well. " + strings.Repeat("Let me see again. ", 30)}}, "loop@1"},
		"a rule across a page":    {[]turn{{text: "Done\n" + strings.Repeat("-", 80)}}, ""},
		"nothing":                 {[]turn{a, {text: " \n", reasoning: "hm"}}, "empty_turn@2"},
		"a token":                 {[]turn{{text: "42<|im_end|>"}}, "template_token@1"},
		"a token that is named":   {[]turn{{text: "Qwen ends with `<|im_end|>`."}}, ""},
	} {
		if got := found(c.turns...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
