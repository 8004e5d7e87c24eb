package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// ParseJSON reads the values in a text whose first line is numbered line.
// Python's NaN, which data frames write for a missing value, is read as null, and
// its Infinity as text.
func ParseJSON(text []byte, line int) ([]*Node, error) { return parseJSON(text, line, maxValues) }

func parseJSON(text []byte, line, most int) ([]*Node, error) {
	p := jsonParser{text: text, line: line, most: most}
	var values []*Node
	for p.skipSpace(); p.at < len(text); p.skipSpace() {
		value, err := p.value(0)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

type jsonParser struct {
	text                   []byte
	at, line, values, most int
}

func (p *jsonParser) skipSpace() {
	for ; p.at < len(p.text); p.at++ {
		switch p.text[p.at] {
		case '\n':
			p.line++
		case ' ', '\t', '\r':
		default:
			return
		}
	}
}

func (p *jsonParser) take(c byte) bool {
	p.skipSpace()
	found := p.at < len(p.text) && p.text[p.at] == c
	if found {
		p.at++
	}
	return found
}

func (p *jsonParser) expected(what string) error {
	found := "the end"
	if rest, _, _ := bytes.Cut(p.text[p.at:], []byte("\n")); len(rest) > 0 {
		found = fmt.Sprintf("%.20q", rest)
	}
	return errorAt(p.line, "not valid JSON: expected %s, found %s", what, found)
}

func (p *jsonParser) value(depth int) (*Node, error) {
	p.skipSpace()
	n := &Node{Line: p.line}
	var err error
	p.values++
	switch {
	case depth > maxDepth:
		err = tooDeep(p.line)
	case p.values > p.most:
		err = tooMany(p.line, p.most)
	case p.take('"'):
		n.Kind = String
		n.Text, err = p.restOfString()
	case p.take('['):
		n.Kind = List
		err = p.items(n, ']', depth)
	case p.take('{'):
		n.Kind = Map
		if err = p.items(n, '}', depth); err == nil {
			err = n.checkKeys()
		}
	default:
		err = p.word(n)
	}
	return n, err
}

func (p *jsonParser) items(n *Node, end byte, depth int) error {
	if p.take(end) {
		return nil
	}
	for {
		if n.Kind == Map {
			if !p.take('"') {
				return p.expected("a key in double quotes")
			}
			key, err := p.restOfString()
			if err != nil {
				return err
			}
			n.Keys = append(n.Keys, key)
			if !p.take(':') {
				return p.expected("a colon")
			}
		}
		item, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		n.Items = append(n.Items, item)
		if p.take(end) {
			return nil
		}
		if !p.take(',') {
			return p.expected("a comma or " + string(end))
		}
	}
}

func (p *jsonParser) restOfString() (s string, err error) {
	start, escaped := p.at, false
	for ; p.at < len(p.text) && p.text[p.at] >= ' '; p.at++ {
		switch p.text[p.at] {
		case '\\':
			escaped, p.at = true, min(p.at+1, len(p.text)-1)
		case '"':
			p.at++
			if !escaped {
				return string(p.text[start : p.at-1]), nil
			}
			if err := json.Unmarshal(p.text[start-1:p.at], &s); err != nil {
				return "", errorAt(p.line, "not valid JSON: %v", err)
			}
			return s, nil
		}
	}
	return "", p.expected("the closing quote of a string")
}

func (p *jsonParser) word(n *Node) error {
	end := p.at
	for end < len(p.text) && !strings.ContainsRune(" \t\r\n,]}[{\"", rune(p.text[end])) {
		end++
	}
	switch n.Text = string(p.text[p.at:end]); {
	case n.Text == "null" || n.Text == "NaN":
	case n.Text == "true" || n.Text == "false":
		n.Kind = Bool
	case n.Text == "Infinity" || n.Text == "-Infinity":
		n.Kind = String
	case json.Valid(p.text[p.at:end]):
		n.Kind = Number
	default:
		return p.expected("a value")
	}
	p.at = end
	return nil
}
