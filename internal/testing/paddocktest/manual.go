package paddocktest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// Blocks returns a page's fenced blocks in one language.
func Blocks(t testing.TB, page, language string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(page)
	Must(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// Sh runs a script outside the repository, where Go can download nothing, and returns what it printed.
func (h *Home) Sh(script string) string {
	h.t.Helper()
	cmd := exec.CommandContext(h.t.Context(), "sh", "-ec", script)
	cmd.Dir = h.Dir
	cmd.Env = append(h.Environ(), "PATH="+filepath.Dir(Binary(h.t))+":"+os.Getenv("PATH"), "GOPROXY=off",
		"GOMODCACHE="+filepath.Join(h.Dir, ".modules"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s\n%v\n%s", script, err, output)
	}
	return string(output)
}

// Follow runs the "sh" blocks of a page under docs, and then its "python" blocks.
func (h *Home) Follow(page string) string {
	h.t.Helper()
	page = filepath.Join(Root(), "docs", page)
	script := Blocks(h.t, page, "sh")
	if program := Blocks(h.t, page, "python"); program != nil {
		python := needVariable(h.t, "PADDOCK_TEST_PYTHON")
		script = append(script, abi.Quote(python)+" -c "+abi.Quote(strings.Join(program, "")))
	}
	return h.Sh(strings.Join(script, ""))
}
