package document

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// yamlError rewords the library's error, with a plainer cause where there is one.
func yamlError(text []byte, err error) error {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errorAt(1, "not valid YAML: %v", err)
	}
	line, message := failure.Mark.Line, failure.Message
	if line == 0 { // it had yet to count lines
		line = lineAt(text, min(failure.Mark.Index, len(text)))
	}
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces and not tabs, and put a value that starts with @, ` or % in quotes"
	}
	if start := failure.ContextMark.Line; start > 0 && start < line {
		message += fmt.Sprintf(", %s that starts on line %d", failure.ContextMsg, start)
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
