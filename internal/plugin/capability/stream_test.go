package capability

import (
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/base/blob"
)

// FuzzStreamLines holds that a body gives the same lines however it is split in transit.
func FuzzStreamLines(f *testing.F) {
	f.Add("data: a\r\n\r\n\nb\r", uint8(1))
	f.Add(strings.Repeat("\n", 2*maxItems)+"x", uint8(200))
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		s := &stream{lines: true, chunks: make(chan []byte, len(body))}
		s.take()
		for chunk := range slices.Chunk([]byte(body), int(size)+1) {
			s.chunks <- chunk
		}
		close(s.chunks)
		var got, want []string
		for line := range strings.Lines(body) {
			want = append(want, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		}
		for ended := false; !ended; {
			batch, err := s.next(t.Context(), 0)
			if err != nil {
				t.Fatal(err)
			}
			for _, item := range batch.Items {
				line, _ := blob.String(item)
				got = append(got, line)
			}
			ended = batch.End
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
