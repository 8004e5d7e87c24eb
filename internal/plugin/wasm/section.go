package wasm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

const (
	magic         = "\x00asm\x01\x00\x00\x00"
	customSection = 0
	exportSection = 7
)

var errDamaged = errors.New("the module is cut short or damaged; build or copy it again")

type section struct {
	id      byte
	name    string // of a custom section
	content []byte
	whole   []byte
}

// prefixed splits off the front of b, which starts with its own length.
func prefixed(b []byte) (front, rest []byte, ok bool) {
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(len(b)-n) {
		return nil, nil, false
	}
	return b[n : n+int(length)], b[n+int(length):], true
}

func sections(module []byte) ([]section, error) {
	rest, ok := bytes.CutPrefix(module, []byte(magic))
	if !ok {
		return nil, errors.New("it is not a WebAssembly core module")
	}
	var all []section
	for len(rest) > 0 {
		s := section{id: rest[0], whole: rest}
		if s.content, rest, ok = prefixed(rest[1:]); ok && s.id == customSection {
			var name []byte
			name, s.content, ok = prefixed(s.content)
			s.name = string(name)
		}
		if !ok {
			return nil, errDamaged
		}
		s.whole = s.whole[:len(s.whole)-len(rest)]
		all = append(all, s)
	}
	return all, nil
}

func exports(content []byte) ([]string, error) {
	count, n := binary.Uvarint(content)
	var names []string
	for ; n > 0 && count > 0; count-- {
		name, rest, ok := prefixed(content[n:])
		if !ok || len(rest) == 0 {
			return nil, errDamaged
		}
		names, content = append(names, string(name)), rest[1:]
		_, n = binary.Uvarint(content)
	}
	if n <= 0 {
		return nil, errDamaged
	}
	return names, nil
}

// Manifest returns a module's manifest, without compiling or running anything.
// It refuses a module that could not work as a plugin, and says how to mend it.
func Manifest(module []byte) ([]byte, error) {
	all, err := sections(module)
	if err != nil {
		return nil, err
	}
	var manifest []byte
	var names []string
	for _, s := range all {
		switch {
		case s.name == abi.ManifestSection:
			manifest = s.content
		case s.id == exportSection:
			if names, err = exports(s.content); err != nil {
				return nil, err
			}
		}
	}
	isGo := slices.ContainsFunc(all, func(s section) bool { return s.name == "go:buildid" })
	switch {
	case manifest == nil:
		return nil, errors.New(`it has no manifest; add one with "paddock plugin build DIR --module FILE"`)
	case isGo && !slices.Contains(names, "_initialize"):
		return nil, errors.New(
			`it is a Go program, not a library; build it with -buildmode=c-shared, as "paddock plugin build" does`)
	case !slices.Contains(names, "step"):
		return nil, errors.New(`it does not export the function "step"; export one, or in Go import the guest kit`)
	}
	return manifest, nil
}

// WithManifest returns module with manifest in place of any that it had.
func WithManifest(module, manifest []byte) ([]byte, error) {
	all, err := sections(module)
	if err != nil {
		return nil, err
	}
	out := []byte(magic)
	for _, s := range all {
		if s.name != abi.ManifestSection {
			out = append(out, s.whole...)
		}
	}
	content := slices.Concat([]byte{byte(len(abi.ManifestSection))}, []byte(abi.ManifestSection), manifest)
	return appendSection(out, customSection, content), nil
}

func appendSection(module []byte, id byte, content []byte) []byte {
	return append(binary.AppendUvarint(append(module, id), uint64(len(content))), content...)
}
