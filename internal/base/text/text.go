// Package text words things for people, and keeps what models, sandboxes and plugins
// say from acting on a terminal.
package text

import (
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
