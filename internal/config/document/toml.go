package document

import (
	"bytes"
	"errors"

	"github.com/pelletier/go-toml/v2/unstable"
)

// parseTOML takes only the syntax from the library. Its decoder drops lines and
// spellings, and takes time by the square of a table's keys.
func parseTOML(text []byte, most int) ([]*Node, error) {
	if err := checkMarks(text, ",=.[{", most); err != nil {
		return nil, err
	}
	root := &tomlValue{node: &Node{Kind: Map, Line: 1}}
	b := tomlBuilder{text: text, line: 1}
	var parser unstable.Parser
	parser.Reset(text)
	for table := root; parser.NextExpression(); {
		var err error
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			err = b.assign(table, expression)
		} else {
			table, err = b.open(root, expression)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := parser.Error(); err != nil {
		line := b.line
		if placed, ok := errors.AsType[*unstable.ParserError](err); ok {
			// The highlight is a part of the text, and so shares the end of its capacity.
			line = lineAt(text, min(max(cap(text)-cap(placed.Highlight), 0), len(text)))
		}
		return nil, errorAt(line, "not valid TOML: %v%s", err, unseen(text, line))
	}
	if root.node.Keys == nil {
		return nil, nil
	}
	return []*Node{root.node}, nil
}

// tomlOrigin is how a key came to be, which says what may still be added to it.
type tomlOrigin uint8

const (
	tomlNew     tomlOrigin = iota
	tomlImplied            // a in [a.b]
	tomlHeader             // [a]
	tomlList               // [[a]]
	tomlDotted             // a in a.b = 1
	tomlClosed             // a = 1
)

// tomlValue is a node that is being built. For a list of tables, it is the last.
type tomlValue struct {
	node, list *Node
	keys       map[string]*tomlValue
	origin     tomlOrigin
	depth      int
}

type tomlBuilder struct {
	text         []byte
	offset, line int // of the last key
}

// child returns what a key names in a table. If that is nothing, it adds a table.
func (b *tomlBuilder) child(table *tomlValue, key *unstable.Node) (*tomlValue, error) {
	if at := int(key.Raw.Offset); at > b.offset {
		b.offset, b.line = at, b.line+bytes.Count(b.text[b.offset:at], []byte("\n"))
	}
	if child := table.keys[string(key.Data)]; child != nil {
		return child, nil
	}
	if table.depth >= maxDepth {
		return nil, tooDeep(b.line)
	}
	if table.keys == nil {
		table.keys = map[string]*tomlValue{}
	}
	name, child := string(key.Data), &tomlValue{node: &Node{Kind: Map, Line: b.line}, depth: table.depth + 1}
	table.keys[name] = child
	table.node.add(name, child.node)
	return child, nil
}

// open returns the table that a header names.
func (b *tomlBuilder) open(table *tomlValue, header *unstable.Node) (_ *tomlValue, err error) {
	for keys := header.Key(); keys.Next(); {
		if table, err = b.child(table, keys.Node()); err != nil {
			return nil, err
		}
		switch last, was := keys.IsLast(), table.origin; {
		case !last && was == tomlNew:
			table.origin = tomlImplied
		case !last && was != tomlClosed:
		case last && header.Kind == unstable.Table && (was == tomlNew || was == tomlImplied):
			table.origin = tomlHeader
		case last && header.Kind == unstable.ArrayTable && (was == tomlNew || was == tomlList):
			if was == tomlNew {
				table.origin, table.list, table.depth = tomlList, table.node, table.depth+1
			}
			table.node, table.keys = &Node{Kind: Map, Line: b.line}, nil
			table.list.Kind, table.list.Items = List, append(table.list.Items, table.node)
		default:
			return nil, givenTwice(string(keys.Node().Data), b.line, table.node.Line)
		}
	}
	return table, nil
}

func (b *tomlBuilder) assign(table *tomlValue, pair *unstable.Node) (err error) {
	for keys := pair.Key(); keys.Next(); {
		if table, err = b.child(table, keys.Node()); err != nil {
			return err
		}
		if table.origin != tomlNew && (keys.IsLast() || table.origin != tomlDotted) {
			return givenTwice(string(keys.Node().Data), b.line, table.node.Line)
		}
		table.origin = tomlDotted
	}
	table.origin = tomlClosed
	return b.fill(table.node, pair.Value(), table.depth)
}

func (b *tomlBuilder) fill(n *Node, value *unstable.Node, depth int) (err error) {
	if depth > maxDepth {
		return tooDeep(b.line)
	}
	switch value.Kind {
	case unstable.InlineTable:
		n.Kind = Map
		table := &tomlValue{node: n, depth: depth}
		for pairs := value.Children(); err == nil && pairs.Next(); {
			err = b.assign(table, pairs.Node())
		}
	case unstable.Array:
		n.Kind = List
		for items := value.Children(); err == nil && items.Next(); {
			item := &Node{Line: b.line}
			n.Items = append(n.Items, item)
			err = b.fill(item, items.Node(), depth+1)
			if item.Items != nil && item.Kind == Map {
				item.Line = item.Items[0].Line // a list of records spans many lines
			}
		}
	case unstable.Bool:
		n.Kind, n.Text = Bool, string(value.Data)
	default:
		n.Kind, n.Text = String, string(value.Data)
		if value.Kind == unstable.Integer || value.Kind == unstable.Float {
			if _, ok := ParseNumber(n.Text); ok {
				n.Kind = Number
			}
		}
	}
	return err
}
