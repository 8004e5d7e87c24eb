package wasm

import (
	"bytes"
	"slices"
	"testing"
)

func TestCompact(t *testing.T) {
	module := func(data string, more ...byte) []byte {
		return appendSection(slices.Concat([]byte(magic), more), dataSection, []byte(data))
	}
	const two = "\x02" + "\x00\x41\x04\x0b\x01c" + "\x00\x41\x01\x0b\x02ab"
	if got, want := Compact(module(two)), module("\x01\x00\x41\x00\x0b\x05\x00ab\x00c"); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for name, other := range map[string][]byte{
		"counted":      module(two, dataCountSection, 1, 2),
		"passive":      module("\x01\x01\x02ab"),
		"far apart":    module("\x02\x00\x41\x04\x0b\x01a\x00\x41\x80\x80\x80\x10\x0b\x01c"),
		"negative":     module("\x02\x00\x41\x04\x0b\x01a\x00\x41\x7f\x0b\x01c"),
		"cut short":    module(two[:len(two)-1]),
		"with no data": module("\x00"),
	} {
		if got := Compact(other); !bytes.Equal(got, other) {
			t.Errorf("%s: %q became %q", name, other, got)
		}
	}
}
