package codec

import (
	"errors"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const maxDepth = 1000

// scanner reads the tokens of a document. After an error it finds only the end.
type scanner struct {
	data  []byte
	at    int
	depth int
	err   error
}

func (s *scanner) fail(expected string) {
	if s.err == nil {
		s.err = errors.New("expected " + expected + " at byte " + strconv.Itoa(s.at))
	}
	s.at = len(s.data)
}

// peek skips space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// more steps into a list or an object, or past a comma in it, and reports
// whether an item follows.
func (s *scanner) more(first bool, end byte) bool {
	if first {
		s.at++
		s.depth++
		if s.depth > maxDepth {
			s.fail("less nesting")
		}
	}
	switch c := s.peek(); {
	case c == end:
		s.at++
		s.depth--
		return false
	case first:
	case c == ',':
		s.at++
	default:
		s.fail("a comma or " + string(end))
	}
	return s.err == nil
}

func (s *scanner) key() []byte {
	key := s.text()
	if s.peek() != ':' {
		s.fail("a colon")
		return nil
	}
	s.at++
	return key
}

func (s *scanner) literal(word string) bool {
	end := s.at + len(word)
	found := end <= len(s.data) && string(s.data[s.at:end]) == word
	if found {
		s.at = end
	}
	return found
}

func (s *scanner) boolean() bool {
	if s.literal("true") {
		return true
	}
	if !s.literal("false") {
		s.fail("true or false")
	}
	return false
}

func (s *scanner) digits() {
	start := s.at
	for s.at < len(s.data) && s.data[s.at]-'0' <= 9 {
		s.at++
	}
	if s.at == start {
		s.fail("a number")
	}
}

func (s *scanner) take(a, b byte) bool {
	found := s.at < len(s.data) && (s.data[s.at] == a || s.data[s.at] == b)
	if found {
		s.at++
	}
	return found
}

func (s *scanner) number() string {
	start := s.at
	s.take('-', '-')
	if !s.take('0', '0') {
		s.digits()
	}
	if s.take('.', '.') {
		s.digits()
	}
	if s.take('e', 'E') {
		s.take('+', '-')
		s.digits()
	}
	return string(s.data[start:s.at])
}

// text returns a string's content, which may be part of the document.
func (s *scanner) text() []byte {
	if s.peek() != '"' {
		s.fail("a string")
		return nil
	}
	var unescaped []byte
	data, start := s.data, s.at+1
	for i := start; i < len(data) && data[i] >= ' '; {
		c := data[i]
		if c == '"' {
			s.at = i + 1
			if unescaped == nil {
				return data[start:i]
			}
			return append(unescaped, data[start:i]...)
		}
		if c != '\\' && c < utf8.RuneSelf {
			i++
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if size > 1 {
			i += size
			continue
		}
		if c == '\\' {
			if r, size = unescape(data[i:]); size == 0 {
				break
			}
		}
		unescaped = utf8.AppendRune(append(unescaped, data[start:i]...), r)
		i += size
		start = i
	}
	s.fail("a well-formed string")
	return nil
}

// unescape reads the escape that b starts with. Its size is 0 if it is not one.
func unescape(b []byte) (r rune, size int) {
	const names, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	for i := 0; i < len(names) && len(b) > 1; i++ {
		if b[1] == names[i] {
			return rune(meanings[i]), 2
		}
	}
	if r = codeUnit(b); r < 0 {
		return 0, 0
	}
	if pair := utf16.DecodeRune(r, codeUnit(b[6:])); pair != utf8.RuneError {
		return pair, 12
	}
	return r, 6
}

func codeUnit(b []byte) rune {
	if len(b) >= 6 && b[0] == '\\' && b[1] == 'u' {
		if n, err := strconv.ParseUint(string(b[2:6]), 16, 16); err == nil {
			return rune(n)
		}
	}
	return -1
}

// skip passes over a value and returns it as it is written.
func (s *scanner) skip() []byte {
	c := s.peek()
	start := s.at
	switch c {
	case '{':
		for first := true; s.more(first, '}'); first = false {
			s.key()
			s.skip()
		}
	case '[':
		for first := true; s.more(first, ']'); first = false {
			s.skip()
		}
	case '"':
		s.text()
	case 't', 'f':
		s.boolean()
	default:
		if !s.literal("null") {
			s.number()
		}
	}
	return s.data[start:s.at]
}
