package main

import (
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const (
	maxInstruction = 64 << 20
	maxAsked       = 256
)

// instruction returns a prompt, and its text up to a limit that no real one reaches.
func (l *loader) instruction(name string) (prompt abi.Data, text string) {
	if !l.has(name) {
		l.problems = append(l.problems, l.path(name)+" is missing")
		return prompt, ""
	}
	content, err := guest.ReadFile(l.ctx, l.path(name), maxInstruction)
	if !l.check(err) {
		return prompt, ""
	}
	const maxRead = 1 << 20
	head := l.text(name, content.Slice(0, maxRead))
	text = dropCanary(head)
	if !strings.Contains(text, "\r\n") {
		return content.Slice(int64(len(head)-len(text)), content.Len()), text
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	return abi.Join(abi.Text(text), content.Slice(maxRead, content.Len())), text
}

// text returns the content of a file of the task's, which must not be UTF-16.
func (l *loader) text(name string, content abi.Data) string {
	text, err := guest.Read(l.ctx, content)
	l.check(err)
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		l.problemf(name, "it is UTF-16; save it as UTF-8")
	}
	return text
}

// pathsInTests returns the paths under /tests that a text names.
func pathsInTests(text string) (paths []string) {
	isSeparator := func(r rune) bool { return r <= ' ' || strings.ContainsRune("`'\"()[]<>,;:", r) }
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		word = path.Clean(strings.Trim(strings.TrimRight(word, ".!?*"), "*"))
		if strings.HasPrefix(word, testsDir+"/") && !slices.Contains(paths, word) && len(paths) < maxAsked {
			paths = append(paths, word)
		}
	}
	return paths
}

// dropCanary removes the first lines that mark a text as not for training on, and the blank ones after.
func dropCanary(text string) string {
	isCanary := func(line string) bool {
		comment := strings.HasPrefix(line, "#") || strings.HasPrefix(line, "<!--") && strings.HasSuffix(line, "-->")
		return comment && strings.Contains(strings.ToLower(line), "canary")
	}
	text = dropLines(strings.TrimPrefix(text, "\ufeff"), isCanary)
	return dropLines(text, func(line string) bool { return line == "" })
}

// dropLines removes the first lines for as long as each, trimmed, is to be dropped.
func dropLines(text string, drop func(string) bool) string {
	for line := range strings.Lines(text) {
		if !drop(strings.TrimSpace(line)) {
			break
		}
		text = text[len(line):]
	}
	return text
}
