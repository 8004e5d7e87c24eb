package document

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlError gives the library's error its line, and where it can a plainer cause.
func yamlError(text []byte, err error) error {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	isControl := func(c rune) bool { return unicode.IsControl(c) && !strings.ContainsRune("\t\n\r\u0085", c) }
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		// The library counts from 1 for a bad token, and from 0 for a bad structure.
		if message = m[2]; regexp.MustCompile(`^did not find expected (key|node|'[,-]'|<)`).MatchString(message) {
			line++
		}
	} else if m := regexp.MustCompile(`^unknown anchor '(.*)' referenced`).FindStringSubmatch(message); m != nil {
		line = lineAt(text, max(0, bytes.Index(text, []byte("*"+m[1]))))
	} else if strings.HasPrefix(message, "control characters") {
		line = lineAt(text, max(0, bytes.IndexFunc(text, isControl)))
	}
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces and not tabs, and put a value that starts with @, ` or % in quotes"
	}
	return errorAt(line, "not valid YAML: %s%s", message, unseen(text, line))
}

// yamlCursor follows scalars through the text, to see what the library drops.
type yamlCursor struct {
	rest         []byte
	line, column int
}

func newYAMLCursor(text []byte) yamlCursor {
	if !bytes.Contains(text, []byte("! ")) {
		text = nil // there is nothing to find
	}
	return yamlCursor{text, 1, 1}
}

// checkWhole refuses a scalar that is valid YAML, but has lost a part that its
// writer surely meant: the ! of "! grep x", or the end of "fix issue #12".
func (c *yamlCursor) checkWhole(y *yaml.Node) error {
	for len(c.rest) > 0 && (c.line < y.Line || c.line == y.Line && c.column < y.Column) {
		r, size := utf8.DecodeRune(c.rest)
		c.rest, c.column = c.rest[size:], c.column+1
		if strings.ContainsRune("\n\r\u0085\u2028\u2029", r) {
			c.line, c.column = c.line+1, 1
		}
	}
	switch comment := y.LineComment; {
	case y.Value != "" && c.line == y.Line && c.column == y.Column && bytes.HasPrefix(c.rest, []byte("! ")):
		return errorAt(y.Line, "YAML drops a ! at the start of a value; put the value in quotes")
	case y.Style == 0 && strings.Contains(y.Value, " ") && len(comment) > 1 && unicode.IsDigit(rune(comment[1])):
		return errorAt(y.Line, "YAML takes %.20q as a comment; put the value in quotes, or a space after the #",
			comment)
	}
	return nil
}
