package tools

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxResult is the bytes of a result, less its notes: about 20,000 tokens.
const maxResult = 80_000

const cutNote = "... [results truncated, try being more specific with your parameters]"

// asText returns s as text that every model service accepts.
func asText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, unknown), "\x00", unknown)
}

// clip returns at most n bytes of s, and splits no character.
func clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	return s[:n]
}

// shorten is clip with a sign that something is missing.
func shorten(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return clip(s, n) + "..."
}

// pathList writes paths as Python prints a list of strings.
func pathList(paths []string) string {
	if len(paths) == 0 {
		return "No files found"
	}
	escape := strings.NewReplacer(`\`, `\\`, "'", `\'`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
	var items []string
	size := 0
	for _, p := range paths {
		item := "'" + escape.Replace(p) + "'"
		size += len(item) + len(", ")
		if size > maxResult {
			items = append(items, "'"+cutNote+"'")
			break
		}
		items = append(items, item)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func lineCount(n int) string {
	if n == 1 {
		return "1 line"
	}
	return fmt.Sprintf("%d lines", n)
}
