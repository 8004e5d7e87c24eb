package tools

import (
	"bytes"
	"regexp"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// Flags of a trial whose agent looked where the answer to a task is often found.
// They are for choosing trajectories to read, and prove nothing.
const (
	FlagSearchedHistory = "searched_git_history"
	FlagFetchedGitHub   = "fetched_from_github"
)

// maxScanned is how much of a call's arguments [Flags] reads.
const maxScanned = 16 << 10

var signs = sync.OnceValue(func() (s struct{ history, github *regexp.Regexp }) {
	// The text is JSON, in which a line may start after an escape, and && may be one.
	const start, sameCommand = `(?:\b|\\[nt]|\\u0026)`, `(?:[^;|&\\]|\\[^nu])*`
	s.history = regexp.MustCompile(start + `git (?:-[Cc] \S+ |--\S+ )*(?:reflog|fsck|(?:log|rev-list)\b` +
		sameCommand + ` --(?:all|branches|remotes|tags|reflog)\b)`)
	s.github = regexp.MustCompile(`(?:` + start +
		`(?:curl|wget|urlopen|requests\.get|git (?:clone|fetch|pull|remote add))\b` + sameCommand +
		`|"url": *"[^"]*)\bgithub(?:usercontent)?\.com\b`)
	return s
})

// Flags returns the flags that a tool call earns, whichever agent's tool it is.
func Flags(call abi.Part) (flags []string) {
	if call.Type != abi.PartToolCall {
		return nil
	}
	// To write about a command is not to run it.
	name := strings.ToLower(call.Name)
	if strings.Contains(name, "write") && name != "write_stdin" || strings.Contains(name, "edit") ||
		name == "apply_patch" {
		return nil
	}
	text := make([]byte, min(call.Data.Len(), maxScanned))
	n, _ := blob.Open(call.Data).ReadAt(text, 0) // what could be read will do
	if text = text[:n]; !bytes.Contains(text, []byte("git")) {
		return nil
	}
	if signs().history.Match(text) {
		flags = append(flags, FlagSearchedHistory)
	}
	if signs().github.Match(text) {
		flags = append(flags, FlagFetchedGitHub)
	}
	return flags
}
