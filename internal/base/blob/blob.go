// Package blob holds the bytes behind an [abi.Data], so that they need not enter
// a guest.
//
// Host code passes abi.Data values around freely, and may slice and join them.
// A blob is immutable. Small ones live in memory and large ones in temporary
// files that have no name, so the collector frees both and a crash leaves nothing.
package blob

import (
	"bytes"
	"encoding/base64"
	"io"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// unsent is the handle of a blob outside any call. A wire.Scope gives it a real one.
const unsent = "held"

// hold returns the first size bytes of r as a blob.
func hold(r io.ReaderAt, size int64) abi.Data {
	return abi.Data{Blob: unsent, Size: size, Held: r}
}

// FromBytes returns b as a Data. The caller must not change b afterwards.
func FromBytes(b []byte) abi.Data {
	if len(b) <= abi.MaxInline {
		return abi.Text(string(b))
	}
	return hold(bytes.NewReader(b), int64(len(b)))
}

// FromString returns s as a Data.
func FromString(s string) abi.Data {
	if len(s) <= abi.MaxInline {
		return abi.Text(s)
	}
	return Opaque(s)
}

// Opaque returns s as a blob however short it is, so that a guest can pass it on
// without its being in any message.
func Opaque(s string) abi.Data { return hold(opaque{strings.NewReader(s)}, int64(len(s))) }

type opaque struct{ io.ReaderAt }

// FromReaderAt returns the first size bytes of r, which must not change, as a
// blob. An *os.File is closed by the collector once no Data refers to it.
func FromReaderAt(r io.ReaderAt, size int64) abi.Data {
	noteFile(size)
	return hold(r, size)
}

// Open returns a reader of d, which may be in any form.
func Open(d abi.Data) *io.SectionReader {
	if s, ok := d.Inline(); ok {
		return io.NewSectionReader(strings.NewReader(s), 0, int64(len(s)))
	}
	if r, ok := d.Held.(io.ReaderAt); ok {
		return io.NewSectionReader(r, d.Offset, d.Size)
	}
	if d.Base64 != nil {
		return io.NewSectionReader(encoded{Open(*d.Base64)}, 0, d.Len())
	}
	parts := make(joined, len(d.Parts))
	for i, part := range d.Parts {
		parts[i] = Open(part)
	}
	return io.NewSectionReader(parts, 0, d.Len())
}

// Bytes returns the content of d. The caller bounds its length.
func Bytes(d abi.Data) ([]byte, error) {
	b := make([]byte, d.Len())
	_, err := io.ReadFull(Open(d), b)
	return b, err
}

// String is like [Bytes].
func String(d abi.Data) (string, error) {
	if s, ok := d.Inline(); ok {
		return s, nil
	}
	b, err := Bytes(d)
	return string(b), err
}

// Excerpt returns the end of d as text short enough for an error message.
func Excerpt(d abi.Data) string {
	const length = 600
	b := make([]byte, min(d.Len(), length))
	n, _ := Open(d).ReadAt(b, d.Len()-int64(len(b))) // what could be read will do
	s := strings.TrimSpace(strings.ToValidUTF8(string(b[:n]), "\uFFFD"))
	if d.Len() > length {
		return "..." + s
	}
	return s
}

// Flatten returns d as the host sends it: inline if it is short, and otherwise
// as one blob. It copies nothing long.
func Flatten(d abi.Data) (abi.Data, error) {
	size := d.Len()
	if size <= abi.MaxInline && !isOpaque(d) {
		s, err := String(d)
		return abi.Text(s), err
	}
	if _, ok := d.Held.(io.ReaderAt); ok {
		return d, nil
	}
	if isOpaque(d) {
		return hold(opaque{Open(d)}, size), nil
	}
	return hold(Open(d), size), nil
}

func isOpaque(d abi.Data) bool {
	if d.Base64 != nil {
		return isOpaque(*d.Base64)
	}
	for _, part := range d.Parts {
		if isOpaque(part) {
			return true
		}
	}
	_, ok := d.Held.(opaque)
	return ok
}

// joined reads its parts end to end.
type joined []*io.SectionReader

func (j joined) ReadAt(p []byte, off int64) (n int, err error) {
	for _, part := range j {
		if n == len(p) {
			break
		}
		if off >= part.Size() {
			off -= part.Size()
			continue
		}
		want := int(min(int64(len(p)-n), part.Size()-off))
		got, err := part.ReadAt(p[n:n+want], off)
		n += got
		if got < want {
			return n, noEOF(err)
		}
		off = 0
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// encoded reads as the base64 of another reader.
type encoded struct{ plain *io.SectionReader }

func (e encoded) ReadAt(p []byte, off int64) (int, error) {
	start, skip := off/4*3, off%4
	plain := make([]byte, max(0, min((skip+int64(len(p))+3)/4*3, e.plain.Size()-start)))
	if got, err := e.plain.ReadAt(plain, start); got < len(plain) {
		return 0, noEOF(err)
	}
	text := base64.StdEncoding.AppendEncode(nil, plain)
	if n := copy(p, text[min(skip, int64(len(text))):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

// noEOF keeps a file that has shrunk from passing for a complete one.
func noEOF(err error) error {
	if err == nil || err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}
