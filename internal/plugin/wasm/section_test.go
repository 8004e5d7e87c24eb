package wasm

import (
	"bytes"
	"testing"
)

// FuzzSections holds that any file is refused or takes a manifest, and gives back
// the last one that it took.
func FuzzSections(f *testing.F) {
	const exportsStep = "\x07\x08\x01\x04step\x00\x00"
	for _, seed := range []string{
		exportsStep, exportsStep + "\x00\x02\x01a", "\x07\x02\xff\xff", "\x00\x01\x09",
		"\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
	} {
		f.Add([]byte(seed), []byte("{}"))
	}
	f.Fuzz(func(t *testing.T, content, manifest []byte) {
		first, err := WithManifest(append([]byte(magic), content...), []byte("first"))
		if err != nil {
			return
		}
		second, err := WithManifest(first, manifest)
		if err != nil {
			t.Fatal(err)
		}
		_, refusal := Manifest(first)
		if got, err := Manifest(second); (err == nil) != (refusal == nil) || err == nil && !bytes.Equal(got, manifest) {
			t.Fatalf("got %q and %v, want %q and %v", got, err, manifest, refusal)
		}
	})
}
