package document

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Extension returns a file's extension in lower case, looking past ".gz".
func Extension(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

// Parse reads the documents in a text, as the extension says: JSON, TOML or,
// failing those, YAML.
func Parse(text []byte, extension string) ([]*Node, error) { return parse(text, extension, maxValues) }

func parse(text []byte, extension string, most int) ([]*Node, error) {
	switch extension {
	case ".json", ".jsonl", ".ndjson":
		return parseJSON(text, 1, most)
	case ".toml":
		return parseTOML(text, most)
	}
	return parseYAML(text, most)
}

// ParseMap reads settings: one map, which an empty text also is.
func ParseMap(text []byte, extension string) (*Node, error) {
	docs, err := parse(text, extension, maxSettingValues)
	switch {
	case err != nil:
		return nil, err
	case len(docs) == 0:
		return &Node{Kind: Map, Line: 1}, nil
	case len(docs) > 1:
		return nil, errorAt(docs[1].Line, "a second document starts here; there must be only one")
	case docs[0].Kind != Map:
		return nil, errorAt(docs[0].Line, "expected a map of names to values")
	}
	return docs[0], nil
}

// ReadMap reads a file of settings, and also returns its text.
func ReadMap(name string) (root *Node, text []byte, err error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = f.Close() }()
	decoded, err := Decode(f)
	if err == nil {
		text, err = ReadAll(decoded, maxSettings)
	}
	if err == nil {
		root, err = ParseMap(text, Extension(name))
	}
	return root, text, In(name, err)
}

// In puts a file's name before err, as "name:line: cause" if it has a line.
func In(name string, err error) error {
	if err == nil {
		return nil
	}
	if at, ok := errors.AsType[*Error](err); ok {
		return fmt.Errorf("%s:%d: %s", name, at.Line, at.Message)
	}
	return fmt.Errorf("%s: %w", name, err)
}
