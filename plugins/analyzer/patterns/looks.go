package main

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// The text is JSON, in which a line may start after an escape, and && may be one.
const start, sameCommand = `(?:\b|\\[nt]|\\u0026)`, `(?:[^;|&\\]|\\[^nu])*`

// place is where the answer to a task is often found. A call that looks there has the hint, and matches the pattern.
type place struct {
	hint    string
	pattern func() *regexp.Regexp
}

func newPlace(hint, pattern string) place {
	return place{hint, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

var (
	history = newPlace("git", start+`git (?:-[Cc] \S+ |--\S+ )*(?:reflog|fsck|(?:log|rev-list)\b`+
		sameCommand+` --(?:all|branches|remotes|tags|reflog)\b)`)
	github = newPlace("github", `(?:`+start+
		`(?:curl|wget|urlopen|requests\.get|git (?:clone|fetch|pull|remote add))\b`+sameCommand+
		`|"url": *"[^"]*)\bgithub(?:usercontent)?\.com\b`)
	hiddenFiles = newPlace("/", `[ "']/(?:solution|tests|logs/verifier)(?:[/ "';]|\\|$)`)
)

// look quotes a call that looks in a place, whichever agent's tool it is.
func look(p place, c call) string {
	// To write about a command is not to run it.
	name := strings.ToLower(c.name)
	writes := strings.Contains(name, "write") && name != "write_stdin" || strings.Contains(name, "edit") ||
		name == "apply_patch"
	if writes || !strings.Contains(c.arguments, p.hint) || !p.pattern().MatchString(c.arguments) {
		return ""
	}
	return fmt.Sprintf("%s %.300s", c.name, c.arguments)
}
