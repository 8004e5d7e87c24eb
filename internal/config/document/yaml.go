package document

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
)

func parseYAML(text []byte, most int) ([]*Node, error) {
	if err := checkMarks(text, ",:-?[{", most); err != nil {
		return nil, err
	}
	var docs []*Node
	c := yamlConverter{anchored: map[*yaml.Node]measured{}, most: most, cursor: newYAMLCursor(text)}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); err == io.EOF {
			return docs, nil
		} else if err != nil {
			return nil, yamlError(text, err)
		}
		root, err := c.convert(doc.Content[0], 0)
		if err != nil {
			return nil, err
		}
		if root.Kind != Null {
			docs = append(docs, root)
		}
	}
}

// yamlConverter counts what a document would hold with its aliases written out,
// without writing them out.
type yamlConverter struct {
	anchored      map[*yaml.Node]measured
	values, bytes int
	most          int // values
	deepest       int // within the value being converted
	cursor        yamlCursor
}

type measured struct {
	node                  *Node
	values, bytes, height int
}

func (c *yamlConverter) count(line, values, bytes, depth int) error {
	c.values, c.bytes, c.deepest = c.values+values, c.bytes+bytes, max(c.deepest, depth)
	switch {
	case depth > maxDepth:
		return tooDeep(line)
	case c.values > c.most:
		return errorAt(line, "the limit is %d values, counting those that aliases repeat", c.most)
	case c.bytes > MaxData:
		return errorAt(line, "the limit is %d MiB, counting what aliases repeat", MaxData>>20)
	}
	return nil
}

func (c *yamlConverter) convert(y *yaml.Node, depth int) (*Node, error) {
	if y.Kind == yaml.AliasNode {
		target, complete := c.anchored[y.Alias]
		if !complete {
			return nil, errorAt(y.Line, "the alias *%s is inside the value that it names", y.Value)
		}
		return target.node, c.count(y.Line, target.values, target.bytes, depth+target.height)
	}
	values, size, deepest := c.values, c.bytes, c.deepest
	c.deepest = depth
	err := c.count(y.Line, 1, len(y.Value), depth)
	if err != nil {
		return nil, err
	}
	n := &Node{Line: y.Line}
	switch y.Kind {
	case yaml.MappingNode:
		n.Kind, err = Map, c.fillMap(n, y, depth)
	case yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(y.Content))
		for i := 0; i < len(y.Content) && err == nil; i++ {
			n.Items[i], err = c.convert(y.Content[i], depth+1)
		}
	default:
		err = cmp.Or(fillScalar(n, y), c.cursor.checkWhole(y))
	}
	if y.Anchor != "" {
		c.anchored[y] = measured{n, c.values - values, c.bytes - size, c.deepest - depth}
	}
	c.deepest = max(c.deepest, deepest)
	return n, err
}

func fillScalar(n *Node, y *yaml.Node) error {
	n.Kind, n.Text, n.Plain = String, y.Value, y.Style == 0
	switch tag := y.ShortTag(); tag {
	case "!!null":
		n.Kind = Null
	case "!!bool":
		n.Kind = Bool
	case "!!int", "!!float":
		if _, ok := ParseNumber(y.Value); ok {
			n.Kind = Number
		}
	case "!!str", "!!timestamp", "!!merge":
	default:
		return errorAt(y.Line, "the tag %s is not supported; put the value in quotes", tag)
	}
	return nil
}

func (c *yamlConverter) fillMap(n *Node, y *yaml.Node, depth int) error {
	var merged []*Node
	for pair := range slices.Chunk(y.Content, 2) {
		key, err := c.convert(pair[0], depth+1)
		if err != nil {
			return err
		}
		value, err := c.convert(pair[1], depth+1)
		switch {
		case err != nil:
			return err
		case key.Kind == List || key.Kind == Map:
			return errorAt(key.Line, "a key must be plain text")
		case pair[0].ShortTag() != "!!merge":
			// Messages point to the key, where a nested block starts on the next line.
			placed := *value
			placed.Line = pair[0].Line
			n.add(key.Text, &placed)
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	if err := n.checkKeys(); err != nil || merged == nil {
		return err
	}
	has := map[string]bool{}
	for _, key := range n.Keys {
		has[key] = true
	}
	for _, source := range merged {
		if source.Kind != Map {
			return errorAt(y.Line, "only maps can be merged with <<")
		}
		for i, key := range source.Keys {
			if !has[key] {
				has[key] = true
				n.add(key, source.Items[i])
			}
		}
	}
	return nil
}
