package tools_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

type args = map[string]any

// agent calls tools in a workspace of its own. In what it sends and expects, "@" stands for that directory.
type agent struct {
	*testing.T
	box *sandbox.Box
}

func (a agent) answer(name string, in args) abi.Message {
	a.Helper()
	call := abi.Part{Type: abi.PartToolCall, ID: "call-1", Name: name}
	call.Data = blob.FromString(strings.ReplaceAll(paddocktest.JSON(in), "@", a.box.Workspace))
	m, err := tools.Answer(a.Context(), a.box, call)
	paddocktest.Must(a, err)
	if r := m.Parts[0]; m.From != abi.FromUser || r.Type != abi.PartToolResult || r.ID != call.ID || r.Name != name {
		a.Fatalf("%s: %+v does not answer the call", name, m)
	}
	return m
}

func (a agent) call(name string, in args) (text string, isError bool) {
	a.Helper()
	result := a.answer(name, in).Parts[0]
	text, err := blob.String(result.Data)
	paddocktest.Must(a, err)
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) || utf8.RuneCountInString(text) > 90_000 {
		a.Errorf("%s: a result of %d bytes is too long, or not text: %.200q", name, len(text), text)
	}
	return strings.ReplaceAll(text, a.box.Workspace, "@"), result.IsError
}

// gives checks the whole of a result that is not an error.
func (a agent) gives(name string, in args, want string) {
	a.Helper()
	if got, isError := a.call(name, in); got != want || isError {
		a.Errorf("%s %.200v (error: %v)\n got %.600q\nwant %.600q", name, fmt.Sprint(in), isError, got, want)
	}
}

func (a agent) check(name string, in args, wantError bool, wants []string) {
	a.Helper()
	got, isError := a.call(name, in)
	for _, want := range wants {
		if !strings.Contains(got, want) || isError != wantError {
			a.Errorf("%s %.200v (error: %v)\n got %.600q\nwant %.600q in it", name, fmt.Sprint(in), isError, got, want)
		}
	}
}

func (a agent) mentions(name string, in args, wants ...string) {
	a.Helper()
	a.check(name, in, false, wants)
}
func (a agent) refuses(name string, in args, wants ...string) {
	a.Helper()
	a.check(name, in, true, wants)
}

// sh runs a command without the tools, and returns its output.
func (a agent) sh(line string) string {
	a.Helper()
	res, err := a.box.Exec(a.Context(), abi.Command{Shell: line})
	paddocktest.Must(a, err)
	if res.ExitCode != 0 {
		a.Fatalf("%s: exit code %d: %s", line, res.ExitCode, blob.Excerpt(res.Stderr))
	}
	out, err := blob.String(res.Stdout)
	paddocktest.Must(a, err)
	return out
}

// put makes files, from names and contents by turns.
func (a agent) put(pairs ...string) {
	a.Helper()
	var files []abi.File
	for i := 0; i < len(pairs); i += 2 {
		files = append(files, abi.File{Path: pairs[i], Data: blob.FromString(pairs[i+1])})
	}
	paddocktest.Must(a, a.box.Upload(a.Context(), files...))
}

func (a agent) holds(name, want string) {
	a.Helper()
	if got := a.sh("cat " + abi.Quote(name)); got != want {
		a.Errorf("%s holds %.300q, want %.300q", name, got, want)
	}
}

// TestTools runs every case on every Environment. The cases are those of
// LangChain's standard sandbox tests as deepagents 0.7 changed them, and what
// those leave out: exit codes, time, size, users and concurrency.
func TestTools(t *testing.T) {
	t.Parallel()
	for _, id := range append([]string{"busybox", "opensandbox-real"}, paddocktest.Environments...) {
		t.Run(id, func(t *testing.T) {
			if id != "local" {
				paddocktest.Long(t)
			}
			h := paddocktest.NewHome(t)
			env := paddocktest.Environment{ID: "docker"}
			if id == "busybox" {
				env.Params = paddocktest.Params{"image": paddocktest.BusyboxImage(t)}
			} else {
				env = h.Use(id)
			}
			box := paddocktest.Box(t, h.Provider(env.Choice()))
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) {
					agent{t, box}.sh("mkdir " + c.name)
					own := *box
					own.Workspace = box.Abs(c.name)
					c.run(agent{t, &own})
				})
			}
		})
	}
}

var cases = []struct {
	name string
	run  func(agent)
}{
	{"write", testWrite}, {"read", testRead}, {"pages", testPages}, {"images", testImages}, {"edit", testEdit},
	{"parallel", testParallelEdits}, {"ls", testLs}, {"grep", testGrep}, {"glob", testGlob}, {"quoting", testQuoting},
	{"execute", testExecute}, {"bash", testBash}, {"service", testService}, {"output", testLongOutput},
	{"python", testPython}, {"cancel", testCancel}, {"user", testUser}, {"large", testLargeFiles},
	{"kept", testKeptShell}, {"programs", testPrograms},
}
