package tools

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// unknown is shown in place of a NUL, or of a run of bytes that are not UTF-8.
const unknown = "\uFFFD"

func withLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// shown returns a file's content as a model sees it.
func shown(raw string) string { return asText(withLF(raw)) }

// firstShown returns the first character that is shown of raw, and the bytes for which it stands.
func firstShown(raw string) (char string, size int) {
	for size < len(raw) {
		if r, n := utf8.DecodeRuneInString(raw[size:]); r != utf8.RuneError || n > 1 {
			break
		}
		size++
	}
	switch {
	case size > 0 || raw[0] == 0:
		return unknown, max(size, 1)
	case strings.HasPrefix(raw, "\r\n"):
		return "\n", 2
	}
	_, size = utf8.DecodeRuneInString(raw)
	return raw[:size], size
}

// rawLen returns how much of raw is shown as its first n bytes.
func rawLen(raw string, n int) (length int) {
	for n > 0 {
		char, size := firstShown(raw[length:])
		n, length = n-len(char), length+size
	}
	return length
}

// endingAt returns the ending of the line at an offset or, if it has none, of the line before.
func endingAt(content string, offset int) string {
	end := strings.IndexByte(content[offset:], '\n')
	if end < 0 {
		end, offset = strings.LastIndexByte(content, '\n'), 0
	}
	if strings.HasSuffix(content[:offset+end+1], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// rewrite returns what takes the place of raw if a model wants to see text there.
// What the model leaves as it was keeps its bytes, and new lines get the ending.
func rewrite(raw, text, ending string) (string, error) {
	old := shown(raw)
	head, tail := commonEnds(old, text)
	start, end := rawLen(raw, head), rawLen(raw, len(old)-tail)
	oldLines := slices.Collect(strings.Lines(raw[start:end]))
	newLines := slices.Collect(strings.Lines(text[head : len(text)-tail]))

	unused := map[string][]int{} // the old lines that look alike
	for i, line := range oldLines {
		unused[shown(line)] = append(unused[shown(line)], i)
	}
	var changed []int
	var wanted int
	for i, line := range newLines {
		if same := unused[line]; len(same) > 0 {
			newLines[i], oldLines[same[0]], unused[line] = oldLines[same[0]], "", same[1:]
		} else {
			changed, wanted = append(changed, i), wanted+strings.Count(line, unknown)
		}
	}

	// In the lines that changed, the signs stand for the old ones' bytes, in order.
	hidden := hiddenBytes(strings.Join(oldLines, "\n"))
	if wanted > 0 && wanted != len(hidden) {
		if hidden = slices.Compact(hiddenBytes(raw)); len(hidden) > 1 {
			return "", mistake("the " + unknown + " in old_string stand for different bytes that are not UTF-8, " +
				"and it is unclear which new_string keeps; make smaller edits")
		}
		hidden = slices.Repeat(append(hidden, unknown)[:1], wanted)
	}
	for _, i := range changed {
		if ending != "\n" {
			newLines[i] = strings.Replace(withLF(newLines[i]), "\n", ending, 1)
		}
		parts := strings.Split(newLines[i], unknown)
		for j := 1; j < len(parts); j++ {
			parts[j], hidden = hidden[0]+parts[j], hidden[1:]
		}
		newLines[i] = strings.Join(parts, "")
	}
	return raw[:start] + strings.Join(newLines, "") + raw[end:], nil
}

// commonEnds returns the lengths of the characters with which a and b both start, and of those with which
// the rest ends.
func commonEnds(a, b string) (head, tail int) {
	most := min(len(a), len(b))
	for head < most && a[head] == b[head] {
		head++
	}
	head = len(clip(a, head))
	for head+tail < most && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(a[len(a)-tail]) {
		tail--
	}
	return head, tail
}

// hiddenBytes returns what each [unknown] that is shown of raw stands for.
func hiddenBytes(raw string) (hidden []string) {
	for raw != "" {
		char, size := firstShown(raw)
		if char == unknown {
			hidden = append(hidden, raw[:size])
		}
		raw = raw[size:]
	}
	return hidden
}
