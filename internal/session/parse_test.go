package session

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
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

func FuzzParseListing(f *testing.F) {
	f.Add("81a4 3 1700000000 ./a\nb/\n41ed 0 99999999999999 ./d/\n81a4 1 1 ./cut")
	f.Fuzz(func(t *testing.T, text string) {
		for _, entry := range parseListing(text) {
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
