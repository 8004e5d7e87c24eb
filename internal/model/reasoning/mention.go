package reasoning

import (
	"regexp"
	"strings"
)

// quoted matches inline code and quoted text. A quote that follows a letter or a digit opens nothing.
var quoted = regexp.MustCompile("`[^`\n]+`" + `|(?:\B|\b[rbf])(?:"[^"\n]*"|'[^'\n]*')\B`)

// withoutCode returns text, at the same length, with fenced blocks, inline code and quoted text blotted out.
func withoutCode(text string) string {
	prose := []byte(text)
	blot := func(from, to int) {
		for i := from; i < to; i++ {
			prose[i] = '_'
		}
	}
	at, fenced := 0, -1
	for line := range strings.Lines(text) {
		// A fence that names a language starts a block, even if the one before was never closed.
		if language, ok := strings.CutPrefix(strings.TrimSpace(line), "```"); ok {
			if fenced >= 0 && strings.Trim(language, "`") == "" {
				blot(fenced, at)
				fenced = -1
			} else {
				fenced = at + len(line)
			}
		} else {
			for _, span := range quoted.FindAllStringIndex(line, -1) {
				blot(at+span[0], at+span[1])
			}
		}
		at += len(line)
	}
	return string(prose)
}

// nextTag returns where tag next stands in prose, other than as a word of a sentence, or len(prose).
func nextTag(prose, tag string, from int) int {
	for {
		i := strings.Index(prose[from:], tag)
		if i < 0 {
			return len(prose)
		}
		at := from + i
		from = at + len(tag)
		if !inSentence(prose[:at], prose[from:]) {
			return at
		}
	}
}

// inSentence reports whether what stands between two texts is a word in a sentence that they make.
func inSentence(before, after string) bool {
	words := strings.TrimRight(before, " (")
	if words == before || words == "" || strings.IndexByte(".!?\n", words[len(words)-1]) >= 0 {
		return false
	}
	endsLine := strings.HasPrefix(after, "\n") || strings.HasPrefix(after, "\r\n")
	return !endsLine || isBlank(after)
}
