package session

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

func TestLimitsAreTheTighterOfGroupAndMachine(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]Limits{
		"cpus 8\nquota 150000 100000\nmemory 1048576\nmemory_kib 4096\nprocesses 64\ndisk_kib 2": {
			1.5, 1 << 20, 64, 2048,
		},
		"cpus 8\nquota max 100000\nmemory max\nmemory_kib 4096\nprocesses max": {8, 4 << 20, 0, 0},
		"cpus 2\nquota -1 100000\nmemory 9223372036854771712":                  {2, 0, 0, 0},
	} {
		if got := parseReport(text).Limits; got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func FuzzParseReport(f *testing.F) {
	f.Add("system Debian\nquota 1 0\ntool.git git version 2\nmemory_kib 99999999999999999\n")
	f.Fuzz(func(t *testing.T, text string) {
		r := parseReport(text)
		if _, err := json.Marshal(r); err != nil || min(r.Limits.MemoryBytes, r.Limits.DiskBytes) < 0 {
			t.Fatalf("%+v: %v", r, err)
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add("a\nb", int64(99999999999999))
	f.Add("..", int64(-1))
	f.Add("a/b", int64(0))
	f.Fuzz(func(t *testing.T, name string, modified int64) {
		found := paddockd.Listing{Entries: []paddockd.Entry{{Name: paddockd.Raw(name), Modified: modified}}}
		for _, entry := range entriesOf(found) {
			if _, err := json.Marshal(entry); err != nil || path.Dir(path.Join("d", entry.Name)) != "d" {
				t.Fatalf("%+v: %v", entry, err)
			}
		}
	})
}

func FuzzParsePath(f *testing.F) {
	for _, seed := range []string{"", "a/../b", "a/../../b", "/etc", "..a", "-rf"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePath(text)
		if err == nil && !path.IsAbs(text) && !strings.HasPrefix(path.Join("/w", p.clean)+"/", "/w/") {
			t.Fatalf("%q leads out as %q", text, p)
		}
	})
}
