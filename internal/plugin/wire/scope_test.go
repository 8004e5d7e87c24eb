package wire

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// lent returns a scope that holds one blob, and the blob's handle.
func lent(t testing.TB, d abi.Data) (*Scope, string) {
	s := new(Scope)
	message, err := s.Encode(d)
	if err == nil {
		d = abi.Data{}
		err = json.Unmarshal(message, &d)
	}
	if err != nil || d.Blob == "" {
		t.Fatalf("sent as %s, %v", message, err)
	}
	return s, d.Blob
}

func TestAnOpaqueValueIsInNoMessage(t *testing.T) {
	s, handle := lent(t, abi.Join(abi.Text("key="), blob.Opaque("hush")))
	var back abi.Data
	if err := s.Decode([]byte(`{"blob":"`+handle+`","offset":4,"size":4}`), &back); err != nil {
		t.Fatal(err)
	}
	again, _ := s.Encode(back)
	if got, _ := blob.String(back); got != "hush" || strings.Contains(string(again), "hush") {
		t.Errorf("it reads as %q and is sent as %s", got, again)
	}
	s.Close()
	if err := s.Decode([]byte(`{"blob":"`+handle+`","size":1}`), &back); !errors.Is(err, abi.Denied) {
		t.Errorf("after its call, the handle gave %v", err)
	}
}

// FuzzMessages holds that a guest's message is refused, or can be read in full
// and shows only what the call was given.
func FuzzMessages(f *testing.F) {
	for _, seed := range []string{
		`{"parts":[{"text":"a"},{"blob":"H","offset":1,"size":2999},{"base64":{"bytes":"AP8="}}]}`,
		`{"blob":"H","offset":-1,"size":5}`, `{"blob":"H","offset":1,"size":9223372036854775807}`,
		`{"text":"a","size":-9}`, `{"text":"a","blob":"H"}`,
		strings.Repeat(`{"base64":`, 30) + "{}" + strings.Repeat("}", 30),
	} {
		f.Add(seed)
	}
	const hidden = "\xfe\xfd\xfc\xfb"
	whole := blob.FromString(hidden + strings.Repeat("x", 3000) + hidden)
	f.Fuzz(func(t *testing.T, data string) {
		s, handle := lent(t, whole.Slice(4, 3004))
		var files abi.Files
		if s.Decode([]byte(`{"files":[{"data":`+strings.ReplaceAll(data, `"H"`, `"`+handle+`"`)+`}]}`), &files) != nil {
			return
		}
		for _, file := range files.Files {
			got, err := io.ReadAll(blob.Open(file.Data))
			if err != nil || int64(len(got)) != file.Data.Len() ||
				strings.Contains(string(got), "x"+hidden[:1]) && !strings.Contains(strings.ToLower(data), "byte") {
				t.Fatalf("read %d of %d bytes, %v", len(got), file.Data.Len(), err)
			}
		}
	})
}
