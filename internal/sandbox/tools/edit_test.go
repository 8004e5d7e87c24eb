package tools

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEditOfWhatIsShown(t *testing.T) {
	t.Parallel()
	row := strings.Repeat("é", maxRow-3)
	for name, c := range map[string]struct{ file, old, new, want string }{
		"CRLF":             {"a\r\nb\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\n"},
		"CRLF, given":      {"a\r\nb\r\n", "a", "x\r\ny", "x\r\ny\r\nb\r\n"},
		"CRLF, removed":    {"a\r\nb", "a\r\n", "a\n", "a\nb"},
		"CRLF, imagined":   {"a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		"CR CR LF":         {"a\r\r\nb\r\r\n", "a\r\nb", "a\r\nc", "a\r\r\nc\r\r\n"},
		"mixed":            {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", "A\r\nb\nc\r\nD\n"},
		"mixed, new line":  {"a\nb\r\nc\n", "b", "b\nB", "a\nb\r\nB\r\nc\n"},
		"tabs":             {"a:\r\n\tb\t\r\n", "\tb\t\n", "\tc\n", "a:\r\n\tc\r\n"},
		"BOM":              {"\ufeffa\r\n", "a\n", "z\na\n", "\ufeffz\r\na\r\n"},
		"BOM, copied":      {"\ufeffa\n", "\ufeffa", "\ufeffb", "\ufeffb\n"},
		"no last ending":   {"a\r\nb", "b\n", "c\nd\n", "a\r\nc\r\nd"},
		"last line goes":   {"a\nb", "b\n", "", "a\n"},
		"bytes elsewhere":  {"\xff\xfe a\x00", "a", "b", "\xff\xfe b\x00"},
		"bytes between":    {"1 \xe9 \xfc\xdf \x00 2", "1 � � � 2", "3 � � � 4", "3 \xe9 \xfc\xdf \x00 4"},
		"bytes go":         {"\xe9 a \xfc", "� a �", "b �", "b \xfc"},
		"bytes move":       {"1\na\xe9\nb\xfc\n2", "1\na�\nb�\n2", "3\nb�\na�\n4", "3\nb\xfc\na\xe9\n4"},
		"bytes are copied": {"a\xe9\n", "a�\n", "a�\nb�\n", "a\xe9\nb\xe9\n"},
		"bytes are mended": {"caf\xe9", "caf�", "café", "café"},
		"bytes unclear":    {"1\xe9 \xfc2", "1� �2", "3�4", "make smaller edits"},
		"rows":             {row + "abcdef\n", "abc\ndef", "x\ny", row + "xy\n"},
		"rows, labelled":   {row + "abcdef\r\nz", "bc\n1.1  def\nz", "bC\n1.1  def\ny\nz", row + "abCdef\r\ny\r\nz"},
		"rows, joined":     {row + "abcdef", "c\nd", "-", row + "ab-ef"},
		"twice":            {"a\r\nb a\nb", "a\nb", "x", "multiple times (2)"},
		"line numbers":     {"a\n\nb\n", "1  a\n2\n3  b", "x", "Leave out the line numbers"},
		"spaces for tabs":  {"a:\n\tb\n", "    b", "x", "line 2 differs only in spaces or tabs"},
	} {
		got, _, err := edit{old: c.old, new: c.new}.apply(c.file)
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && got != c.want {
			t.Errorf("%s: got %q, %v; want %q",
				name, strings.TrimPrefix(got, row), err, strings.TrimPrefix(c.want, row))
		}
	}
}

// Any part of what is shown can be edited, and nothing else changes.
func FuzzEditOfWhatIsShown(f *testing.F) {
	f.Add("a\r\nb\n\xe9\xff\x00é\r\n", uint8(1), uint8(12))
	f.Fuzz(func(t *testing.T, file string, from, length uint8) {
		view := shown(file)
		old := clip(view[len(clip(view, int(from))):], int(length))
		if old == "" || !utf8.ValidString(old) || strings.Contains(view, "\r") || strings.ContainsAny(view, "<>") {
			t.Skip()
		}
		got, _, err := edit{old, "<" + old + ">", true}.apply(file)
		if err != nil || shown(got) != strings.ReplaceAll(view, old, "<"+old+">") {
			t.Fatalf("%q in %q: got %q, %v", old, file, got, err)
		}
		if bare := strings.NewReplacer("<", "", ">", "").Replace(got); withLF(bare) != withLF(file) {
			t.Errorf("%q in %q: bytes changed: %q", old, file, got)
		}
	})
}
