package wasm

import "encoding/binary"

const (
	dataSection      = 11
	dataCountSection = 12
	opI32Const       = 0x41
	opEnd            = 0x0b
)

// Compact joins a module's data segments. Go's linker saves a few bytes by making
// tens of thousands, which then take a fifth of the time and much of the memory
// of loading it. A module of any other shape is returned as it is.
func Compact(module []byte) []byte {
	all, err := sections(module)
	if err != nil {
		return module
	}
	out := []byte(magic)
	for _, s := range all {
		switch s.id {
		case dataCountSection: // its code may refer to segments by number
			return module
		case dataSection:
			joined, ok := joinSegments(s.content)
			if !ok {
				return module
			}
			out = appendSection(out, dataSection, joined)
		default:
			out = append(out, s.whole...)
		}
	}
	return out
}

// joinSegments returns a data section with one segment in place of those in
// content, if they are all at constant addresses and leave little space between.
func joinSegments(content []byte) (_ []byte, ok bool) {
	maxSize := uint64(2*len(content) + 1<<20)
	count, n := binary.Uvarint(content)
	if n <= 0 {
		return nil, false
	}
	var image []byte // memory from address 0
	for content = content[n:]; count > 0; count-- {
		if len(content) < 2 || content[0] != 0 || content[1] != opI32Const {
			return nil, false
		}
		// The address is signed, and bit 6 of its last byte is the sign.
		address, n := binary.Uvarint(content[2:])
		if n <= 0 || content[1+n]&0x40 != 0 || address > maxSize || len(content) <= 2+n || content[2+n] != opEnd {
			return nil, false
		}
		var segment []byte
		if segment, content, ok = prefixed(content[3+n:]); !ok {
			return nil, false
		}
		image = append(image, make([]byte, max(0, int(address)+len(segment)-len(image)))...)
		copy(image[address:], segment)
	}
	return append(binary.AppendUvarint([]byte{1, 0, opI32Const, 0, opEnd}, uint64(len(image))),
		image...), len(image) > 0
}
