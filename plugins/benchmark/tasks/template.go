package main

import (
	"iter"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// A template is a text in which {{NAME}} stands for a value. Single braces are left alone, since LaTeX and code are
// full of them. A value is never read as more of the template.
type template string

// pieces yields each stretch of text, and the name that follows it. The last has none.
func (t template) pieces() iter.Seq2[string, string] {
	return func(yield func(text, name string) bool) {
		rest, from := string(t), 0
		for {
			end := strings.Index(rest[from:], "}}")
			if end < 0 {
				yield(rest, "")
				return
			}
			end += from
			start := strings.LastIndex(rest[:end], "{{")
			name := strings.TrimSpace(rest[min(start+2, end):end])
			if start < 0 || name == "" || strings.ContainsAny(name, "{}\\\n\":") {
				from = end + 1
				continue
			}
			if !yield(rest[:start], name) {
				return
			}
			rest, from = rest[end+2:], 0
		}
	}
}

func (t template) names() (names []string) {
	for _, name := range t.pieces() {
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (t template) has(name string) bool { return slices.Contains(t.names(), name) }

func (t template) fill(value func(name string) abi.Data) abi.Data {
	var parts []abi.Data
	for text, name := range t.pieces() {
		if parts = append(parts, abi.Text(text)); name != "" {
			parts = append(parts, value(name))
		}
	}
	return abi.Join(parts...)
}
