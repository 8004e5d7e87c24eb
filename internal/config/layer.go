package config

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Layer is one source of settings. The zero Layer sets nothing.
type Layer struct {
	Node *document.Node
	// Source is a flag's name or, with IsFile, a file's.
	Source string
	IsFile bool
	// Dir is where relative paths start. Empty is the current directory.
	Dir string
	// Literal says that ${NAME} in it is only text. A plugin's defaults are so, or they
	// could read any variable.
	Literal bool
	// found says that the user did not name the file, and so may not have read it.
	found bool
	// remote says that it is a server's client's. That is found too, and nobody can approve it.
	remote bool
}

// Under returns the part of a layer under a key.
func (l Layer) Under(key string) Layer {
	l.Node = l.Node.Get(key)
	return l
}

// Where says where one of the layer's values is written.
func (l Layer) Where(n *document.Node) string {
	if l.IsFile {
		return l.Source + ":" + strconv.Itoa(n.Line)
	}
	return l.Source
}

// Flag reads the value of a flag such as --env-params: JSON, or @FILE.
func Flag(name, value string) (Layer, error) {
	if file, ok := strings.CutPrefix(value, "@"); ok {
		return File(file)
	}
	node, err := document.ParseMap([]byte(value), ".json")
	if placed, ok := errors.AsType[*document.Error](err); ok {
		return Layer{}, abi.Errorf(abi.BadSettings, "%s: %s", name, placed.Message)
	}
	return Layer{Node: node, Source: name}, err
}

// Values makes a layer of anything that encoding/json writes as a map, or as null.
func Values(source string, values any) (Layer, error) {
	text, err := json.Marshal(values)
	if err != nil || string(text) == "null" {
		return Layer{}, err
	}
	return Flag(source, string(text))
}

// File reads a file of settings that the user has named.
func File(name string) (Layer, error) {
	l, _, err := readLayer(name)
	return l, err
}

func readLayer(name string) (l Layer, text []byte, err error) {
	name = expandHome(name, os.Getenv("HOME")) // the shell leaves the ~ of --config=~/a and @~/a
	l = Layer{Source: name, IsFile: true}
	if l.Node, text, err = document.ReadMap(name); err == nil {
		l.Dir, err = absolute("", filepath.Dir(name))
	}
	if err != nil {
		return Layer{}, nil, abi.Errorf(abi.BadSettings, "%v", err)
	}
	return l, text, nil
}

// locate returns the absolute form of a path that the layer names.
func (l Layer) locate(name, home string) string {
	name, _ = absolute(l.Dir, expandHome(name, home)) // with no current directory, it is reported as missing
	return name
}

// absolute resolves name from dir, or from the current directory if that is empty.
func absolute(dir, name string) (_ string, err error) {
	if filepath.IsAbs(name) {
		return name, nil // not cleaned: a plugin may want to refuse ".."
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	// The parent of a directory that was reached by a link is its real parent.
	if !filepath.IsLocal(name) {
		if real, err := filepath.EvalSymlinks(dir); err == nil {
			dir = real
		}
	}
	return filepath.Join(dir, name), nil
}

func expandHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && home != "" && (rest == "" || rest[0] == '/') {
		return home + rest
	}
	return path
}
