// Package document reads the files that people write, however they were saved,
// into a tree that remembers each value's line and how it was typed.
package document

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Node is a value. Aliases share nodes, so a tree must not be changed.
type Node struct {
	Kind Kind
	// Plain marks a string that was not in quotes, and so might mean something else.
	Plain bool
	Line  int
	// Text is a string's content, or another scalar as it was typed.
	Text string
	// Items are a list's values or a map's, and Keys the map's keys in the same order.
	Keys  []string
	Items []*Node
}

// Error is a mistake at some line.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func errorAt(line int, format string, args ...any) error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

// Get returns the value of a map's key, or nil. It may be called on nil.
func (n *Node) Get(key string) *Node {
	if n != nil {
		if i := slices.Index(n.Keys, key); i >= 0 {
			return n.Items[i]
		}
	}
	return nil
}

// Child is like Get, but also takes the index of a list's item.
func (n *Node) Child(key string) *Node {
	if i, err := strconv.Atoi(key); err == nil && n != nil && n.Kind == List && i >= 0 && i < len(n.Items) {
		return n.Items[i]
	}
	return n.Get(key)
}

// Without returns a copy of a map that lacks some keys.
func (n *Node) Without(keys ...string) *Node {
	rest := &Node{Kind: Map, Line: n.Line}
	for i, key := range n.Keys {
		if !slices.Contains(keys, key) {
			rest.add(key, n.Items[i])
		}
	}
	return rest
}

// IsNull reports whether n is null or nil.
func (n *Node) IsNull() bool { return n == nil || n.Kind == Null }

func (n *Node) add(key string, value *Node) {
	n.Keys, n.Items = append(n.Keys, key), append(n.Items, value)
}

// checkKeys refuses a map that has a key twice.
func (n *Node) checkKeys() error {
	seen := make(map[string]int, len(n.Keys))
	for i, key := range n.Keys {
		if first, again := seen[key]; again {
			return givenTwice(key, n.Items[i].Line, first)
		}
		seen[key] = n.Items[i].Line
	}
	return nil
}

func givenTwice(key string, line, first int) error {
	return errorAt(line, "the key %.100q is given twice; the first is on line %d", key, first)
}

// Value returns n as encoding/json would decode it, with numbers as json.Number.
// One that [ParseNumber] refuses stays text.
func (n *Node) Value() any {
	switch n.Kind {
	case Bool:
		return strings.EqualFold(n.Text, "true")
	case Number:
		if number, ok := ParseNumber(n.Text); ok {
			return number
		}
		return n.Text
	case String:
		return n.Text
	case List:
		list := make([]any, len(n.Items))
		for i, item := range n.Items {
			list[i] = item.Value()
		}
		return list
	case Map:
		entries := make(map[string]any, len(n.Items))
		for i, key := range n.Keys {
			entries[key] = n.Items[i].Value()
		}
		return entries
	}
	return nil
}
