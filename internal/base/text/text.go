// Package text words things for people, and keeps what models, sandboxes and plugins
// say from acting on a terminal.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Safe returns s with its control characters, but for newline and tab, written as escapes.
func Safe(s string) string { return escape(s, "\n\t") }

// Line is like [Safe], and escapes newlines and tabs too.
func Line(s string) string { return escape(s, "") }

func escape(s, spared string) string {
	var out strings.Builder
	for _, r := range s {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(spared, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Count puts a number before a noun, such as "task" or "sandbox".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "x"), strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Abridge lists the first few names, and counts the rest.
func Abridge(names []string) string {
	const most = 10
	list := strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return list
}

// Hyphenate makes a name of at most length bytes from lower-case letters, digits,
// hyphens and the spared marks. It starts and ends with a letter or a digit.
func Hyphenate(text, spared string, length int) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < '0' || c > '9') && !strings.ContainsRune(spared, c)
	})
	name := strings.Join(words, "-")
	return strings.Trim(name[:min(len(name), length)], "-"+spared)
}
