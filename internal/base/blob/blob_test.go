package blob

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-run/paddock/abi"
)

// sizes lie around each point at which the way that bytes are held changes.
var sizes = rapid.SampledFrom([]int{
	0, 1, 2, 3, 100, abi.MaxInline, abi.MaxInline + 1, spillAt, spillAt + 1, 3 * spillAt,
})

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b)
	return b
}

// draw returns a Data of any form, and the bytes that it stands for.
func draw(t *rapid.T, depth int) (abi.Data, []byte) {
	switch form := rapid.IntRange(0, min(depth, 1)*3).Draw(t, "form"); form {
	case 1:
		a, first := draw(t, depth-1)
		b, second := draw(t, depth-1)
		return abi.Join(a, b), bytes.Join([][]byte{first, second}, nil)
	case 2:
		d, plain := draw(t, depth-1)
		flat, _ := Flatten(abi.Base64(d))
		return flat, base64.StdEncoding.AppendEncode(nil, plain)
	case 3:
		d, whole := draw(t, depth-1)
		from := rapid.IntRange(0, len(whole)).Draw(t, "from")
		to := rapid.IntRange(from, len(whole)).Draw(t, "to")
		return d.Slice(int64(from), int64(to)), whole[from:to]
	}
	content := noise(sizes.Draw(t, "size"))
	d, err := Read(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	return d, content
}

func TestEveryFormReadsAsItsBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, want := draw(t, 3)
		if got, err := Bytes(d); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes, %v; want %d", len(got), err, len(want))
		}
	})
}

func TestCappedKeepsWhatCutKeeps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stream, cmd := noise(sizes.Draw(t, "size")+7), abi.Command{MaxOutput: int64(sizes.Draw(t, "cap")) + 1}
		c := NewCapped(cmd.MaxOutput)
		for rest := stream; len(rest) > 0; {
			n := rapid.IntRange(len(rest)/4+1, len(rest)).Draw(t, "write")
			if _, err := c.Write(rest[:n]); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		kept, omitted := c.Data()
		wantKept, wantOmitted := cmd.Cut(FromBytes(stream))
		got, _ := Bytes(kept)
		if want, _ := Bytes(wantKept); !bytes.Equal(got, want) || omitted != wantOmitted {
			t.Fatalf("kept %d and omitted %d, want %d and %d", len(got), omitted, len(want), wantOmitted)
		}
	})
}

func TestReadRefusesOneByteTooMany(t *testing.T) {
	if _, err := Read(bytes.NewReader(noise(11)), 10); !errors.Is(err, abi.TooLarge) {
		t.Errorf("error %v", err)
	}
}
