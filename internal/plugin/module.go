package plugin

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
)

// MaxSize bounds a module.
const MaxSize = 128 << 20

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)

// isModule passes over hidden files, such as those that macOS leaves beside others.
func isModule(entry fs.DirEntry) bool {
	return filepath.Ext(entry.Name()) == ".wasm" && entry.Name()[0] != '.'
}

// moduleSize refuses a file that cannot be a module. Like the functions that call
// it, it leaves naming the file to the caller.
func moduleSize(name string) (int64, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return 0, errors.Unwrap(err)
	case info.IsDir():
		return 0, errors.New(`it is a directory; make a .wasm file of it with "paddock plugin build"`)
	case !info.Mode().IsRegular():
		return 0, errors.New("it is not a regular file")
	case info.Size() > MaxSize:
		return 0, errTooLarge
	}
	return info.Size(), nil
}

func readModule(name string) ([]byte, error) {
	if _, err := moduleSize(name); err != nil {
		return nil, err
	}
	module, err := os.ReadFile(name)
	return module, errors.Unwrap(err)
}

// Open reads a plugin's file, and also returns its bytes.
func Open(name string) (*Plugin, []byte, error) {
	module, err := readModule(name)
	if err != nil {
		return nil, nil, err
	}
	p, err := Inspect(module)
	if err == nil {
		p.Path, err = filepath.Abs(name)
	}
	return p, module, err
}

// Inspect reads and checks a module's manifest. It leaves Path empty.
func Inspect(module []byte) (*Plugin, error) {
	text, err := wasm.Manifest(module)
	if err != nil {
		return nil, err
	}
	m, err := ParseManifest(text)
	if err != nil {
		return nil, err
	}
	return &Plugin{Manifest: *m, Digest: digest(module)}, nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Whole returns a listed plugin with its Digest. The manifest is read again, from
// the very bytes that are hashed, so a grant is never for one that was not shown.
func (p *Plugin) Whole() (*Plugin, error) {
	if p.builtin || p.Digest != "" {
		return p, nil
	}
	whole, _, err := Open(p.Path)
	if err == nil && (whole.Kind != p.Kind || whole.ID != p.ID) {
		err = fmt.Errorf("it was the %s a moment ago, and is now the %s", p, whole)
	}
	if err != nil {
		return nil, abi.Errorf(abi.BadSettings, "%s: %v", p.Path, err)
	}
	return whole, nil
}

// skim is like [Open], but passes over the module's code and gives no Digest.
func skim(name string) (*Plugin, error) {
	size, err := moduleSize(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	module, err := withoutCode(file, size)
	if err != nil {
		return nil, err
	}
	p, err := Inspect(module)
	if err != nil {
		return nil, err
	}
	p.Digest = ""
	p.Path, err = filepath.Abs(name)
	return p, err
}

// withoutCode reads a module, less the sections that hold nearly all its bytes.
// From where it stops making sense it is read as it is, for [Inspect] to refuse.
func withoutCode(r io.ReaderAt, size int64) (module []byte, err error) {
	const preamble, codeSection, dataSection, mostSections = 8, 10, 11, 64
	keep := func(from, to int64) {
		part := make([]byte, to-from)
		if _, readErr := io.ReadFull(io.NewSectionReader(r, from, to-from), part); readErr != nil {
			err = readErr
		}
		module = append(module, part...)
	}
	kept, at := int64(0), int64(preamble)
	for range mostSections {
		var header [1 + binary.MaxVarintLen32]byte
		read, _ := r.ReadAt(header[:], at) // what cannot be read here is kept, or fails to be
		length, n := binary.Uvarint(header[1:max(read, 1)])
		end := at + 1 + int64(n) + int64(length)
		if n <= 0 || end > size {
			break
		}
		if header[0] == codeSection || header[0] == dataSection {
			keep(kept, at)
			kept = end
		}
		at = end
	}
	keep(kept, size)
	return module, err
}
