package results

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/base/secret"
)

const variablesName = "environment.params.env_variables"

func withVariables(variables string) Run {
	return Run{
		Environment: &Plugin{ID: "box", Params: []byte(`{"env_variables":` + variables + `}`)},
		Identity:    map[string]json.RawMessage{variablesName: []byte(variables)},
	}
}

func TestVariablesAreComparedButNotStored(t *testing.T) {
	t.Parallel()
	run := withVariables(`{"MODE": "first-value", "TOKEN": "` + secret.Masked + `"}`)
	d, err := Open(t.TempDir(), run, nil)
	must(t, err)
	must(t, d.Close(nil))
	text, err := os.ReadFile(d.join(FileRun))
	must(t, err)
	if strings.Contains(string(text), "first-value") || strings.Count(string(text), digestPrefix) != 2 {
		t.Errorf("run.json: %s", text)
	}
	if string(run.sealed().Identity[variablesName]) == string(d.Run.Identity[variablesName]) {
		t.Error("two runs have the same digest")
	}

	stored, err := ReadRun(d.Path)
	must(t, err)
	for variables, want := range map[string]string{
		`{"MODE": "first-value", "TOKEN": "another"}`: "",
		`{"MODE": "other-value", "TOKEN": "another"}`: variablesName + ".MODE has another value",
		`{"MODE": "first-value", "NEW": "x"}`: variablesName + ".NEW was unset, and is now set\n" +
			variablesName + ".TOKEN was set, and is now unset",
	} {
		// The first release stored values, so either side may have them.
		for _, was := range []Run{run, stored} {
			for _, is := range []Run{withVariables(variables), withVariables(variables).sealed()} {
				if got := strings.Join((&Records{Run: was}).Differences(is, nil), "\n"); got != want {
					t.Errorf("from %s to %s: got %q, want %q", was.Identity, is.Identity, got, want)
				}
			}
		}
	}
}

func TestAStoredDigestKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	const stored = "digest:abcdefghijklmnop:ece073576f4c242e05e80ebb214d2967:222f"
	if !sameVariable(stored, "C") || !sameVariable(stored, newDigest("LANG", "C").String()) ||
		sameVariable(stored, "POSIX") {
		t.Error("it is no longer the digest of LANG=C")
	}
}
